"""Unwraps the containers that users hold data in, without importing pandas or polars."""

import sys
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.native import Array


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return True
    return isinstance(value, (float, np.floating)) and value != value


def plain(name: str, value: Any) -> list[Any] | Array:
    """An ordered container, as a list of its items or else as an array of numbers."""
    if type(value) is list:
        return value
    if isinstance(value, (str, bytes)):
        raise TypeError(
            f"{name} must be a list of samples, got one {type(value).__name__}; for one sample write [sample]"
        )
    if isinstance(value, Sequence):
        return list(value)
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported; pass the texts themselves, or {name}.toarray()")
    if is_frame(value):
        column = value[value.columns[0]] if len(value.columns) == 1 else None
        return plain(name, value.to_numpy()) if column is None or _is_numeric(column) else plain(name, column)
    if hasattr(value, "to_list") and not _is_numeric(value):
        return list(value.to_list())
    array = np.asanyarray(value) if not isinstance(value, (Mapping, Set)) else None
    if array is None or array.ndim == 0:
        raise TypeError(f"{name} must be a list, tuple, array or Series, got {type(value).__name__}")
    if array.dtype.kind in "OUST" or np.ma.is_masked(array):
        return list(array.tolist())
    return real_array(name, np.asarray(array))


def in_column_order(name: str, frame: Any, columns: list[str] | None) -> tuple[Any, list[str]]:
    """A data frame and its column names. Given `columns`, it must have just those, and gets their order."""
    names = [str(column) for column in frame.columns]
    if columns is None or names == columns:
        return frame, names
    if sorted(names) != sorted(columns) or len(set(names)) < len(names):
        raise ValueError(f"{name} must have the columns {columns}, got {names}")
    return frame[[frame.columns[names.index(column)] for column in columns]], columns


def frame_values(name: str, frame: Any, columns: list[str] | None) -> tuple[Array, list[str]]:
    """A data frame's numbers and its column names, in the order of `columns` if that is given."""
    frame, names = in_column_order(name, frame, columns)
    for column, dtype in zip(names, () if hasattr(frame, "iloc") else frame.dtypes, strict=False):
        if dtype.is_temporal():  # polars would turn it into numbers
            raise TypeError(
                f"column {column!r} of {name} is not numeric (it holds {dtype}); drop it or encode it as numbers"
            )
    array = frame.to_numpy()
    if array.dtype.kind not in "fiub":
        cells = [[np.nan if is_missing(cell) else cell for cell in column] for column in array.T.tolist()]
        for column, values in zip(names, cells, strict=True):
            wrong = next((cell for cell in values if array.dtype != object or not hasattr(cell, "__float__")), None)
            if wrong is not None:
                raise TypeError(
                    f"column {column!r} of {name} is not numeric (it holds {wrong!r}); drop it or encode it as numbers"
                )
        array = np.array(cells, float).reshape(array.shape[::-1]).T
    return array, names


def check_same_order(**containers: Any) -> None:
    """Rows pair by position. Two pandas indexes with the same labels in another order are surely a mistake."""
    indexed = [(name, value.index) for name, value in containers.items() if hasattr(value, "iloc")]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) == len(first) and not index.equals(first) and set(index) == set(first):
            raise ValueError(
                f"{first_name} and {name} have the same index labels in another order, but rows pair by position; "
                f"align them with {name}.loc[{first_name}.index], or pass {name}.to_numpy()"
            )


def _is_numeric(series: Any) -> bool:
    dtype = series.dtype
    return dtype.kind in "fiub" if isinstance(dtype, np.dtype) else getattr(dtype, "is_numeric", bool)()
