"""Time series as users hold them, and what a forecaster keeps of the ones it was trained on."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.calendar import Calendar, on_even_steps, plain_label
from pyrnn.data.containers import frame_values, is_frame, plain
from pyrnn.data.reading import read_vectors
from pyrnn.native import Array

LANDMARK = 16  # steps, by which a series is recognised


@dataclass
class Series:
    values: Array  # the caller's own (T, features), evenly spaced, with NaN for a gap
    name: str  # of the argument, for messages
    flat: bool  # it came as (T,)
    columns: list[str] | None = None
    calendar: Calendar | None = None

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int | None, stop: int | None) -> Series:
        return replace(self, values=self.values[start:stop])

    def tail(self, window: int) -> Array:
        """Its end, from a window before its features' last values; led by gaps if it is shorter than that."""
        reach = window
        while reach < len(self) and np.isnan(self.values[-reach:]).all(axis=0).any():
            reach *= 2
        steps = window + np.argmin(np.isnan(self.values[-reach:][::-1]), axis=0).max()
        end = self.values[-steps:].astype(float)
        return np.pad(end, ((steps - len(end), 0), (0, 0)), constant_values=np.nan)


@dataclass
class Memory:
    """A training series' two ends and its length: enough to continue it, and to recognise it."""

    end: Series
    start: Array
    length: int

    @classmethod
    def of(cls, series: Series, window: int) -> Memory:
        end = replace(
            series, values=series.tail(max(window, LANDMARK))[-max(len(series), window) :], name="the training series"
        )
        return cls(end, series.values[:LANDMARK].astype(float), len(series))

    def describe(self) -> dict[str, Any]:
        end, start = (np.ma.masked_invalid(values).tolist() for values in (self.end.values, self.start))
        calendar = self.end.calendar and asdict(self.end.calendar)
        return {"end": end, "start": start, "length": self.length, "flat": self.end.flat, "calendar": calendar}

    @classmethod
    def from_description(cls, end: list[Any], start: list[Any], length: int, flat: bool, calendar: Any) -> Memory:
        series = Series(np.array(end, float), "the training series", flat, None, calendar and Calendar(**calendar))
        if series.values.ndim != 2 or np.shape(start)[1:] != series.values.shape[1:]:
            raise ValueError("a training series must be (time, features)")
        return cls(series, np.array(start, float), checks.integer("length", length, high=2**63))

    def seen_steps(self, series: Series) -> int:
        """How many of the series' first steps were training data. Dates decide; without them, its start or end does."""
        if (new := self._new_steps(series, len(series))) is not None:
            return len(series) - new
        if _alike(series.values[:LANDMARK], self.start) and (_varies(self.start) or self._ends_at(series, self.length)):
            return min(len(series), self.length)
        if not _varies(self.end.values):
            return 0
        near = _close(series.values, self.end.values[-1], self.end.values).all(axis=1)
        return next((int(end) for end in np.flatnonzero(near)[:10_000] + 1 if self._ends_at(series, end)), 0)

    def continued_by(self, series: Series, window: int) -> Series:
        """The series, led by this one's last window if its dates or its shortness say that it follows straight on."""
        new = self._new_steps(series, len(series) + 1)
        if new == len(series) or (new is None and len(series) <= window):
            return replace(series, values=np.concatenate([self.end.values[-window:], series.values]))
        return series

    def _new_steps(self, series: Series, most: int) -> int | None:
        return series.calendar.steps_since(self.end.calendar, most) if series.calendar and self.end.calendar else None

    def _ends_at(self, series: Series, end: int) -> bool:
        steps = min(end, len(self.end))
        return (
            end <= len(series)
            and steps >= min(len(self.end), 4)
            and _alike(series.values[end - steps : end], self.end.values[-steps:])
        )


def _close(values: Array, known: Array, sample: Array) -> Array:
    """Within what rounding might change: a thousandth of the sample's range."""
    with np.errstate(invalid="ignore"):
        reach = np.nan_to_num(np.fmax.reduce(sample) - np.fmin.reduce(sample))
    return np.asarray((np.abs(values - known) <= 1e-3 * reach) | (np.isnan(values) & np.isnan(known)))


def _alike(values: Array, known: Array) -> bool:
    """The same, but for rounding and the odd revised value."""
    return values.shape == known.shape and bool(_close(values, known, known).mean() > 0.9)


def _varies(values: Array) -> bool:
    """A run of zeros identifies nothing."""
    return bool((np.diff(values, axis=0) != 0).mean() > 0.25) if len(values) > 1 else False


def read_series(
    name: str, given: Any, columns: list[str] | None = None, calendar: Calendar | None = None
) -> tuple[list[Series], str]:
    """The series, and their form: "one", a "list", or a (B, T, features) "array".

    Frames are matched to `columns`, and dates must be spaced as `calendar`'s are.
    """
    if isinstance(given, (list, tuple)) and all(np.ndim(item) > 0 for item in given[:1]):
        form = "list"
    else:
        form = "array" if getattr(given, "ndim", 0) == 3 else "one"
    series = []
    for i, item in enumerate([given] if form == "one" else given):
        series.append(_read_one(name if form == "one" else f"{name}[{i}]", item, columns, calendar))
        columns = columns or series[-1].columns
        if series[-1].values.shape[1] != series[0].values.shape[1]:
            raise ValueError(f"{name}[{i}] has {series[-1].values.shape[1]} features, unlike the series before it")
    return series, form


def _read_one(name: str, given: Any, columns: list[str] | None, known: Calendar | None) -> Series:
    calendar = None
    if hasattr(given, "iloc"):
        given, calendar = on_even_steps(name, given, known)
    if is_frame(given):
        array, columns = frame_values(name, given, columns)
        if calendar:
            labels = {str(label): label for label in given.columns}
            calendar.labels = [plain_label(labels[column]) for column in columns]
    else:
        array, columns = np.asarray(read_vectors(name, plain(name, given)).arrays)[:, 0], None
    if array.ndim > 2 or not len(array):
        raise ValueError(f"{name} must have shape (time,) or (time, features), got {array.shape}")
    values = array.reshape(len(array), -1)
    if any(np.isinf(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax)):  # without a copy
        row, feature = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{name}, step {row}, feature {feature} is infinite; mark a missing value with NaN")
    return Series(values, name, array.ndim == 1, columns, calendar)
