"""Finds a code for "no reading", such as -9999, which would otherwise decide a series' scale and all that is learned.

A sentinel is one exact value that lies far from all the others, is rare, and keeps no schedule. Real peaks differ from
each other, or recur at even intervals, so they stay. A run of nines is a code on any schedule.
"""

import re

import numpy as np

from pyrnn.native import Array

FAR = 2  # times the range of the other values; even heavy tails seldom leave so wide a gap
DOUBT = 100  # over the number of distinct values, is added to FAR: a few small counts say little about the next one
RARE = 0.05  # of the steps; a commoner value is a state of the series, such as a closed day
SCHEDULE_SLACK = 0.1  # of an interval, so that months of 28 to 31 days are even
BLOCK = 1 << 18  # values that are searched at a time, so that a memory map is never loaded whole
USUAL_CODES = [-999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, -999999.0, 9999.0, 99999.0, 999999.0]


def real_range(values: Array) -> tuple[Array, list[float]]:
    """Each feature's lowest and highest values that are no sentinels, as (2, features); and the sentinels."""
    extremes, codes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float), list[float]()
    while True:  # a far one may hide another
        inner = _inner_extremes(values, extremes)
        gaps = np.abs(extremes - inner)
        ranges = np.where(inner[1] > inner[0], inner[1] - inner[0], gaps.min(axis=0))
        found = [
            (end, feature)
            for end, feature in np.argwhere(gaps > FAR * ranges)
            if _is_sentinel(values[:, feature], extremes[end, feature], gaps[end, feature] / ranges[feature])
        ]
        if not found:
            return extremes, codes
        for place in found:
            codes.append(float(extremes[place]))
            extremes[place] = inner[place]


def without_sentinels(values: Array) -> Array:
    """A copy of (T, features) with a gap for each sentinel."""
    (low, high), _ = real_range(values)
    return np.where((values < low) | (values > high), np.nan, values)


def without_codes(rows: Array, window: int, codes: list[float]) -> Array:
    """For a history, where a far value may well be news: a gap for just the usual codes and those from training, if
    they lie far from the rest of the row's first `window` values."""
    with np.errstate(over="ignore"):  # in float32, which the series may have been stored in
        suspects = np.isin(rows.astype(np.float32), np.array(USUAL_CODES + codes, np.float32))
    if not suspects.any():
        return rows
    others = np.where(suspects, np.nan, rows)[:, :window]
    low, high = np.fmin.reduce(others, axis=1)[:, None], np.fmax.reduce(others, axis=1)[:, None]
    reach = FAR * np.maximum(high - low, np.abs(high) / 2)
    return np.where(suspects & ((rows < low - reach) | (rows > high + reach)), np.nan, rows)


def _is_sentinel(lane: Array, value: float, distance: float) -> bool:
    """`distance` is from the other values, over their range."""
    distinct, found = len(np.unique(lane[:: 1 + len(lane) // BLOCK])), lane == value
    is_far, is_rare = distance > FAR + DOUBT / distinct, found.sum() <= max(1, RARE * len(lane))
    is_nines = re.fullmatch(r"-?99+(\.9+)?", f"{value:.7g}")
    return bool(is_far and is_rare and (is_nines or not _keeps_a_schedule(found)))


def _inner_extremes(values: Array, extremes: Array) -> Array:
    """Each feature's lowest and highest values strictly within one of the extremes; NaN if it has only one value."""
    inner = np.full_like(extremes, np.nan)
    steps = max(1, BLOCK // values.shape[1])
    for start in range(0, len(values), steps):
        block = values[start : start + steps]
        above, below = (block > extremes[0]) & (block <= extremes[1]), (block < extremes[1]) & (block >= extremes[0])
        inner[0] = np.fmin(inner[0], np.fmin.reduce(np.where(above, block, np.nan)))
        inner[1] = np.fmax(inner[1], np.fmax.reduce(np.where(below, block, np.nan)))
    return inner


def _keeps_a_schedule(found: Array) -> bool:
    onsets = np.flatnonzero(found & ~np.r_[False, found[:-1]])
    intervals = np.diff(onsets)
    return len(intervals) > 1 and bool(np.ptp(intervals) <= SCHEDULE_SLACK * intervals.max())
