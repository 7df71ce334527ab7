"""Time series as users hold them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrnn.data.containers import frame_values, is_frame, plain
from pyrnn.data.reading import read_vectors
from pyrnn.forecasting.calendar import Calendar, on_even_steps, plain_label
from pyrnn.native import Array

FEWEST_STEPS = 8  # a longer axis can well be time; a shorter one, beside a long one, is more likely the features


@dataclass
class Series:
    values: Array  # the caller's own (T, features), evenly spaced, with NaN for a gap
    name: str  # of the argument, for messages
    flat: bool  # it came as (T,)
    columns: list[str] | None = None
    calendar: Calendar | None = None
    label: str | None = None  # from its own name, by which it is paired with a training series
    was_negative: Array | bool = False  # each feature, before these values

    @staticmethod
    def label_for(name: Any) -> str | None:
        name = plain_label(name)
        return None if name in (None, "") else repr(name)  # polars leaves a name empty

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int | None, stop: int | None) -> Series:
        return replace(self, values=self.values[start:stop])

    def ever_negative(self) -> Array:
        return np.asarray((np.fmin.reduce(self.values) < 0) | self.was_negative)

    def tail(self, window: int) -> Array:
        """Its end, from a window before its features' last values; led by gaps if it is shorter than that."""
        reach = window
        while reach < len(self) and np.isnan(self.values[-reach:]).all(axis=0).any():
            reach *= 2
        steps = window + np.argmin(np.isnan(self.values[-reach:][::-1]), axis=0).max()
        end = self.values[-steps:].astype(float)
        return np.pad(end, ((steps - len(end), 0), (0, 0)), constant_values=np.nan)


def read_series(
    name: str,
    given: Any,
    columns: list[str] | None = None,
    calendar: Calendar | None = None,
    width: int | None = None,
) -> tuple[list[Series], str]:
    """The series, and their form: "one", a "list", or a (B, T, features) "array".

    Frames are matched to `columns`, and dates must be spaced as `calendar`'s are. `width` is the number of features, if
    a fitted model knows it.
    """
    if _holds_steps(name, given, width):
        given = np.asarray(read_vectors(name, list(given)).arrays)[:, 0]
    if isinstance(given, (list, tuple)) and all(
        isinstance(item, (list, tuple)) or np.ndim(item) > 0 for item in given[:1]
    ):
        form = "list"
    else:
        form = "array" if getattr(given, "ndim", 0) == 3 else "one"
    series = []
    for i, item in enumerate([given] if form == "one" else given):
        series.append(_read_one(name if form == "one" else f"{name}[{i}]", item, columns, calendar, width))
        columns = columns or series[-1].columns
        if series[-1].values.shape[1] != series[0].values.shape[1]:
            raise ValueError(f"{name}[{i}] has {series[-1].values.shape[1]} features, unlike the series before it")
    return series, form


def _holds_steps(name: str, given: Any, width: int | None) -> bool:
    """Whether nested lists are the steps of one series, as from `frame.values.tolist()`, and not several series."""
    if not isinstance(given, (list, tuple)) or not given or not all(isinstance(row, (list, tuple)) for row in given):
        return False
    size = len(given[0])
    if not size or any(len(row) != size for row in given) or np.ndim(given[0][0]) > 0:
        return False
    if width is None and 1 < size < FEWEST_STEPS <= len(given):
        raise ValueError(
            f"{name} could be {len(given)} steps of {size} features, or {len(given)} series of {size} steps; "
            "pass one array for the first, or a list of arrays for the second"
        )
    return size == (width or 1)


def _read_one(name: str, given: Any, columns: list[str] | None, known: Calendar | None, width: int | None) -> Series:
    calendar, label = None, None if is_frame(given) else Series.label_for(getattr(given, "name", None))
    if hasattr(given, "iloc"):
        given, calendar = on_even_steps(name, given, known)
    if is_frame(given):
        array, columns = frame_values(name, given, columns)
        if calendar:
            labels = {str(label): label for label in given.columns}
            calendar.labels = [plain_label(labels[column]) for column in columns]
    else:
        array, columns = np.asarray(read_vectors(name, plain(name, given)).arrays)[:, 0], None
        if array.ndim == 2 and len(array) == 1 and width in (None, 1):  # one step is no series, so time runs across
            array = array.T
    if array.ndim > 2 or not len(array):
        raise ValueError(f"{name} must have shape (time,) or (time, features), got {array.shape}")
    values = array.reshape(len(array), -1)
    if any(np.isinf(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax)):  # without a copy
        row, feature = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{name}, step {row}, feature {feature} is infinite; mark a missing value with NaN")
    return Series(values, name, array.ndim == 1, columns, calendar, label)
