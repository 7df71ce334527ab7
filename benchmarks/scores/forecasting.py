"""Forecasting."""

import json
from functools import partial
from typing import Any

import numpy as np

import pyrnn
from benchmarks.scores.forecasting_data import COMPETITIONS, Competition, read_bike_sharing
from benchmarks.scores.trial import Job, Scores, Trial

QUANTILES = [0.025, 0.1, 0.9, 0.975]


def compete(name: str, trial: Trial) -> Scores:
    data = Competition.read(trial.data / name, trial.split)
    yield from data.scores(np.array(trial.fit(pyrnn.Forecaster(horizon=data.horizon), data.train).predict()))


def cover(name: str, trial: Trial) -> Scores:
    data = Competition.read(trial.data / name, trial.split)
    model = trial.fit(pyrnn.Forecaster(horizon=data.horizon, quantiles=QUANTILES), data.train)
    yield from coverage(data.test.ravel(), np.concatenate(model.predict()))


def coverage(actual: Any, quantiles: Any) -> Scores:
    for label, low, high in ("80% covers", 1, 2), ("95% covers", 0, 3):
        yield label, np.mean((quantiles[:, low] <= actual) & (actual <= quantiles[:, high]))


def rent_bikes(trial: Trial, quantiles: list[float] | None = None) -> Scores:
    """A day ahead from each midnight, given the true weather."""
    frame, start, roles = read_bike_sharing(trial.data / "bike_sharing", trial.split)
    model = pyrnn.Forecaster(
        horizon=roles["horizon"], target=roles["target"], known=roles["known_future"], quantiles=quantiles
    )
    result = trial.fit(model, frame[:start]).backtest(frame, stride=roles["stride"])
    yield "MAE", result["model"]["mae"]
    if quantiles:
        yield from coverage(result.predictions["actual"].to_numpy(), result.predictions[quantiles].to_numpy())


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
    **{name: partial(compete, name) for name in COMPETITIONS},
    "bike_sharing": rent_bikes,
    **{f"{name}_intervals": partial(cover, name) for name in COMPETITIONS},
    "bike_sharing_intervals": partial(rent_bikes, quantiles=QUANTILES),
    "etth1": partial(forecast, "etth1", standardize=True, window=96, horizon=96),
    "sunspots_yearly": partial(forecast, "sunspots_yearly", window=22, horizon=1),
    "melbourne_min_temperatures": partial(forecast, "melbourne_min_temperatures", window=365, horizon=7),
}
