"""The forecaster's head, and windows as its network reads and predicts them."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch
from pyrnn.forecasting.levels import UsualMean, level_shifts
from pyrnn.forecasting.memories import Memories
from pyrnn.forecasting.windows import Windows
from pyrnn.heads import Head
from pyrnn.native import Array, core, kernels_for

MOST_LAGS = 1024  # that the head sees directly; the ridge regression's cost is cubic in them
LEAST_SPREAD = 0.01  # of a window's size, is added to its spread, so that a stuck value still has a unit
LARGEST_CHANGE = 20  # window spreads for each window's length ahead; a trend makes 3.5, and fast growth over 10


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
        changes = ((pasts - last) / np.where(unit > 0, unit, 1)).astype(dtype, order="C")
        changes[:, -1:] = last - level_shifts(pasts, self.usual_means) if self.level else 0
        return changes

    def targets(self, pasts: Array, futures: Array) -> Array:
        """The future's changes. A window that is all but flat says nothing about the size of what follows, so in its
        unit a change can be of any size. Such changes are capped, or they would outweigh all other windows."""
        last, unit = self.frame(pasts)
        changes = (futures - last) / np.where(unit > 0, unit, np.nan)
        cap = LARGEST_CHANGE * max(1, self.steps / self.window) if self.relative else np.inf
        return np.asarray(np.clip(changes, -cap, cap))

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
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
