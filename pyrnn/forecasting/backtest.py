"""Scores rolling forecasts beside naive ones, which shows whether a model earns its keep."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyrnn.forecasting.network import SeriesPredictor
from pyrnn.forecasting.series import Series
from pyrnn.forecasting.windows import bridge_gaps

METHODS = ("model", "last_value", "seasonal_naive")
VALUES_AT_ONCE = 1 << 20  # in a batch of windows and their forecasts, to bound the memory


class Backtest(dict[str, dict[str, float]]):
    """Maps "model", "last_value" and "seasonal_naive" to their "mae" and "mse", in the series' own units."""

    forecasts: int  # how many were scored
    season: int
    coverage: dict[float, float]  # for each quantile, the share of the true values at or below it
    r_squared: float  # the model's, averaged over the features

    def __repr__(self) -> str:
        lines = [f"{f'{self.forecasts} forecasts':24}{'mae':>12}{'mse':>12}"]
        for name, errors in self.items():
            label = f"{name} ({self.season})" if name == "seasonal_naive" else name
            lines.append(f"{label:24}{errors['mae']:12.4g}{errors['mse']:12.4g}")
        return "\n".join(
            lines + [f"{share:.1%} of the values were below quantile {q}" for q, share in self.coverage.items()]
        )


def rolling_errors(
    predictor: SeriesPredictor, series: list[Series], starts: list[int], stride: int, season: int
) -> Backtest:
    """Forecasts from every `stride`-th step after each start. A feature is scored where its last value is known."""
    head = predictor.head
    reach, width = max(head.window, season), series[0].values.shape[1]
    errors, below = np.zeros((len(METHODS), 2, width)), np.zeros(len(head.quantiles))
    moments, made = np.zeros((3, width)), 0
    # Moments are taken about a value of the series, so that their squares do not cancel.
    center = np.nan_to_num(bridge_gaps(series[0].tail(1).T)[:, -1])
    for s, start in zip(series, starts, strict=True):
        padded = np.concatenate([np.full((reach, width), np.nan), s.values])
        origins = np.arange(start, len(s) - head.steps + 1, stride)
        ever_negative = np.logical_or.accumulate(s.values < 0) | s.was_negative  # up to each step
        size = max(1, VALUES_AT_ONCE // (width * (reach + head.size)))
        for first in range(0, len(origins), size):
            batch = origins[first : first + size]
            both = sliding_window_view(padded, reach + head.steps, axis=0)[batch]  # (B, features, time)
            known = ~np.isnan(both[:, :, reach - 1 : reach])
            pasts, true = (
                np.where(known, both[:, :, :reach], center[:, None]),
                np.where(known, both[:, :, reach:], np.nan),
            )
            ours = predictor.forecast(pasts[:, :, -head.window :].swapaxes(1, 2), ever_negative[batch - 1]).swapaxes(
                1, 2
            )
            seasonal = bridge_gaps(pasts.reshape(-1, reach)).reshape(pasts.shape)[
                :, :, np.arange(head.steps) % season - season
            ]
            for i, predicted in enumerate((ours[..., 0], pasts[:, :, -1:], seasonal)):
                errors[i] += [np.nansum(np.abs(predicted - true) ** power, axis=(0, 2)) for power in (1, 2)]
            below += (true[..., None] <= ours[..., 1:]).sum(axis=(0, 1, 2))
            moments += [
                (~np.isnan(true)).sum(axis=(0, 2)),
                *(np.nansum((true - center[:, None]) ** n, axis=(0, 2)) for n in (1, 2)),
            ]
            made += len(both)
    count, total, squares = moments
    if not count.any():
        raise ValueError(
            f"nothing to score: the series needs window={head.window} steps, then horizon={head.steps} new ones"
        )
    means = errors.sum(axis=2) / count.sum()
    result = Backtest(
        {name: {"mae": mae, "mse": mse} for name, (mae, mse) in zip(METHODS, means.tolist(), strict=True)}
    )
    result.forecasts, result.season = made, season
    result.coverage = dict(zip(head.quantiles, (below / count.sum()).tolist(), strict=True))
    spread, missed = (squares - total**2 / np.maximum(count, 1))[count > 0], errors[0, 1, count > 0]
    result.r_squared = float(np.mean(1 - np.divide(missed, spread, out=(missed > 0).astype(float), where=spread > 0)))
    return result
