"""Keeps predictions honest.

A network that has memorised its training data is as sure of itself on new data, right or wrong. So some samples sit
out most of the run. How well the network predicts them says how far to trust it, and at the end its head is pulled
towards a plain baseline by that much. The samples join for the last epochs, so no data is lost.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrnn import ranks
from pyrnn.data.batches import Batch, Dataset, Ids, places_within, spans
from pyrnn.native import Array
from pyrnn.network.base import Network
from pyrnn.network.heads import Classes, Flags
from pyrnn.network.parts import Dense, Run
from pyrnn.training.holdout import hold_out

JOIN_AT = 0.75  # of the run; a linear schedule has spent 94% of its rate by then
TRUST = np.geomspace(1, 0.01, 48)  # the factors that are tried
ENOUGH_ROWS = 20_000
ENOUGH_OF_A_CLASS = 5  # samples; if a rare class is learned, each shows it by several nats
PRICE = 1.5  # nats


class Calibration:
    """head = trust * head + (1 - trust) * baseline, where the baseline is other weights for the head."""

    def __init__(self, network: Network, baseline: Dense) -> None:
        self.network, self.baseline = network, baseline
        self.found: dict[str, Any] = {"trust": 1.0}

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows to train on at first, and those that sit out."""
        targets_wanted, fewest_samples, largest_share = 400, 50, 0.25
        samples = max(targets_wanted / max(data.targets.lengths.mean(), 1), fewest_samples)
        labels = data.targets if isinstance(data.targets, Ids) else None
        return hold_out(len(data), min(largest_share, samples / len(data)), labels, rng)

    def measure(self, data: Dataset, rows: Array) -> None:
        """Finds the trust under which these samples, which the network has not seen, have the least loss."""
        self.find_trust(*self.predictions(data, rows))

    def find_trust(self, outputs: Array, plain: Array, targets: Array, weights: Array) -> None:
        blends = (plain + float(trust) * (outputs - plain) for trust in TRUST)
        losses = ranks.total(
            "calibration", np.array([self.network.head.loss(blend, targets, weights, 1.0) for blend in blends])
        )
        if losses.any():
            self.found["trust"] = float(TRUST[np.argmin(losses + self.price(losses) * np.sqrt(TRUST))])

    def price(self, losses: Array) -> float:
        """What full trust must gain, in summed loss, because a few samples can look well predicted by luck."""
        return PRICE

    def predictions(self, data: Dataset, rows: Array) -> tuple[Array, Array, Array, Array]:
        """The network's outputs, the baseline's, the targets and their weights."""
        network, run, parts = self.network, Run(), []
        room = min(ENOUGH_ROWS, max(256, (1 << 22) // network.head.size))
        for batch in network.batches(data.inputs.lengths, rows[:: 1 + len(rows) // room]):
            features = network.features(data.inputs, batch, run)[0][:room]
            targets, lengths = data.targets.take(batch)
            ours, theirs = (dense.forward(features, run)[0] for dense in (network.dense, self.baseline))
            parts.append((ours, theirs, targets[:room], _step_weights(data, batch, lengths, network)[:room]))
            if (room := room - len(features)) <= 0:
                break
        outputs, plain, targets, weights = map(np.concatenate, zip(*parts, strict=True))
        return outputs, plain, targets, weights

    def apply(self) -> None:
        plain, own = self.baseline.weights, self.network.dense.weights
        trust = self.found["trust"]
        self.network.assign({f"head.{name}": trust * w + (1 - trust) * plain[name] for name, w in own.items()})


class LabelCalibration(Calibration):
    """The baseline of a classifier is the classes' base rates. On little data the trust is too rough to overrule a
    decision, so there the baseline is even odds, which changes only how sure the model is.

    A rare class may be easy where the others are noise, and pulling it towards its base rate would erase it. So enough
    of its samples sit out to tell, and a class that they show to be learned keeps a trust of its own.
    """

    def __init__(self, network: Network, data: Dataset) -> None:
        self.exclusive, size = isinstance(network.head, Classes), network.head.size
        present, absent = np.zeros((2, size))
        self.counts = np.zeros(size)  # of each class's targets
        for batch, targets, lengths in _all_targets(data, size):
            weights = _step_weights(data, batch, lengths, network)
            self.counts += self._count(targets, size)
            if self.exclusive:
                present += np.bincount(targets[targets >= 0], weights[targets >= 0], size)
            else:
                present += weights @ (targets == 1)
                absent += weights @ (targets == 0)
        present *= getattr(network.head, "class_weights", None) or 1
        present, absent, self.counts = ranks.total("the base rates", np.array([present, absent, self.counts]))
        self.steps = ranks.total("the targets", int(data.targets.lengths.sum()))
        # Softmax ignores a shift of all logits. The common classes set the zero that each class's trust works from.
        self.centre = present / (present.sum() or 1) * self.exclusive
        log_odds = np.log((present + 0.5) / ((present.sum() if self.exclusive else absent) + 0.5))
        baseline = copy.deepcopy(network.dense)
        baseline.assign({"weight": np.zeros(1), "bias": log_odds * (self.steps >= 200)})
        super().__init__(network, baseline)
        self.found["by class"] = [1.0] * size

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        """The usual share, and more samples of each class that it has too few of."""
        kept, aside = super().withhold(data, rng)
        size, is_aside = self.network.head.size, np.isin(np.arange(len(data)), aside)
        rare = self.counts * len(aside) / len(data) < ENOUGH_OF_A_CLASS
        if not rare.any() or self.steps < 200:
            return kept, aside
        found = [
            self._occurrences(batch, targets, lengths, rare) for batch, targets, lengths in _all_targets(data, size)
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
        size = self.network.head.size
        counts, steps = ranks.total(
            "the classes seen", np.array([self._count(targets, size), np.full(size, len(targets))])
        )
        # Where a class is commoner here than in training, the right logits are higher by the log of that ratio.
        expected = self.counts * steps / max(self.steps, 1)
        shift = np.log((counts + 0.5) / (expected + 0.5)) * (counts > 0) * (self.steps >= 200)
        outputs, plain = (np.asarray(logits + shift, logits.dtype) for logits in (outputs, plain))
        self.find_trust(outputs, plain, targets, weights)

        trust, departures = self.found["trust"], outputs - plain
        departures = departures - (departures @ self.centre)[:, None]
        blend, higher = plain + trust * departures, np.linspace(0, 1, 5)  # from the common trust up to all
        gains = [self._gains(blend, share * (1 - trust) * departures, targets, weights) for share in higher]
        # A class with no sample here is innocent until it is shown to raise false alarms.
        prices = np.where(counts > 0, PRICE + np.log(size), -PRICE * (self.steps >= 200) * (self.counts > 0))
        best = (ranks.total("their gains", np.array(gains)) - np.sqrt(higher)[:, None] * prices).argmax(axis=0)
        self.found["by class"] = (trust + higher[best] * (1 - trust)).tolist()

    def apply(self) -> None:
        trust, blended = np.array(self.found["by class"]), {}
        for name, own in self.network.dense.weights.items():
            plain = self.baseline.weights[name]
            departures = (own - plain).T
            blended[f"head.{name}"] = plain + (trust * (departures - (departures @ self.centre)[..., None])).T
        self.network.assign(blended)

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
            weights = (
                weights
                * np.array(getattr(self.network.head, "class_weights", None) or [1] * len(self.counts))[targets[real]]
            )
            chances = np.exp(logits - logits.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            hits = targets[real, None] == np.arange(logits.shape[1])
        else:
            chances, hits = np.exp(-np.logaddexp(0, -logits)), targets
        growth = np.maximum(1 + chances * np.expm1(np.clip(changes, -30, 30)), 1e-12)  # of the normalising sum
        return np.asarray(weights @ np.nan_to_num(hits * changes - np.log(growth)))


def calibrate_labels(network: Network, data: Dataset) -> Calibration | None:
    return LabelCalibration(network, data) if isinstance(network.head, (Classes, Flags)) else None


def _all_targets(data: Dataset, size: int) -> Iterator[tuple[Batch, Array, Array]]:
    for batch in map(Batch, spans(data.targets.lengths, max(1, (1 << 22) // size))):
        yield batch, *data.targets.take(batch)


def _step_weights(data: Dataset, batch: Batch, lengths: Array, network: Network) -> Array:
    weights = data.step_weights(batch, lengths)
    return np.ones(lengths.sum(), network.dtype) if weights is None else weights
