"""Opens a forecaster of format version 1, and forecasts by the method that it was fitted with."""

import re
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.scaling import Scaler
from pyrnn.export.arrays import rows_at
from pyrnn.forecasting.data.calendar import Calendar, restored_label
from pyrnn.forecasting.data.roles import Roles
from pyrnn.forecasting.data.series import Layout, Series
from pyrnn.forecasting.horizon import Horizon, Prepared, SeriesPredictor
from pyrnn.forecasting.lanes import Cut, bridge_gaps
from pyrnn.forecasting.memories import TRAINING_SERIES, Memories, Memory
from pyrnn.forecasting.method.network import in_segments
from pyrnn.inputs import UNNAMED
from pyrnn.models.networks.encoder import read_to_end, recurrent_layers
from pyrnn.native import Array, core, kernels_for
from pyrnn.options import Options
from pyrnn.predictor import Network, Tensors

# With the values under which it behaves as it did.
OPTIONS_SINCE_1: dict[str, Any] = dict.fromkeys(["target", "known", "id_column", "time_column"]) | {"ensemble_size": 1}
MOST_LAGS = 1024
FARTHEST = 1e30  # deviations from the training mean; float32 must still hold a sum of such values
LARGEST_CHANGE = 20  # window spreads; more would let one nearly flat window ruin an update


def from_version_1(head: dict[str, Any], scaler: dict[str, Any]) -> dict[str, Any]:
    """It let any forecast be negative."""
    head, memories = dict(head), [_memory(**memory) for memory in head["memories"]]
    season = head.pop("season")
    return head | {
        "seasons": [season],
        "scaler": scaler,
        "roles": asdict(Roles(scaler["columns"])),
        "nonnegative": [False] * memories[0].samples.shape[1],
        "memories": Memories(memories, earlier=[]).describe(),
    }


@dataclass(kw_only=True)
class ChangesOfVersion1(Horizon):
    """One network's outputs, as changes from the window's last value: the point forecast's, then each quantile's."""

    kind = "horizon"
    scaler: Scaler
    relative: bool  # changes are in units of the window's own spread
    linear: bool  # the head also sees the window itself
    level: bool  # and its last value

    def prepare(self, cut: Cut) -> Prepared:
        mean, scale = (rows_at(np.array(each), cut.features)[:, None] for each in (self.scaler.mean, self.scaler.scale))
        scaled = (cut.values - mean) / scale
        pasts = bridge_gaps(scaled[:, : self.window])
        if isinstance(pasts, np.ndarray) and not self.relative and (np.abs(pasts) > FARTHEST).any():
            raise ValueError("the history holds values too far from the training data to compute with")
        last, size = pasts[:, -1:], np.abs(pasts).mean(axis=1, keepdims=True)
        unit = pasts.std(axis=1, keepdims=True) + 0.01 * size + 1e-12 if self.relative else np.ones_like(last)
        changes, cap = (pasts - last) / unit, LARGEST_CHANGE if self.relative else np.inf
        changes = np.concatenate([changes[:, :-1], last if self.level else np.zeros_like(last)], axis=1)
        targets = np.concatenate(
            [np.clip((scaled[:, self.window :] - last) / unit, -cap, cap)] * (1 + len(self.quantiles)), axis=1
        )

        def restore(outputs: Array) -> Array:
            return ((last + unit * outputs) * scale + mean).reshape(len(last), -1, self.steps).swapaxes(1, 2)

        return Prepared(changes, targets, restore)

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        loss, point, rest = kernels_for(outputs.dtype).pointwise_loss, slice(self.steps), slice(self.steps, None)
        total = loss(core.Loss[self.error], outputs[:, point], targets[:, point], None, weights, scale)
        if self.quantiles:
            levels = np.repeat(self.quantiles, self.steps).astype(outputs.dtype)
            total += loss(core.Loss.quantile, outputs[:, rest], targets[:, rest], levels, weights, scale)
        return total

    @classmethod
    def from_description(cls, **saved: Any) -> Horizon:
        return super().from_description(**saved | {"scaler": Scaler(**saved["scaler"])})


class NetworkOfVersion1(Network):
    narrows_head = False  # the head carries the series' own values through
    flow_from = "states"

    def __init__(self, options: Options, head: ChangesOfVersion1) -> None:
        self.segment = -(-head.window // min(8, max(4, head.window // 24)))
        self.lags = min(head.window, MOST_LAGS) if head.linear else 0
        self.layers = recurrent_layers(options, self.segment, bool(options.bidirectional))
        self.output_size = self.layers.output_size + self.lags
        self.state_dropout = 0.0 if head.quantiles else options.dropout

    def forward(self, inputs: Tensors) -> nn.Tensor:
        changes = inputs[UNNAMED]
        without_level = changes * (np.arange(changes.width) < changes.width - 1)
        _, last = read_to_end(self.layers, in_segments(without_level, self.segment))
        summary = nn.dropout(last, self.state_dropout)
        return nn.concat([summary, changes[..., -self.lags :]]) if self.lags else summary


class PredictorOfVersion1(SeriesPredictor):
    def example(self) -> Tensors:
        return {UNNAMED: nn.Tensor(np.zeros((2, self.head.window), self.dtype))}


def _memory(end: list[Any], start: list[Any], length: int, flat: bool, calendar: dict[str, Any] | None) -> Memory:
    series = Series(np.array(end, float), TRAINING_SERIES, flat)
    if calendar is not None:
        series.layout = Layout("pandas", calendar["labels"], calendar["frame"], calendar["index_name"])
        series.key = None if calendar["frame"] else restored_label(calendar["labels"][0])
        series.calendar = Calendar(*(calendar[name] for name in ("kind", "last", "step", "zone")))
        is_clock_time = re.fullmatch(r"\d*(h|min|[mun]?s)", str(series.calendar.step))
        series.calendar.wall_clock = bool(calendar["zone"] and not is_clock_time)
    samples = np.array(start, float)
    return Memory(series, length, np.arange(len(start)), samples, naive_error=np.full(samples.shape[1:], np.nan))
