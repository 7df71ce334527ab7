"""Losses. The core computes each together with its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrnn.native import Array, core, kernels_for
from pyrnn.nn.dense import Dense
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.pooling import number
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Ids, Tensor, features, fullest, numbers, sequences, tensor

IGNORED = -1, -100  # classes that mark a missing target; the second is PyTorch's
OUTPUTS_AT_ONCE = 1 << 22  # so that a large vocabulary takes a bounded amount of memory


def cross_entropy(logits: Tensor, targets: Any) -> Tensor:
    """The mean over the targets of -log softmax(logits)[target], as a tensor of one number.

    Args:
        logits: Rows or sequences of shape (classes,).
        targets: A class number for each row: an array, or for sequences a list of arrays. -1 and -100 are skipped.

    Example:
        >>> round(float(nn.cross_entropy(nn.tensor([[0.0, 0.0], [9.0, -9.0]]), [1, -1])), 3)
        0.693
    """
    classes, count = class_targets("cross_entropy", logits, targets)
    gradient, scale = logits.values.copy(), 1 / max(count, 1)
    summed = kernels_for(gradient.dtype).softmax_cross_entropy(gradient, classes, None, scale)
    return with_gradients(summed * scale, logits.dtype, (logits,), (gradient,))


def class_targets(user: str, logits: Tensor, targets: Any) -> tuple[Array, int]:
    """The targets as the core takes them, with -1 for those to skip, and how many others there are."""
    given = _targets(user, logits, targets)
    if len(logits.shape) != 1 or not (isinstance(given, Ids) or not given.values.size):
        raise NetworkError(
            f"{user} takes logits of shape (classes,) and an integer for each, got {logits.describe()} and "
            f"{given.describe()}; for targets of 0 and 1 use nn.binary_cross_entropy"
        )
    classes = given.values.astype(np.int32).ravel()
    if len(classes) and classes[classes.argmin()] >= 0 and classes[classes.argmax()] < logits.width:  # quicker than min
        return classes, len(classes)
    skipped = (classes == IGNORED[0]) | (classes == IGNORED[1])
    if (wrong := ~skipped & ((classes < 0) | (classes >= logits.width))).any():
        raise NetworkError(
            f"{user} got the class {classes[wrong][0]}, but {logits.describe()} has logits only for 0 to "
            f"{logits.width - 1}; give the last layer an output for each class"
        )
    classes[skipped] = -1
    return classes, len(classes) - int(np.count_nonzero(skipped))


def binary_cross_entropy(logits: Tensor, targets: Any) -> Tensor:
    """The mean over the targets t of -t log sigmoid(logit) - (1 - t) log(1 - sigmoid(logit)), as one number.

    Args:
        logits: Rows or sequences, before any sigmoid.
        targets: From 0 to 1, in the same shape: an array, a list of arrays for sequences, or a tensor. NaN is skipped.

    Example:
        >>> round(float(nn.binary_cross_entropy(nn.tensor([[0.0], [0.0]]), [0, 1])), 3)
        0.693
    """
    return _pointwise("binary_cross_entropy", core.Loss.sigmoid_cross_entropy, logits, targets)


def mse(outputs: Tensor, targets: Any) -> Tensor:
    """The mean squared error over the targets, as a tensor of one number.

    Args:
        outputs: Rows or sequences.
        targets: In the same shape: an array, a list of arrays for sequences, or a tensor. NaN is skipped.

    Example:
        >>> float(nn.mse(nn.tensor([[1.0], [2.0]]), [1.0, 5.0]))
        4.5
    """
    return _pointwise("mse", core.Loss.mse, outputs, targets)


def mae(outputs: Tensor, targets: Any) -> Tensor:
    """The mean absolute error over the targets, as a tensor of one number.

    Args:
        outputs: Rows or sequences.
        targets: In the same shape: an array, a list of arrays for sequences, or a tensor. NaN is skipped.

    Example:
        >>> float(nn.mae(nn.tensor([[1.0], [2.0]]), [1.0, 5.0]))
        1.5
    """
    return _pointwise("mae", core.Loss.mae, outputs, targets)


def with_gradients(
    loss: float, dtype: np.dtype[Any], sources: tuple[Tensor, ...], gradients: tuple[Any, ...]
) -> Tensor:
    """A loss whose gradient for each source is already known."""
    result = number(loss, dtype)

    def backward(d_loss: Array) -> tuple[Any, ...]:
        factor = d_loss.item()
        return gradients if factor == 1 else tuple(None if d is None else d * factor for d in gradients)

    if tape := recording(*sources):
        tape.record(backward, sources, result)
    return result


def row_chunks(rows: int, outputs: int) -> list[slice]:
    """Cuts so many rows into chunks whose outputs fit OUTPUTS_AT_ONCE. There is always one."""
    if rows * outputs <= OUTPUTS_AT_ONCE:
        return [slice(None)]
    size = max(128, OUTPUTS_AT_ONCE // outputs)
    return [slice(first, first + size) for first in range(0, rows, size)]


def dense_loss(dense: Dense, x: Tensor, loss_of: Callable[[Array, slice], float], scale: float) -> tuple[Tensor, float]:
    """A dense layer and a loss as one operation, which never holds all the outputs.

    `loss_of(outputs, rows)` returns those rows' summed loss, and replaces the outputs by `scale` times its gradient.
    The results are `scale` times the whole sum, as a tensor, and that sum in full precision.
    """
    x = features(x, "the head", dense.inputs, dense.weight.data.dtype)
    sources, values = (x, *dense.parameters()), x.values
    tape = recording(*sources)
    pack, summed, d_chunks, d_weights = dense.pack(tape is not None and x.tracked), 0.0, [], None
    for rows in row_chunks(len(values), dense.outputs):
        outputs = pack.forward(values[rows], False)
        summed += loss_of(outputs, rows)
        if tape:
            dx, d_weights = pack.backward(values[rows], None, outputs, d_weights)
            d_chunks.append(dx)
    dx = None if not (tape and x.tracked) else d_chunks[0] if len(d_chunks) == 1 else np.concatenate(d_chunks)
    return with_gradients(summed * scale, values.dtype, sources, (dx, *(d_weights or ()))[: len(sources)]), summed


def _targets(user: str, outputs: Tensor, targets: Any) -> Tensor:
    has_steps = numbers(outputs, user).lengths is not None
    try:
        given = (sequences if has_steps else tensor)(targets)
    except (TypeError, ValueError) as error:
        raise NetworkError(f"{user} cannot pair its targets with {outputs.describe()}: {error}") from None
    if has_steps != (given.lengths is not None) or outputs.shared != given.shared:
        raise NetworkError(f"{user} takes a target for each row, got {outputs.describe()} and {given.describe()}")
    fullest([outputs, given], user)
    return given


def _pointwise(user: str, kind: core.Loss, outputs: Tensor, targets: Any) -> Tensor:
    given = _targets(user, outputs, targets)
    if given.shape != outputs.shape and (given.width, outputs.width) != (1, 1) and len(given.values):
        raise NetworkError(
            f"{user} takes targets in the outputs' shape, got {outputs.describe()} and {given.describe()}; give the "
            f"last layer {given.width} output(s)"
        )
    gradient = outputs.values.copy()
    wanted = np.ascontiguousarray(given.values, gradient.dtype).reshape(gradient.shape)
    real = wanted == wanted
    if kind is core.Loss.sigmoid_cross_entropy and (wrong := (wanted < 0) | (wanted > 1)).any():
        raise NetworkError(
            f"{user} takes targets from 0 to 1, got {wanted[wrong][0]}; for classes use nn.cross_entropy"
        )
    scale = 1 / max(int(np.count_nonzero(real)), 1)
    summed = kernels_for(gradient.dtype).pointwise_loss(kind, gradient, wanted, None, None, scale)
    d_targets = None
    if given.tracked:
        slopes = outputs.values * real * scale if kind is core.Loss.sigmoid_cross_entropy else gradient
        d_targets = -slopes.astype(given.dtype)
    return with_gradients(summed * scale, gradient.dtype, (outputs, given), (gradient, d_targets))
