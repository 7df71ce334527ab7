"""Reads the columns of a pandas or polars frame: numbers, categories and times."""

import datetime
import re
import warnings
from typing import Any

import numpy as np

from pyrnn.data.categories import refuse_measurements
from pyrnn.data.containers import frame_values
from pyrnn.data.unicode import clean_token
from pyrnn.native import Array
from pyrnn.optional import require

SAMPLED_CELLS = 100  # that tell whether a column of objects holds dates
DATE = re.compile(r"\s*(\d{4}[-/]\d\d?\b|\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\2\d\d|[A-Za-z]{3,9} \d\d?, \d{4})")


class Table:
    """Columns go by their labels as text."""

    def __init__(self, name: str, frame: Any) -> None:
        self.name, self.frame, self.is_pandas = name, frame, hasattr(frame, "iloc")
        self.labels = {str(label): label for label in frame.columns}
        if len(self.labels) < len(frame.columns):
            raise ValueError(f"{name} has two columns of one name among {list(frame.columns)}; rename one")

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, column: str) -> Any:
        return self.frame[self.labels[column]]

    def place_of(self, column: str) -> str:
        return f"column {column!r} of {self.name}"

    def numbers(self, columns: list[str]) -> Array:
        """(rows, columns), with NaN for a gap."""
        if not columns:
            return np.empty((len(self), 0))
        picked = self.frame if columns == list(self.labels) else self.frame[[self.labels[c] for c in columns]]
        return frame_values(self.name, picked, None)[0]

    def holds_text(self, column: str) -> bool:
        """Whether it holds categories: text, or anything in a categorical type."""
        dtype = str(self[column].dtype).lower()
        if dtype == "object":
            return any(isinstance(cell, str) for cell in self.factorize(column)[1])
        return dtype.startswith(("str", "large_str", "categor", "enum", "dictionary"))

    def holds_dates(self, column: str) -> bool:
        cells = self[column]
        dtype = str(cells.dtype).lower()
        if dtype.startswith(("date", "timestamp", "period")):
            return True
        if not dtype.startswith(("object", "str", "large_str")):
            return False
        some = cells.head(SAMPLED_CELLS).to_list()
        return 2 * sum(map(_is_date, some)) > len(some)

    def factorize(self, column: str) -> tuple[Array, Any]:
        """Each row's number among the distinct values, or -1 if it has none; and those values."""
        cells = self[column]
        if self.is_pandas:
            codes, distinct = cells.factorize()
            return codes.astype(np.int32), distinct
        cells = cells.cast(str) if self.holds_text(column) else cells
        codes = cells.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
        return codes, cells.drop_nulls().unique().sort()

    def categories(self, column: str, check: bool) -> tuple[Array, list[str]]:
        """As `factorize`, with the values as clean text."""
        codes, distinct = self.factorize(column)
        cells = distinct.to_list()
        if check and any(isinstance(cell, str) for cell in cells) and not self._is_categorical(column):
            counts = np.bincount(codes[codes >= 0], minlength=len(cells))
            shares = np.ceil(counts * SAMPLED_CELLS / len(codes)).astype(int)
            refuse_measurements(self.place_of(column), np.repeat(np.array(cells, object), shares).tolist())
        return codes, [_category_name(cell) for cell in cells]

    def times(self, column: str) -> tuple[Array, Any]:
        """Each row's number among the sorted distinct times, and those as a pandas index."""
        pd = require("pandas")
        codes, distinct = self.factorize(column)
        if (codes < 0).any():
            raise ValueError(f"{self.place_of(column)} has a missing date in row {np.argmin(codes)}; drop that row")
        if not self.is_pandas:
            zone = getattr(distinct.dtype, "time_zone", None)
            distinct = pd.Index(distinct.to_numpy())
            distinct = distinct.tz_localize("UTC").tz_convert(zone) if zone else distinct
        ranks, times = as_times(self.place_of(column), distinct).factorize(sort=True)
        return ranks.astype(np.int32)[codes], times

    def _is_categorical(self, column: str) -> bool:
        return str(self[column].dtype).lower().startswith(("categor", "enum", "dictionary"))


