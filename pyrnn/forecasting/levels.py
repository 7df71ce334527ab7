"""Tells a lasting change in level from the ups and downs that a forecast should expect to pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyrnn.native import Array

USUAL = 0.95  # the share of training windows whose means are usual; the rest may belong to another level
# Over the number of separate spans seen, this widens the reach, as a few years do not show how far the next can lie.
# With it, under 4% of the windows of stationary autoregressive series are taken to have shifted; with 10, up to 9%.
DOUBT = 30
SHORTEST_SPAN = 6  # steps; the mean of fewer would take an outlier for a new level


class UsualMean(NamedTuple):
    """Where the mean of a window's last `span` steps lay in training."""

    span: int
    centre: float
    reach: float


def usual_means(pasts: Array, season: int) -> list[UsualMean]:
    """For spans that halve from the whole window. They are whole seasons where they can be, whose means are steady."""
    found: list[UsualMean] = []
    span = pasts.shape[1]
    while not found or span >= SHORTEST_SPAN:
        span -= span % season if span > season else 0
        means = pasts[:, -span:].mean(axis=1)
        centre = float(np.median(means))
        reach = float(np.quantile(np.abs(means - centre), USUAL)) * (1 + DOUBT * span / len(pasts))
        if span < season:  # the mean swings with the season, so a strong peak is no shift until it beats a whole swing
            reach *= 2
        found.append(UsualMean(span, centre, reach))
        span //= 2
    return found


def level_shifts(pasts: Array, usual: list[UsualMean]) -> Array:
    """How far each row has moved to a new level, as a column. A long span shows a small shift, and a short one a recent
    shift. A usual mean counts for nothing, and one that is twice as far out counts in full."""
    shifts = np.zeros((len(pasts), 1))
    for span, centre, reach in usual:
        offsets = pasts[:, -span:].mean(axis=1, keepdims=True) - centre - shifts
        distances = np.abs(offsets)
        shifts += np.sign(offsets) * np.minimum(2 * np.maximum(distances - reach, 0), distances)
    return shifts
