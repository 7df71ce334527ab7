"""Time series as users hold them: arrays, or pandas objects whose index says when each value was taken."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrnn.data.containers import frame_values, is_frame, plain
from pyrnn.data.reading import read_vectors
from pyrnn.native import Array

SPARSEST = 10  # a time index may have this many places for each value


@dataclass
class Calendar:
    """What it takes to continue a pandas object's index. The fields are plain, as they are saved."""

    kind: str  # "datetime", "period", "timedelta" or "integer"
    last: Any
    step: Any
    zone: str | None
    index_name: Any
    labels: list[Any]  # the frame's columns, or the Series' name
    frame: bool

    def future(self, steps: int) -> Any:
        import pandas as pd

        if self.kind == "integer":
            return pd.RangeIndex(
                self.last + self.step, self.last + (steps + 1) * self.step, self.step, name=self.index_name
            )
        last = self.last
        if self.kind == "datetime":
            last = pd.Timestamp(last) if self.zone is None else pd.Timestamp(last).tz_convert(self.zone)
        return _range_of(self.kind)(last, periods=steps + 1, freq=self.step, name=self.index_name)[1:]

    def label(self, forecast: Array, quantiles: list[float] | None) -> Any:
        """`forecast` is (steps, features), with one more axis if there are quantiles."""
        import pandas as pd

        index, table = self.future(len(forecast)), forecast.reshape(len(forecast), -1)
        if quantiles is not None:
            return pd.DataFrame(
                table, index, pd.MultiIndex.from_product([self.labels, quantiles]) if self.frame else quantiles
            )
        return (
            pd.DataFrame(table, index, self.labels)
            if self.frame
            else pd.Series(table[:, 0], index, name=self.labels[0])
        )


@dataclass
class Series:
    values: Array  # (T, features) in float64, evenly spaced, with NaN for a gap
    name: str  # of the argument, for messages
    flat: bool  # it came as (T,)
    columns: list[str] | None = None
    calendar: Calendar | None = None

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int | None, stop: int | None) -> Series:
        return replace(self, values=self.values[start:stop])


def read_series(
    name: str, given: Any, columns: list[str] | None = None, step: str | None = None
) -> tuple[list[Series], str]:
    """The series, and their form: "one", a "list", or a (B, T, features) "array". Frames are matched to `columns`.

    `step` is the pandas frequency that a time index must have, if that is known.
    """
    if isinstance(given, (list, tuple)) and any(np.ndim(item) > 0 for item in given[:1]):
        form = "list"
    else:
        form = "array" if getattr(given, "ndim", 0) == 3 else "one"
    series = []
    for i, item in enumerate([given] if form == "one" else given):
        series.append(_read_one(name if form == "one" else f"{name}[{i}]", item, columns, step))
        columns = columns or series[-1].columns
        if series[-1].values.shape[1] != series[0].values.shape[1]:
            raise ValueError(f"{name}[{i}] has {series[-1].values.shape[1]} features, unlike the series before it")
    if not series:
        raise ValueError(f"{name} holds no series")
    return series, form


def _read_one(name: str, given: Any, columns: list[str] | None, step: str | None) -> Series:
    calendar = None
    if hasattr(given, "iloc"):
        given, calendar = _on_even_steps(name, given, step)
    if is_frame(given):
        array, columns = frame_values(name, given, columns)
        if calendar:
            calendar.labels = [
                _plain_label({str(label): label for label in given.columns}[column]) for column in columns
            ]
    else:
        array, columns = np.asarray(read_vectors(name, plain(name, given)).arrays)[:, 0], None
    if array.ndim > 2 or not len(array):
        raise ValueError(f"{name} must have shape (time,) or (time, features), got {array.shape}")
    values = np.asarray(array, float).reshape(len(array), -1)
    if np.isinf(values).any():
        row, feature = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{name}, step {row}, feature {feature} is infinite; mark a missing value with NaN")
    return Series(values, name, array.ndim == 1, columns, calendar)


def _on_even_steps(name: str, data: Any, step: str | None) -> tuple[Any, Calendar]:
    """Sorts a pandas object by time, and gives it a row of NaN for each absent date."""
    import pandas as pd

    index = data.index
    kinds = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}
    kind = kinds.get(type(index), "integer")
    describe = {
        "index_name": _plain_label(index.name),
        "labels": [_plain_label(getattr(data, "name", None))],
        "frame": is_frame(data),
    }
    if not len(index):
        raise ValueError(f"{name} is empty")
    if kind == "integer":
        gaps = set(np.diff(index).tolist()) if index.dtype.kind in "iu" else {0}
        if len(gaps) > 1 or min(gaps, default=1) <= 0:
            raise ValueError(
                f"the index of {name} is neither dates nor evenly rising integers; parse it with to_datetime, or "
                "if the rows are already in order and evenly spaced, drop it with reset_index(drop=True)"
            )
        return data, Calendar(kind, int(index[-1]), min(gaps, default=1), None, **describe)
    if index.hasnans or index.has_duplicates:
        wrong = "a missing date" if index.hasnans else f"the date {index[index.duplicated()][0]} twice"
        raise ValueError(f"the index of {name} has {wrong}; drop or merge those rows")
    data = data.sort_index()
    grid = _even_grid(name, data.index, kind, step)
    zone = getattr(grid, "tz", None)
    zone_name = zone and str(getattr(zone, "key", zone))
    return data.reindex(grid), Calendar(kind, str(grid[-1]), grid.freqstr, zone_name, **describe)


def _even_grid(name: str, index: Any, kind: str, step: str | None) -> Any:
    """The shortest evenly spaced index that holds all of this one."""
    import pandas as pd

    if step or kind == "period":
        candidates = [step or index.freq]
    else:
        runs = [index, *(index[i : i + n] for n in (3, 8) for i in range(0, len(index), 1 + len(index) // 50))]
        found = Counter(type(run)(run, freq="infer").freq for run in runs if len(run) >= 3)
        candidates = [index.freq, *(frequency for frequency, _ in found.most_common(6))]
        candidates += [(index[1:] - index[:-1]).min()] if len(index) > 1 else []
    grids = []
    for frequency in filter(None, candidates):
        size = len(index) * SPARSEST
        if kind == "period" or index[0] + pd.tseries.frequencies.to_offset(frequency) * size >= index[-1]:
            grids.append(_range_of(kind)(index[0], index[-1], freq=frequency))
    grids = [grid for grid in grids if index.isin(grid).all() and not (step and len(grid) >= 2 * len(index) - 1 > 4)]
    if not grids:
        expected = f"spaced as in fit (every {step})" if step else "evenly spaced"
        raise ValueError(
            f"the dates of {name} are not {expected}; resample it first, as in series.resample('D').mean()"
        )
    return min(grids, key=len)


def _range_of(kind: str) -> Any:
    import pandas as pd

    return {"datetime": pd.date_range, "period": pd.period_range, "timedelta": pd.timedelta_range}[kind]


def _plain_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, (str, int, float, type(None))) else str(label)
