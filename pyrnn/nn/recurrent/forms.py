"""The three forms that a layer's input can take, and the same form for its results."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.native import Array, split

END_TO_END = -1  # the core's `time` for sequences that are not padded


def readable(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """`value` as an array that the core can read in place. It is converted only if it must be."""
    array = real_array(name, value)
    if array.dtype == dtype and array.flags.aligned and array.strides[-1:] == (dtype.itemsize,):
        return array
    return np.require(array, dtype, ["C", "A"])


@dataclass
class Form:
    lengths: Array
    time: int  # of a padded batch
    listed: bool = False

    @property
    def single(self) -> bool:
        return self.time == END_TO_END and not self.listed

    def restore(self, result: Array) -> Any:
        """Gives a result from the core the caller's form."""
        return split(result, self.lengths) if self.listed else result

    def read(self, name: str, value: Any, width: int, dtype: np.dtype[Any]) -> Array | tuple[Array, ...]:
        """Checks that `value` has this form, with `width` features."""
        if self.listed:
            if not isinstance(value, (list, tuple)) or len(value) != len(self.lengths):
                raise ValueError(f"{name} must be a list of {len(self.lengths)} sequences, as x was")
            shapes = [(length, width) for length in self.lengths.tolist()]
            return tuple(_shaped(f"{name}[{i}]", value[i], shape, dtype) for i, shape in enumerate(shapes))
        shape = (int(self.lengths[0]), width) if self.single else (len(self.lengths), self.time, width)
        return _shaped(name, value, shape, dtype)


def read_input(x: Any, lengths: Any, width: int, dtype: np.dtype[Any]) -> tuple[Array | tuple[Array, ...], Form]:
    if isinstance(x, (list, tuple)) and (
        not x or any(real_array("x[0]", item).ndim != 1 or not len(item) for item in x[:1])
    ):
        x = [real_array(f"x[{i}]", item) for i, item in enumerate(x)]
        form = Form(np.array([len(item) if item.ndim else 1 for item in x], np.int64), END_TO_END, listed=True)
    else:
        x = readable("x", x, dtype)
        if x.ndim not in (2, 3) or x.shape[-1] != width:
            raise ValueError(f"x must have shape (batch, time, {width}) or (time, {width}), got {x.shape}")
        if x.ndim == 3:
            return x, Form(_read_lengths(lengths, len(x), x.shape[1]), x.shape[1])
        form = Form(np.array([len(x)], np.int64), END_TO_END)
    if lengths is not None:
        raise ValueError("lengths goes with a padded (batch, time, features) array; other sequences have their own")
    return form.read("x", x, width, dtype), form


def _shaped(name: str, value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array = readable(name, value, dtype)
    if array.shape == (0,) and shape[0] == 0:
        return array.reshape(shape)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    return array


def _read_lengths(lengths: Any, batch: int, time: int) -> Array:
    if lengths is None:
        return np.full(batch, time, np.int64)
    array = real_array("lengths", lengths)
    if array.shape != (batch,):
        raise ValueError(f"lengths must have one value for each of x's {batch} rows, got shape {array.shape}")
    if array.dtype.kind not in "iu" and batch:
        raise TypeError(f"lengths must be integers, got {array.dtype}")
    wrong = (array < 0) | (array > time)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(f"lengths[{row}] is {array[row]}, but row {row} of x can have from 0 to {time} steps")
    return array.astype(np.int64)
