"""Lets a trace follow NumPy code, such as a forecaster's scaling, so that no export repeats it.

The code runs once, on one row. It may use what `Traced` has, and must not branch on values or change an array in place.
A traced array stands for finite numbers with no sentinel among them, so tests for those give plain arrays of False.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pyrnn import nn
from pyrnn.export.array_operations import elementwise, look_up, reduce_runs, take
from pyrnn.native import Array
from pyrnn.nn.shaping import reshape


class Traced(NDArrayOperatorsMixin):
    """An array of one sample, whose numbers are a tensor's flat row in float32."""

    def __init__(self, tensor: nn.Tensor, shape: tuple[int, ...]) -> None:
        self.tensor, self.shape, self.ndim = tensor, shape, len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a trace cannot follow a branch on values; use np.where")

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise TypeError("a traced array has no values")

    def __getitem__(self, index: Any) -> Any:
        return _rearranged(lambda places: places[index], self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None) -> Any:
        return UFUNCS[ufunc.__name__](*operands)  # after `a += b`, Python binds a to the result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        options = {name: value for name, value in options.items() if name != "dtype"}
        if function in (np.concatenate, np.stack):
            return _rearranged(lambda *places: function(places, **options), *arguments[0])
        if function is np.pad:
            return _rearranged(lambda places, zero: np.pad(places, arguments[1], constant_values=zero), self, 0)
        if function in (np.repeat, np.broadcast_to):
            return _rearranged(lambda places: function(places, *arguments[1:], **options), self)
        return (FUNCTIONS.get(function.__name__) or getattr(Traced, function.__name__))(*arguments, **options)

    def astype(self, dtype: Any) -> Traced:
        return self

    def reshape(self, *shape: int) -> Any:
        return _rearranged(lambda places: places.reshape(*shape), self)

    def swapaxes(self, first: int, second: int) -> Any:
        return _rearranged(lambda places: places.swapaxes(first, second), self)

    def sum(self, axis: int, keepdims: bool = False, where: Any = True) -> Any:
        return self._reduced("sum", axis, keepdims, where, 0)

    def max(self, axis: int, keepdims: bool = False, where: Any = True, initial: float = -np.inf) -> Any:
        return self._reduced("max", axis, keepdims, where, initial)

    def min(self, axis: int, keepdims: bool = False, where: Any = True, initial: float = np.inf) -> Any:
        return -(-self).max(axis, keepdims, where, -initial)

    def argmax(self, axis: int, keepdims: bool = False) -> Any:
        return self._reduced("argmax", axis, keepdims, True, 0)

    def argmin(self, axis: int, keepdims: bool = False) -> Any:
        return (-self).argmax(axis, keepdims)

    any = max

    def mean(self, axis: int, keepdims: bool = False, dtype: Any = None) -> Any:
        return self.sum(axis, keepdims) / self.shape[axis]

    def std(self, axis: int, keepdims: bool = False) -> Any:
        return ((self - self.mean(axis, keepdims=True)) ** 2).mean(axis, keepdims) ** 0.5

    def ptp(self, axis: int, keepdims: bool = False) -> Any:
        return self.max(axis, keepdims) - self.min(axis, keepdims)

    def cumsum(self, axis: int) -> Any:
        runs = self.swapaxes(axis, -1)
        return Traced(reduce_runs(runs.tensor, "cumsum", runs.shape[-1]), runs.shape).swapaxes(axis, -1)

    def sort(self) -> Any:
        """Along the last axis, which is short."""
        columns = [self[..., i] for i in range(self.shape[-1])]
        for end in range(1, len(columns)):
            for i in range(end, 0, -1):
                columns[i - 1 : i + 1] = np.minimum(*columns[i - 1 : i + 1]), np.maximum(*columns[i - 1 : i + 1])
        return np.stack(columns, axis=-1)

    def _reduced(self, how: str, axis: int, keepdims: bool, where: Any, initial: float) -> Any:
        runs = _rearranged(partial(np.moveaxis, source=axis, destination=-1), _where(where, self, initial))
        shape = np.add.reduce(np.zeros(self.shape), axis, keepdims=keepdims).shape
        return Traced(reduce_runs(runs.tensor, how, self.shape[axis]), shape)


def rows_at(table: Any, places: Any) -> Any:
    """`table[places]`, which NumPy would not hand over to a traced index."""
    if not isinstance(places, Traced):
        return table[places]
    size = table[0].size
    firsts = places.reshape(*places.shape, *[1] * (table.ndim - 1)) * size
    return _looked_up(table, firsts + np.arange(size).reshape(table.shape[1:]))


def only_where(wanted: Any, function: Callable[[Any], Any], rows: Any) -> Any:
    """The function of the rows that are wanted, which are few; and zeros for the others."""
    if isinstance(rows, Traced):
        return np.where(wanted[:, None], function(rows), 0)
    found = function(rows[wanted])
    results = np.zeros((len(rows), *found.shape[1:]))
    results[wanted] = found
    return results


