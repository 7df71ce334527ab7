"""The gradients of `+ - * /` on matrices, of which one may have been repeated down or across the other."""

import numpy as np

from pyrnn.native import Array, core, kernels_for

Operator = core.Operator


def backward(
    operator: Operator, a: Array, b: Array, y: Array, dy: Array, wants_a: bool, wants_b: bool
) -> tuple[Array | None, Array | None]:
    combine = kernels_for(dy.dtype).combine
    if operator is Operator.multiply:
        da = combine(Operator.multiply, dy, b) if wants_a else None
        db = combine(Operator.multiply, dy, a) if wants_b else None
    elif operator is Operator.divide:
        da = combine(Operator.divide, dy, b)
        db = combine(Operator.multiply, da, y) if wants_b else None
    else:
        da, db = dy, dy
    da = _summed_to(a, da) if wants_a and da is not None else None
    db = _summed_to(b, db) if wants_b and db is not None else None
    if db is not None and operator in (Operator.subtract, Operator.divide):
        db = combine(Operator.multiply, db, np.full((1, 1), -1, db.dtype))
    return da, db


def _summed_to(operand: Array, gradient: Array) -> Array:
    kernels = kernels_for(gradient.dtype)
    if operand.shape[1] != gradient.shape[1]:
        gradient = kernels.sum_across(gradient)
    if len(operand) == 1:  # even a single row, so that no two weights share one array
        gradient = kernels.pool(core.Pooling.sum, gradient, np.array([len(gradient)], np.int64))[0]
    return gradient
