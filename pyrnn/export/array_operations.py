"""The operations that NumPy code comes down to in a trace, beside those of `pyrnn.nn`. No gradient passes through."""

from collections.abc import Callable, Sequence

import numpy as np

from pyrnn.native import Array
from pyrnn.nn.tensors import Tensor, fullest
from pyrnn.nn.trace import operation

# True is 1, and false 0.
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "maximum": np.maximum,
    "minimum": np.minimum,
    "greater": np.greater,
    "equal": np.equal,
    "power": np.power,
    "where": np.where,
}
REDUCTIONS: dict[str, Callable[..., Array]] = {"sum": np.sum, "max": np.max, "argmax": np.argmax, "cumsum": np.cumsum}


@operation
def elementwise(name: str, operands: Sequence[Tensor]) -> Tensor:
    """Of flat rows, each as wide as the result or of one number."""
    values = ELEMENTWISE[name](*(operand.values for operand in operands)).astype(np.float32)
    return fullest(list(operands), name).like(values, values.shape[1:])


@operation
def reduce_runs(x: Tensor, how: str, length: int) -> Tensor:
    """Each run of so many numbers in a row."""
    values = REDUCTIONS[how](x.values.reshape(len(x.values), -1, length), axis=2).reshape(len(x.values), -1)
    return x.like(values.astype(np.float32), values.shape[1:])


@operation
def take(x: Tensor, places: Array) -> Tensor:
    """The same places of each row."""
    return x.like(x.values.take(places, axis=1), places.shape)


@operation
def look_up(x: Tensor, places: Tensor) -> Tensor:
    """Each row's own places."""
    within = np.nan_to_num(places.values).clip(0, x.width - 1).astype(np.intp)
    return places.like(np.take_along_axis(x.values, within, axis=1))
