"""The loops over nodes and weights that run for every batch. In Python they would cost as much as a small network."""

from contextvars import ContextVar
from itertools import count

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt

cnp.import_array()

active = ContextVar("tape", default=None)  # each thread has its own
cdef object versions = count(), ndarray = np.ndarray


def recording(*inputs):
    """The tape, if there is one and a gradient must reach any of these tensors."""
    tape = active.get()
    if tape is not None:
        for tensor in inputs:
            if tensor.tracked:
                return tape
    return None


def backpropagate(list nodes, dict found, keep, added):
    """Runs the nodes in reverse. `found` holds gradients by tensor, and loses each once it is used, unless in `keep`."""
    cdef bint reached
    cdef list given
    cdef Py_ssize_t i
    for backward, inputs, outputs in reversed(nodes):
        reached, given = False, []
        for output in <tuple>outputs:
            gradient = found.get(output) if output in keep else found.pop(output, None)
            reached = reached or gradient is not None
            given.append(gradient)
        if not reached:
            continue
        gradients = backward(*given)
        for i in range(len(inputs)):
            source, gradient = inputs[i], gradients[i]
            if gradient is not None and source.tracked:
                earlier = found.get(source)
                found[source] = gradient if earlier is None else added(earlier, gradient)
    return found


def gradients_of(parameters, dict found, finished):
    """`finished` of each weight's gradient, which most do not need."""
    cdef list gradients = []
    for parameter in parameters:
        gradient = found.get(parameter)
        is_ready = type(gradient) is ndarray and gradient.shape == parameter.shape and gradient.flags.c_contiguous
        gradients.append(gradient if is_ready else finished(gradient, parameter))
    return gradients


def optimizer_operands(parameters, gradients, averages, orthogonal, in_form_of):
    """The slots and the gradients that the core's step takes."""
    cdef list slots = [], forms = []
    for parameter, gradient in zip(parameters, gradients):
        mean, square, last_step = averages[parameter]
        slots.append((parameter.data, mean, square, last_step, parameter.decays, parameter in orthogonal))
        forms.append(gradient if type(gradient) is ndarray and last_step is None else in_form_of(parameter, gradient))
    return tuple(slots), tuple(forms)


def balancing_factors(cnp.ndarray bags, double gain):
    """(bags, 1): gain / sqrt(how many rows of an embedding a bag names), where -1 names none."""
    bags = cnp.PyArray_FROMANY(bags, cnp.NPY_INT32, 2, 2, cnp.NPY_ARRAY_CARRAY_RO)
    cdef cnp.npy_intp[2] shape = [bags.shape[0], 1]
    cdef cnp.ndarray factors = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)
    cdef Py_ssize_t bag, i, count, width = bags.shape[1]
    for bag in range(bags.shape[0]):
        count = 0
        for i in range(bag * width, (bag + 1) * width):
            count += (<cnp.int32_t*>bags.data)[i] >= 0
        (<double*>factors.data)[bag] = gain / sqrt(max(count, 1))
    return factors


def mark_changed(parameters):
    for parameter in parameters:
        parameter.version = next(versions)


def versions_of(parameters):
    return [parameter.version for parameter in parameters]


def arrays_of(parameters):
    return tuple([parameter.data for parameter in parameters])
