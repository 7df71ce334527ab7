"""Other libraries on the forecasting jobs: python -m benchmarks.scores.forecasting_peers --data FOLDER PEER [JOB ...]

Each has its own defaults, and is told the season. It needs statsforecast, lightgbm or neuralforecast, but not pyrnn.
Times are CPU seconds for fitting and forecasting.
"""

import argparse
import importlib
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.scores.forecasting_data import COMPETITIONS, Competition, read_bike_sharing


def statistical(model: str, data: Competition) -> Any:
    kind = getattr(importlib.import_module("statsforecast.models"), model)
    return np.array([kind(season_length=data.season).forecast(each, data.horizon)["mean"] for each in data.train])


def neural(model: str, data: Competition) -> Any:
    library, kind = importlib.import_module("neuralforecast"), importlib.import_module("neuralforecast.models")
    frames = [pd.DataFrame({"unique_id": i, "ds": range(len(y)), "y": y}) for i, y in enumerate(data.train)]
    quiet = {"enable_progress_bar": False, "logger": False}
    network = getattr(kind, model)(h=data.horizon, input_size=2 * data.horizon, start_padding_enabled=True, **quiet)
    forecaster = library.NeuralForecast([network], freq=1)
    forecaster.fit(pd.concat(frames))
    return forecaster.predict().sort_values(["unique_id", "ds"])[model].to_numpy().reshape(data.test.shape)


def lightgbm_on_bikes(folder: Path, split: str) -> float:
    """The MAE of 400 trees on the calendar, the covariates, and lags that are known a day ahead."""
    frame, start, roles = read_bike_sharing(folder, split)
    y, clock = frame[roles["target"]], frame["time"].dt
    x = frame[roles["known_future"]].astype({"weather": "category"})
    x = x.assign(hour=clock.hour, weekday=clock.day_of_week, month=clock.month)
    x = x.assign(**{f"lag_{lag}": y.shift(lag) for lag in (24, 25, 26, 48, 72, 144, 168, 336)})
    x = x.assign(**{f"mean_{span}": y.shift(24).rolling(span).mean() for span in (24, 168)})
    library = importlib.import_module("lightgbm")
    trees = library.train({"learning_rate": 0.05, "verbose": -1}, library.Dataset(x[:start], y[:start]), 400)
    return float(np.abs(trees.predict(x[start:]) - y[start:]).mean())


PEERS = {
    "theta": partial(statistical, "Theta"),
    "ets": partial(statistical, "AutoETS"),
    "lstm": partial(neural, "LSTM"),
    "nhits": partial(neural, "NHITS"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=[*PEERS, "lightgbm"])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(COMPETITIONS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    for name in ["bike_sharing"] if arguments.peer == "lightgbm" else arguments.jobs or COMPETITIONS:
        started = time.process_time()
        if arguments.peer == "lightgbm":
            scores = {"MAE": lightgbm_on_bikes(arguments.data / name, arguments.split)}
        else:
            data = Competition.read(arguments.data / name, arguments.split)
            scores = dict(data.scores(PEERS[arguments.peer](data)))
        shown = ", ".join(f"{label} {score:.4f}" for label, score in scores.items())
        print(f"{arguments.peer} on {name}: {shown}; {time.process_time() - started:.1f} s", flush=True)


if __name__ == "__main__":
    main()
