"""Finds the features whose deviation is mostly that of a few far values, such as -9999 for "no reading"."""

from typing import NamedTuple

import numpy as np

from pyrnn.data.shards import Shards
from pyrnn.data.values import Values
from pyrnn.native import Array

SAMPLED_STEPS = 4096  # enough to know the usual values; the outliers show in the deviation of all the data
SAMPLED_NUMBERS = 1 << 21
FENCE = 10  # median distances from the median, which for normal data is 6.7 deviations
FLATTENING = 3  # a network copes with usual values that are this many times too small


class Usual(NamedTuple):
    """A feature without its outliers."""

    feature: int
    mean: float
    deviation: float
    distinct_outliers: int  # in the sample


def flattened_features(values: Values, deviations: Array, shards: Shards) -> list[Usual]:
    """`deviations` are those of all the data. A feature whose deviation is given as 0 is passed over."""
    features = np.flatnonzero(deviations)
    if not len(features):
        return []
    steps = min(SAMPLED_STEPS, max(64, SAMPLED_NUMBERS // values.width))
    sample = np.concatenate(shards.gather("a sample", values.sample(steps)[:, features]))
    sample = np.sort(sample.T, axis=1)
    # Normal data has about 0.3 deviations between its deciles. This quick test spares most features the slow one.
    deciles = sample[:, np.linspace(0, sample.shape[1] - 1, 11).astype(int)]
    spread_out = np.median(np.diff(deciles), axis=1) > 0.3 / FLATTENING * deviations[features]
    found = (_usual(int(feature), row) for feature, row in zip(features[~spread_out], sample[~spread_out], strict=True))
    return [usual for usual in found if 0 < FLATTENING * usual.deviation < deviations[usual.feature]]


def _usual(feature: int, ordered: Array) -> Usual:
    distinct, counts = np.unique(ordered[~np.isnan(ordered)], return_counts=True)
    if len(distinct) < 2:
        return Usual(feature, 0.0, 0.0, 0)
    # A value that repeats has few votes, so that neither a frequent sentinel nor a resting value decides alone.
    votes = np.minimum(counts, max(1, len(ordered) // 100))
    distances = np.abs(distinct - _lower_median(distinct, votes))
    near = distances <= FENCE * _lower_median(distances[distances > 0], votes[distances > 0])
    mean = np.average(distinct[near], weights=counts[near])
    variance = np.average((distinct[near] - mean) ** 2, weights=counts[near])
    return Usual(feature, float(mean), float(np.sqrt(variance)), int((~near).sum()))


def _lower_median(values: Array, votes: Array) -> float:
    return float(np.sort(np.repeat(values, votes))[(votes.sum() - 1) // 2])
