"""Sorts a frame's rows into series on even steps. No Python code runs for each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn.data.unicode import clean_token
from pyrnn.forecasting.data.calendar import Calendar, local_clock, seconds_of_week
from pyrnn.forecasting.data.spacing import kind_of, place
from pyrnn.forecasting.data.tables import Table
from pyrnn.native import Array

OWN_CALENDAR = 1e-6  # the chance, below which a series that skips a weekday, an hour or a day of the month means to
SPARSEST = 100  # places for each row; more would fill memory with gaps, and says that the times were misread


@dataclass
class Arrangement:
    """Where each row goes, when the series lie end to end."""

    keys: list[Any]  # the series' ids, in order
    calendars: list[Calendar]
    ends: Array  # each series' last place in its calendar
    lengths: Array
    slots: Array | None  # of each row; None if the rows lie so already

    def split(self, rows: Array) -> list[Array]:
        """A (T, columns) array for each series, with NaN for absent rows."""
        if self.slots is not None:
            steps = np.full((self.lengths.sum(), rows.shape[1]), np.nan, np.result_type(rows, np.float32))
            steps[self.slots] = rows
            rows = steps
        return np.split(rows, np.cumsum(self.lengths)[:-1])


def series_numbers(table: Table, id_columns: list[str]) -> tuple[Array, list[Any]]:
    """Each row's series, numbered in the order of the sorted ids; and those ids."""
    numbers = np.zeros(len(table), np.int32)
    keys: list[tuple[Any, ...]] = [()]
    for column in id_columns:
        codes, distinct = table.factorize(column)
        if (codes < 0).any():
            raise ValueError(f"{table.place_of(column)} has a missing id in row {np.argmin(codes)}; drop that row")
        ids = distinct.to_list()
        _refuse_lookalikes(table.place_of(column), ids)
        if len(keys) > 1:
            pairs, codes = np.unique(numbers.astype(np.int64) * len(ids) + codes, return_inverse=True)
            keys = [(*keys[pair // len(ids)], ids[pair % len(ids)]) for pair in pairs.tolist()]
        else:
            keys = [(*keys[0], each) for each in ids]
        numbers = codes
    order = sorted(range(len(keys)), key=lambda i: [(isinstance(part, str), part) for part in keys[i]])
    ranks = np.argsort(order).astype(np.int32)
    return ranks[numbers], [keys[i][0] if len(keys[i]) == 1 else keys[i] or None for i in order]


def _refuse_lookalikes(place: str, ids: list[Any]) -> None:
    """A stray space, or another encoding of an accent, would cut a series in two."""
    spellings: dict[str, str] = {}
    for each in ids:
        if isinstance(each, str) and (other := spellings.setdefault(clean_token(each).strip(), each)) != each:
            raise ValueError(
                f"{place} has the ids {other!a} and {each!a}, which look alike; if they are one series, spell them "
                "the same, as with str.strip() and str.normalize('NFC'), or else rename one"
            )


def arrange(
    table: Table,
    id_columns: list[str],
    time_column: str,
    known_calendars: Callable[[Any], list[Calendar]],
) -> Arrangement:
    """`known_calendars` gives those that the series with some id may have, by what a model was trained on."""
    (series, keys), (moments, times) = series_numbers(table, id_columns), table.times(time_column)
    order = _sorted_rows(table, series, moments, keys, times)
    if order is not None:
        series, moments = series[order], moments[order]
    counts = np.bincount(series)
    firsts = np.cumsum(counts) - counts
    places, calendars = np.empty(len(series), np.int64), np.empty(len(keys), object)
    known = list(map(known_calendars, keys))
    spacings = [each[0].spacing if len(each) == 1 else None for each in known]
    for members in _sharing_a_calendar(times, moments, firsts, spacings):
        rows = slice(None) if members.all() else members[series]
        is_used = np.zeros(len(times), bool)
        is_used[moments[rows]] = True
        placed = place(table.name, times[is_used], known[int(np.argmax(members))])
        calendars[members], places[rows] = placed.calendar, placed.places[np.cumsum(is_used) - 1][moments[rows]]
    ends = places[firsts + counts - 1]
    lengths = ends - places[firsts] + 1
    if lengths.sum() > SPARSEST * len(series):
        sparsest = int(np.argmax(lengths / counts))
        first, last = times[moments[firsts[sparsest] + np.array([0, counts[sparsest] - 1])]]
        raise ValueError(
            f"the times of {table.name} are not evenly spaced: a series has only {counts[sparsest]} of the "
            f"{lengths[sparsest]} steps from {first} to {last}; resample it"
        )
    if order is None and lengths.sum() == len(series):
        return Arrangement(keys, calendars.tolist(), ends, lengths, None)
    places += (np.cumsum(lengths) - 1 - ends)[series]
    if order is not None:
        places[order] = places.copy()
    return Arrangement(keys, calendars.tolist(), ends, lengths, places)


def _sorted_rows(table: Table, series: Array, moments: Array, keys: list[Any], times: Any) -> Array | None:
    """The rows by series and time, or None if they are in that order."""
    ranks = series.astype(np.int64)
    ranks *= len(times)
    ranks += moments
    if (ranks[1:] > ranks[:-1]).all():
        return None
    order = np.argsort(ranks)
    ranks.sort()
    if len(repeats := np.flatnonzero(ranks[1:] == ranks[:-1])):
        row = order[repeats[0]]
        key = keys[series[row]]
        whose = "; if it holds several series, name their column with id_column=" if key is None else f" for {key!r}"
        raise ValueError(f"{table.name} has the date {times[moments[row]]} twice{whose}; drop or merge those rows")
    return order


def _sharing_a_calendar(times: Any, moments: Array, firsts: Array, known: list[str | None]) -> Iterator[Array]:
    """Masks of series. One shop may close on Sundays, and one series' weeks end on another day than the rest's."""
    spacings = {spacing: number for number, spacing in enumerate(dict.fromkeys(known))}
    groups = np.array([spacings[spacing] for spacing in known])
    habits = np.zeros(len(firsts), np.int64)
    if kind_of(times) == "datetime" and len(firsts) > 1:
        counts, seconds = np.diff(firsts, append=len(moments)), seconds_of_week(times)
        days = local_clock(times).day.to_numpy() - 1
        for size, values in (7, seconds // 86_400), (24, seconds // 3600 % 24), (31, days):
            seen = np.bitwise_or.reduceat((1 << values).astype(np.int32)[moments], firsts).astype(np.int64)
            by_all = int(np.bitwise_or.reduce(seen))
            shares = ((seen[:, None] >> np.arange(size)) & 1).sum(axis=1) / by_all.bit_count()
            habits = habits << size | np.where(shares**counts < OWN_CALENDAR, seen, by_all)
    groups = np.where(groups == spacings.get(None), -1 - habits, groups)
    for group in np.unique(groups):
        yield groups == group
