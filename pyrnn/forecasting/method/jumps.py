"""Takes a lasting change in level out of a window, so that what came before it still shows the season and the trend."""

from __future__ import annotations

import numpy as np

from pyrnn.native import Array

CLEAR = 2  # times the largest other change; noise and single outliers stay below that
LASTING = 3  # steps, or a season if that is longer, must have passed at the new level
FEWEST_CHANGES = 8  # among fewer, one often stands out by chance


def without_jump(pasts: Array, season: int) -> tuple[Array, Array]:
    """The rows with their earlier level moved to the later one; and each row's jump as a column, 0 for most.

    In the changes over a season, a jump is a block of one season's length.
    """
    count, window = pasts.shape
    season = season if window >= 2 * season else 1
    jumps, last = np.zeros((count, 1)), window - max(season, LASTING)
    if window - season < FEWEST_CHANGES:
        return pasts, jumps
    changes = np.zeros_like(pasts)
    changes[:, season:] = pasts[:, season:] - pasts[:, :-season]
    sums, starts = np.cumsum(changes, axis=1), np.arange(1, last + 1)
    blocks, sizes = sums[:, season : last + season] - sums[:, :last], np.minimum(starts, season)
    best = np.argmax(blocks**2 / sizes, axis=1)[:, None]
    heights, steps = np.take_along_axis(blocks, best, axis=1) / sizes[best], np.arange(window) - starts[best]
    changes -= heights * ((steps >= 0) & (steps < season))
    jumps = np.where(np.abs(heights) > CLEAR * np.abs(changes[:, season:]).max(axis=1, keepdims=True), heights, jumps)
    return (pasts + jumps * (steps < 0) if jumps.any() else pasts), jumps
