"""Forecasting."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import numpy as np

import pyrnn
from benchmarks.scores.trial import Job, Scores, Trial


def forecast(name: str, trial: Trial, standardize: bool = False, **options: int) -> Scores:
    """Every window whose future lies in the split, beside least squares on the same window."""
    import pandas

    splits = json.loads((trial.data / name / "split.json").read_text())
    series = pandas.read_csv(trial.data / name / splits["file"], index_col=0).to_numpy(float)
    train = slice(*splits["train"])
    series = (series - series[train].mean(axis=0)) / series[train].std(axis=0) if standardize else series
    window, horizon, (start, stop) = options["window"], options["horizon"], splits[trial.split]
    result = trial.fit(pyrnn.Forecaster(horizon=horizon, window=window), series[train]).backtest(
        series[start - window : stop]
    )
    yield "MSE", result["model"]["mse"]

    def regression_rows(part: Any) -> tuple[Any, Any]:
        rows = np.lib.stride_tricks.sliding_window_view(part, window + horizon, axis=0).reshape(-1, window + horizon)
        return np.c_[rows[:, :window], np.ones(len(rows))], rows[:, window:]

    x, y = regression_rows(series[start - window : stop])
    yield "linear regression", np.mean((x @ np.linalg.lstsq(*regression_rows(series[train]), rcond=None)[0] - y) ** 2)
    yield "seasonal naive", result["seasonal_naive"]["mse"]


JOBS: dict[str, Job] = {
    "etth1": partial(forecast, "etth1", standardize=True, window=96, horizon=96),
    "sunspots_yearly": partial(forecast, "sunspots_yearly", window=22, horizon=1),
    "melbourne_min_temperatures": partial(forecast, "melbourne_min_temperatures", window=365, horizon=7),
}
