"""Streams a network that the core cannot step, because it calls Python."""

from typing import Any

import numpy as np

from pyrnn.data.batches import Batch
from pyrnn.data.tokens import BOUNDARY
from pyrnn.heads import Words
from pyrnn.inputs import UNNAMED, Encoded
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.states import NeedsSingleSteps
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import Ids
from pyrnn.predictor import Predictor, Tensors


class CarriedNetwork:
    """Its `forward` runs on each piece of some sequences, under a `Carry`."""

    def __init__(self, predictor: Predictor, sequences: int) -> None:
        self._predictor, self._rows, self._carry = predictor, np.arange(sequences), Carry(predictor.network)

    def features(self, inputs: Encoded, steps: int) -> Array:
        """What the head reads after each step, as float64 (sequences, steps, features)."""
        try:
            return self.forward(inputs.tensors(Batch(self._rows))).reshape(len(self._rows), steps, -1).astype(float)
        except NeedsSingleSteps:
            pieces = [self.forward(inputs.tensors(Batch(self._rows, t, t + 1))) for t in range(steps)]
            return np.stack(pieces, axis=1).astype(float)

    def forward(self, tensors: Tensors) -> Array:
        with untaped(), self._carry:
            return self._predictor.network.forward(tensors).values

    def reset(self, rows: list[int], first_odds: Array) -> Array:
        """Returns those rows' odds before any step."""
        picked = np.isin(self._rows, rows)
        self._carry.fresh = picked if self._carry.fresh is None else picked | self._carry.fresh
        if not isinstance(self._predictor.head, Words):
            return first_odds
        boundaries = Ids(np.full(len(rows), BOUNDARY, np.int32), picked.astype(np.int64))  # that a text starts with
        return self._predictor.read_out(self.forward({UNNAMED: boundaries}))

    @property
    def state(self) -> dict[str, Any]:
        return {"kept": self._carry.kept, "fresh": self._carry.fresh}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._carry.kept, self._carry.fresh = state["kept"], state["fresh"]
