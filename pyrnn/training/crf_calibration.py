"""Calibration for taggers with a CRF."""

from typing import Any

import numpy as np

from pyrnn.data.batches import Dataset
from pyrnn.data.entities import count_moves
from pyrnn.data.shards import Shards
from pyrnn.heads import CrfTags
from pyrnn.native import Array, kernels_for
from pyrnn.nn.crf import PLACES
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import TRUST, Calibration, row_weights
from pyrnn.training.label_calibration import ENOUGH_TARGETS, LabelCalibration, all_targets, calibrate_labels

CHAINS_GAIN = 0.05  # the share of the loss that the Markov chain must save; less can be luck on so few entities
LEAST_CHANCE = 1e-30  # so that a label on no legal path costs the same at any trust


class CrfCalibration(LabelCalibration):
    """Trust is measured on the marginals, and there are two baselines.

    A pull towards even odds leaves the best path as it is. A pull towards the Markov chain of the training tags costs
    recall, since most tags are O, but only it is honest where the network knows little. So it must earn its place.
    """

    baseline: Any

    def __init__(self, predictor: Predictor, data: Dataset, shards: Shards) -> None:
        super().__init__(predictor, data, shards)
        self._own, size = predictor.dense.crf, predictor.head.size  # type: ignore[attr-defined]
        counts = np.zeros((size + 1, size + 1))
        for batch, targets, lengths in all_targets(data, size):
            counts += count_moves(targets, lengths, size, row_weights(predictor, data, batch, targets, lengths))
        moves = self._markov_chain(shards.total("the tags' order", counts)) * (self.steps >= ENOUGH_TARGETS)
        self.baseline.crf.assign({name: moves[place] for name, place in PLACES.items()})
        self._chain, self.found["chain"] = self.baseline.state_dict(), False
        self._lengths = np.zeros(0, np.int64)  # of the sequences that are being measured

    def measure(self, data: Dataset, rows: Array) -> None:
        even, chain = (self._least_loss(data, rows, uses_chain) for uses_chain in (False, True))
        self.found["chain"] = bool(chain < even * (1 - CHAINS_GAIN))
        self._set_baseline(self.found["chain"])
        super().measure(data, rows)

    def predictions(self, data: Dataset, rows: Array) -> tuple[Array, Array, Array, Array]:
        found = super().predictions(data, rows)
        ends = np.cumsum(data.targets.lengths[self.measured(rows)])
        self._lengths = np.diff(np.minimum(ends, len(found[0])), prepend=0)  # there may not have been room for all
        return found

    def loss_at(self, trust: float, blend: Array, targets: Array, weights: Array) -> float:
        steps = np.flatnonzero(targets >= 0)
        return -float(weights[steps] @ self._log_marginals(blend, trust)[steps, targets[steps]].astype(float))

    def apply(self) -> None:
        """A move is trusted as far as the better learned of its two tags."""
        self._set_baseline(self.found["chain"])
        trust = np.array([*self.found["by class"], 0.0])
        moves = self._blended_moves(np.maximum.outer(trust, trust), illegal=0)
        super().apply()
        self._own.assign({name: moves[place] for name, place in PLACES.items()})

    def _set_baseline(self, uses_chain: bool) -> None:
        self.baseline.assign({name: weights * uses_chain for name, weights in self._chain.items()})

    def _least_loss(self, data: Dataset, rows: Array, uses_chain: bool) -> float:
        self._set_baseline(uses_chain)
        outputs, plain, targets, weights = self.predictions(data, rows)
        rough = TRUST[::3].tolist()  # the loss is flat near its least
        losses = [self.loss_at(trust, plain + trust * (outputs - plain), targets, weights) for trust in rough]
        return float(self.shards.total("the baselines", np.array(losses)).min())

    def _gains(self, logits: Array, changes: Array, targets: Array, weights: Array) -> Array:
        return super()._gains(self._log_marginals(logits, self.found["trust"]), changes, targets, weights)

    def _markov_chain(self, counts: Array) -> Array:
        """The moves that make the baseline's bias into log P(tag | the one before), and leave the length free."""
        legal, bias = np.isfinite(self._own.moves()), self.baseline.bias.data.astype(float)
        odds = (counts[:, :-1] + np.exp(bias)) * legal[:, :-1] + LEAST_CHANCE  # smoothed by one move at the base rates
        return np.pad(np.log(odds / odds.sum(axis=1, keepdims=True)) - bias, ((0, 0), (0, 1)))

    def _blended_moves(self, trust: Any, illegal: float) -> Array:
        own, plain = self._own.moves(), self.baseline.crf.moves()
        legal = np.isfinite(own)
        blend = trust * np.where(legal, own, 0) + (1 - trust) * np.where(legal, plain, 0)
        return np.asarray(np.where(legal, blend, illegal), own.dtype)

    def _log_marginals(self, logits: Array, trust: float) -> Array:
        moves = self._blended_moves(trust, illegal=-np.inf)
        marginals = kernels_for(moves.dtype).crf_marginals(moves, logits.astype(moves.dtype), self._lengths)
        return np.asarray(np.log(np.maximum(marginals, LEAST_CHANCE)))


def calibrate_tags(predictor: Predictor, data: Dataset, shards: Shards) -> Calibration | None:
    return (CrfCalibration if isinstance(predictor.head, CrfTags) else calibrate_labels)(predictor, data, shards)
