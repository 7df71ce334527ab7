"""The two forms of a gradient: an array, or the rows of a table that were used."""

from typing import Any

import numpy as np

from pyrnn.native import Array, core, kernels_for

ADD = core.Operator.add


class RowGradient:
    """The gradient of a table of this `shape`, which is zero but for some distinct `rows`. `np.asarray` fills it in."""

    def __init__(self, rows: Array, values: Array, shape: tuple[int, ...]) -> None:
        self.rows, self.values, self.shape = rows, values, shape

    @classmethod
    def summed(cls, rows: Array, values: Array, shape: tuple[int, ...]) -> RowGradient:
        """From rows that may repeat."""
        distinct, places = core.distinct(rows)
        return cls(distinct, kernels_for(values.dtype).embed_backward(places[:, None], values, len(distinct)), shape)

    def fits(self, table: Array) -> bool:
        return self.shape == table.shape and self.values.dtype == table.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        dense = np.zeros(self.shape, dtype or self.values.dtype)
        dense[self.rows] = self.values
        return dense

    def __repr__(self) -> str:
        return f"RowGradient({len(self.rows)} rows of {self.shape})"


Gradient = Array | RowGradient


def added(a: Gradient, b: Gradient) -> Gradient:
    if isinstance(a, RowGradient) and isinstance(b, RowGradient):
        return RowGradient.summed(np.concatenate([a.rows, b.rows]), np.concatenate([a.values, b.values]), a.shape)
    first, second = np.asarray(a), np.asarray(b)
    if first.ndim != 2 or first.shape != second.shape:  # those of a weight may come in its own shape, or as one row
        first, second = first.reshape(1, -1), second.reshape(1, -1)
    return kernels_for(first.dtype).combine(ADD, first, second)


def finished(gradient: Gradient | None, parameter: Any) -> Gradient:
    """A weight's gradient in that weight's shape. One that nothing reached is zero."""
    weights = parameter.data
    if gradient is None:
        if parameter.by_rows:
            return RowGradient(np.zeros(0, np.int32), weights[:0].copy(), weights.shape)
        return np.zeros_like(weights)
    if isinstance(gradient, RowGradient) or (gradient.shape == weights.shape and gradient.flags.c_contiguous):
        return gradient
    return gradient.reshape(weights.shape).copy()
