"""The forecaster's network. Layers read a window in segments; the head sees their last state, and maybe the window."""

from __future__ import annotations

import numpy as np

from pyrnn import nn
from pyrnn.data.scaling import Scaler
from pyrnn.forecasting.horizon import Horizon
from pyrnn.forecasting.windows import bridge_gaps
from pyrnn.inputs import UNNAMED
from pyrnn.models.networks.encoder import last_states, recurrent_layers
from pyrnn.native import Array
from pyrnn.nn.tape import untaped
from pyrnn.options import Options
from pyrnn.predictor import STEPS_AT_ONCE, Network, Predictor, Tensors

FARTHEST = 1e30  # deviations from the training mean; float32 must still hold a sum of such values


class WindowReader(Network):
    narrows_head = False  # the head carries the series' own values through
    flow_from = "states"

    def __init__(self, options: Options, head: Horizon) -> None:
        self.window, self.segment, self.lags, self.head_size = head.window, head.segment, head.lags, head.size
        self.layers = recurrent_layers(options, self.segment, bool(options.bidirectional))
        self.output_size = self.layers.output_size + self.lags
        # Quantiles would learn dropout's noise as uncertainty, and come out too wide.
        self.state_dropout = 0.0 if head.quantiles else options.dropout

    def forward(self, inputs: Tensors) -> nn.Tensor:
        changes = inputs[UNNAMED]
        _, state = self.layers.on_tensor(self._segments(changes.values), outputs=False)
        summary = nn.dropout(last_states(self.layers, state), self.state_dropout)
        return nn.concat([summary, changes[..., -self.lags :]]) if self.lags else summary

    def steps_at_once(self, usual: int) -> int:
        """Windows of up to 8 segments each, and a million values in all, so that a batch stays in cache."""
        return max(16, min(STEPS_AT_ONCE // 8, (1 << 20) // (self.window + self.head_size)))

    def _segments(self, changes: Array) -> nn.Tensor:
        count = -(-self.window // self.segment)
        padded = np.zeros((len(changes), count * self.segment), changes.dtype)
        padded[:, -self.window : -1] = changes[:, :-1]  # without the level, which only a linear map extends safely
        return nn.Tensor(padded.reshape(-1, self.segment), np.full(len(changes), count, np.int64))


class SeriesPredictor(Predictor):
    head: Horizon

    @property
    def scaler(self) -> Scaler:
        scaler: Scaler = self.inputs.leading
        return scaler

    def example(self) -> Tensors:
        return {UNNAMED: nn.Tensor(np.zeros((2, self.head.window), self.dtype))}

    def forecast(self, windows: Array, ever_negative: Array) -> Array:
        """From (B, window, features) in the caller's units to (B, horizon, features, 1 + quantiles).

        `ever_negative` is (B, features), and says it of each window's whole history.
        """
        head, size, (count, window, width) = self.head, self.steps_at_once(), windows.shape
        mean, scale = np.array(self.scaler.mean)[:, None], np.array(self.scaler.scale)[:, None]
        pasts = bridge_gaps(((windows.swapaxes(1, 2) - mean) / scale).reshape(-1, window))
        if not head.relative and (np.abs(pasts) > FARTHEST).any():
            raise ValueError("the history holds values too far from the training data to compute with")
        outputs = np.empty((len(pasts), head.size))
        for rows in (slice(first, first + size) for first in range(0, len(pasts), size)):
            last, unit = head.frame(pasts[rows])
            with untaped():
                features = self.network.forward({UNNAMED: nn.Tensor(head.changes(pasts[rows], self.dtype))}).values
            outputs[rows] = last + unit * self.read_out(features)
        forecasts = outputs.reshape(count, width, 1 + len(head.quantiles), head.steps).transpose(0, 3, 1, 2)
        # Each quantile is learned on its own, so they could cross.
        forecasts[..., 1:] = np.sort(forecasts[..., 1:])[..., np.argsort(np.argsort(head.quantiles))]
        floors = np.where(np.array(head.nonnegative, bool) & ~ever_negative, 0, -np.inf)
        return np.asarray(np.maximum(forecasts * scale + mean, floors[:, None, :, None]))
