"""Forecasts from the ends of some series."""

from dataclasses import replace

import numpy as np

from pyrnn.forecasting.data.sentinels import without_codes
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.horizon import SeriesPredictor
from pyrnn.forecasting.lanes import Lanes, Places
from pyrnn.native import Array

LONGEST_FINAL_GAP = 100  # windows or horizons, whichever is longer; each horizon of a gap costs a forecast
SERIES_AT_ONCE = 4096  # whose ends are copied at a time


def forecast_ends(predictor: SeriesPredictor, series: list[Series], future: Array) -> Array:
    """(series, horizon, targets, 1 + quantiles). `future` is (series, horizon, known columns)."""
    head = predictor.head
    forecasts = np.empty((len(series), head.width, head.steps, 1 + len(head.quantiles)))
    for first in range(0, len(series), SERIES_AT_ONCE):
        some = slice(first, first + SERIES_AT_ONCE)
        tails = [_with_horizon(predictor, each, known) for each, known in zip(series[some], future[some], strict=True)]
        forecasts[some] = _forecast_tails(predictor, tails).reshape(forecasts[some].shape)
    return forecasts.swapaxes(1, 2)


def _with_horizon(predictor: SeriesPredictor, series: Series, known: Array) -> Series:
    """A copy of the series' end, which goes on over the horizon with just the known covariates."""
    head = predictor.head
    tail = series.tail(head.window)
    if not np.array_equal(clean := without_codes(tail.values.T, len(tail), head.codes).T, tail.values, equal_nan=True):
        longer = series.tail(2 * len(tail))  # a sentinel may end it, and is no negative value
        cleaner = without_codes(longer.values.T, len(longer), head.codes).T
        tail = replace(
            longer, values=cleaner, was_negative=np.where((clean != clean).any(axis=0), False, tail.was_negative)
        )
        tail = tail.tail(head.window)
    if np.isnan(tail.values).all(axis=0).any() or len(tail) > LONGEST_FINAL_GAP * max(head.steps, head.window):
        whose = f", in {series.key!r}," * (series.label is not None)
        raise ValueError(f"{series.name} has a feature{whose} with no recent value to forecast from")
    tail.values = np.concatenate([tail.values, np.full((head.steps, head.width), np.nan)])
    if tail.covariates is not None:
        ahead = np.full((head.steps, tail.covariates.shape[1]), np.nan)
        ahead[:, : known.shape[1]] = known
        tail.covariates = np.concatenate([tail.covariates, ahead])
    tail.end += head.steps
    return tail


def _forecast_tails(predictor: SeriesPredictor, tails: list[Series]) -> Array:
    """A row for each lane. A gap at the end is time that passed, so it is filled with forecasts first."""
    head, size = predictor.head, predictor.steps_at_once()
    lanes = Lanes(tails, head.cycles, head.window, head.steps)
    series, features = np.divmod(np.arange(len(tails) * head.width), head.width)
    ever_negative = np.concatenate([tail.was_negative for tail in tails])
    ends = lanes.lengths[series] - head.steps
    places = Places(series, features, np.concatenate([len(t) - np.isnan(t.values[::-1]).argmin(axis=0) for t in tails]))

    def forecast(rows: Array) -> Array:
        batches = (rows[first : first + size] for first in range(0, len(rows), size))
        return np.concatenate(
            [predictor.forecast(lanes.cut(places.pick(b), head.window), ever_negative[b]) for b in batches]
        )

    while len(behind := np.flatnonzero(places.origins < ends)):
        for step in forecast(behind)[:, :, 0].T:
            still = places.origins[behind] < ends[behind]
            lanes.values.put(places.pick(behind[still]), step[still])
            places.origins[behind[still]] += 1
    return forecast(np.arange(len(series)))
