"""The forecasting competitions and their measures, for pyrnn and for its peers. It imports neither."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

COMPETITIONS = "m4_hourly", "m3_monthly", "m3_yearly", "tourism_quarterly", "carparts"


@dataclass
class Competition:
    """`series.npz` has `train` (all series end to end), `train_lengths`, `test` (series, horizon) and `season`."""

    train: list[Any]
    test: Any
    season: int

    @classmethod
    def read(cls, folder: Path, split: str) -> Competition:
        """The "dev" split holds out the last horizon of each training series, and leaves the test part alone."""
        with np.load(folder / "series.npz") as file:
            train = np.split(file["train"].astype(float), np.cumsum(file["train_lengths"])[:-1])
            test, season = file["test"], int(file["season"])
        if split == "dev":
            horizon = test.shape[1]
            train, test = [each[:-horizon] for each in train], np.array([each[-horizon:] for each in train])
        return cls(train, test, season)

    @property
    def horizon(self) -> int:
        return int(self.test.shape[1])

    def scores(self, forecasts: Any) -> Iterator[tuple[str, float]]:
        misses, sizes = np.abs(forecasts - self.test), np.abs(forecasts) + np.abs(self.test)
        scales = np.array([np.abs(each[self.season :] - each[: -self.season]).mean() for each in self.train])
        yield "sMAPE", np.mean(200 * misses / np.where(sizes > 0, sizes, 1))
        yield "MASE", np.mean(misses.mean(axis=1)[scales > 0] / scales[scales > 0])
        yield "RMSE", np.sqrt(np.mean(misses**2))
        yield "totals", forecasts.sum() / self.test.sum()


def read_bike_sharing(folder: Path, split: str) -> tuple[Any, int, dict[str, Any]]:
    """The frame, its first row to forecast, and split.json. The "dev" split is the 12 weeks before the test part."""
    import pandas

    roles = json.loads((folder / "split.json").read_text())
    frame = pandas.read_csv(folder / "series.csv", parse_dates=["time"])
    start = int((frame["time"] < roles["test_start"]).sum())
    return (frame, start, roles) if split == "test" else (frame[:start], start - 12 * 168, roles)
