"""A second opinion from each window alone: the Theta method, which is exponential smoothing with half the trend.

What is learned across series includes the luck of their shared years. This forecast knows none of that, so its errors
differ, and a blend is often better than either.
"""

import numpy as np

from pyrnn.export.arrays import rows_at
from pyrnn.native import Array

RATES = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85, 1.0])  # of smoothing; each row takes its best
FIRST_STEPS = 6  # whose mean is the first level


def smoothed_forecast(pasts: Array, known: Array, season: int, horizon: int) -> Array:
    """(rows, horizon). `pasts` has its gaps bridged, and `known` is False there."""
    window = pasts.shape[1]
    season = season if window >= 2 * season else 1
    pattern = _seasonal_pattern(pasts, known, season)[:, np.arange(window + horizon) % season]
    adjusted = pasts - pattern[:, :window]
    levels, rates = _levels(adjusted, known)
    steps_after_level = np.arange(horizon) + 1 / rates
    return levels + _slopes(adjusted, known) / 2 * steps_after_level + pattern[:, window:]


def _seasonal_pattern(pasts: Array, known: Array, season: int) -> Array:
    """(rows, season): each phase's mean distance from a moving average, shrunk by as much as noise explains."""
    if season == 1:
        return np.zeros((len(pasts), 1))
    sums = np.cumsum(np.pad(pasts, ((0, 0), (1, 0))), axis=1)
    averages = (sums[:, season:] - sums[:, :-season]) / season
    if season % 2 == 0:  # such an average lies between two steps
        averages = (averages[:, 1:] + averages[:, :-1]) / 2
    half = season // 2
    usable = known[:, half:-half] & known[:, : -2 * half]
    distances = np.where(usable, pasts[:, half:-half] - averages, 0)

    def by_phase(values: Array) -> Array:
        padded = np.pad(values, ((0, 0), (half, -(half + values.shape[1]) % season)))
        return padded.reshape(len(values), -1, season).sum(axis=1)

    counts = by_phase(usable)
    means = by_phase(distances) / np.maximum(counts, 1)
    explained = (counts * means**2).sum(axis=1)
    noise = ((distances**2).sum(axis=1) - explained) / np.maximum(counts.sum(axis=1) - season, 1)
    shares = np.maximum(1 - (season - 1) * noise / np.maximum(explained, 1e-30), 0)
    return means * shares[:, None]


def _levels(values: Array, known: Array) -> tuple[Array, Array]:
    """Two columns: each row's last level, under the rate that best forecast its next steps; and that rate."""
    first = known & (np.cumsum(known, axis=1) <= FIRST_STEPS)
    levels = np.repeat(_mean(values, first), len(RATES), axis=1)
    errors = np.zeros_like(levels)
    for step in range(values.shape[1]):
        misses = (values[:, step, None] - levels) * known[:, step, None]
        errors += misses**2
        levels += RATES * misses
    best = errors.argmin(axis=1, keepdims=True)
    return np.take_along_axis(levels, best, axis=1), rows_at(RATES, best)


def _slopes(values: Array, known: Array) -> Array:
    steps = np.arange(values.shape[1], dtype=float)
    centred = steps - _mean(steps, known)
    return _mean(centred * values, known) / np.maximum(_mean(centred**2, known), 0.25)


def _mean(values: Array, known: Array) -> Array:
    return (values * known).sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
