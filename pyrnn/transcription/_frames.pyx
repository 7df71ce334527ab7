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


def redrawn(const floating[:, ::1] frames, const int64_t[::1] lengths, changes):
    """The samples with the `frames.Changes` made to them. An empty one must stay empty."""
    cdef const int64_t[::1] new_lengths = changes.lengths
    cdef const int64_t[:, ::1] features = changes.features, delays = changes.delays
    cdef const double[::1] gains = changes.gains, offsets = changes.offsets, boldness = changes.boldness
    cdef const uint8_t[::1] hidden = changes.hidden
    result = np.zeros((hidden.shape[0], frames.shape[1]), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] new = result
    cdef Py_ssize_t sample, t, i, source, at, last, first = 0, new_first = 0
    cdef floating gain, offset, bold, x, rise
    for sample in range(lengths.shape[0]):
        gain, offset, bold = gains[sample], offsets[sample], boldness[sample]
        last = first + lengths[sample] - 1
        for t in range(new_lengths[sample]):
            if hidden[new_first + t]:
                continue
            source = first + (2 * t + 1) * lengths[sample] // (2 * new_lengths[sample])
            for i in range(frames.shape[1]):
                if features[sample, i] >= 0:
                    at = min(max(source + delays[sample, i], first), last)
                    x = frames[at, features[sample, i]]
                    rise = frames[min(at + 1, last), features[sample, i]] - x
                    x += abs(bold) * rise * 0.5 + bold * abs(rise) * 0.5  # only a rise if bold > 0, else only a fall
                    new[new_first + t, i] = x * gain + offset
        first += lengths[sample]
        new_first += new_lengths[sample]
    return result
