"""Cuts windows from many series at once. Each target of each series is a lane."""

import mmap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyrnn.forecasting.data.dates import date_codes
from pyrnn.forecasting.data.series import Series
from pyrnn.native import Array

LARGE = 1 << 22  # values; an array of more stays where it is, as does a memory map


class Places(NamedTuple):
    """Where some forecasts start."""

    series: Array
    features: Array
    origins: Array  # the first step to forecast

    def pick(self, rows: Any) -> Places:
        return Places(*(part[rows] for part in self))


class Cut(NamedTuple):
    """Each row is a window and the horizon after it, with NaN for gaps and beyond its series' ends."""

    values: Array  # (rows, steps)
    covariates: Array  # (rows, steps, columns): the calendar's cycles, and then the series' own
    features: Array  # which target each row is of
    extents: Array | None = None  # in training, a column: from each row's lane's lowest value to its highest


class Lanes:
    def __init__(self, series: list[Series], cycles: list[str], reach: int, horizon: int) -> None:
        """Cuts may go `reach` steps back from any step, and `horizon` ahead."""
        self.series, self.horizon = series, horizon
        self.lengths, self.width = np.array([len(each) for each in series]), series[0].values.shape[1]
        self.values = Rows([each.values for each in series])
        covariates = [each.covariates for each in series if each.covariates is not None]
        self._covariates = Rows(covariates) if covariates else None
        self._dates = _Dates(series, cycles, reach, horizon) if cycles else None

    def cut(self, places: Places, window: int) -> Cut:
        steps = places.origins[:, None] + np.arange(-window, self.horizon)
        covariates = [np.empty((*steps.shape, 0))]
        if self._dates:
            covariates.append(self._dates.take(places.series, steps))
        if self._covariates:
            covariates.append(self._covariates.take(places.series, steps))
        values = self.values.take(places.series, steps, places.features)
        return Cut(values, np.concatenate(covariates, axis=2), places.features)


class Rows:
    """Some (T, columns) arrays. The small ones are joined, so that one index reads from all of them."""

    def __init__(self, arrays: list[Array]) -> None:
        self._lengths = np.array([len(array) for array in arrays])
        stays = np.array([len(arrays) == 1 or array.size > LARGE or _is_mapped(array) for array in arrays])
        small = [array for array, stay in zip(arrays, stays, strict=True) if not stay]
        self._blocks = [np.concatenate(small) if small else arrays[0], *(arrays[i] for i in np.flatnonzero(stays))]
        self._block_of = np.cumsum(stays) * stays
        self._firsts = (np.cumsum(self._lengths * ~stays) - self._lengths) * ~stays

    def take(self, series: Array, steps: Array, features: Array | None = None) -> Array:
        """(rows, steps) of one feature for each row, or (rows, steps, columns) of all."""
        inside = np.clip(steps, 0, self._lengths[series, None] - 1)
        taken = np.empty(steps.shape + (self._blocks[0].shape[1:] if features is None else ()))
        for block, rows in self._by_block(series):
            places = inside[rows] + self._firsts[series[rows], None]
            taken[rows] = block[places] if features is None else block[places, features[rows, None]]
        taken[inside != steps] = np.nan
        return taken

    def put(self, places: Places, values: Array) -> None:
        for block, rows in self._by_block(places.series):
            block[places.origins[rows] + self._firsts[places.series[rows]], places.features[rows]] = values[rows]

    def _by_block(self, series: Array) -> Iterator[tuple[Array, Any]]:
        numbers = self._block_of[series]
        distinct = np.unique(numbers)
        for number in distinct:
            yield self._blocks[number], slice(None) if len(distinct) == 1 else numbers == number


class _Dates:
    """The calendar features of each distinct calendar, over all the places that its series can reach."""

    def __init__(self, series: list[Series], cycles: list[str], reach: int, horizon: int) -> None:
        sharing: dict[Any, list[int]] = {}
        for i, each in enumerate(series):
            sharing.setdefault(
                each.calendar and (each.calendar.spacing, each.calendar.zone, each.calendar.last), []
            ).append(i)
        ends = np.array([each.end for each in series])
        firsts = ends + 1 - np.array([len(each) for each in series])
        tables, self._offsets, filled = [], np.empty(len(series), np.int64), 0
        for members in sharing.values():
            start, stop = int(firsts[members].min()) - reach, int(ends[members].max()) + 1 + horizon
            tables.append(date_codes(series[members[0]].calendar, start, stop, cycles))
            self._offsets[members] = filled + firsts[members] - start
            filled += stop - start
        self._codes = np.concatenate(tables)

    def take(self, series: Array, steps: Array) -> Array:
        return self._codes.take(self._offsets[series, None] + steps, axis=0)


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def bridge_gaps(rows: Array) -> Array:
    """Draws a straight line across each gap, and holds the nearest value at either end. A row never sees another."""
    gapped = np.flatnonzero(np.isnan(rows).any(axis=1))
    if not len(gapped):
        return rows
    some, steps, width = rows[gapped], np.arange(rows.shape[1]), rows.shape[1]
    gaps = np.isnan(some)
    before = np.maximum.accumulate(np.where(gaps, -1, steps), axis=1)
    after = np.minimum.accumulate(np.where(gaps, width, steps)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before) % width, np.where(after == width, before, after) % width
    left, right = np.take_along_axis(some, before, axis=1), np.take_along_axis(some, after, axis=1)
    bridged = rows.copy()
    bridged[gapped] = left + (right - left) * (steps - before) / np.maximum(after - before, 1)
    return bridged
