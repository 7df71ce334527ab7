"""From a sequence to one row, and from a batch to one number."""

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, core, kernels_for, split
from pyrnn.nn import carry
from pyrnn.nn.errors import LookAheadError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, numbers, steps_of, take_rows
from pyrnn.nn.trace import operation

KINDS = dict(core.Pooling.__members__)


@operation
def pool(x: Tensor, how: str) -> Tensor:
    """A row for each sequence, in the shape of its steps. An empty sequence gives zeros.

    Args:
        x: Sequences.
        how: Each feature's "mean", "max" or "sum" over the steps; "sqrtn", the sum / sqrt(steps); or the "last" step.

    Example:
        >>> nn.pool(nn.sequences([[[1.0], [3.0]], [[5.0]]]), "mean").numpy()
        array([[2.],
               [5.]])
    """
    lengths, kind = steps_of(numbers(x, "pool"), "pool"), KINDS.get(how) if isinstance(how, str) else None
    if kind is None:
        checks.choice("how", how, [*KINDS, "last"])
    if (carried := carry.active.get()) is not None:
        return _pool_so_far(x, lengths, how, carried)
    if kind is None:
        return take_rows(x, np.where(lengths > 0, np.cumsum(lengths) - 1, -1).astype(np.int32)[:, None], None)
    kernels = kernels_for(x.dtype)
    pooled, steps = kernels.pool(kind, x.values, lengths)
    y = Tensor(pooled, None, x.shape)
    if tape := recording(x):
        tape.record(lambda dy: (kernels.pool_backward(kind, dy, lengths, steps),), (x,), y)
    return y


def sum(x: Tensor) -> Tensor:
    """The sum of all the numbers in a tensor of any shape, as a tensor of one number.

    Example:
        >>> float(nn.sum(nn.sequences([[1.0, 2.0], [3.0]])))
        6.0
    """
    return total(numbers(x, "sum"), factor=1.0)


def mean(x: Tensor) -> Tensor:
    """The mean of all the numbers in a tensor of any shape, as a tensor of one number. That of none is 0.

    Example:
        >>> float(nn.mean(nn.sequences([[1.0, 2.0], [3.0]])))
        2.0
    """
    return total(x, factor=1 / max(numbers(x, "mean").values.size, 1))


@operation
def total(x: Tensor, factor: float) -> Tensor:
    values = x.values
    y = number(factor * kernels_for(values.dtype).total(values), values.dtype)
    if tape := recording(x):
        tape.record(lambda dy: (np.full(values.shape, factor * dy.item(), values.dtype),), (x,), y)
    return y


def number(value: float, dtype: np.dtype[np.floating]) -> Tensor:
    return Tensor(np.array([[value]], dtype), None, (), shared=True)


def _pool_so_far(x: Tensor, lengths: Array, how: str, carried: carry.Carry) -> Tensor:
    """For a stream: at each step, what pooling would give if the sequence ended there."""
    if recording(x):
        raise LookAheadError.of("pooling", "leave it out")
    if how == "last":
        return Tensor(x.values, lengths.view(carry.Prefixes), x.shape)
    key, combine = carried.key(None, how), np.maximum if how == "max" else np.add
    earlier = carried.recall(key)  # each sequence's count of steps, and then its sums or maxima
    kept = np.zeros((len(x), 1 + x.width)) if earlier is None else earlier.copy()
    running = x.values.astype(float)  # a float32 sum would stop growing
    for state, steps in zip(kept, split(running, lengths), strict=True):
        if len(steps):
            steps[0] = combine(state[1:], steps[0]) if state[0] else steps[0]
            state[1:] = combine.accumulate(steps, out=steps)[-1]
            counts = state[0] + np.arange(1, len(steps) + 1)[:, None]
            steps /= counts if how == "mean" else np.sqrt(counts) if how == "sqrtn" else 1
            state[0] += len(steps)
    carried.keep(key, kept)
    return Tensor(running.astype(x.dtype), lengths.view(carry.Prefixes), x.shape)
