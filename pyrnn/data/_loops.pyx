# cython: boundscheck=False, wraparound=False, cdivision=True
"""The loops over Python objects and ragged data that would be slow in Python."""

cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

ctypedef fused Raw:
    float
    double
    uint8_t

ctypedef fused Key:
    int32_t
    int64_t

cdef enum:
    BETWEEN_SIGNALS = 65536  # items between two looks for Ctrl-C

ctypedef fused Real:
    float
    double


def index_tokens(samples):
    """Returns the distinct tokens in order of first use, each token's place among them, and each sample's length."""
    cdef dict places = {}
    cdef list distinct = []
    cdef vector[int32_t] ids
    cdef PyObject* found
    cdef vector[int64_t] counts
    cdef Py_ssize_t before
    for sample in samples:
        before = ids.size()
        for token in sample:
            if ids.size() % BETWEEN_SIGNALS == 0:
                PyErr_CheckSignals()
            found = PyDict_GetItemWithError(places, token)
            if found == NULL and isinstance(token, float) and token != token:
                token = None  # no two NaNs are equal, so each would count as a new token
                found = PyDict_GetItemWithError(places, token)
            if found == NULL:
                ids.push_back(len(distinct))
                places[token] = len(distinct)
                distinct.append(token)
            else:
                ids.push_back(<object>found)
        counts.push_back(ids.size() - before)
    lengths = copied(counts.data(), counts.size(), cnp.NPY_INT64)
    return distinct, copied(ids.data(), ids.size(), cnp.NPY_INT32), lengths


def index_keys(const Key[::1] keys):
    """Returns the distinct keys in order of first use, and each key's place among them. Ctrl-C can end it."""
    cdef vector[int64_t] distinct
    cdef vector[int32_t] slots = vector[int32_t](64, -1)  # open addressing; it grows with the distinct keys alone
    cdef Py_ssize_t i, known
    cdef size_t slot
    places = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] view = places
    for i in range(keys.shape[0]):
        if i % BETWEEN_SIGNALS == 0:
            PyErr_CheckSignals()
        if 2 * distinct.size() >= slots.size():
            slots.assign(4 * slots.size(), -1)
            for known in range(distinct.size()):
                slots[slot_of(distinct[known], slots, distinct)] = known
        slot = slot_of(keys[i], slots, distinct)
        if slots[slot] < 0:
            slots[slot] = distinct.size()
            distinct.push_back(keys[i])
        view[i] = slots[slot]
    return copied(distinct.data(), distinct.size(), cnp.NPY_INT64), places


cdef inline size_t slot_of(int64_t key, const vector[int32_t]& slots, const vector[int64_t]& distinct) noexcept:
    cdef size_t slot = ((<uint64_t>key * 0x9E3779B97F4A7C15ULL) >> 32) & (slots.size() - 1)
    while slots[slot] >= 0 and distinct[slots[slot]] != key:
        slot = (slot + 1) & (slots.size() - 1)
    return slot


cdef cnp.ndarray copied(const void* source, cnp.npy_intp count, int kind):
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1, &count, kind)
    if count:
        memcpy(array.data, source, cnp.PyArray_NBYTES(array))
    return array


def ends_of(cnp.ndarray lengths):
    """0, and then where each of the sequences ends if they lie end to end."""
    lengths = vector_of(lengths, cnp.NPY_INT64)
    cdef cnp.npy_intp i, count = lengths.shape[0] + 1
    cdef cnp.ndarray ends = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_INT64)
    cdef int64_t* end = <int64_t*>ends.data
    end[0] = 0
    for i in range(count - 1):
        end[i + 1] = end[i] + (<int64_t*>lengths.data)[i]
    return ends


def span_end(cnp.ndarray lengths, Py_ssize_t first, int64_t steps, Py_ssize_t samples):
    """Where the rows from `first` on stop, once they have so many steps or are so many samples."""
    lengths = vector_of(lengths[first : first + samples], cnp.NPY_INT64)
    cdef Py_ssize_t count = 0
    while count < lengths.shape[0] and (steps > 0 or count == 0):
        steps -= (<int64_t*>lengths.data)[count]
        count += 1
    return first + count


