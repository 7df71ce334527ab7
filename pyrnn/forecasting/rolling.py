"""Forecasts from many cutoffs in the past, a batch at a time, so that a memory map is never loaded whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyrnn.forecasting.data.sentinels import BLOCK, USUAL_CODES, without_codes
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.horizon import SeriesPredictor
from pyrnn.forecasting.lanes import Cut, Lanes, Places
from pyrnn.native import Array


class Round(NamedTuple):
    places: Places
    pasts: Array  # (rows, reach)
    actual: Array  # (rows, horizon), with NaN for a gap
    forecasts: Array  # (rows, horizon, 1 + quantiles)


@dataclass
class Rolling:
    predictor: SeriesPredictor
    series: list[Series]
    starts: list[int]  # each series' first step to forecast
    stride: int

    @cached_property
    def counts(self) -> Array:
        """Each series' number of cutoffs."""
        room = np.array([len(each) for each in self.series]) - self.predictor.head.steps - self.starts
        return np.asarray(np.maximum(room // self.stride + 1, 0))

    def rounds(self, reach: int = 0) -> Iterator[Round]:
        """A lane is forecast from each cutoff at which it has a value. The pasts go back `reach` steps, or a window."""
        head, size = self.predictor.head, self.predictor.steps_at_once()
        reach, starts = max(reach, head.window), np.array(self.starts)
        lanes, ends = Lanes(self.series, head.cycles, reach, head.steps), np.cumsum(self.counts)
        first_negatives = np.array([_first_negatives(each, head.codes) for each in self.series])
        for first in range(0, int(ends[-1]) * head.width, size):
            cutoffs, features = np.divmod(np.arange(first, min(first + size, ends[-1] * head.width)), head.width)
            series = np.searchsorted(ends, cutoffs, side="right")
            places = Places(series, features, starts[series] + self.stride * (cutoffs - (ends - self.counts)[series]))
            cut = lanes.cut(places, reach)
            values, recent = cut.values, slice(reach - head.window, None)
            values[:, recent] = without_codes(values[:, recent], head.window, head.codes)
            if (known := ~np.isnan(values[:, reach - 1])).any():
                places, values = places.pick(known), values[known]
                ever_negative = first_negatives[places.series, places.features] < places.origins
                cut = Cut(values[:, recent], cut.covariates[known, recent], places.features)
                yield Round(places, values[:, :reach], values[:, reach:], self.predictor.forecast(cut, ever_negative))


def _first_negatives(series: Series, codes: list[float]) -> Array:
    """Each target's first step below 0, or the series' length."""
    firsts = np.where(series.was_negative, -1, np.full(series.values.shape[1], len(series)))
    size = max(1, BLOCK // len(firsts))
    for start in range(0, len(series), size):
        block = series.values[start : start + size]
        if (negative := block < 0).any():
            negative &= ~np.isin(block, USUAL_CODES + codes)
            firsts = np.minimum(firsts, np.where(negative.any(axis=0), start + negative.argmax(axis=0), len(series)))
    return firsts
