"""Takes a lone spike and a lasting jump out of a window, so that the rest still shows the season and the trend."""

from functools import partial

import numpy as np

from pyrnn.export.arrays import only_where, rows_at
from pyrnn.native import Array

CLEAR = 2  # times the largest other change, or the range of the other values; noise stays below that
LASTING = 3  # steps, or a quarter of a season if that is longer, must have passed at a new level
FEWEST_STEPS = 8  # beyond a season; among fewer, one often stands out by chance


def without_shocks(pasts: Array, season: int) -> tuple[Array, Array]:
    """The calmed rows; and the height of each row's spike and jump, which is 0 for most, as two columns."""
    window, is_seen_twice = pasts.shape[1], pasts.shape[1] >= 2 * season
    season, spikes = season if is_seen_twice else 1, np.zeros((len(pasts), 1))
    if window - season < FEWEST_STEPS:
        return pasts, np.zeros((len(pasts), 2))
    if is_seen_twice:  # otherwise a spike may be the season's own peak
        pasts, spikes = _without_spikes(pasts, season)
    jumps = only_where(_may_jump(pasts, season), partial(_jumps, season=season), pasts)
    heights, starts = jumps[:, :1], jumps[:, 1:]
    return pasts + heights * (np.arange(window) < starts), np.concatenate([spikes, heights], axis=1)


def _without_spikes(pasts: Array, season: int) -> tuple[Array, Array]:
    """Puts the value of the season beside it in a spike's place. Also returns the spikes' heights, as a column."""
    window = pasts.shape[1]
    places = np.abs(pasts - pasts.mean(axis=1, keepdims=True)).argmax(axis=1, keepdims=True)
    usual = np.take_along_axis(pasts, np.where(places >= season, places - season, places + season), axis=1)
    heights = np.take_along_axis(pasts, places, axis=1) - usual
    calmed = np.where(np.arange(window) == places, usual, pasts)
    extents = np.ptp(calmed, axis=1, keepdims=True)
    # Among zeros, one sale is no spike. Without a season, a far last value is as likely a new level.
    is_spike = (np.abs(heights) > (1 + CLEAR) * extents) & (extents > 0) & (places < window - (season == 1))
    return np.where(is_spike, calmed, pasts), heights * is_spike


def _may_jump(pasts: Array, season: int) -> Array:
    """A quick test that rules out most rows: all large changes over a season must lie within one season."""
    changes = np.abs(pasts[:, season:] - pasts[:, :-season])
    is_large = CLEAR * changes >= changes.max(axis=1, keepdims=True)
    return changes.shape[1] - is_large[:, ::-1].argmax(axis=1) - is_large.argmax(axis=1) <= season


def _jumps(pasts: Array, season: int) -> Array:
    """Two columns: a jump's height or 0, and its step. In the changes over a season, it is a block of that length."""
    window = pasts.shape[1]
    changes = np.pad(pasts[:, season:] - pasts[:, :-season], ((0, 0), (season, 0)))
    starts = np.arange(1, window + 1 - max(LASTING, season // 4))
    stops = np.minimum(starts + season, window)
    sums, sizes = np.cumsum(changes, axis=1), stops - np.maximum(starts, season)
    blocks = sums[:, stops - 1] - sums[:, : len(starts)]
    best = np.argmax(blocks**2 / sizes, axis=1, keepdims=True)
    heights, start = np.take_along_axis(blocks, best, axis=1) / rows_at(sizes, best), rows_at(starts, best)
    steps = np.arange(window) - start
    changes -= heights * ((steps >= 0) & (steps < season))
    is_clear = np.abs(heights) > CLEAR * np.abs(changes[:, season:]).max(axis=1, keepdims=True)
    return np.concatenate([heights * is_clear, start], axis=1)
