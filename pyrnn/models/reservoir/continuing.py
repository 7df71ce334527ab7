"""Goes on fitting the head of a reservoir, by recursive least squares.

The old samples are gone. In their place stand the few directions in which their features varied most, along which the
outputs are held where they are.
"""

from collections.abc import Sequence

import numpy as np

from pyrnn.data.batches import Batch
from pyrnn.heads import Numbers
from pyrnn.models.reservoir.networks import LoneReservoir
from pyrnn.models.reservoir.readout import (
    SKETCHED,
    Readout,
    as_numbers,
    best_sharpness,
    losses_by_sharpness,
    with_constant,
)
from pyrnn.models.reservoir.ridge import principal_rows
from pyrnn.models.reservoir.training import ReservoirTraining
from pyrnn.native import Array
from pyrnn.training.calibration import row_weights
from pyrnn.training.loop import Callback

LEAST_PENALTY = 0.05  # of a sample's squared features; it holds while few samples have been seen
MORE_PENALTY = 4.0 ** np.arange(6)  # the factors that are tried, for noisy targets
NEAR_BEST = 1.02  # a few samples cannot tell penalties apart, and then the least is taken
# In `fine_tune` the new samples weigh at least so much against the old. Old classes must be kept, while a regression is
# meant to follow the new data.
LABELS_SHARE, NUMBERS_SHARE = 0.3, 20.0


class ReadoutUpdate(ReservoirTraining):
    def train(self, name: str, callbacks: Sequence[Callback]) -> None:
        reservoir, dense = self.predictor.network, self.predictor.dense
        assert isinstance(reservoir, LoneReservoir)
        self._losses, self._memory = reservoir.losses.data, reservoir.memory.data
        self._emphasis = self._emphasis_for(old_evidence=float(np.square(self._memory[:, -1]).sum()))
        self._head = np.c_[dense.weights["weight"], dense.weights["bias"]].astype(float) / self._sharpness()
        self._is_new_class = ~self._head.any(axis=1) & (not isinstance(self.predictor.head, Numbers))
        self._head[self._is_new_class, -1] = -0.5  # as if it had been there, with no samples

        rows = self._generator(3).permutation(len(self.data))
        unseen = np.concatenate([self._learn(part) for part in np.split(rows, range(SKETCHED, len(rows), SKETCHED))])
        head = self._sharpness() * self._head
        readout = Readout(head[:, :-1], head[:, -1], self._sharpness() * unseen, self._losses)
        self.predictor.assign(readout.weights | {"memory": self._memory})
        self._count_as_an_epoch(readout, rows)

    def _sharpness(self) -> float:
        return 1.0 if isinstance(self.predictor.head, Numbers) else best_sharpness(self._losses)

    def _learn(self, rows: Array) -> Array:
        """Returns the scores that these samples had before."""
        predictor, head = self.predictor, self.predictor.head
        features = with_constant(np.concatenate([found for _, found in predictor.features(self.data.inputs, rows)]))
        targets, lengths = self.data.targets.take(Batch(rows))
        weights = self.data.mean_weight * row_weights(predictor, self.data, Batch(rows), targets, lengths)
        outputs = features @ self._head.T
        if isinstance(head, Numbers):
            misses = targets - outputs[:, : head.scaler.width]
            if head.error != "mse":
                weights = weights / np.maximum(np.abs(misses).mean(axis=1), 1)
            misses = head.repeated(misses)  # the quantiles move with the point estimate
        else:
            misses = as_numbers(head, targets) - 0.5 - outputs
            if not self._is_new_class.any():  # which it could not have known
                self._losses = self._losses + losses_by_sharpness(head, outputs, targets, weights)

        roots = np.sqrt(weights)[:, None]
        self._head += _change(self._memory / np.sqrt(self._emphasis), roots * features, roots * misses)
        self._memory = principal_rows(np.concatenate([self._memory, roots * features]), len(self._memory))
        return np.asarray(outputs)

    def _emphasis_for(self, old_evidence: float) -> float:
        """How much more a new sample counts than an old one."""
        return 1.0


class ReadoutFineTuning(ReadoutUpdate):
    def _emphasis_for(self, old_evidence: float) -> float:
        share = NUMBERS_SHARE if isinstance(self.predictor.head, Numbers) else LABELS_SHARE
        return max(1.0, share * old_evidence / self.data.evidence)


def _change(memory: Array, features: Array, misses: Array) -> Array:
    """The change of the head that makes up for the misses, with the penalty under which each follows from the rest."""
    known, old = np.concatenate([memory, features]).astype(float), len(memory)
    wanted = np.pad(misses, [(old, 0), (0, 0)])
    gram, tried = known @ known.T, []
    # The directions that were not kept resist about as much as the weakest that was.
    least = gram[old - 1, old - 1] + LEAST_PENALTY * np.square(features[:, :-1]).sum() / len(features) + 1e-9
    for penalty in least * MORE_PENALTY:
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
        by_row = inverse @ wanted
        tried.append((np.square(by_row / inverse.diagonal()[:, None])[old:].sum(), by_row))
    best = min(error for error, _ in tried)
    return np.asarray(next(by_row for error, by_row in tried if error <= NEAR_BEST * best).T @ known)
