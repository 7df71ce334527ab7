"""Finds the seasons of some series, such as a day and a week in hourly data."""

import numpy as np

from pyrnn.native import Array

LONGEST_SEASON = 700  # steps: a week of quarter hours, and some room to see its peak
SAMPLED_STEPS = 20_000  # the latest of a series; more would only cost time
FEWEST_ROUNDS = 3  # it takes so many to show a cycle
OUTLYING = 0.02  # of the values at either end; a monthly peak in daily data is commoner
GAIN = 0.97  # a longer season must bring the seasonal-naive error below this share of its neighbours'


def find_seasons(lanes: list[Array], natural: list[int]) -> list[int]:
    """In rising order; [1] if there is none. `natural` are those that the calendar suggests."""
    typical = sorted(map(len, lanes))[len(lanes) // 2]
    lanes = [_tamed(lane) for lane in lanes if len(lane) >= typical]
    longest = min(LONGEST_SEASON, typical // FEWEST_ROUNDS)
    # Steps hide a season under noise, and their changes show one that a wandering level hides.
    first = _first_peak(lanes, longest)
    first = first if first > 1 else _first_peak([np.diff(lane) for lane in lanes], longest)
    first = next((season for season in natural if abs(season - first) <= season / 30), first)
    multiples = range(2 * first, longest - first + 1, first) if first > 1 else range(0)
    if not multiples:
        return [first]
    # A week shows among the multiples of a day as a lag that repeats better than those before it and the one after.
    errors = np.array(
        [[naive_error(lane[:, None], lag)[0] for lag in range(first, longest + 1, first)] for lane in lanes]
    )
    errors = errors[(errors > 0).all(axis=1)]
    relative = np.log(errors).mean(axis=0) if len(errors) else np.zeros(len(multiples) + 2)
    dips = relative[1:-1] - (relative[:-2] + relative[2:]) / 2
    clear = np.flatnonzero(dips < min(np.log(GAIN), -3 / np.sqrt(typical * len(lanes)), dips.min() / 2))
    return [first, multiples[clear[0]]] if len(clear) else [first]


def naive_error(values: Array, season: int) -> Array:
    """Each feature's mean absolute change over a season, or over a step if it is shorter; NaN if there is none."""
    latest, lag = values[-SAMPLED_STEPS:], season if season < len(values) else 1
    changes = np.abs(np.subtract(latest[lag:], latest[:-lag], dtype=float))
    known = changes == changes
    counts = known.sum(axis=0)
    return np.asarray(changes.sum(axis=0, where=known) / np.where(counts, counts, np.nan))


def _tamed(lane: Array) -> Array:
    """With its outliers drawn in, since a few would drown any season."""
    known = lane[~np.isnan(lane)]
    low, high = np.quantile(known, [OUTLYING, 1 - OUTLYING], method="nearest") if len(known) else (0, 0)
    return np.clip(lane, low - (high - low) / 2, high + (high - low) / 2) if high > low else lane


def _first_peak(lanes: list[Array], longest: int) -> int:
    """The lag of the first strong peak in the autocorrelation; 1 if there is none."""
    correlation, shortest = np.zeros(longest + 2), max(1, min(map(len, lanes)))
    for lane in lanes:
        if longest > 2 and np.count_nonzero(known := ~np.isnan(lane)) > longest:
            steps = np.flatnonzero(known)
            rest, values = np.zeros(len(lane)), lane[known] / (np.abs(lane[known]).max() or 1)
            rest[known] = values - np.polynomial.Polynomial.fit(steps, values, 1)(steps)
            lags = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[: longest + 2]
            correlation += lags / max(lags[0], 1e-24) / len(lanes)  # the floor: rounding errors have no season
    rise = correlation - np.minimum.accumulate(correlation)  # above the deepest dip before it
    # A peak tops all lags within a quarter of its own, so that a ripple on a slope is none.
    peaks = [
        lag
        for lag in range(2, longest + 1)
        if correlation[lag] >= correlation[lag - 1 - lag // 4 : lag + 2 + lag // 4].max()
    ]
    # It must rise from a dip, as a slow decay does not; be worth a longer window; and beat noise by 3 standard errors.
    peaks = [
        lag for lag in peaks if rise[lag] > 0.1 and correlation[lag] > max(0.1, 3 / np.sqrt(shortest * len(lanes)))
    ]
    # The multiples of a season peak about as high as it does, so the first that is near the highest wins.
    season = next((lag for lag in peaks if correlation[lag] > 0.75 * correlation[peaks].max()), 1)
    if season > 60 and correlation[season] < 1.1 * correlation[season - 3]:  # a broad peak, whose very top is noise
        near = np.arange(season - season // 8, min(season + season // 8, longest) + 1)
        curve = np.polynomial.Polynomial.fit(near, correlation[near] / (1 - near / shortest), 2)
        return int(near[np.argmax(curve(near))])
    return season
