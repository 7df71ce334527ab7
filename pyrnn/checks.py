"""Checks of single arguments. Each returns the value in its plain form, or raises an error that names it."""

import inspect
import math
import sys
from annotationlib import Format
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from pyrnn.native import Array


def integer(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {value}")
    return int(value)


def number(name: str, value: Any, interval: str = "[0, inf)") -> float:
    """`interval` is written as in mathematics, such as "(0, 1]"."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    low, high = map(float, interval[1:-1].split(","))
    x = float(value)
    inside = low < x < high or (x == low and interval[0] == "[") or (x == high and interval[-1] == "]")
    if not inside or math.isinf(x):
        raise ValueError(f"{name} must be in {interval}, got {value}")
    return x


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (Integral, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return str(value)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what is imported only for type checkers."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def picked_rows(rows: Any, count: int) -> list[int]:
    """The rows that an index, a list of them or a mask picks; all of them for None."""
    try:
        picked = np.arange(count)[slice(None) if rows is None else np.asarray(rows) if np.size(rows) else []]
    except (IndexError, ValueError) as error:
        raise ValueError(f"rows must pick among the {count} sequence(s): {error}") from None
    return list(picked.ravel().tolist())


def trainable(precision: str) -> None:
    if precision == "int8":
        raise ValueError("int8 is for inference only; train in float32 or bfloat16, then call with_precision('int8')")


def room_for(count: int, dtype: np.dtype[Any]) -> None:
    """Raises MemoryError now, if `count` numbers that are made bit by bit could never fit. It touches no memory."""
    if count * dtype.itemsize > sys.maxsize:
        raise MemoryError(f"{count} numbers cannot fit in memory")
    np.empty(count, dtype)


def generator(random_state: Any) -> np.random.Generator:
    """A generator of our own; NumPy's global one is never touched."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**63)
    return np.random.default_rng(None if random_state is None else integer("random_state", random_state, 0, 2**128))


def real_array(name: str, value: Any) -> Array:
    """`value` as an array of real numbers, without a copy if it is one. Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    try:
        array = value.astype(float).filled(np.nan) if hasattr(value, "filled") else np.asarray(value)
        if array.dtype == object and not any(isinstance(item, (str, bytes)) for item in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got {'text' if array.dtype.kind in 'USO' else array.dtype}")
    return array
