"""How a series' steps are spaced, and how they go on."""

import datetime
import zoneinfo
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.forecasting.data.frequencies import modern_name, offset_of, seconds_in
from pyrnn.native import Array

DAY, WEEK = 86_400, 604_800  # seconds
KINDS = "datetime", "period", "timedelta", "integer"


@dataclass(eq=False)
class Calendar:
    """Numbered places in time. Place 0 is `last`, and earlier ones are negative. The fields are plain, to be saved."""

    kind: str
    last: Any
    step: Any  # an integer, a pandas frequency, or an offset's class and arguments
    zone: str | None = None  # if it has a name; otherwise `last` holds any offset from UTC
    wall_clock: bool = False  # steps are even on the zone's clock, which skips and repeats hours
    open_times: list[int] | None = None  # the seconds since Monday's start that are places, if not all steps are
    moved: dict[str, str] = field(default_factory=dict)  # places whose date differed, as a holiday makes it

    def __post_init__(self) -> None:
        checks.choice("kind", self.kind, KINDS)
        if self.kind == "integer":
            checks.integer("step", self.step, high=2**64)
        elif not isinstance(self.step, (str, dict)):
            raise TypeError(f"the step of a time index is a frequency or an offset, got {self.step!r}")
        if not isinstance(self.last, int if self.kind == "integer" else str):
            raise TypeError(f"an index needs its last place, got {self.last!r}")
        if isinstance(self.step, str):
            self.step = modern_name(self.step, period=self.kind == "period")
        if self.zone is not None:
            zoneinfo.ZoneInfo(self.zone)  # so that a file with an unknown zone is refused when it is opened
        if self.open_times is not None:
            self.open_times = [checks.integer("an open time", time, low=0, high=WEEK) for time in self.open_times]
            checks.integer("the number of open times", len(self.open_times))
        self.moved = dict(self.moved)

    @property
    def has_dates(self) -> bool:
        return self.kind in ("datetime", "period")

    @cached_property
    def spacing(self) -> str:
        """Equal for calendars that differ only in where they end."""
        return repr((self.kind, self.step, self.open_times))

    @cached_property
    def offset(self) -> Any:
        return offset_of(self.step, period=self.kind == "period")

    @cached_property
    def mean_seconds(self) -> float:
        """From one place to the next, closed times included."""
        return WEEK / len(self.open_times) if self.open_times else seconds_in(self.offset)

    def times(self, start: int, stop: int) -> Any:
        """The pandas index of these places."""
        import pandas as pd

        if self.kind == "integer":
            return pd.RangeIndex(self.last + start * self.step, self.last + stop * self.step, self.step)
        before, after = self._walk(max(-start, 0), backward=True), self._walk(max(stop - 1, 0), backward=False)
        first = start - min(start, 0)
        return self.as_given((before[:-1].append(after) if start < 0 else after)[first : first + stop - start])

    def between(self, first: Any, last: Any) -> Any:
        """The places from one time to another, on the clock that the steps are even on."""
        grid = self._range(start=first, end=last)
        return grid[np.isin(seconds_of_week(grid), self.open_times)] if self.open_times else grid

    def as_given(self, grid: Any) -> Any:
        """From the clock that the steps are even on to the dates that users see."""
        import pandas as pd

        if self.wall_clock:
            grid = grid.tz_localize(self.zone, ambiguous=np.ones(len(grid), bool), nonexistent="shift_forward")
        if self.moved:
            grid = pd.DatetimeIndex(
                [pd.Timestamp(self.moved.get(str(t), t)).tz_localize(None) for t in grid]
            ).tz_localize(grid.tz)
        return grid

    def steps_to(self, time: Any) -> int:
        """The number of the first place at or after a time. A time without a zone is on the local clock."""
        if time not in self._steps:  # the many series of a long frame ask about the same time
            self._steps[time] = self._count_steps_to(time)
        return self._steps[time]

    @cached_property
    def _steps(self) -> dict[Any, int]:
        return {}

    def _count_steps_to(self, time: Any) -> int:
        if self.kind == "integer":
            return int(-((self.last - time) // self.step))
        last, time = self._last, self._on_own_clock(time)
        if time > last:
            return int((self.between(last, time) < time).sum())
        count = 16
        while (earlier := self._walk(count, backward=True))[0] > time:
            count *= 4
        return 1 - int((earlier >= time).sum())

    def _on_own_clock(self, time: Any) -> Any:
        import pandas as pd

        if self.kind != "datetime":
            return pd.Period(time, self.offset) if self.kind == "period" else pd.Timedelta(time)
        time, zone = pd.Timestamp(time), self.zone or self._last.tz
        time = time.tz_convert(zone) if time.tz and zone else time.tz_localize(None)
        if self.wall_clock or not zone:
            return time.tz_localize(None)
        return time if time.tz else time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")

    @cached_property
    def _last(self) -> Any:
        import pandas as pd

        if self.kind != "datetime":
            return self._on_own_clock(self.last)
        last = pd.Timestamp(self.last)
        return last.tz_localize(None) if self.wall_clock else last.tz_convert(self.zone) if self.zone else last

    def _walk(self, count: int, backward: bool) -> Any:
        """Place 0 with so many places before or after it."""
        anchor = {"end" if backward else "start": self._last}
        if not self.open_times:
            return self._range(**anchor, periods=count + 1)
        weeks = count // len(self.open_times) + 2
        grid = self._range(**anchor, periods=int(weeks * WEEK / seconds_in(self.offset)))
        grid = grid[np.isin(seconds_of_week(grid), self.open_times)]
        return grid[-count - 1 :] if backward else grid[: count + 1]

    def _range(self, **extent: Any) -> Any:
        import pandas as pd

        make = {"datetime": pd.date_range, "period": pd.period_range, "timedelta": pd.timedelta_range}[self.kind]
        is_absolute_day = self.zone and not self.wall_clock and isinstance(self.offset, pd.offsets.Day)
        return make(**extent, freq=pd.offsets.Hour(24 * self.offset.n) if is_absolute_day else self.offset)

    def ending_at(self, last: Any, **changes: Any) -> Calendar:
        return replace(self, last=str(last), **changes)


def steps_between(earlier: Calendar, later: Calendar) -> int | None:
    """From one's place 0 to the other's; None if their dates cannot say."""
    if earlier.kind == "integer" or earlier.spacing != later.spacing:
        return None
    if earlier.kind == "datetime" and bool(earlier.zone or earlier._last.tz) != bool(later.zone or later._last.tz):
        return None
    return earlier.steps_to(later._last)


def local_clock(index: Any) -> Any:
    """Dates or periods as a clock on the wall shows them."""
    return index.to_timestamp() if hasattr(index, "to_timestamp") else index.tz_localize(None)


def seconds_of_week(index: Any) -> Array:
    seconds = local_clock(index).to_numpy().astype("datetime64[s]").astype(np.int64)
    return np.asarray((seconds + 3 * DAY) % WEEK)  # 1970 began on a Thursday


def plain_label(label: Any) -> Any:
    """A label as JSON can hold it. A tuple goes as a list, and a date as a dict."""
    if isinstance(label, tuple):
        return list(map(plain_label, label))
    if isinstance(label, datetime.datetime):
        return {"date": str(label)}
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, (str, int, float, type(None))) else str(label)


def restored_label(label: Any) -> Any:
    if isinstance(label, list):
        return tuple(map(restored_label, label))
    if not isinstance(label, dict):
        return label
    import pandas as pd

    return pd.Timestamp(label.get("date"))
