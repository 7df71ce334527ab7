"""Windows onto series. The series are held once, and a window is cut only when its batch is taken."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyrnn.native import Array


@dataclass
class Windows:
    """Each feature of each series is a lane. A sample is a place in a lane, with its past and its future."""

    values: Array  # the lanes end to end, each followed by `horizon` gaps
    origins: Array  # where each sample's future starts
    ages: Array  # how far through its lane each sample is, from 0 to 1
    window: int
    horizon: int

    @classmethod
    def over(cls, series: list[Array], window: int, horizon: int) -> Windows:
        """Every place that has a whole window before it, a value just before it, and some value within the horizon."""
        lanes, origins, ages, first = [], [], [], 0
        for lane in (lane for values in series for lane in values.T):
            lanes.append(padded := np.concatenate([lane, np.full(horizon, np.nan)]))
            seen = np.concatenate([[0], np.cumsum(~np.isnan(padded))])
            places = np.arange(window, len(lane))
            places = places[(seen[places] > seen[places - 1]) & (seen[places + horizon] > seen[places])]
            origins.append(first + places)
            ages.append((places - window) / max(len(lane) - window, 1))
            first += len(padded)
        return cls(np.concatenate(lanes), np.concatenate(origins), np.concatenate(ages), window, horizon)

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def _view(self) -> Array:
        return sliding_window_view(self.values, self.window + self.horizon)

    def cut(self, rows: Array) -> tuple[Array, Array]:
        """The samples' pasts, with gaps bridged, and their futures."""
        both = self._view[self.origins[rows] - self.window]
        return bridge_gaps(both[:, : self.window]), both[:, self.window :]

    def split_latest(self, share: float) -> tuple[Array, Array]:
        """The earlier rows, and the latest `share` of each lane. No earlier row's future reaches a later row's."""
        late = self.ages >= 1 - share
        upcoming = np.append(self.origins[late], np.iinfo(np.int64).max)
        clear = upcoming[np.searchsorted(upcoming, self.origins)] - self.origins >= self.horizon
        if not clear.any() or not late.any():
            return np.arange(len(self)), np.arange(0)
        return np.flatnonzero(clear), np.flatnonzero(late)


def bridge_gaps(pasts: Array) -> Array:
    """Draws a straight line across each gap, and holds the nearest value at either end. A row never sees another."""
    gaps = np.isnan(pasts)
    if not gaps.any():
        return pasts
    steps, width = np.arange(pasts.shape[1]), pasts.shape[1]
    before = np.maximum.accumulate(np.where(gaps, -1, steps), axis=1)
    after = np.minimum.accumulate(np.where(gaps, width, steps)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before) % width, np.where(after == width, before, after) % width
    left, right = np.take_along_axis(pasts, before, axis=1), np.take_along_axis(pasts, after, axis=1)
    return np.asarray(left + (right - left) * (steps - before) / np.maximum(after - before, 1))


def find_season(series: list[Array]) -> int:
    """The lag, up to 400, of the first strong peak in the autocorrelation; 1 if there is none."""
    longest = min(400, min(map(len, series)) // 3)
    correlation, lanes = np.zeros(longest + 2), [lane[-20_000:] for values in series[:50] for lane in values.T[:50]]
    for lane in lanes:
        if longest > 2 and np.count_nonzero(known := ~np.isnan(lane)) > longest:
            steps = np.flatnonzero(known)
            rest = np.zeros(len(lane))
            rest[known] = lane[known] - np.polynomial.Polynomial.fit(steps, lane[known], 1)(steps)
            lags = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[: longest + 2]
            correlation += lags / (lags[0] or 1) / len(lanes)
    rise = correlation - np.minimum.accumulate(correlation)  # above the deepest dip before it
    peaks = [
        lag
        for lag in range(2, longest + 1)
        if correlation[lag] >= correlation[lag - 1 - lag // 4 : lag + 2 + lag // 4].max()
    ]
    peaks = [
        lag for lag in peaks if rise[lag] > 0.1 and correlation[lag] > max(0.15, 3 / np.sqrt(min(map(len, lanes))))
    ]
    season = next((lag for lag in peaks if correlation[lag] > 0.9 * correlation[peaks].max()), 1)
    if season > 60 and correlation[season] < 1.1 * correlation[season - 3]:  # a broad peak, whose very top is noise
        near = np.arange(season - season // 8, min(season + season // 8, longest) + 1)
        curve = np.polynomial.Polynomial.fit(near, correlation[near] / (1 - near / min(map(len, lanes))), 2)
        return int(near[np.argmax(curve(near))])
    return season
