"""A layer's stream. It is bound in Cython, because a step can take less time than a pybind11 call."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memcpy

import numpy as np

from pyrnn import checks

cnp.import_array()

cdef extern from "bindings/stream.hpp" namespace "pyrnn::bindings" nogil:
    const char* kStreamCapsule

    cdef struct StreamSizes:
        Py_ssize_t item_bytes, batch, layers, inputs, h_width, c_width

    cdef cppclass AnyStream:
        StreamSizes sizes
        bint run_part(const void* x, Py_ssize_t steps, void* y, Py_ssize_t length) noexcept
        void* state(bint cell, Py_ssize_t layer, Py_ssize_t row) noexcept
        void reset(Py_ssize_t row) noexcept

cdef enum:
    PIECE_WORK = 200000000  # multiply-adds for each gate, between two looks for Ctrl-C
    ONE_STEP = -1  # in place of a number of steps: the array has no time axis
    GIL_FREE_WORK = 50000  # multiply-adds; below this, other threads gain less than taking the GIL back costs


@cython.auto_pickle(False)
cdef class Stream:
    """Steps a layer as its input arrives. Any chunking gives the bits of a whole-sequence call.

    A layer's `stream` method makes one. It keeps the weights that it was made with. With a `batch_size`, arrays have a
    first axis of that many sequences. Use each stream on one thread at a time.

    Example:
        >>> pyrnn.GRU(3, 8).stream(batch_size=2).step(np.ones((2, 3))).shape
        (2, 8)
    """

    def __cinit__(self, pack, batch_size=None):
        self.batch_size = None if batch_size is None else checks.integer("batch_size", batch_size)
        self._pack, self._capsule = pack, pack.stream(self.batch_size or 1)
        self._native = PyCapsule_GetPointer(self._capsule, kStreamCapsule)
        self.input_size, self.output_size = native(self).sizes.inputs, native(self).sizes.h_width
        self.dtype = np.dtype(np.float32 if native(self).sizes.item_bytes == 4 else np.float64)

    cdef int advance(self, const float* x, float* y) noexcept nogil:
        if native(self).sizes.item_bytes != sizeof(float):
            return -1
        return 0 if native(self).run_part(x, 1, y, 1) else -1

    def step(self, x, out=None):
        """Takes one step, and returns its output, of shape (output_size,).

        Args:
            x: (input_size,).
            out: An array to write the output to. With it, and an `x` of the stream's own type, nothing is allocated.

        Example:
            >>> out = np.empty(8, np.float32)
            >>> pyrnn.GRU(3, 8).stream().step(np.ones(3, np.float32), out=out) is out
            True
        """
        return feed(self, x if fits(self, x, ONE_STEP, self.input_size) else converted(self, "x", x, False), ONE_STEP, out)

    def run(self, block, out=None):
        """Takes several steps, and returns their outputs, of shape (steps, output_size).

        Args:
            block: (steps, input_size).
            out: An array to write the outputs to.

        Example:
            >>> pyrnn.GRU(3, 8).stream().run(np.ones((5, 3))).shape
            (5, 8)
        """
        cdef cnp.ndarray array = block if is_block(self, block) else converted(self, "block", block, True)
        return feed(self, array, cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 2), out)

    def reset(self, rows=None):
        """Zeroes the state.

        Args:
            rows: The sequences to start afresh: an index, a list of them, or a mask. By default all.

        Example:
            >>> stream = pyrnn.GRU(3, 8).stream(batch_size=2)
            >>> y = stream.step(np.ones((2, 3)))
            >>> stream.reset(0)
            >>> stream.state[0].any(axis=1).tolist()
            [False, True]
        """
        for row in checks.picked_rows(rows, native(self).sizes.batch):
            native(self).reset(row)

    @property
    def state(self):
        """A copy of `h`, or of `(h, c)`, in the form that the layer takes and gives. Assign to it to restore one."""
        parts = [np.empty(shape, self.dtype) for shape in state_shapes(self)]
        for cell, part in enumerate(parts):
            copy_state(self, cell, part, False)
        parts = [part[:, 0] if self.batch_size is None else part for part in parts]
        return tuple(parts) if len(parts) == 2 else parts[0]

    @state.setter
    def state(self, state):
        shapes = state_shapes(self)
        if len(shapes) == 2 and not (isinstance(state, (tuple, list)) and len(state) == 2):
            raise TypeError(f"the state of an LSTM must be a pair (h, c), got {type(state).__name__}")
        parts = [np.require(checks.real_array("state", p), self.dtype, ["C", "A"]) for p in (state if len(shapes) == 2 else [state])]
        for part, shape in zip(parts, shapes):
            if part.shape != shape and not (self.batch_size is None and part.shape == shape[::2]):
                raise ValueError(f"state must have shape {shape} (layers, batch, size), got {part.shape}")
        for cell, part in enumerate(parts):
            copy_state(self, cell, part, True)

    def copy(self):
        """Another stream over the same weights, in the same state.

        Example:
            >>> stream = pyrnn.GRU(3, 8).stream()
            >>> np.array_equal(stream.copy().step(np.ones(3)), stream.step(np.ones(3)))
            True
        """
        twin = Stream(self._pack, self.batch_size)
        twin.state = self.state
        return twin

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        return self.copy()

    def __reduce__(self):
        raise TypeError("a stream cannot be pickled; keep its `state`, and restore that into a new stream")

    def __repr__(self):
        return f"Stream(input_size={self.input_size}, output_size={self.output_size}, batch_size={self.batch_size})"


cdef inline AnyStream* native(Stream stream) noexcept nogil:
    return <AnyStream*>stream._native


cdef inline int shape_of(Stream stream, Py_ssize_t steps, Py_ssize_t width, cnp.npy_intp* shape) noexcept:
    """Writes the shape of an input or output, and returns its number of axes."""
    cdef int axes = 0
    if stream.batch_size is not None:
        shape[axes] = native(stream).sizes.batch
        axes += 1
    if steps != ONE_STEP:
        shape[axes] = steps
        axes += 1
    shape[axes] = width
    return axes + 1


cdef inline int type_number(Stream stream) noexcept:
    return cnp.NPY_FLOAT if native(stream).sizes.item_bytes == 4 else cnp.NPY_DOUBLE


cdef inline bint fits(Stream stream, array, Py_ssize_t steps, Py_ssize_t width) noexcept:
    """Whether the core can use `array` as it is."""
    cdef cnp.npy_intp shape[3]
    cdef int axis, axes = shape_of(stream, steps, width, shape)
    if not (cnp.PyArray_CheckExact(array) and cnp.PyArray_TYPE(array) == type_number(stream)):
        return False
    if not cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_NDIM(array) != axes:
        return False
    for axis in range(axes):
        if cnp.PyArray_DIM(array, axis) != shape[axis]:
            return False
    return True


cdef inline bint is_block(Stream stream, array) noexcept:
    if not cnp.PyArray_CheckExact(array) or cnp.PyArray_NDIM(array) < 2:
        return False
    return fits(stream, array, cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 2), stream.input_size)


cdef converted(Stream stream, name, value, bint block):
    array = np.require(checks.real_array(name, value), stream.dtype, ["C", "A", "E"])
    if is_block(stream, array) if block else fits(stream, array, ONE_STEP, stream.input_size):
        return array
    axes = [stream.batch_size] * (stream.batch_size is not None) + ["time"] * block + [stream.input_size]
    raise ValueError(f"{name} must have shape ({', '.join(map(str, axes))}), got {array.shape}")


cdef feed(Stream stream, cnp.ndarray x, Py_ssize_t steps, out):
    cdef cnp.npy_intp shape[3]
    cdef int axes = shape_of(stream, steps, stream.output_size, shape)
    if out is None:
        out = cnp.PyArray_SimpleNew(axes, shape, type_number(stream))
    elif not (fits(stream, out, steps, stream.output_size) and cnp.PyArray_ISWRITEABLE(out)):
        wanted = tuple([shape[axis] for axis in range(axes)])
        raise ValueError(f"out must be a writeable, contiguous {stream.dtype} array of shape {wanted}")
    cdef char* source = cnp.PyArray_BYTES(x)
    cdef char* target = cnp.PyArray_BYTES(out)
    if target < source + cnp.PyArray_NBYTES(x) and source < target + cnp.PyArray_NBYTES(out):
        x = x.copy()  # out overlaps it
        source = cnp.PyArray_BYTES(x)
    cdef AnyStream* core = native(stream)
    cdef Py_ssize_t count = 1 if steps == ONE_STEP else steps
    cdef double work = <double>cnp.PyArray_SIZE(out) * (stream.input_size + stream.output_size) * core.sizes.layers
    if work < GIL_FREE_WORK:
        if not core.run_part(source, count, target, count):
            raise MemoryError
        return out
    cdef Py_ssize_t first = 0, piece = 1 + <Py_ssize_t>min(<double>count * PIECE_WORK / work, 1e6)
    cdef bint done
    while first < count:
        with nogil:
            done = core.run_part(
                source + first * core.sizes.inputs * core.sizes.item_bytes,
                min(piece, count - first),
                target + first * core.sizes.h_width * core.sizes.item_bytes,
                count,
            )
        if not done:
            raise MemoryError
        first += piece
        PyErr_CheckSignals()
    return out


cdef list state_shapes(Stream stream):
    cdef StreamSizes s = native(stream).sizes
    return [(s.layers, s.batch, width) for width in (s.h_width, s.c_width) if width]


cdef void copy_state(Stream stream, bint cell, cnp.ndarray array, bint restore) noexcept:
    cdef StreamSizes s = native(stream).sizes
    cdef Py_ssize_t layer, row, size = (s.c_width if cell else s.h_width) * s.item_bytes
    cdef char* outside = cnp.PyArray_BYTES(array)
    for layer in range(s.layers):
        for row in range(s.batch):
            if restore:
                memcpy(native(stream).state(cell, layer, row), outside, size)
            else:
                memcpy(outside, native(stream).state(cell, layer, row), size)
            outside += size
