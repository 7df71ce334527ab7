"""What Keras's layers do to the steps of padded sequences: masks, windows and flattening."""

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import places_within
from pyrnn.native import Array
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import steps_of, take_rows
from pyrnn.nn.trace import operation


@operation
def unmasked_steps(x: nn.Tensor, mask: Array) -> nn.Tensor:
    """Only the steps for which the mask, which has an entry for each, is true."""
    lengths = steps_of(x, "a mask")
    if mask.all():
        return x
    return take_rows(x, np.flatnonzero(mask).astype(np.int32)[:, None], np.diff(_kept_before(lengths, mask)))


def at_all_steps(y: nn.Tensor, lengths: Array, mask: Array, holds: bool) -> nn.Tensor:
    """Undoes `unmasked_steps`. A masked step gets zeros, or if it `holds`, the latest step before it."""
    if mask.all():
        return y
    latest = np.cumsum(mask) - 1
    has_one = latest >= np.repeat(_kept_before(lengths, mask)[:-1], lengths) if holds else mask
    return take_rows(y, np.where(has_one, latest, -1).astype(np.int32)[:, None], lengths)


def reversed_mask(lengths: Array, mask: Array) -> Array:
    return np.asarray(mask[np.repeat(np.cumsum(lengths) - 1, lengths) - places_within(lengths)])


@operation
def pool_windows(x: nn.Tensor, how: str, size: int, stride: int, is_padded: bool) -> nn.Tensor:
    """`nn.pool` of each window of steps. As under padding="same", padded windows may reach past either end.

    "middle" is the step on which a convolution of that size is centred.
    """
    lengths = steps_of(x, "pooling")
    counts = -(-lengths // stride) if is_padded else np.maximum((lengths - size) // stride + 1, 0)
    before = np.maximum((counts - 1) * stride + size - lengths, 0) // 2 * is_padded
    offsets = np.repeat(np.cumsum(lengths) - lengths, counts)
    firsts = places_within(counts) * stride - np.repeat(before, counts)
    if how in ("last", "middle"):
        rows = offsets + firsts + (size - 1 if how == "last" else (size - 1) // 2)
        return take_rows(x, rows.astype(np.int32)[:, None], counts)
    starts = np.maximum(firsts, 0)
    sizes = np.minimum(firsts + size, np.repeat(lengths, counts)) - starts
    rows = np.repeat(offsets + starts, sizes) + places_within(sizes)
    pooled = nn.pool(take_rows(x, rows.astype(np.int32)[:, None], sizes), how)
    return take_rows(pooled, np.arange(len(sizes), dtype=np.int32)[:, None], counts)


@operation
def flatten_steps(x: nn.Tensor, steps: int) -> nn.Tensor:
    if (steps_of(x, "Flatten") != steps).any():
        raise NetworkError(f"Flatten takes sequences of {steps} steps, as in Keras, got {x.describe()}")
    y = nn.Tensor(x.values.reshape(len(x), steps * x.width))
    if tape := recording(x):
        tape.record(lambda dy: (dy.reshape(x.values.shape),), (x,), y)
    return y


@operation
def repeat_vector(x: nn.Tensor, steps: int) -> nn.Tensor:
    return take_rows(x, np.arange(len(x), dtype=np.int32).repeat(steps)[:, None], np.full(len(x), steps, np.int64))


def _kept_before(lengths: Array, mask: Array) -> Array:
    """How many steps are kept before each sequence, and then in all."""
    return np.r_[0, np.cumsum(mask)][np.r_[0, np.cumsum(lengths)]].astype(np.int64)
