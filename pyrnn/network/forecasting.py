"""The forecaster's network. Layers read a window in segments; the head sees their last state, and maybe the window."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch, Dataset
from pyrnn.data.memories import Memories
from pyrnn.data.scaling import Scaler
from pyrnn.data.windows import Windows, bridge_gaps
from pyrnn.layers.weights import Initializer
from pyrnn.native import Array, core, kernels_for
from pyrnn.network.base import STEPS_AT_ONCE, Network
from pyrnn.network.heads import Head
from pyrnn.network.levels import UsualMean, level_shifts
from pyrnn.network.parts import Backward, Dense, Recurrence, Run, State, Steps

MOST_LAGS = 1024  # that the head sees directly; the ridge regression's cost is cubic in them
LEAST_SPREAD = 0.01  # of a window's size, is added to its spread, so that a stuck value still has a unit
LARGEST_CHANGE = 20  # window spreads for each window's length ahead; a trend makes 3.5, and fast growth over 10
FARTHEST = 1e30  # deviations from the training mean; float32 must still hold a sum of such values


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
    usual_means: list[UsualMean] = field(default_factory=list)  # beyond them, that mean moves with the series
    least_unit: float = 0.0
    nonnegative: list[bool] = field(default_factory=list)  # the features that some training series kept at 0 or above
    form: str = "one"  # of the training series
    memories: Memories = field(default_factory=lambda: Memories([], []))  # of them

    @property
    def size(self) -> int:
        return self.steps * (1 + len(self.quantiles))

    @property
    def segment(self) -> int:
        """Steps that the layers read at once. Few long segments train faster than single steps, and no worse."""
        return -(-self.window // min(8, max(4, self.window // 24)))

    @property
    def lags(self) -> int:
        return min(self.window, MOST_LAGS) if self.linear else 0

    @cached_property
    def levels(self) -> Array:
        return np.repeat(self.quantiles, self.steps)

    def describe(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"memories": self.memories.describe()}

    @classmethod
    def from_description(cls, **saved: Any) -> Head:
        head = cls(memories=Memories.from_description(saved.pop("memories")), **saved)
        ends = [memory.end for memory in head.memories.latest + head.memories.earlier]
        checks.choice("error", head.error, ("mse", "mae"))
        checks.choice("form", head.form, ("one", "list", "array"))
        checks.integer("season", head.season)
        checks.integer("the shortest training series", min(map(len, ends)), head.window)
        checks.number("least_unit", head.least_unit, "[0, 1)")
        if np.shape(head.nonnegative) != ends[0].values.shape[1:]:
            raise ValueError("each feature must be marked as nonnegative or not")
        head.usual_means = [
            UsualMean(checks.integer("a span", span, high=head.window), float(centre), float(reach))
            for span, centre, reach in head.usual_means
        ]
        for quantile in head.quantiles:
            checks.number("a quantile", quantile, "(0, 1)")
        return head

    def frame(self, pasts: Array) -> tuple[Array, Array]:
        """The origin and the unit that each row's changes are measured by. A row of zeros may have a unit of 0."""
        last = pasts[:, -1:]
        if not self.relative:
            return last, np.ones_like(last)
        size = np.abs(pasts).mean(axis=1, keepdims=True)
        return last, pasts.std(axis=1, keepdims=True) + LEAST_SPREAD * size + self.least_unit

    def changes(self, pasts: Array, dtype: np.dtype[Any]) -> Array:
        """The network's input. The last change would always be 0, so its place carries the level."""
        last, unit = self.frame(pasts)
        changes = ((pasts - last) / np.where(unit > 0, unit, 1)).astype(dtype)
        changes[:, -1:] = last - level_shifts(pasts, self.usual_means) if self.level else 0
        return changes

    def targets(self, pasts: Array, futures: Array) -> Array:
        """The future's changes. A window that is all but flat says nothing about the size of what follows, so in its
        unit a change can be of any size. Such changes are capped, or they would outweigh all other windows."""
        last, unit = self.frame(pasts)
        changes = (futures - last) / np.where(unit > 0, unit, np.nan)
        cap = LARGEST_CHANGE * max(1, self.steps / self.window) if self.relative else np.inf
        return np.asarray(np.clip(changes, -cap, cap))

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
        targets = self.head.targets(pasts, futures).astype(self.dtype)
        return np.tile(targets, 1 + len(self.head.quantiles)), self.lengths[batch.rows]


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
        """Windows of up to 8 segments each, and a million values in all, so that a batch stays in cache."""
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

    def forecast(self, windows: Array, ever_negative: Array) -> Array:
        """From (B, window, features) in the caller's units to (B, horizon, features, 1 + quantiles).

        `ever_negative` is (B, features), and says it of each window's whole history.
        """
        assert isinstance(self.inputs, Scaler)
        head, size, (count, window, width) = self.head, self.steps_at_once(), windows.shape
        mean, scale = np.array(self.inputs.mean)[:, None], np.array(self.inputs.scale)[:, None]
        pasts = bridge_gaps(((windows.swapaxes(1, 2) - mean) / scale).reshape(-1, window))
        if not head.relative and (np.abs(pasts) > FARTHEST).any():
            raise ValueError("the history holds values too far from the training data to compute with")
        outputs = np.empty((len(pasts), head.size))
        for rows in (slice(first, first + size) for first in range(0, len(pasts), size)):
            last, unit = head.frame(pasts[rows])
            features, _ = self.extrapolate(head.changes(pasts[rows], self.dtype), Run())
            outputs[rows] = last + unit * self.read_out(features, lambda outputs: outputs)
        forecasts = outputs.reshape(count, width, 1 + len(head.quantiles), head.steps).transpose(0, 3, 1, 2)
        # Each quantile is learned on its own, so they could cross.
        forecasts[..., 1:] = np.sort(forecasts[..., 1:])[..., np.argsort(np.argsort(head.quantiles))]
        floors = np.where(np.array(head.nonnegative, bool) & ~ever_negative, 0, -np.inf)
        return np.asarray(np.maximum(forecasts * scale + mean, floors[:, None, :, None]))

    def _read(self, changes: Array, run: Run) -> Recurrence:
        segment = self.head.segment
        count = -(-self.head.window // segment)
        padded = np.zeros((len(changes), count * segment), self.dtype)
        padded[:, -self.head.window : -1] = changes[:, :-1]  # without the level, which only a linear map extends safely
        return Recurrence(
            self.layers, Steps(padded.reshape(-1, segment), np.full(len(changes), count)), State(), run, outputs=False
        )
