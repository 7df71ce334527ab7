# cython: boundscheck=False, wraparound=False, cdivision=True
"""The passes over a batch's frames, which lie end to end. In NumPy they take a fifth of training."""

from cython cimport floating
from libc.stdint cimport int64_t, uint8_t

import numpy as np


def levels(const floating[:, ::1] frames, const int64_t[::1] lengths):
    """The mean and the deviation of all of each sample's values."""
    totals = np.zeros((2, lengths.shape[0], frames.shape[1]))  # a sum for each feature, so that they run side by side
    cdef double[:, ::1] sums = totals[0], squares = totals[1]
    cdef Py_ssize_t sample, frame, i, first = 0
    cdef double x
    for sample in range(lengths.shape[0]):
        for frame in range(first, first + lengths[sample]):
            for i in range(frames.shape[1]):
                x = frames[frame, i]
                sums[sample, i] += x
                squares[sample, i] += x * x
        first += lengths[sample]
    means, mean_squares = totals.mean(axis=2) / np.maximum(lengths, 1)
    return means, np.sqrt(np.maximum(mean_squares - means**2, 0))


def redrawn(
    const floating[:, ::1] frames,
    const int64_t[::1] lengths,
    const int64_t[::1] new_lengths,
    const int64_t[:, ::1] features,
    const double[::1] gains,
    const double[::1] offsets,
    const uint8_t[::1] hidden,
):
    """Each sample, stretched to its new length, times its gain, plus its offset.

    `features` has a row for each sample: the feature that each new one is read from, or -1 for a zero. A new frame
    that is `hidden` is all zeros. An empty sample must stay empty.
    """
    result = np.zeros((hidden.shape[0], frames.shape[1]), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] new = result
    cdef Py_ssize_t sample, t, i, source, first = 0, new_first = 0
    cdef floating gain, offset
    for sample in range(lengths.shape[0]):
        gain, offset = gains[sample], offsets[sample]
        for t in range(new_lengths[sample]):
            if hidden[new_first + t]:
                continue
            source = first + (2 * t + 1) * lengths[sample] // (2 * new_lengths[sample])
            for i in range(frames.shape[1]):
                if features[sample, i] >= 0:
                    new[new_first + t, i] = frames[source, features[sample, i]] * gain + offset
        first += lengths[sample]
        new_first += new_lengths[sample]
    return result
