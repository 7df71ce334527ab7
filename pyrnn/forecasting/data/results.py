"""Gives forecasts back in the form that their series came in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn.forecasting.data.calendar import Calendar, restored_label
from pyrnn.forecasting.data.series import Layout, Series
from pyrnn.native import Array
from pyrnn.optional import require

if TYPE_CHECKING:
    from pyrnn.forecasting.data.reading import Panel


def in_given_form(panel: Panel, forecasts: Array, quantiles: list[float]) -> Any:
    """`forecasts` is (series, horizon, targets, 1 + quantiles)."""
    if panel.form == "long":
        return _table(panel.series, forecasts, quantiles)
    if panel.form == "array":
        return _shown(forecasts, quantiles)
    results = [_one(series, each, quantiles) for series, each in zip(panel.series, forecasts, strict=True)]
    if panel.form == "dict":
        return {series.key: result for series, result in zip(panel.series, results, strict=True)}
    return results[0] if panel.form == "one" else results


def times_at(series: Sequence[Series], owners: Array, steps: Array) -> Any:
    """A pandas index with the time of step `steps[i]` of series `owners[i]`. Without a calendar, a step is its time."""
    pd = require("pandas")
    numbers: dict[Calendar | None, int] = {}
    groups = np.array([numbers.setdefault(each.calendar, len(numbers)) for each in series])[owners]
    places = steps + np.array([each.end + 1 - len(each) if each.calendar else 0 for each in series])[owners]
    order, parts = np.argsort(groups, kind="stable"), []
    for calendar, rows in zip(numbers, np.split(order, np.cumsum(np.bincount(groups))[:-1]), strict=False):
        if len(rows):
            first, last = int(places[rows].min()), int(places[rows].max())
            times = calendar.times(first, last + 1) if calendar else pd.RangeIndex(first, last + 1)
            parts.append(times[places[rows] - first])
    return parts[0] if len(parts) == 1 else parts[0].append(parts[1:])[np.argsort(order)]


def _shown(forecasts: Array, quantiles: list[float]) -> Array:
    return forecasts[..., 1:] if quantiles else forecasts[..., 0]


def _one(series: Series, forecast: Array, quantiles: list[float]) -> Any:
    layout, shown = series.layout, _shown(forecast, quantiles)
    if layout is None or series.calendar is None:
        return shown[:, 0] if series.flat else shown
    if layout.frame and not layout.indexed:
        return _table([series], forecast[None], quantiles)
    pd = require("pandas")
    index = _in_given_type(series.calendar.times(series.end + 1, series.end + 1 + len(forecast)), layout)
    table, labels = shown.reshape(len(shown), -1), list(map(restored_label, layout.labels))
    if not layout.frame:
        return pd.DataFrame(table, index, quantiles) if quantiles else pd.Series(table[:, 0], index, name=labels[0])
    if quantiles:
        labels = [(*label, q) if isinstance(label, tuple) else (label, q) for label in labels for q in quantiles]
    return pd.DataFrame(table, index, pd.Index(labels))


def _table(series: list[Series], forecasts: Array, quantiles: list[float]) -> Any:
    """A row for each series and step: its ids, its time, and each target's point forecast and quantiles."""
    pd, layout, horizon = require("pandas"), series[0].layout, forecasts.shape[1]
    assert layout is not None
    owners = np.repeat(np.arange(len(series)), horizon)
    steps = np.array([len(each) for each in series])[:, None] + np.arange(horizon)
    keys = [each.key if len(layout.id_names) > 1 else (each.key,) for each in series]
    columns = {
        restored_label(name): pd.Index([key[i] for key in keys])[owners] for i, name in enumerate(layout.id_names)
    }
    columns[restored_label(layout.time_name)] = _in_given_type(times_at(series, owners, steps.ravel()), layout)
    key_names, labels = list(columns), list(map(restored_label, layout.labels))
    for label, values in zip(labels, forecasts.reshape(len(owners), len(labels), -1).swapaxes(0, 1), strict=True):
        names = [label, *(q if len(labels) == 1 else f"{label}_{q}" for q in quantiles)]
        columns |= dict(zip(names, values.T, strict=True))
    if layout.library == "polars":
        return require("polars").DataFrame([_polars_column(str(name), c, layout) for name, c in columns.items()])
    frame = pd.DataFrame(columns)
    frame = frame.set_index(key_names) if layout.indexed else frame
    return frame if layout.frame or quantiles else frame.iloc[:, 0].rename(labels[0])


def _in_given_type(times: Any, layout: Layout) -> Any:
    import pandas as pd

    if layout.library == "pandas" and layout.time_type:
        if layout.time_type.startswith("timestamp"):
            times = pd.Index(pd.arrays.ArrowExtensionArray(require("pyarrow").array(times)))
        else:
            times = pd.Index(times.date, dtype=object if layout.time_type == "date" else layout.time_type)
    return times.rename(restored_label(layout.time_name))


def _polars_column(name: str, values: Any, layout: Layout) -> Any:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    polars = require("polars")
    if getattr(values, "dtype", np.dtype(float)).kind != "M":
        array = np.asarray(values)
        return polars.Series(name, array.tolist() if array.dtype == object else array)
    instants = (values.tz_convert(None) if values.tz else values).to_numpy()
    column = polars.Series(name, instants.astype("datetime64[us]") if values.unit == "s" else instants)
    if values.tz:
        return column.dt.replace_time_zone("UTC").dt.convert_time_zone(str(values.tz))
    return column.dt.date() if layout.time_type == "Date" else column
