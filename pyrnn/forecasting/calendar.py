"""The index of a pandas series: how its steps are spaced, and how it goes on."""

from __future__ import annotations

import contextlib
import datetime
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.containers import is_frame
from pyrnn.forecasting.frequencies import frequency_named, modern_name
from pyrnn.native import Array

SPARSEST = 10  # a time index may have this many places for each value; a sparser one was more likely misread


@dataclass
class Calendar:
    """What it takes to continue a pandas object's index. The fields are plain, as they are saved."""

    kind: str  # "datetime", "period", "timedelta" or "integer"
    last: Any
    step: Any  # an integer, a pandas frequency, or an offset's class and arguments
    zone: str | None  # if it has a name; `last` holds the offset from UTC
    index_name: Any
    labels: list[Any]  # the frame's columns, or the Series' name
    frame: bool

    def __post_init__(self) -> None:
        checks.choice("kind", self.kind, ("datetime", "period", "timedelta", "integer"))
        if self.kind == "integer":
            checks.integer("step", self.step, high=2**64)
        elif not isinstance(self.step, (str, dict)):
            raise TypeError(f"the step of a time index is a frequency or an offset, got {self.step!r}")
        if not isinstance(self.last, int if self.kind == "integer" else str) or not self.labels[:1]:
            raise ValueError("an index needs its last place, and labels")
        if isinstance(self.step, str):
            self.step = modern_name(self.step, period=self.kind == "period")

    def index(self, before: int, after: int) -> Any:
        """The last `before` places of the index, and the `after` that follow them."""
        import pandas as pd

        if self.kind == "integer":
            return pd.RangeIndex(self.last - (before - 1) * self.step, self.last + (after + 1) * self.step, self.step)
        last, step, zone = self.last, _offset(self.step, self.kind), None
        if self.kind == "datetime":
            last = pd.Timestamp(last) if self.zone is None else pd.Timestamp(last).tz_convert(self.zone)
            # Days follow the wall clock, whose hours can be skipped.
            if self.zone and not isinstance(step, _clock_units()):
                last, zone = last.tz_localize(None), self.zone
        make = _range_of(self.kind)
        index = make(make(end=last, periods=max(before, 1), freq=step)[0], periods=max(before, 1) + after, freq=step)
        index = index[1:] if before == 0 else index
        return (
            index.tz_localize(zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward") if zone else index
        )

    def steps_since(self, earlier: Calendar, most: int) -> int | None:
        """How many of this index's last `most` places come after the end of `earlier`; None if dates cannot say."""
        if self.kind == "integer" or (self.kind, self.step) != (earlier.kind, earlier.step):
            return None
        ours, theirs = self.index(most, 0), earlier.index(1, 0)
        return (
            int((ours > theirs[0]).sum())
            if (getattr(ours, "tz", None) is None) == (getattr(theirs, "tz", None) is None)
            else None
        )

    def label(self, forecast: Array, quantiles: list[float] | None) -> Any:
        """`forecast` is (steps, features), with one more axis if there are quantiles."""
        import pandas as pd

        index, table = self.index(0, len(forecast)).rename(self.index_name), forecast.reshape(len(forecast), -1)
        labels = list(map(_restored_label, self.labels))
        if not self.frame:
            return pd.DataFrame(table, index, quantiles) if quantiles else pd.Series(table[:, 0], index, name=labels[0])
        if quantiles:
            labels = [(*label, q) if isinstance(label, tuple) else (label, q) for label in labels for q in quantiles]
        return pd.DataFrame(table, index, pd.Index(labels))


def on_even_steps(name: str, data: Any, known: Calendar | None) -> tuple[Any, Calendar]:
    """Sorts a pandas object by time, and gives it a row of NaN for each absent date. `known` is the training data's."""
    import pandas as pd

    index = data.index
    kind = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}.get(
        type(index), "integer"
    )
    naming = plain_label(index.name), [plain_label(None if is_frame(data) else data.name)], is_frame(data)
    if not len(index):
        raise ValueError(f"{name} is empty")
    if kind == "integer":
        gaps = set(np.diff(index.to_numpy(np.int64)).tolist()) if index.dtype.kind in "iu" else {0}
        if len(gaps) > 1 or min(gaps, default=1) <= 0:
            raise ValueError(
                f"the index of {name} is neither dates nor evenly rising integers; parse it with to_datetime, or "
                "if the rows are already in order and evenly spaced, drop it with reset_index(drop=True)"
            )
        return data, Calendar(kind, int(index[-1]), min(gaps, default=1), None, *naming)
    if index.hasnans or index.has_duplicates:
        wrong = "a missing date" if index.hasnans else f"the date {index[index.duplicated()][0]} twice"
        raise ValueError(f"the index of {name} has {wrong}; drop or merge those rows")
    data = data.sort_index()
    grid = _even_grid(name, data.index, kind, _offset(known.step, kind) if known and known.kind == kind else None)
    step = grid.freqstr if kind == "period" else _plain_offset(name, grid.freq)
    return data.reindex(grid), Calendar(kind, str(grid[-1]), step, _zone_name(getattr(grid, "tz", None)), *naming)


