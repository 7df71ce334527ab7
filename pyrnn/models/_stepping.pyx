"""The step of a model's stream. For plain numbers, and for a token that it has seen, no Python runs."""

cimport numpy as cnp
from libc.math cimport fabs, isnan
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from pyrnn.stream cimport Stream

import numpy as np

cnp.import_array()

cdef extern from "bindings/stream.hpp" namespace "pyrnn::bindings" nogil:
    cdef enum Stepped:
        kDone, kOverflowed, kOutOfMemory

    cdef cppclass AnyStream:
        pass

    cdef cppclass AnyProgramStream(AnyStream):
        Stepped step(const double* raw, int32_t* choices, double* answers) noexcept

cdef extern from "numpy/arrayobject.h":
    object PyArray_ToScalar(void* data, cnp.ndarray like)

cdef enum:
    GIL_FREE_WORK = 50000  # as in stream.pyx
    MOST_KNOWN_TOKENS = 65536


cdef class Stepping(Stream):
    """A subclass sets the attributes. It has `_read_step` for all other input, and `_predicted` for other results."""

    cdef readonly cnp.ndarray _raw  # (sequences, inputs)
    cdef cnp.ndarray _choices, _answers
    cdef Py_ssize_t _count
    cdef bint _is_batched
    cdef public bint _runs_network, _takes_nan, _reads_pairs
    cdef public double _largest  # number that needs no closer look; 0 unless a step is plain numbers
    cdef public double _work  # multiply-adds
    cdef public dict _known  # from a token, or from the one before and it, to its raw row and its entry in `_latest`
    cdef public list _latest  # each sequence's last token, in a tuple that is empty at the start
    cdef public list _labels  # the prediction for each choice, if one is made
    cdef public tuple _shape  # of the prediction, if it is numbers

    def __cinit__(self, runner, batch_size=None):
        self._count, self._is_batched = self.batch_size or 1, self.batch_size is not None
        self._raw, self._choices = np.zeros((self._count, self.input_size)), np.zeros(self._count, np.int32)
        self._answers = np.zeros((self._count, self.output_size))

    cdef int advance(self, const float* x, float* y) noexcept nogil:
        return Stream.advance(self, x, y) if self._runs_network else -1

    def step(self, x, out=None):
        """Take one step, and return the prediction.

        Args:
            x: One token, or values of shape (features,).
            out: A float32 or float64 array, which is filled and returned in place of the prediction: with the numbers
                of a regression, and otherwise with the probabilities. Then a step of plain numbers allocates nothing.

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> stream.step("a"), stream.step("b")
            ('b', 'c')
        """
        if out is not None and not is_room_for(out, self._count * self.output_size):
            size = self._count * self.output_size
            raise ValueError(f"out must be a writeable, contiguous float32 or float64 array of {size} number(s)")
        if not (load_numbers(self, x) if self._largest else self._known is not None and load_token(self, x)):
            load_anything(self, x)
        cdef bint chooses = out is None and self._labels is not None
        if chooses:
            run_step(self, <int32_t*>self._choices.data, NULL)
        else:
            run_step(self, NULL, <double*>self._answers.data)
        if out is not None:
            return answers_in(self, out)
        if chooses and not self._is_batched:
            return self._labels[(<int32_t*>self._choices.data)[0]]
        if self._shape is None:
            return self._predicted(self._choices)
        return answers_in(self, new_array(self._shape)) if self._shape else PyArray_ToScalar(self._answers.data, self._answers)


cdef inline bint has_floats(array) noexcept:
    if not cnp.PyArray_CheckExact(array) or not cnp.PyArray_ISCARRAY_RO(array):
        return False
    return cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT or cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE


cdef inline bint is_room_for(array, Py_ssize_t size) noexcept:
    return has_floats(array) and cnp.PyArray_ISWRITEABLE(array) and cnp.PyArray_SIZE(array) == size


cdef bint load_numbers(Stepping stream, x) except -1:
    """Fills the raw rows, and says whether x was plain numbers that are fine as they are."""
    cdef double* raw = <double*>stream._raw.data
    cdef Py_ssize_t i, axes, width = stream.input_size, size = stream._count * width
    if has_floats(x):
        axes = cnp.PyArray_NDIM(x) - stream._is_batched
        if cnp.PyArray_SIZE(x) != size or not (axes == 1 and cnp.PyArray_DIM(x, stream._is_batched) == width or axes == 0 and width == 1):
            return False
        if cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE:
            memcpy(raw, cnp.PyArray_DATA(x), size * sizeof(double))
        else:
            for i in range(size):
                raw[i] = (<float*>cnp.PyArray_DATA(x))[i]
    elif stream._is_batched:
        return False
    elif type(x) is list and len(<list>x) == width:
        for i in range(width):
            if not isinstance((<list>x)[i], float):
                return False
            raw[i] = (<list>x)[i]
    elif width == 1 and isinstance(x, (float, cnp.floating)):
        raw[0] = x
    else:
        return False
    for i in range(size):
        if not (fabs(raw[i]) <= stream._largest or stream._takes_nan and isnan(raw[i])):
            return False
    return True


cdef inline key_of(Stepping stream, token):
    """None if it is not a plain token."""
    if type(token) is not str and type(token) is not int:
        return None
    return (stream._latest[0], token) if stream._reads_pairs else token


cdef bint load_token(Stepping stream, token) except -1:
    cdef tuple found = stream._known.get(key_of(stream, token))
    if found is None:
        return False
    memcpy(stream._raw.data, cnp.PyArray_DATA(found[0]), stream.input_size * sizeof(double))
    stream._latest[0] = found[1]
    return True


cdef load_anything(Stepping stream, x):
    key = None if stream._known is None else key_of(stream, x)
    stream._raw[:] = stream._read_step(x)
    if key is not None:
        if len(stream._known) >= MOST_KNOWN_TOKENS:
            stream._known.clear()
        stream._known[key] = stream._raw.copy(), stream._latest[0]


cdef inline int run_step(Stepping stream, int32_t* choices, double* answers) except -1:
    cdef AnyProgramStream* core = <AnyProgramStream*><AnyStream*>stream._native
    cdef const double* raw = <double*>stream._raw.data
    cdef Stepped stepped
    if stream._work < GIL_FREE_WORK:
        stepped = core.step(raw, choices, answers)
    else:
        with nogil:
            stepped = core.step(raw, choices, answers)
    if stepped == kOutOfMemory:
        raise MemoryError
    if stepped == kOverflowed:
        raise stream._overflow()
    return 0


cdef inline new_array(tuple shape):
    cdef cnp.npy_intp[64] sizes  # NumPy allows no more axes
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    return cnp.PyArray_SimpleNew(len(shape), sizes, cnp.NPY_DOUBLE)


cdef inline answers_in(Stepping stream, out):
    cdef const double* answers = <double*>stream._answers.data
    cdef Py_ssize_t i, size = stream._count * stream.output_size
    if cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE:
        memcpy(cnp.PyArray_DATA(out), answers, size * sizeof(double))
    else:
        for i in range(size):
            (<float*>cnp.PyArray_DATA(out))[i] = <float>answers[i]
    return out
