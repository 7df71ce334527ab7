"""One time series, once it is read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyrnn.forecasting.data.calendar import Calendar, plain_label, steps_between
from pyrnn.native import Array


@dataclass(frozen=True)
class Layout:
    """How a pandas or polars object held its series, so that results go back the same way. The fields are plain."""

    library: str
    labels: list[Any]  # of the targets' columns, or the Series' name
    frame: bool  # results are a frame, and not a Series
    time_name: Any = None
    time_type: str | None = None
    id_names: list[Any] = field(default_factory=list)  # if it was a long frame
    indexed: bool = True  # the ids and the time were in the index, and not in columns

    def __post_init__(self) -> None:
        if self.library not in ("pandas", "polars") or not self.labels[:1] or not isinstance(self.id_names, list):
            raise ValueError("a layout needs a library and labels")
        if not isinstance(self.time_type, (str, type(None))):
            raise TypeError(f"a time's type goes by its name, got {self.time_type!r}")


@dataclass(slots=True)
class Series:
    values: Array  # the caller's own (T, targets), evenly spaced, with NaN for a gap
    name: str  # of the argument, for messages
    flat: bool = False  # it came as (T,)
    covariates: Array | None = None  # (T, covariates), with a category as its number
    calendar: Calendar | None = None
    end: int = 0  # the last step's place in the calendar
    layout: Layout | None = None
    key: Any = None  # its id, its key in a dict or its own name, by which it is paired with a training series
    was_negative: Array | bool = False  # each target, before these values

    @property
    def label(self) -> str | None:
        return None if self.key is None or self.key == "" else repr(plain_label(self.key))  # polars leaves names empty

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int, stop: int) -> Series:
        covariates = None if self.covariates is None else self.covariates[start:stop]
        return replace(self, values=self.values[start:stop], covariates=covariates, end=self.end - len(self) + stop)

    def ever_negative(self) -> Array:
        return np.asarray((np.fmin.reduce(self.values) < 0) | self.was_negative)

    def steps_since(self, earlier: Series) -> int | None:
        """From the other's last step to this one's; None if dates cannot say."""
        if self.calendar is None or earlier.calendar is None:
            return None
        if self.has_integer_times() and earlier.has_integer_times():
            return int(earlier.calendar.steps_to(self.calendar.last) + self.end - earlier.end)
        steps = steps_between(earlier.calendar, self.calendar)
        return None if steps is None else steps + self.end - earlier.end

    def tail(self, window: int) -> Series:
        """A copy of its end, from a window before its targets' last values."""
        steps = window
        if np.isnan(self.values[-1]).any():
            reach = window
            while reach < len(self) and np.isnan(self.values[-reach:]).all(axis=0).any():
                reach *= 2
            steps += int(np.argmin(np.isnan(self.values[-reach:][::-1]), axis=0).max())
        covariates = None if self.covariates is None else self.covariates[-steps:].copy()
        values = self.values[-steps:].astype(float)
        return replace(self, values=values, covariates=covariates, was_negative=self.ever_negative())

    def has_integer_times(self) -> bool:
        """Integers in a time column are times, but in an index they may be only the rows' numbers."""
        is_column = self.layout is not None and (not self.layout.indexed or bool(self.layout.id_names))
        return is_column and self.calendar is not None and self.calendar.kind == "integer"
