"""Windows onto series. The series stay where they are, on disk too, and a window is cut when its batch is taken."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyrnn.data.scaling import Scaler
from pyrnn.native import Array

MOST_WINDOWS = 1 << 21  # each takes some tens of bytes in training, and neighbours share nearly all their values
BLOCK = 1 << 18  # values that are searched at a time, so that a memory map is never loaded whole
LONGEST_SEASON = 400  # steps: a year of days, and some room to see its peak
SAMPLED_LANES, SAMPLED_STEPS = 50, 20_000  # series or features, and their steps; more would only cost time


class Windows:
    """Each feature of each series is a lane. A sample is a place in a lane, with its past and its future.

    A place counts if it has a whole window before it, a value just before it, and some value within the horizon.
    """

    def __init__(self, series: list[Array], scaler: Scaler, window: int, horizon: int) -> None:
        self.window, self.horizon = window, horizon
        self._lanes = [lane for values in series for lane in values.T]
        self._means, self._scales = (np.tile(each, len(series))[:, None] for each in (scaler.mean, scaler.scale))
        self._lengths = np.array([len(lane) for lane in self._lanes])
        # Places are numbered as if the lanes lay end to end, each followed by `horizon` gaps.
        self._firsts = np.cumsum(self._lengths + horizon) - self._lengths - horizon
        share = MOST_WINDOWS / max(sum(map(len, self._origins(series))), 1)
        rng = np.random.default_rng(0)
        kept = [found[rng.random(len(found)) < share] for found in self._origins(series)]
        self.origins = np.sort(np.concatenate([np.arange(0), *kept]))  # where each sample's future starts
        self._latest: tuple[Array | None, Array] = None, np.empty(0)

    def __len__(self) -> int:
        return len(self.origins)

    def cut(self, rows: Array) -> tuple[Array, Array]:
        """The samples' scaled pasts, with gaps bridged, and their futures."""
        latest_rows, both = self._latest  # a batch's pasts and futures are asked for in turn
        if rows is not latest_rows:
            (lanes, places), both = self._locate(rows), np.full((len(rows), self.window + self.horizon), np.nan)
            for row, lane, place in zip(both, lanes.tolist(), places.tolist(), strict=True):
                values = self._lanes[lane][place - self.window : place + self.horizon]
                row[: len(values)] = values
            both = (both - self._means[lanes]) / self._scales[lanes]
            self._latest = rows, both
        return bridge_gaps(both[:, : self.window]), both[:, self.window :]

    def split_latest(self, share: float) -> tuple[Array, Array]:
        """The earlier rows, and the latest `share` of each lane. No earlier row's future reaches a later row's."""
        lanes, places = self._locate(np.arange(len(self)))
        late = (places - self.window) / (self._lengths[lanes] - self.window) >= 1 - share
        upcoming = np.append(self.origins[late], np.iinfo(np.int64).max)
        clear = upcoming[np.searchsorted(upcoming, self.origins)] - self.origins >= self.horizon
        if not clear.any() or not late.any():
            return np.arange(len(self)), np.arange(0)
        return np.flatnonzero(clear), np.flatnonzero(late)

    def _locate(self, rows: Array) -> tuple[Array, Array]:
        """Each row's lane, and its place there."""
        lanes = np.searchsorted(self._firsts, self.origins[rows], side="right") - 1
        return lanes, self.origins[rows] - self._firsts[lanes]

    def _origins(self, series: list[Array]) -> Iterator[Array]:
        for values, firsts in zip(series, self._firsts.reshape(len(series), -1), strict=True):
            size = max(BLOCK // len(firsts), self.horizon)
            for start in range(self.window, len(values), size):
                known = ~np.isnan(values[start - 1 : start + size + self.horizon])
                seen, steps = np.cumsum(known, axis=0), np.arange(min(size, len(values) - start))
                ahead = seen[np.minimum(steps + self.horizon, len(seen) - 1)] > seen[steps]
                places, features = np.nonzero(known[steps] & ahead)
                yield firsts[features] + start + places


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
    """The lag of the first strong peak in the autocorrelation; 1 if there is none."""
    longest = min(LONGEST_SEASON, min(map(len, series)) // 3)  # it takes three rounds to show a cycle
    lanes = [lane[-SAMPLED_STEPS:] for values in series[:SAMPLED_LANES] for lane in values.T[:SAMPLED_LANES]]
    correlation = np.zeros(longest + 2)
    for lane in (np.asarray(lane, float) for lane in lanes):
        if longest > 2 and np.count_nonzero(known := ~np.isnan(lane)) > longest:
            steps = np.flatnonzero(known)
            rest = np.zeros(len(lane))
            rest[known] = lane[known] - np.polynomial.Polynomial.fit(steps, lane[known], 1)(steps)
            lags = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[: longest + 2]
            correlation += lags / (lags[0] or 1) / len(lanes)
    rise = correlation - np.minimum.accumulate(correlation)  # above the deepest dip before it
    # A peak tops all lags within a quarter of its own, so that a ripple on a slope is none.
    peaks = [
        lag
        for lag in range(2, longest + 1)
        if correlation[lag] >= correlation[lag - 1 - lag // 4 : lag + 2 + lag // 4].max()
    ]
    # It must rise from a dip, as a slow decay does not; be worth a longer window; and beat noise by 3 standard errors.
    peaks = [
        lag for lag in peaks if rise[lag] > 0.1 and correlation[lag] > max(0.15, 3 / np.sqrt(min(map(len, lanes))))
    ]
    # The multiples of a season peak about as high as it does, so the first that is near the highest wins.
    season = next((lag for lag in peaks if correlation[lag] > 0.9 * correlation[peaks].max()), 1)
    if season > 60 and correlation[season] < 1.1 * correlation[season - 3]:  # a broad peak, whose very top is noise
        near = np.arange(season - season // 8, min(season + season // 8, longest) + 1)
        curve = np.polynomial.Polynomial.fit(near, correlation[near] / (1 - near / min(map(len, lanes))), 2)
        return int(near[np.argmax(curve(near))])
    return season
