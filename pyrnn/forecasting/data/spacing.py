"""Finds the calendar that some dates keep, and each date's place in it."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyrnn.forecasting.data.calendar import DAY, WEEK, Calendar, local_clock, seconds_of_week
from pyrnn.forecasting.data.frequencies import describe_offset, seconds_in
from pyrnn.native import Array

SPARSEST = 10  # a calendar may have this many places for each date; a sparser one was more likely misread
CHANCE = 0.01  # that gaps alone leave some time empty on every occasion; below it, such a time is closed
COMMON = 0.02  # of the intervals between dates; a rarer one comes from a gap, a clock change or a stray date
ON_TIME = 0.75  # of weekly or monthly dates must be on their day; holidays may have moved the rest
FARTHEST_MOVE = 4  # days, as over Easter; and under a third of a step


class Placed(NamedTuple):
    calendar: Calendar
    places: Array  # of each date; the last is 0


def place(name: str, times: Any, known: Sequence[Calendar]) -> Placed:
    """`times` is a sorted pandas index without repeats. It must keep a lone `known` calendar; several come first."""
    kind = kind_of(times)
    known = [calendar for calendar in known if calendar.kind == kind]
    if kind == "integer":
        return _place_integers(times.to_numpy(np.int64), known)
    if kind == "period":
        calendar = Calendar(kind, str(times[-1]), times.freqstr)
        if len(known) == 1 and calendar.step != known[0].step:
            raise _uneven(name, times, known[0], in_fit=True)
        return Placed(calendar, (times.asi8 - times.asi8[-1]) // times.freq.n)
    # Every second place of a known calendar is another frequency, and no series with gaps.
    fits = [fit for fit in _fits(times, known) if not 1 - fit.places[0] >= 2 * len(times) - 1 > 4 or _has_runs(fit)]
    if not fits and len(known) == 1:
        raise _uneven(name, times, known[0], in_fit=True)
    if fits:
        return _densest(fits)
    likely = [Calendar(kind, "", describe_offset(name, offset)) for offset in _likely_offsets(times)]
    fits = list(_fits(times, likely))
    if times.freq is None and kind == "datetime":
        fits += [_without_closed_times(times, fit) for fit in fits]
    fits = [fit for fit in fits if -fit.places[0] <= SPARSEST * len(times)]
    if not fits:
        raise _uneven(name, times, likely[0] if likely else None, in_fit=False)
    return _densest(fits)


def kind_of(times: Any) -> str:
    import pandas as pd

    kinds = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}
    return kinds.get(type(times), "integer")


def _has_runs(fit: Placed) -> bool:
    return bool((np.diff(fit.places) == 1).any())


def _densest(fits: list[Placed]) -> Placed:
    """The one with the fewest gaps, and then with the fewest moved dates."""
    return min(fits, key=lambda fit: (-fit.places[0], len(fit.calendar.moved)))


def _place_integers(times: Array, known: Sequence[Calendar]) -> Placed:
    step = int(np.gcd.reduce(np.diff(times), initial=known[0].step if known else 0)) or 1
    return Placed(Calendar("integer", int(times[-1]), step), (times - times[-1]) // step)


def _likely_offsets(times: Any) -> list[Any]:
    """The likeliest comes first."""
    import pandas as pd

    if times.freq is not None or len(times) < 2:
        return [times.freq] * (times.freq is not None)
    is_dated = kind_of(times) == "datetime"
    clock = local_clock(times) if is_dated else times
    intervals = pd.Series(clock[1:] - clock[:-1]).value_counts()
    intervals = intervals[intervals.index > pd.Timedelta(0)]
    if intervals.empty:  # the two rounds of a repeated hour
        return [pd.offsets.Hour()]
    usual = intervals.index[intervals == intervals.max()].min()
    common = intervals.index[intervals >= max(3, COMMON * len(times))].append(pd.TimedeltaIndex([usual]))
    divisor = pd.Timedelta(int(np.gcd.reduce(common.as_unit("ns").asi8)), "ns")
    offsets = [_fixed_offset(interval) for interval in (usual, divisor)]
    if not is_dated:
        return offsets
    if months := round(usual.days / 30.4):
        kinds = pd.offsets.MonthBegin, pd.offsets.MonthEnd, pd.offsets.BMonthBegin, pd.offsets.BMonthEnd
        latest = int(clock.day.max())  # which February may lack
        same_day = pd.DateOffset(months=months, **{"day": latest} if latest > 28 else {})
        offsets = [*(kind(months) for kind in kinds), same_day, *offsets]
    elif 13 <= usual.days <= 17:
        offsets += [pd.offsets.SemiMonthBegin(), pd.offsets.SemiMonthEnd()]
    # Gaps hide the frequency of the whole, so short runs from 20 places vote: 3 dates show a step, and 8 a weekend.
    runs = [clock, *(clock[i : i + n] for n in (3, 8) for i in range(0, len(clock), 1 + len(clock) // 20))]
    found = Counter(type(run)(run, freq="infer").freq for run in runs if len(run) >= 3 and run.is_unique)
    voted = [offset for offset, _ in found.most_common(5) if offset]
    voted = [offset for offset in voted if not isinstance(offset, pd.offsets.BusinessHour)]  # it presumes 9 to 5
    return list(dict.fromkeys([*voted, *offsets]))


def _fixed_offset(interval: Any) -> Any:
    import pandas as pd

    is_days = interval == pd.Timedelta(days=interval.days)
    return pd.offsets.Day(interval.days) if is_days else pd.tseries.frequencies.to_offset(interval)


def _fits(times: Any, calendars: Sequence[Calendar]) -> Iterator[Placed]:
    """The calendars that hold all the times, moved to end with them."""
    for calendar in calendars:
        for variant in _on_each_clock(times, calendar):
            grid, found = _lay_grid(times, variant)
            moved = _moved_dates(times, variant, grid, found)
            if (found >= 0).all():
                yield Placed(variant.ending_at(grid[found[-1]], moved=moved), found - found[-1])
                break


def _on_each_clock(times: Any, calendar: Calendar) -> list[Calendar]:
    """In a zone, days more likely follow the wall clock, and hours the time that passes."""
    zone, seconds = _zone_name(getattr(times, "tz", None)), seconds_in(calendar.offset)
    is_fixed = type(calendar.offset).__name__ in ("Day", "Hour", "Minute", "Second", "Milli", "Micro", "Nano")
    clocks = [True, False] if seconds >= DAY or calendar.wall_clock else [False, True]
    clocks = [False] if not zone else [True] if not is_fixed else clocks if seconds > 3600 else [False]
    return [replace(calendar, zone=zone, wall_clock=wall_clock, moved={}) for wall_clock in clocks]


def _lay_grid(times: Any, calendar: Calendar) -> tuple[Any, Array]:
    """The calendar's places across the times, and each time's among them, or -1."""
    import pandas as pd

    clock, seconds = local_clock(times) if calendar.wall_clock else times, seconds_in(calendar.offset)
    grid, found = clock[:0], np.full(len(times), -1)
    # Nights, weekends and a holiday can take 50 steps for each that is open.
    if (times[-1] - times[0]).total_seconds() > seconds * max(50 * len(times), 1000):
        return grid, found
    # The places are counted from a date that is surely one: a stray or moved date is seldom next to a usual interval.
    intervals = pd.Series(clock[1:] - clock[:-1])
    anchor = clock[int(intervals.eq(intervals.mode()[0]).idxmax())] if len(intervals) else clock[0]
    margin = pd.Timedelta(seconds=min(seconds, FARTHEST_MOVE * DAY) if seconds >= DAY else 0)
    with contextlib.suppress(OverflowError, pd.errors.OutOfBoundsDatetime):
        anchored = replace(calendar, last=str(anchor), open_times=None)
        back = -anchored.steps_to(clock[0] - margin)
        grid = calendar.between(anchored._walk(max(back, 0), backward=True)[0], clock[-1] + margin)
        if calendar.wall_clock:  # by the clock, since a repeated midnight may have been taken either way
            shown = local_clock(calendar.as_given(grid))
            return grid, shown.get_indexer(clock) if shown.is_unique else found
        found = grid.get_indexer(times)
    return grid, found


def _moved_dates(times: Any, calendar: Calendar, grid: Any, found: Array) -> dict[str, str]:
    """Gives a few dates beside a weekly or monthly place, such as a last trading day, that place in `found`."""
    import pandas as pd

    days = min(FARTHEST_MOVE, seconds_in(calendar.offset) // DAY // 3)
    if calendar.kind != "datetime" or days < 1 or not ON_TIME <= np.mean(found >= 0) < 1:
        return {}
    shown = calendar.as_given(grid)
    nearest = shown.get_indexer(times, method="nearest", tolerance=pd.Timedelta(days=days))
    if (nearest < 0).any() or not np.diff(nearest).all():
        return {}
    moved = {str(shown[nearest[i]]): str(times[i]) for i in np.flatnonzero(found < 0)}
    found[:] = nearest
    return moved


def _without_closed_times(times: Any, fit: Placed) -> Placed:
    """Leaves out the times of day, the weekdays and the times of the week that never have a date."""
    calendar, seconds = fit.calendar, seconds_in(fit.calendar.offset)
    if len(times) == 1 - fit.places[0] or seconds < 1 or seconds % 1 or DAY % seconds or not _is_fixed(calendar):
        return fit
    slots = seconds_of_week(calendar.times(int(fit.places[0]), 1))
    seen = np.zeros(len(slots), bool)
    seen[fit.places - fit.places[0]] = True
    week = np.arange(slots[-1] % int(seconds), WEEK, int(seconds))
    is_open, week_is_open = np.ones(len(slots), bool), np.ones(len(week), bool)
    days = np.cumsum(np.diff(slots // DAY, prepend=0) != 0)
    # A weekday counts once a day, as one outage can take all its hours.
    for group, occasions in (lambda s: s // DAY, days), (lambda s: s % DAY, None), (lambda s: s, None):
        kept = np.flatnonzero(is_open)
        closed = _never_seen(group(slots[kept]), seen[kept], kept if occasions is None else occasions[kept])
        is_open &= ~np.isin(group(slots), closed)
        week_is_open &= ~np.isin(group(week), closed)
    if is_open.all() or not np.isin(slots, week).all():
        return fit
    places = np.cumsum(is_open)[seen]
    return Placed(replace(calendar, open_times=week[week_is_open].tolist()), places - places[-1])


def _is_fixed(calendar: Calendar) -> bool:
    return isinstance(calendar.step, str)


def _never_seen(groups: Array, seen: Array, occasions: Array) -> Array:
    """The groups that were empty on more occasions than chance explains."""
    _, firsts = np.unique(occasions, return_index=True)
    labels, numbers = np.unique(groups[firsts], return_inverse=True)
    chances, hits = np.bincount(numbers), np.bincount(numbers, np.logical_or.reduceat(seen, firsts))
    missing = 1 - (hits.sum() + 0.5) / (chances[hits > 0].sum() + 1)
    return np.asarray(labels[(hits == 0) & (chances > 1) & (missing**chances * len(labels) < CHANCE * 4)])


def _zone_name(zone: Any) -> str | None:
    """zoneinfo, pytz and dateutil each keep it in a place of their own. A fixed offset has none."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or getattr(zone, "_filename", "").partition("zoneinfo/")[2] or None


def _uneven(name: str, times: Any, calendar: Calendar | None, in_fit: bool) -> ValueError:
    if calendar is None:
        return ValueError(f"{name} has the one date {times[0]}, which shows no frequency; give more dates")
    found = (
        np.zeros(len(times)) if calendar.kind == "period" else _lay_grid(times, _on_each_clock(times, calendar)[0])[1]
    )
    odd = int(np.argmin(found)) if (found < 0).any() else min(1, len(times) - 1)
    neighbour = f", after {times[odd - 1]}" if odd else ""
    step = calendar.offset.freqstr + " within the open times" * bool(calendar.open_times)
    expected = f"spaced as in fit (every {step})" if in_fit else f"evenly spaced (most are every {step})"
    return ValueError(
        f"the dates of {name} are not {expected}: it has {times[odd]}{neighbour}; drop or round a stray date, or "
        "resample the series, as in series.resample('D').mean()"
    )