def plain_label(label: Any) -> Any:
    """A column's label as JSON can hold it. A tuple goes as a list, and a date as a dict."""
    if isinstance(label, tuple):
        return list(map(plain_label, label))
    if isinstance(label, datetime.datetime):
        return {"date": str(label)}
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, (str, int, float, type(None))) else str(label)


def _restored_label(label: Any) -> Any:
    import pandas as pd

    if isinstance(label, list):
        return tuple(map(_restored_label, label))
    return pd.Timestamp(label.get("date")) if isinstance(label, dict) else label


def _even_grid(name: str, index: Any, kind: str, step: Any) -> Any:
    """The shortest evenly spaced index that holds all of this one."""
    grids = []
    for frequency in [step or index.freq] if step or kind == "period" else _likely_frequencies(index):
        if kind == "period" or not _too_fine(index, frequency):
            grids.append(_range_of(kind)(index[0], index[-1], freq=frequency))
    grids = [grid for grid in grids if index.isin(grid).all() and not (step and len(grid) >= 2 * len(index) - 1 > 4)]
    if not grids:
        expected = f"spaced as in fit (every {getattr(step, 'freqstr', step)})" if step else "evenly spaced"
        raise ValueError(
            f"the dates of {name} are not {expected}; resample it first, as in series.resample('D').mean()"
        )
    return min(grids, key=len)


def _likely_frequencies(index: Any) -> list[Any]:
    import pandas as pd

    if index.freq is not None or len(index) < 2:
        return [index.freq] * (index.freq is not None)
    # Gaps hide the frequency of the whole, so short runs from 50 places vote: 3 dates show a step, and 8 a weekend.
    runs = [index, *(index[i : i + n] for n in (3, 8) for i in range(0, len(index), 1 + len(index) // 50))]
    found = Counter(type(run)(run, freq="infer").freq for run in runs if len(run) >= 3)
    shortest = (index[1:] - index[:-1]).min()
    months = round(shortest.days / 30.4) if isinstance(index, pd.DatetimeIndex) else 0  # as on the 15th of each
    return [
        *(f for f, _ in found.most_common(6) if f),  # each candidate costs a whole grid
        pd.tseries.frequencies.to_offset(shortest),
        *[pd.DateOffset(months=months)] * (months > 0),
    ]


def _too_fine(index: Any, frequency: Any) -> bool:
    with contextlib.suppress(OverflowError, ValueError):  # so far ahead that pandas cannot say when
        return bool(index[0] + frequency * (len(index) * SPARSEST) < index[-1])
    return False


def _plain_offset(name: str, offset: Any) -> Any:
    """Its frequency's name if that says it all, and otherwise its class and arguments."""

    def plain(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return list(map(plain, value))
        return (
            value.strftime("%H:%M")
            if isinstance(value, datetime.time)
            else value
            if isinstance(value, int)
            else str(value)
        )

    arguments = {key: plain(value) for key, value in offset.kwds.items() if key not in ("calendar", "offset")}
    for step in (
        modern_name(offset.freqstr, period=False),
        {"class": type(offset).__name__, "n": offset.n, **arguments},
    ):
        with contextlib.suppress(TypeError, ValueError):
            if _offset(step, "datetime") == offset:
                return step
    raise ValueError(f"the frequency of {name}, {offset!r}, cannot be continued; pass its values with to_numpy()")


def _offset(step: Any, kind: str) -> Any:
    import pandas as pd

    if isinstance(step, str):
        return frequency_named(step, period=kind == "period")
    arguments = dict(step)
    classes = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__}
    return classes[checks.choice("an offset's class", arguments.pop("class", None), classes)](**arguments)


def _zone_name(zone: Any) -> str | None:
    """zoneinfo, pytz and dateutil each keep it in a place of their own. A fixed offset has none."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or getattr(zone, "_filename", "").partition("zoneinfo/")[2] or None


def _clock_units() -> tuple[type, ...]:
    from pandas import offsets

    return offsets.Hour, offsets.Minute, offsets.Second, offsets.Milli, offsets.Micro, offsets.Nano


def _range_of(kind: str) -> Any:
    import pandas as pd

    return {"datetime": pd.date_range, "period": pd.period_range, "timedelta": pd.timedelta_range}[kind]