def through(network: Callable[[nn.Tensor], nn.Tensor], rows: Any, dtype: Any) -> Any:
    """The network's outputs for a (samples, features) array."""
    if not isinstance(rows, Traced):
        return network(nn.Tensor(rows.astype(dtype, copy=False))).values
    outputs = network(rows.tensor)
    return Traced(outputs, (1, outputs.width))


def _tensor_of(array: Any) -> nn.Tensor:
    if isinstance(array, Traced):
        return array.tensor
    return nn.Tensor(np.array(array, np.float32).reshape(1, -1), shared=True)


def _shape_of(array: Any) -> tuple[int, ...]:
    return array.shape if isinstance(array, Traced) else np.shape(array)


def _rearranged(function: Callable[..., Array], *arrays: Any) -> Any:
    """What a function that only moves numbers about does to arrays, found from what it does to their places."""
    shapes = list(map(_shape_of, arrays))
    starts = np.cumsum([0, *map(math.prod, shapes)])
    places = function(
        *(start + np.arange(math.prod(shape)).reshape(shape) for start, shape in zip(starts, shapes, strict=False))
    )
    if not places.size:
        return np.empty(places.shape)
    parts = [tensor for tensor in map(_tensor_of, arrays) if tensor.width]
    if all(part.shared for part in parts):
        return np.concatenate([part.values[0] for part in parts])[places]
    source = parts[0] if len(parts) == 1 else nn.concat(parts)
    is_whole = np.array_equal(places.ravel(), np.arange(source.width))
    return Traced(source if is_whole else take(source, places.ravel()), places.shape)


def _broadcast(function: Callable[..., nn.Tensor], *operands: Any) -> Any:
    shape = np.broadcast_shapes(*map(_shape_of, operands))
    if not math.prod(shape):
        return np.empty(shape)

    def spread(operand: Any) -> nn.Tensor:
        if not isinstance(operand, Traced) and np.unique(operand).size == 1:
            operand = np.ravel(operand)[0]
        return _tensor_of(operand if math.prod(_shape_of(operand)) == 1 else np.broadcast_to(operand, shape))

    y = function(*map(spread, operands))
    y = reshape(y, (y.width,)) if len(y.shape) != 1 else y
    return Traced(y, shape) if y.width == math.prod(shape) else np.broadcast_to(Traced(y, (1,)), shape)


def _named(name: str) -> Callable[..., Any]:
    return partial(_broadcast, lambda *operands: elementwise(name, operands))


def _multiply(a: Any, b: Any) -> Any:
    if not isinstance(b, Traced) and np.all(b == 1) and np.broadcast_shapes(a.shape, np.shape(b)) == a.shape:
        return a
    return _broadcast(nn.Tensor.__mul__, a, b)


def _where(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Traced) and (np.all(condition) or not np.any(condition)):
        return np.broadcast_to(a if np.all(condition) else b, np.broadcast_shapes(*map(_shape_of, (condition, a, b))))
    return _named("where")(condition, a, b)


def _looked_up(array: Any, places: Any) -> Any:
    return Traced(look_up(_tensor_of(array), places.tensor), places.shape) if isinstance(places, Traced) else places


def _take_along_axis(array: Any, indices: Any, axis: int) -> Any:
    """For rows."""
    assert axis == 1 and len(array.shape) == 2
    return _looked_up(array, indices + array.shape[1] * (indices < 0))


def _never(array: Traced, *others: Sequence[float]) -> Array:
    return np.zeros(array.shape, bool)


UFUNCS: dict[str, Callable[..., Any]] = {
    "add": partial(_broadcast, nn.Tensor.__add__),
    "subtract": partial(_broadcast, nn.Tensor.__sub__),
    "multiply": _multiply,
    "divide": partial(_broadcast, nn.Tensor.__truediv__),
    "negative": lambda a: a * -1,
    "power": lambda a, b: a * a if b == 2 else _named("power")(a, b),
    **{
        name: partial(_broadcast, function)
        for name, function in [("exp", nn.exp), ("log", nn.log), ("tanh", nn.tanh), ("absolute", nn.abs)]
    },
    **{name: _named(name) for name in ("maximum", "minimum", "greater", "equal")},
    "fmax": _named("maximum"),
    "less": lambda a, b: np.greater(b, a),
    "greater_equal": lambda a, b: 1 - np.greater(b, a),
    "less_equal": lambda a, b: 1 - np.greater(a, b),
    "invert": lambda a: 1 - a,
    "bitwise_and": _multiply,
    "bitwise_or": _named("maximum"),
    "isnan": _never,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "take_along_axis": _take_along_axis,
    "isin": _never,
    "zeros_like": lambda a: np.zeros(a.shape),
    "ones_like": lambda a: np.ones(a.shape),
}
