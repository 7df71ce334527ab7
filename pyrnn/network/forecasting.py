"""The forecaster's network. Layers read a window in segments; the head sees their last state, and maybe the window."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch, Dataset
from pyrnn.data.scaling import Scaler
from pyrnn.data.series import Memory
from pyrnn.data.windows import Windows, bridge_gaps
from pyrnn.layers.weights import Initializer
from pyrnn.native import Array, core, kernels_for
from pyrnn.network.base import STEPS_AT_ONCE, Network
from pyrnn.network.heads import Head
from pyrnn.network.parts import Backward, Dense, Recurrence, Run, State, Steps

MOST_LAGS = 1024  # that the head sees directly


@dataclass
class Horizon(Head):
    """The next `steps` values, as changes from the window's last value: the point forecast, then each quantile."""

    kind = "horizon"
    steps: int
    window: int
    quantiles: list[float]
    error: str  # of the point forecast: "mse" or "mae"
    season: int
    relative: bool  # changes are in units of the window's own spread, because the series differ in size
    linear: bool  # the head also sees the window itself
    level: bool = False  # the head also sees the last value, so that it can return to a mean
    form: str = "one"  # of the training series
    memories: list[Memory] = field(default_factory=list)  # of them

    @property
    def size(self) -> int:
        return self.steps * (1 + len(self.quantiles))

    @property
    def segment(self) -> int:
        return -(-self.window // min(8, max(4, self.window // 24)))

    @property
    def lags(self) -> int:
        return min(self.window, MOST_LAGS) if self.linear else 0

    @cached_property
    def levels(self) -> Array:
        return np.repeat(self.quantiles, self.steps)

    def describe(self) -> dict[str, Any]:
        return asdict(replace(self, memories=[])) | {"memories": [memory.describe() for memory in self.memories]}

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        head = cls(memories=[Memory.from_description(**memory) for memory in fields.pop("memories")], **fields)
        checks.choice("error", head.error, ("mse", "mae"))
        checks.choice("form", head.form, ("one", "list", "array"))
        checks.integer("season", head.season)
        checks.integer("the shortest training series", min(len(memory.end) for memory in head.memories), head.window)
        for quantile in head.quantiles:
            checks.number("a quantile", quantile, "(0, 1)")
        return head

    def frame(self, pasts: Array) -> tuple[Array, Array | float]:
        """The origin and the unit that each row's changes are measured by."""
        last = pasts[:, -1:]
        if not self.relative:
            return last, 1.0
        return last, pasts.std(axis=1, keepdims=True) + 0.01 * np.abs(pasts).mean(axis=1, keepdims=True) + 1e-12

    def changes(self, pasts: Array, dtype: np.dtype[Any]) -> Array:
        """The network's input. The last change would always be 0, so its place carries the level."""
        last, unit = self.frame(pasts)
        changes = ((pasts - last) / unit).astype(dtype)
        changes[:, -1:] = last * self.level
        return changes

    def loss(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        loss, point = kernels_for(outputs.dtype).pointwise_loss, slice(self.steps)
        total = loss(core.Loss[self.error], outputs[:, point], targets[:, point], None, weights, scale)
        if self.quantiles:
            rest = slice(self.steps, None)
            total += loss(
                core.Loss.quantile,
                outputs[:, rest],
                targets[:, rest],
                self.levels.astype(outputs.dtype),
                weights,
                scale,
            )
        return total


@dataclass
class WindowColumn:
    """The pasts of some windows as the network reads them, or their futures as it must predict them."""

    windows: Windows
    head: Horizon
    dtype: np.dtype[Any]
    future: bool

    @cached_property
    def lengths(self) -> Array:
        return np.broadcast_to(np.int64(1), len(self.windows))

    def take(self, batch: Batch) -> tuple[Array, Array]:
        pasts, futures = self.windows.cut(batch.rows)
        if not self.future:
            return self.head.changes(pasts, self.dtype), self.lengths[batch.rows]
        last, unit = self.head.frame(pasts)
        return np.tile(((futures - last) / unit).astype(self.dtype), 1 + len(self.head.quantiles)), self.lengths[
            batch.rows
        ]


class Extrapolator(Network):
    head: Horizon

    def wire(self, start: Initializer) -> int:
        self.layers = self.add_layers("layers", self.head.segment, start, bool(self.options.bidirectional))
        return self.layers.output_size + self.head.lags

    def narrows(self, dense: Dense) -> bool:
        return False  # the head carries the series' own values through

    def head_dropout(self) -> float:
        return 0.0  # `extrapolate` drops the state and spares the window

    def steps_at_once(self) -> int:
        return max(16, min(STEPS_AT_ONCE // 8, (1 << 20) // (self.head.window + self.head.size)))

    def features(self, inputs: Any, batch: Batch, run: Run) -> tuple[Array, Backward]:
        return self.extrapolate(inputs.take(batch)[0], run)

    def probe(self, data: Dataset, batch: Batch, run: Run) -> tuple[Recurrence, Array]:
        changes = data.inputs.take(batch)[0]
        gradient = self.last_loss_gradient(self.extrapolate(changes, run)[0], Steps(*data.targets.take(batch)), run)
        return self._read(changes, run), gradient[:, : self.layers.output_size]

    def extrapolate(self, changes: Array, run: Run) -> tuple[Array, Backward]:
        recurrence = self._read(changes, run)
        # Quantiles would learn dropout's noise as uncertainty, and come out too wide.
        summary, undrop = run.dropout(recurrence.summary(), 0.0 if self.head.quantiles else self.options.dropout)
        features = np.concatenate([summary, changes[:, self.head.window - self.head.lags :]], axis=1)
        return features, lambda d: recurrence.backward(None, undrop(d[:, : summary.shape[1]]), dx=False)

    def forecast(self, windows: Array) -> Array:
        """From (B, window, features) in the caller's units to (B, horizon, features, 1 + quantiles)."""
        assert isinstance(self.inputs, Scaler)
        head, size, (count, window, width) = self.head, self.steps_at_once(), windows.shape
        mean, scale = np.array(self.inputs.mean)[:, None], np.array(self.inputs.scale)[:, None]
        pasts = bridge_gaps(((windows.swapaxes(1, 2) - mean) / scale).reshape(-1, window))
        if not head.relative and (np.abs(pasts) > 1e30).any():
            raise ValueError("the history holds values too far from the training data to compute with")
        outputs = np.empty((len(pasts), head.size))
        for rows in (slice(first, first + size) for first in range(0, len(pasts), size)):
            last, unit = head.frame(pasts[rows])
            features, _ = self.extrapolate(head.changes(pasts[rows], self.dtype), Run())
            outputs[rows] = last + unit * self.read_out(features, lambda outputs: outputs)
        forecasts = outputs.reshape(count, width, 1 + len(head.quantiles), head.steps).transpose(0, 3, 1, 2)
        # Each quantile is learned on its own, so they could cross.
        forecasts[..., 1:] = np.sort(forecasts[..., 1:])[..., np.argsort(np.argsort(head.quantiles))]
        return np.asarray(forecasts * scale + mean)

    def _read(self, changes: Array, run: Run) -> Recurrence:
        segment = self.head.segment
        count = -(-self.head.window // segment)
        padded = np.zeros((len(changes), count * segment), self.dtype)
        padded[:, -self.head.window : -1] = changes[:, :-1]  # without the level, which only a linear map extends safely
        return Recurrence(
            self.layers, Steps(padded.reshape(-1, segment), np.full(len(changes), count)), State(), run, outputs=False
        )
