"""Finds a code for "no reading", such as -9999, which would otherwise decide a series' scale and all that is learned.

A sentinel is one exact value that lies far from all the others, is rare, and keeps no schedule. Real peaks differ from
each other, or recur at even intervals, so they stay. A run of nines is a code on any schedule.
"""

from __future__ import annotations

import re

import numpy as np

from pyrnn.forecasting.windows import BLOCK
from pyrnn.native import Array

FAR = 2  # times the range of the other values; even heavy tails seldom leave so wide a gap
DOUBT = 100  # over the number of distinct values, is added to FAR: a few small counts say little about the next one
RARE = 0.05  # of the steps; a commoner value is a state of the series, such as a closed day
SCHEDULE_SLACK = 0.1  # of an interval, so that months of 28 to 31 days are even


def without_sentinels(values: Array) -> Array:
    """(T, features) with a gap for each sentinel. It is copied only if it has one."""
    extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float)
    inner = _inner_extremes(values, extremes)
    gaps = np.abs(extremes - inner)
    ranges = np.where(inner[1] > inner[0], inner[1] - inner[0], gaps.min(axis=0))
    cleaned = values
    for end, feature in np.argwhere(gaps > FAR * ranges):
        lane = values[:, feature]
        distinct = len(np.unique(lane[:: 1 + len(lane) // BLOCK]))
        found = lane == extremes[end, feature]
        is_far = gaps[end, feature] > (FAR + DOUBT / distinct) * ranges[feature]
        is_rare = found.sum() <= max(1, RARE * len(lane))
        is_nines = re.fullmatch(r"-?99+(\.9+)?", f"{extremes[end, feature]:.7g}")
        if is_far and is_rare and (is_nines or not _keeps_a_schedule(found)):
            cleaned = values.astype(np.result_type(values, np.float32)) if cleaned is values else cleaned
            cleaned[found, feature] = np.nan
    return values if cleaned is values else without_sentinels(cleaned)  # a far one may have hidden another


def _inner_extremes(values: Array, extremes: Array) -> Array:
    """Each feature's second lowest and second highest distinct values; NaN if it has only one."""
    inner = np.full_like(extremes, np.nan)
    steps = max(1, BLOCK // values.shape[1])
    for start in range(0, len(values), steps):
        block = values[start : start + steps]
        for end, extreme in enumerate((np.fmin, np.fmax)):
            others = np.where(block == extremes[end], np.nan, block)
            inner[end] = extreme(inner[end], extreme.reduce(others))
    return inner


def _keeps_a_schedule(found: Array) -> bool:
    onsets = np.flatnonzero(found & ~np.r_[False, found[:-1]])
    intervals = np.diff(onsets)
    return len(intervals) > 1 and bool(np.ptp(intervals) <= SCHEDULE_SLACK * intervals.max())
