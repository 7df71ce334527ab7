"""Fits the head of a reservoir in closed form."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Batch, Dataset, spans
from pyrnn.data.shards import Shards
from pyrnn.heads import Classes, Head, Numbers
from pyrnn.models.reservoir.networks import REMEMBERED, SHARPNESS, Reservoir
from pyrnn.models.reservoir.overlaps import overlapping_groups
from pyrnn.models.reservoir.ridge import Ridge, fit_ridge, principal_rows
from pyrnn.native import Array
from pyrnn.predictor import STEPS_AT_ONCE, Predictor, Tensors, stacked
from pyrnn.training.calibration import row_weights

LARGEST_PART = 2048  # samples. A ridge's time grows as their cube, so more are fitted in parts that are then averaged
MIXES = np.linspace(0, 1, 6)  # the shares of the trends that are tried, against the filters
DOUBT = 0.3  # nats for each unit of sharpness: the next sample may be wrong by this score, even if none was so far
DRAWN_FROM = 64  # series
SKETCHED = 256  # samples that show the main directions of the features; the time grows as their square


class Samples(NamedTuple):
    """Those of all shards."""

    features: Array
    targets: Array
    weights: Array
    groups: Array | None  # of windows that overlap
    own: slice  # this shard's rows


class Readout(NamedTuple):
    """A head's weights, and for this shard's samples the outputs of a head that was fitted without each."""

    weight: Array
    bias: Array
    left_out: Array
    losses: Array = np.zeros(len(SHARPNESS))  # for classes, those of the samples that were left out, at each sharpness

    @property
    def sharpness(self) -> float:
        return best_sharpness(self.losses)

    @property
    def weights(self) -> dict[str, Array]:
        """By their names in a predictor whose network is a `LoneReservoir`."""
        return {"head.weight": self.weight, "head.bias": self.bias, "losses": self.losses}


class ReadoutFitter:
    """Draws a reservoir for some training data, and fits heads to it. The first samples set the scaling."""

    def __init__(
        self, reservoir: Reservoir, predictor: Predictor, data: Dataset, shards: Shards, rng: np.random.Generator
    ) -> None:
        self.reservoir, self.predictor, self.data, self.shards = reservoir, predictor, data, shards
        filled = rng.permutation(np.flatnonzero(data.inputs.lengths))[: DRAWN_FROM // shards.count + 1]
        own = reservoir.series(data.inputs.tensors(Batch(filled)))
        parts = shards.gather("some series", (own.values, own.lengths))
        values, lengths = map(np.concatenate, zip(*parts, strict=True))
        reservoir.draw(nn.Tensor(values, lengths), rng)
        reservoir.assign(shards.first("the reservoir", reservoir.weights))
        self._mix: float | None = None
        self._some: tuple[Array, Array] | None = None  # of the first samples' features, and their weights
        self.groups = overlapping_groups(data.inputs.leading)

    def batches(self, data: Dataset, rows: Array) -> Iterator[Tensors]:
        for span in spans(data.inputs.lengths[rows], STEPS_AT_ONCE, samples=64):
            yield data.inputs.tensors(Batch(rows[span]))

    def features(self, data: Dataset, rows: Array) -> Array:
        return stacked((self.reservoir(inputs).values for inputs in self.batches(data, rows)), len(rows))

    def ends(self, rows: Array) -> Array:
        """Each series' first and last step, side by side."""
        found = []
        for series in map(self.reservoir.series, self.batches(self.data, rows)):
            assert series.lengths is not None
            starts = np.where(series.lengths > 0, np.cumsum(series.lengths) - series.lengths, -1)
            padded = np.concatenate([series.values, np.zeros((1, series.width), series.dtype)])
            found.append(np.hstack([padded[starts], nn.pool(series, "last").values]))
        return np.concatenate(self.shards.gather("the series' ends", np.concatenate(found)))

    def samples(self, rows: Array) -> Samples:
        targets, lengths = self.data.targets.take(Batch(rows))
        weights = row_weights(self.predictor, self.data, Batch(rows), targets, lengths)
        groups = (rows if self.groups is None else self.groups[rows]) * self.shards.count + self.shards.own
        parts = self.shards.gather("the features", (self.features(self.data, rows), targets, weights, groups))
        first = sum(len(part[0]) for part in parts[: self.shards.own])
        features, targets, weights, groups = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        if self._some is None:
            self.reservoir.standardize(features)
            spread = slice(None, None, -(-len(features) // SKETCHED))
            self._some = features[spread], weights[spread]
        overlap = len(np.unique(groups)) < len(groups)
        return Samples(features, targets, weights, groups if overlap else None, slice(first, first + len(rows)))

    def fit(self, rows: Array, is_late: Callable[[], bool]) -> Readout:
        """On as many of the rows, from the first, as there is time for."""
        count = -(-self.shards.total("the samples", len(rows)) // LARGEST_PART)
        weight, bias, losses, left_out = np.zeros(()), np.zeros(()), np.zeros(()), []
        for part in np.array_split(rows, count):
            samples = self.samples(part)
            fitted = self.fit_part(samples)
            weight, bias = weight + fitted.weight / fitted.sharpness, bias + fitted.bias / fitted.sharpness
            losses = losses + fitted.losses
            left_out.append(fitted.left_out[samples.own])
            if is_late():
                break
        factor = best_sharpness(losses) / len(left_out)
        return Readout(factor * weight, factor * bias, np.concatenate(left_out), losses)

    def lone_weights(self, readout: Readout) -> dict[str, Array]:
        """All those of a predictor that has this reservoir and head, and no other network."""
        assert self._some is not None
        features, weights = self._some
        evidence = self.shards.total("the evidence", len(self.data) * self.data.mean_weight)
        roots = np.sqrt(weights * evidence / (weights.sum() or 1)).astype(features.dtype)
        memory = principal_rows(roots[:, None] * with_constant(features), REMEMBERED)
        return self.shards.first("the head", self.reservoir.weights | readout.weights | {"memory": memory})

    def fit_part(self, samples: Samples) -> Readout:
        """Its `left_out` has the samples of all shards."""
        head, weights = self.predictor.head, usable(samples)
        wanted = as_numbers(head, samples.targets)
        if not isinstance(head, Numbers):
            return _as_logits(self._mixed_ridge(samples, wanted, weights), head, samples)
        ridge = (self._mixed_ridge if head.error == "mse" else self._robust_ridge)(samples, wanted, weights)
        offsets = head.offsets(wanted, head.repeated(ridge.left_out), weights)
        bias, left_out = (head.repeated(points) + offsets for points in (ridge.bias, ridge.left_out))
        return Readout(head.repeated(ridge.weight.T).T, bias, left_out)

    def _robust_ridge(self, samples: Samples, wanted: Array, weights: Array) -> Ridge:
        """Least squares, reweighted a few times so that far targets count less."""
        expected = np.median(wanted, axis=0)
        for _ in range(3):
            misses = np.abs(wanted - expected).mean(axis=1)
            near = np.quantile(misses, 0.75) or misses.mean() or 1.0
            ridge = self._mixed_ridge(samples, wanted, weights * (near / np.maximum(misses, near)) ** 2)
            expected = ridge.left_out
        return ridge

    def _mixed_ridge(self, samples: Samples, wanted: Array, weights: Array) -> Ridge:
        """The filters and the trends are fitted apart, or the many would drown the few."""
        parts = np.hsplit(samples.features, [self.reservoir.bank.outputs])
        filters, trends = (
            fit_ridge(part, wanted, weights, samples.groups) if self._mix != useless_at else _nothing(part, wanted)
            for part, useless_at in zip(parts, (1, 0), strict=True)
        )

        def left_out(mix: float) -> Array:
            return (1 - mix) * filters.left_out + mix * trends.left_out

        mixes = [self._mix] if self._mix in (0, 1) else MIXES  # a part that was useless once gets no more time
        self._mix = mix = float(min(mixes, key=lambda mix: weights @ np.square(left_out(mix) - wanted).sum(axis=1)))
        weight = np.hstack([(1 - mix) * filters.weight, mix * trends.weight])
        return Ridge(weight, (1 - mix) * filters.bias + mix * trends.bias, left_out(mix))


def as_numbers(head: Head, targets: Array) -> Array:
    """What a ridge is fitted to."""
    return np.asarray(targets[:, None] == np.arange(head.size) if isinstance(head, Classes) else targets, float)


def with_constant(features: Array) -> Array:
    """One more column, which a head's bias is the weight of."""
    return np.pad(features, [(0, 0), (0, 1)], constant_values=1)


def usable(samples: Samples) -> Array:
    """The weights, with none for a missing label; or all alike, if that leaves none."""
    weights = samples.weights.astype(float) * (samples.targets >= 0 if samples.targets.ndim == 1 else 1)
    return np.asarray(weights if weights.any() else np.ones_like(weights))


def summed_loss(head: Head, outputs: Array, targets: Array, weights: Array) -> float:
    return head.loss_in_place(outputs.astype(weights.dtype, order="C"), targets, weights, 1.0)


def losses_by_sharpness(head: Head, scores: Array, targets: Array, weights: Array) -> Array:
    return np.array([summed_loss(head, factor * scores, targets, weights) for factor in SHARPNESS])


def best_sharpness(losses: Array) -> float:
    return float(SHARPNESS[np.argmin(losses.astype(np.float32) + DOUBT * SHARPNESS)])  # rounded as a model keeps them


def _nothing(features: Array, wanted: Array) -> Ridge:
    return Ridge(np.zeros((wanted.shape[1], features.shape[1])), np.zeros(wanted.shape[1]), np.zeros_like(wanted))


def _as_logits(ridge: Ridge, head: Head, samples: Samples) -> Readout:
    """Scores lie about 0 and 1. They are made as sharp as the samples that were left out bear."""
    scores = ridge.left_out - 0.5
    losses = losses_by_sharpness(head, scores, samples.targets, samples.weights)
    sharpness = best_sharpness(losses)
    return Readout(sharpness * ridge.weight, sharpness * (ridge.bias - 0.5), sharpness * scores, losses)
