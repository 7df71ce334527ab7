"""Calendar features: where in the day, the week, the month and the year each step lies, on the local clock."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrnn.forecasting.data.calendar import DAY, WEEK, Calendar, local_clock
from pyrnn.forecasting.data.frequencies import seconds_in
from pyrnn.native import Array

YEAR = 365.25 * DAY
ROUNDS = 2  # that a series must span; within one, a feature would only name each step


class Cycle(NamedTuple):
    size: int  # of its parts
    seconds: float
    shortest_step: float  # it serves calendars with steps from this long
    longest_step: float  # and shorter than this
    part: Callable[[Any], Any]


CYCLES = {
    "quarter of the day's hours": Cycle(96, DAY, 0, 3600, lambda t: t.hour * 4 + t.minute // 15),
    "hour": Cycle(24, DAY, 3600, DAY, lambda t: t.hour),
    "weekday": Cycle(7, WEEK, 0, WEEK / 2, lambda t: t.day_of_week),
    "day of the month": Cycle(31, YEAR / 4, DAY, WEEK / 2, lambda t: np.where(t.is_month_end, 30, t.day - 1)),
    "month": Cycle(12, YEAR, DAY, YEAR / 1.5, lambda t: t.month - 1),
    "week of the year": Cycle(53, YEAR, WEEK, 2 * WEEK, lambda t: (t.day_of_year - 1) // 7),
}


def cycles_of(calendar: Calendar | None, steps: int) -> list[str]:
    """Those that a series of so many steps can teach."""
    if calendar is None or not calendar.has_dates:
        return []
    step, span = seconds_in(calendar.offset), steps * calendar.mean_seconds
    return [
        name for name, c in CYCLES.items() if c.shortest_step <= step < c.longest_step and span >= ROUNDS * c.seconds
    ]


def date_codes(calendar: Calendar | None, start: int, stop: int, cycles: list[str]) -> Array:
    """(places, cycles), with -1 if there are no dates."""
    if calendar is None or not calendar.has_dates:
        return np.full((stop - start, len(cycles)), -1, np.int8)
    clock = local_clock(calendar.times(start, stop))
    return np.column_stack([CYCLES[name].part(clock) for name in cycles]).astype(np.int8)


def natural_seasons(calendar: Calendar | None) -> list[int]:
    """The steps in a day, a week and a year, where those are several."""
    if calendar is None or not calendar.has_dates:
        return []
    week = WEEK / calendar.mean_seconds
    open_days = len({second // DAY for second in calendar.open_times}) if calendar.open_times else 7
    return sorted({round(steps) for steps in (week / open_days, week, week * YEAR / WEEK) if steps >= 1.9})
