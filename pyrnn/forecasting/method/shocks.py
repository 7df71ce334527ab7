"""Takes a lone spike and a lasting jump out of a window, so that the rest still shows the season and the trend."""

from __future__ import annotations

import numpy as np

from pyrnn.native import Array

CLEAR = 2  # times the largest other change, or the range of the other values; noise stays below that
LASTING = 3  # steps, or a quarter of a season if that is longer, must have passed at a new level
FEWEST_STEPS = 8  # beyond a season; among fewer, one often stands out by chance


def without_shocks(pasts: Array, season: int) -> tuple[Array, Array]:
    """The calmed rows; and the height of each row's spike and jump, which is 0 for most, as two columns."""
    window, is_seen_twice = pasts.shape[1], pasts.shape[1] >= 2 * season
    season, shocks = season if is_seen_twice else 1, np.zeros((len(pasts), 2))
    if window - season < FEWEST_STEPS:
        return pasts, shocks
    pasts = pasts.copy()
    if is_seen_twice:  # otherwise a spike may be the season's own peak
        shocks[:, 0] = _remove_spikes(pasts, season)
    rows = _may_jump(pasts, season)
    pasts[rows], shocks[rows, 1] = _without_jumps(pasts[rows], season)
    return pasts, shocks


def _remove_spikes(pasts: Array, season: int) -> Array:
    """Puts the value of the season beside it in a spike's place."""
    rows, window = np.arange(len(pasts)), pasts.shape[1]
    places = np.abs(pasts - pasts.mean(axis=1, keepdims=True)).argmax(axis=1)
    spikes = pasts[rows, places]
    usual = pasts[rows, places] = pasts[rows, np.where(places >= season, places - season, places + season)]
    extents = np.ptp(pasts, axis=1)
    # Among zeros, one sale is no spike. Without a season, a far last value is as likely a new level.
    is_spike = (np.abs(spikes - usual) > (1 + CLEAR) * extents) & (extents > 0) & (places < window - (season == 1))
    pasts[rows, places] = np.where(is_spike, usual, spikes)
    return np.asarray((spikes - usual) * is_spike)


def _may_jump(pasts: Array, season: int) -> Array:
    """A quick test that rules out most rows: all large changes over a season must lie within one season."""
    changes = np.abs(pasts[:, season:] - pasts[:, :-season])
    is_large = CLEAR * changes >= changes.max(axis=1, keepdims=True)
    span = changes.shape[1] - is_large[:, ::-1].argmax(axis=1) - is_large.argmax(axis=1)
    return np.flatnonzero(span <= season)


def _without_jumps(pasts: Array, season: int) -> tuple[Array, Array]:
    """Moves the earlier level to the later one. In the changes over a season, a jump is a block of that length."""
    window = pasts.shape[1]
    changes = np.zeros_like(pasts)
    changes[:, season:] = pasts[:, season:] - pasts[:, :-season]
    starts = np.arange(1, window + 1 - max(LASTING, season // 4))
    stops = np.minimum(starts + season, window)
    sums, sizes = np.cumsum(changes, axis=1), stops - np.maximum(starts, season)
    blocks = sums[:, stops - 1] - sums[:, : len(starts)]
    best = np.argmax(blocks**2 / sizes, axis=1)[:, None]
    heights, steps = np.take_along_axis(blocks, best, axis=1) / sizes[best], np.arange(window) - starts[best]
    changes -= heights * ((steps >= 0) & (steps < season))
    jumps = heights * (np.abs(heights) > CLEAR * np.abs(changes[:, season:]).max(axis=1, keepdims=True))
    return pasts + jumps * (steps < 0), jumps[:, 0]
