"""Finds samples that are sliding windows over longer recordings.

A window is easy to predict from the ones that it overlaps, so they must be left out of a fit together.
"""

import numpy as np

from pyrnn.data.batches import Batch, Column, places_within, spans
from pyrnn.native import Array

FEWEST_GROUPS = 40  # a long recording is cut into stretches, so that some can sit out
FIRST_LOOK, STEPS_AT_ONCE = 32, 1 << 16  # samples, which give the stride; and steps


def overlapping_groups(series: Column) -> Array | None:
    """A number for each sample, which those that follow on from each other share; or None if most do not."""
    count, length = len(series.lengths), int(series.lengths.max(initial=0))
    if count < 2 or length < 2 or series.lengths.min() != length:
        return None

    def windows(rows: Array) -> Array:
        return series.take(Batch(rows))[0].reshape(len(rows), length, -1)

    first = windows(np.arange(min(count, FIRST_LOOK)))
    matches = (first[:-1, 1:] == first[1:, :1]).all(axis=2) & (first[:-1, -1:] == first[1:, -2::-1]).all(axis=2)
    stride = 1 + int(matches.sum(axis=0).argmax())
    if _follow_on(first, stride).mean() <= 0.5:
        return None
    chunks = (np.r_[rows, rows[-1] + 1] for rows in spans(series.lengths[:-1], STEPS_AT_ONCE))
    starts = np.r_[True, ~np.concatenate([_follow_on(windows(rows), stride) for rows in chunks])]
    within_recording = places_within(np.diff(np.r_[np.flatnonzero(starts), count]))
    return np.cumsum(within_recording % (count // FEWEST_GROUPS + 1) == 0)


def _follow_on(windows: Array, stride: int) -> Array:
    """Whether each but the first continues the one before. Flat stretches, such as padding, match by chance."""
    shared = windows[1:, :-stride]
    return np.asarray((windows[:-1, stride:] == shared).all(axis=(1, 2)) & (shared != shared[:, :1]).any(axis=(1, 2)))
