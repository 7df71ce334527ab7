"""Joins, splits, reverses and reshapes rows."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from pyrnn.native import Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, aligned, as_rows, numbers, repeat, steps_of, take_rows
from pyrnn.nn.trace import operation


@operation
def concat(parts: Sequence[Tensor]) -> Tensor:
    """Joins tensors along their last axis. A row for each sample repeats over that sample's steps.

    Args:
        parts: Tensors of the same samples. Sequences among them must have the same lengths.

    Example:
        >>> nn.concat([nn.sequences([np.ones((3, 2)), np.ones((1, 2))]), nn.tensor(np.ones((2, 5)))])
        Tensor(2 sequences of 1 to 3 steps, shape (7,))
    """
    if isinstance(parts, Tensor) or not parts:
        raise NetworkError(f"concat takes a list of tensors, got {parts!r}")
    parts, full = aligned(parts, "concat")
    if odd := [part for part in parts if part.shape[:-1] != full.shape[:-1]]:
        raise NetworkError(
            f"concat takes shapes that differ only in the last axis, got {full.describe()} and {odd[0].describe()}; "
            "use nn.flatten first"
        )
    parts = [repeat(part, full) if part.shared and not full.shared else part for part in parts]
    sizes, count = [part.shape[-1] if part.shape else 1 for part in parts], len(parts[0].values)
    lines, shape = count * math.prod(full.shape[:-1]), (*full.shape[:-1], sum(sizes))
    matrices = tuple([part.values.reshape(lines, size) for part, size in zip(parts, sizes, strict=True)])
    joined = kernels_for(parts[0].dtype).concatenate(matrices)
    y = full.like(joined.reshape(count, math.prod(shape)), shape)

    def backward(dy: Array) -> list[Array]:
        pieces = (dy.reshape(joined.shape)[:, start:stop] for start, stop in pairwise([0, *accumulate(sizes)]))
        return [as_rows(piece, count, part.width) for piece, part in zip(pieces, parts, strict=True)]

    if tape := recording(*parts):
        tape.record(backward, parts, y)
    return y


@operation
def split(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """Consecutive slices of flat rows. Unlike theirs, its backward pass writes each number once."""
    edges = pairwise([0, *accumulate(widths)])
    parts = [x.like(x.values[:, start:stop], (stop - start,)) for start, stop in edges]

    def backward(*d_parts: Array | None) -> tuple[Array]:
        filled = [np.zeros_like(part.values) if d is None else d for part, d in zip(parts, d_parts, strict=True)]
        return (kernels_for(x.dtype).concatenate(tuple(filled)),)

    if tape := recording(x):
        tape.record(backward, (x,), *parts)
    return parts


@operation
def reverse(x: Tensor) -> Tensor:
    """Each sequence from its last step to its first."""
    lengths = steps_of(numbers(x, "reverse"), "reverse")
    if carry.active.get() is not None:
        raise LookAheadError.of("reading from the end", "use bidirectional=False")
    mirrors = np.repeat(2 * np.cumsum(lengths) - lengths - 1, lengths)
    return take_rows(x, (mirrors - np.arange(len(mirrors))).astype(np.int32)[:, None], lengths)


def flatten(x: Tensor) -> Tensor:
    """Makes each row a vector. The samples and their steps stay as they are.

    Example:
        >>> nn.flatten(nn.tensor(np.zeros((4, 28, 28))))
        Tensor(4 rows, shape (784,))
    """
    return reshape(x, (numbers(x, "flatten").width,))


@operation
def reshape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    y = x.like(x.values, shape)
    if tape := recording(x):
        tape.record(lambda dy: (dy,), (x,), y)
    return y
