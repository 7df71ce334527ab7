"""Keeps predictions honest.

A network that has memorised its training data is as sure of itself on new data, right or wrong. So some samples sit
out most of the run. How well the network predicts them says how far to trust it, and at the end its head is pulled
towards a plain baseline by that much. The samples join for the last epochs, so no data is lost.
"""

from __future__ import annotations

import copy

import numpy as np

from pyrnn import ranks
from pyrnn.data.batches import Batch, Dataset, Ids, spans
from pyrnn.native import Array
from pyrnn.network.base import Network
from pyrnn.network.heads import Classes, Flags
from pyrnn.network.parts import Dense, Run
from pyrnn.training.holdout import hold_out

JOIN_AT = 0.75  # of the run; a linear schedule has spent 94% of its rate by then
TRUST = np.geomspace(1, 0.01, 48)  # the factors that are tried
ENOUGH_ROWS = 20_000


class Calibration:
    """head = trust * head + (1 - trust) * baseline, where the baseline is other weights for the head."""

    def __init__(self, network: Network, baseline: Dense) -> None:
        self.network, self.baseline = network, baseline
        self.found = {"trust": 1.0}

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows to train on at first, and those that sit out."""
        targets_wanted, fewest_samples, largest_share = 400, 50, 0.25
        samples = max(targets_wanted / max(data.targets.lengths.mean(), 1), fewest_samples)
        labels = data.targets if isinstance(data.targets, Ids) else None
        return hold_out(len(data), min(largest_share, samples / len(data)), labels, rng)

    def measure(self, data: Dataset, rows: Array) -> None:
        """Finds the trust under which these samples, which the network has not seen, have the least loss."""
        outputs, plain, targets, weights = self.predictions(data, rows)
        blends = (plain + float(trust) * (outputs - plain) for trust in TRUST)
        losses = ranks.total(
            "calibration", np.array([self.network.head.loss(blend, targets, weights, 1.0) for blend in blends])
        )
        if losses.any():
            self.found["trust"] = float(TRUST[np.argmin(losses + self.price(losses) * np.sqrt(TRUST))])

    def price(self, losses: Array) -> float:
        """What full trust must gain, in summed loss, because a few samples can look well predicted by luck."""
        return 1.5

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


def calibrate_labels(network: Network, data: Dataset) -> Calibration | None:
    """The baseline of a classifier is the classes' base rates. On little data the trust is too rough to overrule a
    decision, so there the baseline is even odds, which changes only how sure the model is."""
    head = network.head
    if not isinstance(head, (Classes, Flags)):
        return None
    present, absent = np.zeros((2, head.size))
    for batch in map(Batch, spans(data.targets.lengths, 1 << 16)):
        targets, lengths = data.targets.take(batch)
        weights = _step_weights(data, batch, lengths, network)
        if isinstance(head, Classes):
            present += np.bincount(targets[targets >= 0], weights[targets >= 0], head.size) * (head.class_weights or 1)
        else:
            present += weights @ (targets == 1)
            absent += weights @ (targets == 0)
    present, absent = ranks.total("the base rates", np.array([present, absent]))
    enough = ranks.total("the targets", int(data.targets.lengths.sum())) >= 200
    baseline = copy.deepcopy(network.dense)
    total = present.sum() if isinstance(head, Classes) else absent
    baseline.assign({"weight": np.zeros(1), "bias": np.log((present + 0.5) / (total + 0.5)) * enough})
    return Calibration(network, baseline)


def _step_weights(data: Dataset, batch: Batch, lengths: Array, network: Network) -> Array:
    weights = data.step_weights(batch, lengths)
    return np.ones(lengths.sum(), network.dtype) if weights is None else weights