def restore_tokens(list tokens, const int32_t[::1] ids, const int64_t[::1] lengths):
    """A list of tokens for each sample."""
    cdef Py_ssize_t i, at, first = 0
    cdef list samples = []
    for at in range(ids.shape[0]):
        if not 0 <= ids[at] < len(tokens):
            raise IndexError(f"there is no token {ids[at]}")
    for i in range(lengths.shape[0]):
        if not 0 <= lengths[i] <= ids.shape[0] - first:
            raise IndexError("the lengths run past the ids")
        samples.append([tokens[ids[at]] for at in range(first, first + lengths[i])])
        first += lengths[i]
    return samples


def take_ids(cnp.ndarray ids, cnp.ndarray ends, cnp.ndarray rows, int64_t start, int64_t stop):
    """Steps [start, stop) of the given rows, end to end, and how many each gave. Row r is ids[ends[r]:ends[r + 1]]."""
    # It runs for every batch, and memory views would take longer to set up than the copying does.
    ids, ends, rows = vector_of(ids, cnp.NPY_INT32), vector_of(ends, cnp.NPY_INT64), vector_of(rows, cnp.NPY_INT64)
    cdef const int64_t* bounds = <int64_t*>ends.data
    cdef const int64_t* picked = <int64_t*>rows.data
    cdef cnp.npy_intp i, total = 0
    cdef cnp.ndarray lengths = cnp.PyArray_SimpleNew(1, rows.shape, cnp.NPY_INT64)
    cdef int64_t* counts = <int64_t*>lengths.data
    for i in range(rows.shape[0]):
        row = picked[i]
        if not (start >= 0 and 0 <= row < ends.shape[0] - 1 and 0 <= bounds[row] <= bounds[row + 1] <= ids.shape[0]):
            raise IndexError(f"there is no row {row}")
        counts[i] = max(0, min(stop, bounds[row + 1] - bounds[row]) - start)
        total += counts[i]
    cdef cnp.ndarray taken = cnp.PyArray_SimpleNew(1, &total, cnp.NPY_INT32)
    total = 0
    for i in range(rows.shape[0]):
        if counts[i]:
            memcpy(<int32_t*>taken.data + total, <int32_t*>ids.data + bounds[picked[i]] + start, counts[i] * sizeof(int32_t))
            total += counts[i]
    return taken, lengths


cdef cnp.ndarray vector_of(cnp.ndarray array, int kind):
    return cnp.PyArray_FROMANY(array, kind, 1, 1, cnp.NPY_ARRAY_CARRAY_RO)


def standardize(const Raw[:, ::1] raw, const double[::1] mean, const double[::1] factor, Real[:, ::1] out):
    """out = (raw - mean) * factor, computed in float64. Returns whether all of it is finite."""
    cdef Py_ssize_t row, i, width = raw.shape[1]
    cdef Real value
    cdef int wild = 0
    if out.shape[0] != raw.shape[0] or not out.shape[1] == mean.shape[0] == factor.shape[0] == width:
        raise ValueError("the shapes differ")
    with nogil:
        for row in range(raw.shape[0]):
            for i in range(width):
                value = <Real>((raw[row, i] - mean[i]) * factor[i])
                out[row, i] = value
                wild |= value - value != 0
    return not wild


def moments(const Raw[:, ::1] raw):
    """Each column's count, mean, sum of squared deviations, minimum and maximum, as five rows. NaN is left out."""
    cdef Py_ssize_t row, i
    cdef double x
    result = np.zeros((5, raw.shape[1]))
    result[3], result[4] = np.inf, -np.inf
    cdef double[::1] count = result[0], mean = result[1], squares = result[2], low = result[3], high = result[4]
    with nogil:
        for row in range(raw.shape[0]):
            for i in range(raw.shape[1]):
                x = raw[row, i]
                count[i] += 1.0 if x == x else 0.0
                mean[i] += x if x == x else 0.0
            for i in range(raw.shape[1]):
                x = raw[row, i]
                low[i] = x if x < low[i] else low[i]
                high[i] = x if x > high[i] else high[i]
        for i in range(raw.shape[1]):
            mean[i] /= max(count[i], 1.0)
        for row in range(raw.shape[0]):
            for i in range(raw.shape[1]):
                x = (raw[row, i] - mean[i]) * (raw[row, i] - mean[i])
                squares[i] += x if x == x else 0.0
    return result
