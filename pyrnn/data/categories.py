"""Text among numbers, which names a category: a machine's mode, or a wind direction."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from pyrnn.data.containers import frame_values, in_column_order, is_missing
from pyrnn.data.unicode import clean_token
from pyrnn.native import Array

_NUMBER = r"\W{0,2}\d[\d\s.,'’]*(?:[eE][-+]?\d+)?(?:\W{1,2}|\s\S{1,4})?|\W?\d*[.,]\d+\S{0,4}"  # "1,5", "12 kW", "<0.1"
_DATE = r"(?:[^\W\d]+\W+){0,2}(?:\d{1,4}[-/.]\d{1,2}|\d{1,2}:\d\d|\d{1,2}\W+[^\W\d]{3,9}\W+\d\d|\d{1,2},? \d{4}).*"
_is_plain_number = re.compile(r"\s*[-+]?[0-9]*\.?[0-9]+\s*").fullmatch  # so it is not what kept its column from parsing
_looks_measured = re.compile(f"{_NUMBER}|{_DATE}").fullmatch


def refuse_measurements(place: str, cells: list[Any]) -> None:
    """Numbers and dates that came as text would silently become categories that no new value matches."""
    counts = Counter(cell for cell in cells if not is_missing(cell))
    other = [cell for cell in counts if not isinstance(cell, str)]
    measured = [cell for cell in counts if isinstance(cell, str) and _looks_measured(cell.strip())]
    is_most = 2 * len(measured) > len(counts) or 2 * sum(counts[cell] for cell in measured) > counts.total()
    if other or is_most:
        texts = [cell for cell in counts if isinstance(cell, str)]
        example = next((cell for cell in texts if not _is_plain_number(cell)), (texts or other)[0])
        raise TypeError(
            f"{place} is not numeric (it holds {example!r}), but holds numbers or dates, so it is not read as a "
            "category; convert it to numbers, or drop it"
        )


def text_columns(frame: Any) -> set[str]:
    """The columns that hold some str."""
    cells = frame.to_numpy()
    if cells.dtype.kind not in "OUT":
        return set()
    return {
        str(name) for name, column in zip(frame.columns, cells.T, strict=True) if str in set(map(type, column.tolist()))
    }


def with_categories(
    name: str, frames: list[Any], columns: list[str] | None, textual: Collection[str], check: bool
) -> tuple[list[Array], list[str], dict[int, list[Any]]]:
    """The frames' numbers, their columns, and each `textual` one's distinct cells, whose places are its numbers."""
    ordered = []
    for i, frame in enumerate(frames):
        frame, columns = in_column_order(f"{name}[{i}]", frame, columns)
        ordered.append(frame)
    assert columns is not None
    numeric = [j for j, column in enumerate(columns) if column not in textual]
    arrays = [np.empty((len(frame), len(columns))) for frame in ordered]
    for i, (frame, array) in enumerate(zip(ordered, arrays, strict=True) if numeric else ()):
        array[:, numeric] = frame_values(f"{name}[{i}]", frame[[frame.columns[j] for j in numeric]], None)[0]
    categories = {}
    for j in (j for j, column in enumerate(columns) if column in textual):
        cells = [frame[frame.columns[j]].to_list() for frame in ordered]
        distinct = {cell: None for column in cells for cell in column if not is_missing(cell)}
        if check:
            refuse_measurements(f"column {columns[j]!r} of {name}", [cell for column in cells for cell in column])
        places = {cell: place for place, cell in enumerate(distinct)}
        for array, column in zip(arrays, cells, strict=True):
            array[:, j] = [np.nan if is_missing(cell) else places[cell] for cell in column]
        categories[j] = [clean_token(str(cell)) for cell in distinct]
    return arrays, columns, categories
