# For Cython code: `from pyrnn.stream cimport Stream`. It needs no headers and no linking.

cdef class Stream:
    cdef readonly Py_ssize_t input_size, output_size
    cdef readonly object batch_size, dtype
    cdef void* _native
    cdef object _capsule, _pack

    # One step of a float32 stream: x holds batch * input_size values, and y gets batch * output_size.
    # Returns 0; or -1 if memory ran out, or without stepping if the stream is float64.
    cdef int advance(self, const float* x, float* y) noexcept nogil