def as_times(place: str, index: Any) -> Any:
    """A pandas index of dates, periods, durations or integers, from any way to hold those."""
    import pandas as pd

    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if isinstance(index, (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)):
        return index
    if index.dtype.kind in "iuf":
        return _as_integers(place, index)
    cells = index.to_list()
    if all(isinstance(cell, str) for cell in cells):
        return _parsed(place, pd.Index([cell.strip() for cell in cells]))
    for kind, make in (datetime.date, pd.DatetimeIndex), (datetime.timedelta, pd.TimedeltaIndex):
        if all(isinstance(cell, kind) or cell is None or cell is pd.NA for cell in cells):
            return make([None if cell is pd.NA else cell for cell in cells])
    raise ValueError(f"{place} holds {cells[0]!r}, which is neither a date nor an integer; parse it with to_datetime")


def time_type(times: Any) -> str | None:
    """The name of a column's or an index's type, where results must be converted back to it."""
    dtype = str(times.dtype)
    if dtype == "object" and len(times) and type(next(iter(times))) is datetime.date:
        return "date"
    return dtype if dtype == "Date" or (dtype.startswith(("date", "timestamp")) and "pyarrow" in dtype) else None


def _as_integers(place: str, index: Any) -> Any:
    import pandas as pd

    numbers = index.to_numpy(float, na_value=np.nan)
    if len(odd := np.flatnonzero(~np.isfinite(numbers) | (numbers != np.round(numbers)))):
        raise ValueError(f"{place} holds {numbers[odd[0]]}, which is neither a date nor an integer")
    integers = index.to_numpy(np.int64)
    is_uneven = len(np.unique(np.diff(np.unique(integers)))) > 1
    for digits, form in (8, "%Y%m%d"), (6, "%Y%m"):
        in_range = (
            is_uneven and 1800 <= integers.min() // 10 ** (digits - 4) <= integers.max() // 10 ** (digits - 4) < 2200
        )
        if in_range and pd.to_datetime(integers.astype(str), format=form, errors="coerce").notna().all():
            raise ValueError(
                f"{place} holds dates as numbers, such as {integers[0]}; parse it with to_datetime(format={form!r})"
            )
    return pd.Index(integers)


def _parsed(place: str, texts: Any) -> Any:
    """Text is read if it can be read in just one way."""
    import pandas as pd

    def read(**how: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pandas warns of the very guesses that are compared here
            return pd.DatetimeIndex(pd.to_datetime(texts, errors="coerce", **how))

    try:
        readings = [read(format="ISO8601")]
        if readings[0].hasnans:
            readings += [read(dayfirst=False), read(dayfirst=True)]
    except ValueError:
        raise ValueError(
            f"{place} holds dates with different offsets, such as {texts[0]!r}; parse it with "
            "to_datetime(..., utc=True), and give it its zone with tz_convert"
        ) from None
    whole = [reading for reading in readings if not reading.hasnans]
    if not whole:
        odd = texts[min((reading.isna() for reading in readings), key=np.sum)][0]
        raise ValueError(f"{place} holds {odd!r}, which is not a date like the others; parse it with to_datetime")
    if len(differing := texts[whole[0] != whole[-1]]) and not differing[0][:4].isdigit():
        raise ValueError(
            f"{place} holds {differing[0]!r}, in which either the day or the month could be first; parse it with "
            "to_datetime(..., format=...)"
        )
    return whole[0]


def _is_date(cell: Any) -> bool:
    return bool(DATE.match(cell)) if isinstance(cell, str) else isinstance(cell, datetime.date)


def _category_name(cell: Any) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer()  # a gap turns a column of integers into floats
    return clean_token(str(int(cell) if is_whole else cell)).strip()
