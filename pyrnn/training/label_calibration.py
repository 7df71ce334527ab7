"""Calibration for classifiers."""

import copy
from collections.abc import Iterator

import numpy as np

from pyrnn.data.batches import Batch, Dataset, places_within, spans
from pyrnn.data.shards import Shards
from pyrnn.heads import Classes, Flags, Numbers
from pyrnn.native import Array
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import PRICE, Calibration, row_weights
from pyrnn.training.quantile_calibration import QuantileCalibration

ENOUGH_OF_A_CLASS = 5  # samples; if a rare class is learned, each shows it by several nats
SHARPNESS = np.geomspace(1, 2, 9)  # the factors that are tried; smoothing by 0.1 calls for about 1.4
ENOUGH_TARGETS = 200  # of which a quarter sit out; fewer cannot be trusted to overrule a decision


class LabelCalibration(Calibration):
    """The baseline of a classifier is the classes' base rates. On little data the trust is too rough to overrule a
    decision, so there the baseline is even odds, which changes only how sure the model is.

    A rare class may be easy where the others are noise, and pulling it towards its base rate would erase it. So enough
    of its samples sit out to tell, and a class that they show to be learned keeps a trust of its own.
    """

    def __init__(self, predictor: Predictor, data: Dataset, shards: Shards) -> None:
        self.shards = shards
        self.exclusive, size = isinstance(predictor.head, Classes), predictor.head.size
        present, absent = np.zeros((2, size))
        self.counts = np.zeros(size)  # of each class's targets
        for batch, targets, lengths in all_targets(data, size):
            weights = row_weights(predictor, data, batch, targets, lengths)
            self.counts += self._count(targets, size)
            if self.exclusive:
                present += np.bincount(targets[targets >= 0], weights[targets >= 0], size)
            else:
                present += weights @ (targets == 1)
                absent += weights @ (targets == 0)
        present, absent, self.counts = self.shards.total("the base rates", np.array([present, absent, self.counts]))
        self.steps = self.shards.total("the targets", int(data.targets.lengths.sum()))
        # Softmax ignores a shift of all logits. The common classes set the zero that each class's trust works from.
        self.centre = present / (present.sum() or 1) * self.exclusive
        log_odds = np.log((present + 0.5) / ((present.sum() if self.exclusive else absent) + 0.5))
        baseline = copy.deepcopy(predictor.dense)
        baseline.assign({"weight": np.zeros(1), "bias": log_odds * (self.steps >= ENOUGH_TARGETS)})
        super().__init__(predictor, baseline, shards)
        self.found |= {"by class": [1.0] * size, "sharpness": 1.0}

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        """The usual share, and more samples of each class that it has too few of."""
        kept, aside = super().withhold(data, rng)
        size, is_aside = self.predictor.head.size, np.isin(np.arange(len(data)), aside)
        rare = self.counts * len(aside) / len(data) < ENOUGH_OF_A_CLASS
        if not rare.any() or self.steps < ENOUGH_TARGETS:
            return kept, aside
        found = [
            self._occurrences(batch, targets, lengths, rare) for batch, targets, lengths in all_targets(data, size)
        ]
        classes, rows = np.unique(np.concatenate(found, axis=1), axis=1)  # sorted by class
        order = np.lexsort((rng.random(len(rows)), ~is_aside[rows], classes))  # those already aside come first
        samples = np.bincount(classes, minlength=size)
        wanted = np.minimum(ENOUGH_OF_A_CLASS, (samples + 2) // 4)  # a quarter, but the one of two
        extra = rows[order][places_within(samples) < np.repeat(wanted, samples)]
        extra = rng.permutation(np.setdiff1d(extra, aside))[: min(len(aside), len(data) // 4)]
        is_aside[extra] = True
        return np.flatnonzero(~is_aside), np.flatnonzero(is_aside)

    def measure(self, data: Dataset, rows: Array) -> None:
        outputs, plain, targets, weights = self.predictions(data, rows)
        size = self.predictor.head.size
        counts, steps = self.shards.total(
            "the classes seen", np.array([self._count(targets, size), np.full(size, len(targets))])
        )
        # Where a class is commoner here than in training, the right logits are higher by the log of that ratio.
        expected = self.counts * steps / max(self.steps, 1)
        shift = np.log((counts + 0.5) / (expected + 0.5)) * (counts > 0) * (self.steps >= ENOUGH_TARGETS)
        outputs = outputs * self._find_sharpness(outputs, shift, targets, weights)
        outputs, plain = (np.asarray(logits + shift, logits.dtype) for logits in (outputs, plain))
        self.find_trust(outputs, plain, targets, weights)

        trust, departures = self.found["trust"], outputs - plain
        departures = departures - (departures @ self.centre)[:, None]
        blend, higher = plain + trust * departures, np.linspace(0, 1, 5)  # from the common trust up to all
        gains = [self._gains(blend, share * (1 - trust) * departures, targets, weights) for share in higher]
        # A class with no sample here is innocent until it is shown to raise false alarms.
        prices = np.where(counts > 0, PRICE + np.log(size), -PRICE * (self.steps >= ENOUGH_TARGETS) * (self.counts > 0))
        best = (self.shards.total("their gains", np.array(gains)) - np.sqrt(higher)[:, None] * prices).argmax(axis=0)
        self.found["by class"] = (trust + higher[best] * (1 - trust)).tolist()

    def apply(self) -> None:
        trust, blended = np.array(self.found["by class"]), {}
        for name in ("weight", "bias"):
            own, plain = self.predictor.dense.weights[name], self.baseline.weights[name]
            departures = (self.found["sharpness"] * own - plain).T
            blended[f"head.{name}"] = plain + (trust * (departures - (departures @ self.centre)[..., None])).T
        self.predictor.assign(blended)

    def _find_sharpness(self, outputs: Array, shift: Array, targets: Array, weights: Array) -> float:
        """A factor on all logits, for a network that is less sure than it should be, as label smoothing leaves it."""
        sharpened = (np.asarray(factor * outputs + shift, outputs.dtype) for factor in SHARPNESS)
        losses = np.array([self.predictor.head.loss_in_place(logits, targets, weights, 1.0) for logits in sharpened])
        best = np.argmin(self.shards.total("the sharpness", losses) + PRICE * (SHARPNESS > 1))
        self.found["sharpness"] = factor = float(SHARPNESS[best])
        return factor

    def _count(self, targets: Array, size: int) -> Array:
        return np.asarray(
            np.bincount(targets[targets >= 0], minlength=size) if self.exclusive else (targets == 1).sum(axis=0)
        )

    def _occurrences(self, batch: Batch, targets: Array, lengths: Array, rare: Array) -> Array:
        """The class and the sample of each rare target."""
        if self.exclusive:
            steps = np.flatnonzero((targets >= 0) & rare[targets])
            classes = targets[steps]
        else:
            steps, classes = np.nonzero((targets == 1) & rare)
        return np.array([classes, np.repeat(batch.rows, lengths)[steps]])

    def _gains(self, logits: Array, changes: Array, targets: Array, weights: Array) -> Array:
        """For each class, how far the loss falls if its logits alone get their changes."""
        if self.exclusive:
            real = targets >= 0
            logits, changes, weights = logits[real], changes[real], weights[real]
            chances = np.exp(logits - logits.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            hits = targets[real, None] == np.arange(logits.shape[1])
        else:
            chances, hits = np.exp(-np.logaddexp(0, -logits)), targets
        growth = np.maximum(1 + chances * np.expm1(np.clip(changes, -30, 30)), 1e-12)  # of the normalising sum
        return np.asarray(weights @ np.nan_to_num(hits * changes - np.log(growth)))


def calibrate_labels(predictor: Predictor, data: Dataset, shards: Shards) -> Calibration | None:
    if isinstance(predictor.head, Numbers) and predictor.head.quantiles:
        return QuantileCalibration(predictor, shards)
    return LabelCalibration(predictor, data, shards) if isinstance(predictor.head, (Classes, Flags)) else None


def all_targets(data: Dataset, size: int) -> Iterator[tuple[Batch, Array, Array]]:
    for batch in map(Batch, spans(data.targets.lengths, max(1, (1 << 22) // size))):
        yield batch, *data.targets.take(batch)
