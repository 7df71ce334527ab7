"""The head for regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Column
from pyrnn.data.scaling import Scaler
from pyrnn.data.values import Values
from pyrnn.heads.base import Head
from pyrnn.native import Array, core, kernels_for, split


@dataclass
class Numbers(Head):
    """Real values. The loss is taken on them as scaled, so that every output counts alike."""

    kind = "numbers"
    scaler: Scaler
    error: str  # "mse" or "mae"

    @property
    def size(self) -> int:
        return self.scaler.width

    @property
    def columns(self) -> list[str] | None:
        return self.scaler.columns

    def column(self, targets: Values, dtype: np.dtype[Any]) -> Column:
        targets.summary(gaps=True)  # so that an infinity is refused before any training
        return self.scaler.column(targets, dtype, gaps=True)

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        return kernels_for(outputs.dtype).pointwise_loss(core.Loss[self.error], outputs, targets, None, weights, scale)

    def decide(self, outputs: Array) -> Array:
        return outputs

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        values = self.scaler.restore(decisions)
        return values if lengths is None else split(values, lengths)

    def probabilities(self, outputs: Array) -> Array:
        raise ValueError("a regression has no probabilities; call predict")

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        checks.choice("error", fields["error"], ("mse", "mae"))
        return cls(Scaler(**fields.pop("scaler")), **fields)
