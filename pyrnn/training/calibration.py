"""Keeps probabilities honest.

A network that has memorised its training data is as sure of itself on new data, right or wrong. So a few samples sit
out most of the run. How well the network predicts them says how far to trust it, and at the end its logits are pulled
towards the classes' base rates by that much. The samples join for the last epochs, so no data is lost.
"""

from __future__ import annotations

import numpy as np

from pyrnn.data.batches import Dataset, Ids, spans, windows
from pyrnn.native import Array
from pyrnn.network.base import Network
from pyrnn.network.heads import Classes, Flags
from pyrnn.network.parts import Run
from pyrnn.training.holdout import hold_out

JOIN_AT = 0.75  # of the run; a linear schedule has spent 94% of its rate by then
TARGETS_WANTED, LARGEST_SHARE = 400, 0.25
TRUST = np.geomspace(1, 0.01, 48)  # the factors that are tried


def withhold(data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows to train on at first, and those that sit out."""
    samples = max(
        TARGETS_WANTED / max(data.targets.lengths.mean(), 1), TARGETS_WANTED / 8
    )  # a sample's steps are alike
    labels = data.targets if isinstance(data.targets, Ids) else None
    return hold_out(len(data), min(LARGEST_SHARE, samples / len(data)), labels, rng)


class Calibration:
    """logits = trust * logits + (1 - trust) * prior."""

    def __init__(self, network: Network, training: Dataset) -> None:
        self.network, self.trust = network, 1.0
        self.exclusive = isinstance(network.head, Classes)
        counts = np.full((2, network.head.size), 0.5)  # the weight of each class's presence and absence
        for rows in spans(training.targets.lengths, 1 << 16):
            for batch in windows(rows, training.targets.lengths, None):
                targets, lengths = training.targets.take(batch)
                weights = self._weights(targets, training.step_weights(batch, lengths))
                if self.exclusive:
                    counts[0] += np.bincount(np.maximum(targets, 0), weights, network.head.size)
                else:
                    counts += [((targets == value) * weights[:, None]).sum(axis=0) for value in (1, 0)]
        self.prior = np.log(counts[0] / (counts[0].sum() if self.exclusive else counts[1]))

    @staticmethod
    def applies(network: Network) -> bool:
        return isinstance(network.head, (Classes, Flags))

    def measure(self, data: Dataset, rows: Array | None = None) -> None:
        """Finds the trust under which these samples, which the network has not seen, are likeliest."""
        network, run, losses, count = self.network, Run(), np.zeros(len(TRUST)), 0
        for batch in network.batches(data.inputs.lengths, rows):
            logits = network.read_out(network.features(data.inputs, batch, run)[0], lambda outputs: outputs)
            targets, lengths = data.targets.take(batch)
            weights = data.step_weights(batch, lengths)
            for i, trust in enumerate(TRUST):
                blend = (trust * logits + (1 - trust) * self.prior).astype(logits.dtype)
                losses[i] += network.head.loss(blend, targets, weights, 1.0)
            count += len(targets)
            if count > 50 * TARGETS_WANTED:
                break
        # A few samples can look well predicted by luck. Trust beyond the base rates has to earn this many nats.
        self.trust = float(TRUST[np.argmin(losses + 1.5 * np.sqrt(TRUST))]) if count else 1.0

    def apply(self) -> None:
        dense = self.network.dense
        weight, bias = dense.weights["weight"], dense.weights["bias"]
        dense.assign({"weight": self.trust * weight, "bias": self.trust * bias + (1 - self.trust) * self.prior})

    def _weights(self, targets: Array, weights: Array | None) -> Array:
        weights = np.ones(len(targets)) if weights is None else weights
        head = self.network.head
        if isinstance(head, Classes):
            return np.where(targets >= 0, weights * np.array(head.class_weights or [1.0] * head.size)[targets], 0)
        return weights
