"""The head for regression."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Column
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.values import Values
from pyrnn.heads.base import Head
from pyrnn.native import Array, core, kernels_for, split
from pyrnn.options import ERRORS


@dataclass
class Numbers(Head):
    """Real values. The loss is taken on them as scaled, so that every output counts alike.

    The outputs are the point estimates, and then as many again for each quantile.
    """

    kind = "numbers"
    scaler: Scaler
    error: str
    quantiles: list[float] = field(default_factory=list)

    @classmethod
    def learn(cls, targets: Values, error: str, quantiles: list[float] | None, shards: Shards) -> Numbers:
        # Huber's loss turns linear at one deviation, which outliers must not set.
        return cls(Scaler.learn(targets, shards, targets=True, robust=error == "huber"), error, quantiles or [])

    @property
    def size(self) -> int:
        return self.scaler.width * (1 + len(self.quantiles))

    @property
    def ranks(self) -> Array:
        """Each quantile's place among them all, from the lowest."""
        return np.argsort(np.argsort(self.quantiles)).astype(np.int64)

    @property
    def columns(self) -> list[str] | None:
        return self.scaler.columns

    def column(self, targets: Values, dtype: np.dtype[Any]) -> Column:
        targets.summary(gaps=True)  # so that an infinity is refused before any training
        return self.scaler.column(targets, dtype, gaps=True)

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        loss, width = kernels_for(outputs.dtype).pointwise_loss, self.scaler.width
        total = loss(core.Loss[self.error], outputs[:, :width], targets, None, weights, scale)
        for i, quantile in enumerate(self.quantiles, start=1):
            levels = np.full(width, quantile, outputs.dtype)
            total += loss(core.Loss.quantile, outputs[:, i * width : (i + 1) * width], targets, levels, weights, scale)
        return total

    def repeated(self, points: Array) -> Array:
        """From an entry for each target, along the last axis, to one for each output."""
        return np.tile(points, 1 + len(self.quantiles))

    def offsets(self, targets: Array, outputs: Array, weights: Array) -> Array:
        """What to add to each output, so that each quantile has its share of these targets below it."""
        misses, offsets = self.repeated(targets) - outputs, np.zeros(self.size)
        for output, quantile in enumerate(np.repeat(self.quantiles, self.scaler.width), start=self.scaler.width):
            known = np.flatnonzero(~np.isnan(misses[:, output]) & (weights > 0))
            if len(known):
                known = known[np.argsort(misses[known, output])]
                # Each target stands in the middle of its own weight, with half a target's room at either end.
                own = weights[known].astype(float)
                places = (np.cumsum(own) - own / 2 + own.mean() / 2) / (own.sum() + own.mean())
                offsets[output] = np.interp(quantile, places, misses[known, output])
        return offsets

    def points(self, decisions: Array) -> Array:
        """The point estimates, in the caller's units."""
        return self.scaler.restore(decisions[:, : self.scaler.width])

    def decide(self, outputs: Array) -> Array:
        return outputs

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if self.quantiles:
            by_quantile = np.hsplit(decisions, 1 + len(self.quantiles))[1:]
            values = np.sort(np.stack([self.scaler.restore(part) for part in by_quantile], axis=-1))  # so none cross
            values = values[..., self.ranks]
        else:
            values = self.points(decisions)
        return values if lengths is None else split(values, lengths)

    def probabilities(self, outputs: Array) -> Array:
        raise ValueError("a regression has no probabilities; call predict")

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        checks.choice("error", fields["error"], ERRORS)
        for quantile in fields.get("quantiles", ()):
            checks.number("a quantile", quantile, "(0, 1)")
        return cls(Scaler(**fields.pop("scaler")), **fields)
