"""The stream of a tagger with a CRF."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.models.streaming import ModelStream, Reader
from pyrnn.native import Array, kernels_for
from pyrnn.predictor import Predictor


class CrfStream(ModelStream):
    """After each step it gives the last tag of the best path through the sequence so far.

    A later step may change that path, so the tags that were given need not make a legal sequence together.
    """

    def __init__(self, predictor: Predictor, read: Reader, batch_size: int | None) -> None:
        self._moves: Array = predictor.dense.crf.moves()  # type: ignore[attr-defined]
        super().__init__(predictor, read, batch_size)

    @property
    def probabilities(self) -> Array:
        """The marginals of the latest step, in the order of the model's `classes_`."""
        _, total = self._paths
        scores = np.where(self._started[:, None], total[:, :-1], self._moves[-1, :-1]) + self._moves[:-1, -1]
        rows = self._predictor.head.probabilities(scores)
        return rows[0] if self.batch_size is None else rows

    def reset(self, rows: Any = None) -> None:
        super().reset(rows)
        if not self._paths.size:  # the best and the total score of each sequence's paths to each tag
            self._paths = np.empty((2, self._count, len(self._moves)), self._moves.dtype)
        at_the_boundary = np.r_[np.full(len(self._moves) - 1, -np.inf), 0]
        self._paths[:, checks.picked_rows(rows, self._count)] = at_the_boundary

    def _feed(self, blocks: Any, one_step: bool = False) -> Array:
        """The tag after each step, as (sequences, steps)."""
        features = super()._feed(blocks, one_step)
        logits = self._predictor.read_out(features.reshape(-1, features.shape[-1]))
        best, total = self._paths
        return kernels_for(logits.dtype).crf_follow(self._moves, logits, best, total).reshape(features.shape[:2])

    def _predictions(self, features: Array) -> Any:
        return self._predictor.head.restore(features)
