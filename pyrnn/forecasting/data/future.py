"""Reads the known covariates over the horizon."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyrnn.data.containers import is_frame
from pyrnn.forecasting.data.calendar import local_clock, plain_label
from pyrnn.forecasting.data.long_frames import series_numbers
from pyrnn.forecasting.data.reading import Keyed, Panel
from pyrnn.forecasting.data.results import times_at
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.data.spacing import kind_of
from pyrnn.forecasting.data.tables import as_times
from pyrnn.native import Array
from pyrnn.optional import require
from pyrnn.options import Options


def read_future(future: Any, panel: Panel, options: Options) -> Array:
    """(series, horizon, known columns). Rows pair by id and time if they have those, and other rows are ignored."""
    known, series = panel.roles.known, panel.series
    if not known and future is not None:
        raise ValueError("future was given, but the model reads no column's future; fit it with known=[...]")
    if not known or not series:
        return np.empty((len(series), options.horizon, len(known)))
    if future is None:
        raise _lacking("predict needs future=, a data frame with", series[0], known, options.horizon)
    if isinstance(future, Mapping) and set(known) <= set(map(str, future)):
        future = require("pandas").DataFrame(future)
    if isinstance(future, Mapping):
        if absent := [each for each in series if each.key not in future]:
            raise _lacking("future must have", absent[0], known, options.horizon)
        parts = [(f"future[{each.key!r}]", future[each.key], [each]) for each in series]
    elif isinstance(future, (list, tuple)) and len(future) == len(series):
        parts = [(f"future[{i}]", future[i], [each]) for i, each in enumerate(series)]
    else:
        parts = [("future", future, series)]
    return np.concatenate([_from_frame(name, frame, some, panel, options) for name, frame, some in parts])


def _from_frame(name: str, frame: Any, series: list[Series], panel: Panel, options: Options) -> Array:
    known, horizon = panel.roles.known, options.horizon
    keyed = Keyed.of(name, frame, options) if is_frame(frame) or hasattr(frame, "to_frame") else None
    if keyed is None or not set(known) <= set(keyed.table.labels):
        raise _lacking(f"{name} must be a data frame with", series[0], known, horizon)
    values, times = panel.roles.read_covariates(keyed.table, known), _row_times(keyed, series[0])
    if times is None:
        if len(values) != horizon or keyed.ids:
            raise _lacking(f"{name} has {len(values)} rows without dates, but must have", series[0], known, horizon)
        return np.broadcast_to(values, (len(series), *values.shape))
    rows = _needed_rows(keyed, *times, series, horizon)
    if (rows < 0).any():
        lacking, step = np.argwhere(rows < 0)[0]
        date = times_at([series[lacking]], np.zeros(1, int), np.array([len(series[lacking]) + step]))[0]
        raise _lacking(f"{name} has no row for {date}, but must have", series[lacking], known, horizon)
    return np.asarray(values[rows])


def _row_times(keyed: Keyed, series: Series) -> tuple[Array, Any] | None:
    """Each row's number among the distinct times, and those; None if the rows can only pair by position."""
    table = keyed.table
    if series.calendar is None or (keyed.time is None and not table.is_pandas):
        return None
    if keyed.time is not None:
        return table.times(keyed.time)
    index = as_times(f"the index of {table.name}", table.frame.index)
    is_row_numbers = kind_of(index) == "integer" and (series.calendar.kind != "integer" or 0 in index[:1])
    if is_row_numbers and not (series.calendar.kind == "integer" and len(index) > len(series)):
        return None
    codes, times = index.factorize()
    return codes, times


def _needed_rows(keyed: Keyed, moments: Array, times: Any, series: list[Series], horizon: int) -> Array:
    """(series, horizon), with -1 for an absent row. A frame without ids serves every series."""
    import pandas as pd

    owners, keys = series_numbers(keyed.table, keyed.ids)
    numbers = {repr(plain_label(key)): number for number, key in enumerate(keys)}
    wanted_owners = np.array([numbers.get(each.label or "", -1) if keyed.ids else 0 for each in series])
    steps = np.array([len(each) for each in series])[:, None] + np.arange(horizon)
    wanted = times_at(series, np.repeat(np.arange(len(series)), horizon), steps.ravel())
    if kind_of(wanted) != kind_of(times) or (getattr(wanted, "tz", None) is None) != (
        getattr(times, "tz", None) is None
    ):
        is_dated = {kind_of(wanted), kind_of(times)} <= {"datetime", "period"}
        wanted, times = (local_clock(each) if is_dated else each for each in (wanted, times))
    wanted_moments = times.get_indexer(wanted).reshape(-1, horizon)
    given = pd.Index(owners.astype(np.int64) * len(times) + moments)
    if given.has_duplicates:
        raise ValueError(f"{keyed.table.name} has the date {times[moments[given.duplicated()][0]]} twice; drop one row")
    rows = given.get_indexer((wanted_owners[:, None] * len(times) + wanted_moments).ravel()).reshape(-1, horizon)
    return np.where((wanted_moments < 0) | (wanted_owners[:, None] < 0), -1, rows)


def _lacking(problem: str, series: Series, known: list[str], horizon: int) -> ValueError:
    when = f"the next {horizon} steps"
    if series.calendar:
        times = series.calendar.times(series.end + 1, series.end + 1 + horizon)
        when = f"the {horizon} steps from {times[0]} to {times[-1]}"
    return ValueError(f"{problem} the columns {known} for {when}" + f" of {series.key!r}" * (series.label is not None))
