"""Keeps predictions honest.

A network that has memorised its training data is as sure of itself on new data, right or wrong. So some samples sit
out most of the run. How well the network predicts them says how far to trust it, and at the end its head is pulled
towards a plain baseline by that much. The samples join for the last epochs, so no data is lost.
"""

from typing import Any

import numpy as np

from pyrnn.data.batches import Batch, Dataset, Ids
from pyrnn.data.shards import ALONE, Shards
from pyrnn.native import Array
from pyrnn.nn import Dense
from pyrnn.predictor import Predictor
from pyrnn.training.holdout import hold_out

JOIN_AT = 0.75  # of the run; a linear schedule has spent 94% of its rate by then
TRUST = np.geomspace(1, 0.01, 48)  # the factors that are tried
ENOUGH_ROWS = 20_000
PRICE = 1.5  # nats


class Calibration:
    """head = trust * head + (1 - trust) * baseline, where the baseline is other weights for the head."""

    def __init__(self, predictor: Predictor, baseline: Dense, shards: Shards = ALONE) -> None:
        self.predictor, self.baseline, self.shards = predictor, baseline, shards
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
        own = [self.loss_at(trust, plain + trust * (outputs - plain), targets, weights) for trust in TRUST.tolist()]
        losses = self.shards.total("calibration", np.array(own))
        if losses.any():
            self.found["trust"] = float(TRUST[np.argmin(losses + self.price(losses) * np.sqrt(TRUST))])

    def loss_at(self, trust: float, blend: Array, targets: Array, weights: Array) -> float:
        """The summed loss of the outputs that this trust gives."""
        return self.predictor.head.loss_in_place(blend, targets, weights, 1.0)

    def price(self, losses: Array) -> float:
        """What full trust must gain, in summed loss, because a few samples can look well predicted by luck."""
        return PRICE

    def predictions(self, data: Dataset, rows: Array) -> tuple[Array, Array, Array, Array]:
        """The network's outputs, the baseline's, the targets and their weights."""
        predictor, parts, room = self.predictor, [], self._room()
        for batch, all_features in predictor.features(data.inputs, self.measured(rows)):
            features = all_features[:room]
            targets, lengths = data.targets.take(batch)
            ours, theirs = (
                dense.pack(trainable=False).forward(features, False) for dense in (predictor.dense, self.baseline)
            )
            parts.append((ours, theirs, targets[:room], row_weights(predictor, data, batch, targets, lengths)[:room]))
            if (room := room - len(features)) <= 0:
                break
        outputs, plain, targets, weights = map(np.concatenate, zip(*parts, strict=True))
        return outputs, plain, targets, weights

    def measured(self, rows: Array) -> Array:
        """Those of the rows that `predictions` goes through, for as long as it has room."""
        return rows[:: 1 + len(rows) // self._room()]

    def _room(self) -> int:
        return min(ENOUGH_ROWS, max(256, (1 << 22) // self.predictor.head.size))

    def apply(self) -> None:
        plain, own = self.baseline.weights, self.predictor.dense.weights
        trust = self.found["trust"]
        self.predictor.assign({f"head.{name}": trust * w + (1 - trust) * plain[name] for name, w in own.items()})


def row_weights(predictor: Predictor, data: Dataset, batch: Batch, targets: Array, lengths: Array) -> Array:
    weights = predictor.head.row_weights(targets, data.step_weights(batch, lengths))
    return np.ones(len(targets), predictor.dtype) if weights is None else weights.astype(predictor.dtype)
