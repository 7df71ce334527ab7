"""On little data a forecaster starts as the best linear model of its window, and stays near it unless the latest part
says otherwise. A network alone would memorise the noise.
"""

from __future__ import annotations

import copy

import numpy as np

from pyrnn.data.batches import Dataset
from pyrnn.data.shards import Shards
from pyrnn.forecasting.horizon import Horizon
from pyrnn.forecasting.levels import usual_means
from pyrnn.forecasting.network import SeriesPredictor
from pyrnn.forecasting.windows import Windows, bridge_gaps
from pyrnn.native import Array
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import Calibration

LATEST = 0.15  # the share of each series that choices are checked on; more would leave a short one too little
PENALTIES = np.array([1e-6, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0])  # times the changes' mean square
PLENTY = 20_000  # values; with this many, the network does better alone
MOST_VALUES = 1 << 21  # in the regression's matrix, which keeps the start to a fraction of a second
STEADY = 0.3  # of the variance; a series with less than this between its windows stays about its mean
STEADY_HANDICAP, WANDERING_HANDICAP = 0.7, 1.02  # factors on the error of a regression that uses the level
UNCHECKED_PENALTY = 0.1  # the middle of the range, for a series too short to have a latest part
OUTLYING = 4  # times the median row's size; ordinary rows stay below it, and those across a jump do not
STRETCHES = np.geomspace(0.8, 3, 24).tolist()  # intervals fitted to training data are far more often too narrow


def start_linear(predictor: SeriesPredictor, windows: Windows) -> None:
    """Sets the head to a ridge regression on the window. The latest part chooses its penalty and `level`."""
    head = predictor.head
    head.level = not head.relative
    if head.level:
        pasts, _ = _sample(head, windows, np.arange(len(windows)))
        head.usual_means = usual_means(pasts, head.season)
    early, late = (_Rows(head, windows, rows) for rows in windows.split_latest(2 * LATEST))
    candidates = [(level, penalty) for level in sorted({False, head.level}) for penalty in PENALTIES]
    everything = _Rows(head, windows, np.arange(len(windows)))
    # The latest part is a small sample. So a series that stays about its mean gets the benefit of the doubt on using
    # the level, and one that wanders must show a gain.
    handicap = STEADY_HANDICAP if everything.wandering < STEADY else WANDERING_HANDICAP
    errors = [late.error(early.solve(level, penalty)) * (handicap if level else 1) for level, penalty in candidates]
    head.level, penalty = candidates[int(np.argmin(errors))] if len(late.x) else (False, UNCHECKED_PENALTY)
    solution = everything.solve(head.level, penalty)

    misses = everything.y - everything.x @ solution
    offsets = np.concatenate(
        [np.zeros((1, head.steps)), np.quantile(misses, head.quantiles, axis=0).reshape(-1, head.steps)]
    )
    weight = np.zeros_like(predictor.dense.weights["weight"])
    weight[:, -head.lags :] = np.tile(solution[:-1].T, (len(offsets), 1))
    predictor.dense.assign({"weight": weight, "bias": (solution[-1] + offsets).ravel()})


def _sample(head: Horizon, windows: Windows, rows: Array) -> tuple[Array, Array]:
    """The pasts and futures of evenly spread rows: as many as fit the matrix, and at least 4 for each unknown."""
    most = max(4 * head.lags, MOST_VALUES // (head.window + head.steps))
    return windows.cut(rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)])


class _Rows:
    """A regression problem: x is the latest changes, the level and a constant; y is the future's changes."""

    def __init__(self, head: Horizon, windows: Windows, rows: Array) -> None:
        pasts, futures = _sample(head, windows, rows)
        targets = head.targets(pasts, futures)
        self.x = np.c_[head.changes(pasts, np.dtype(float))[:, -head.lags :], np.ones(len(pasts))]
        self.y = bridge_gaps(np.c_[np.zeros(len(pasts)), targets])[:, 1:]
        if (whole := ~np.isnan(targets[:, -1])).any():  # a gap at the future's end has no value to bridge to
            self.x, self.y = self.x[whole], self.y[whole]
        # The share of the variance that lies between windows, not within them.
        self.wandering = pasts.mean(axis=1).var() / (pasts.var() or 1) if len(pasts) else 0
        self.weights = self._weights(head)
        weighted = self.x * self.weights
        self.gram, self.cross = weighted.T @ self.x, weighted.T @ self.y

    def _weights(self, head: Horizon) -> Array:
        """Least squares would fit a few rows across a jump or an outlier at the cost of all others, so those count for
        less. Large futures are part of a mean, though, so they count in full where the aim is the mean."""
        changes = self.x[:, :-2] if head.error == "mse" else np.c_[self.x[:, :-2], self.y]
        sizes = np.abs(changes).max(axis=1, keepdims=True, initial=0)
        if not sizes.any():
            return np.ones_like(sizes)
        limit = OUTLYING * np.median(sizes[sizes > 0])
        return np.asarray((limit / np.maximum(sizes, limit)) ** 4)  # so a row's squares shrink as it grows

    def solve(self, level: bool, penalty: float) -> Array:
        # The older a lag, the harder its weight is pulled to zero, so a window that is too long costs little.
        # The level and the constant go all but free, and the least terms keep a constant series solvable.
        lags = len(self.gram) - 2
        ages = np.arange(lags, 0, -1) / max(lags, 1)
        strength = penalty * (np.trace(self.gram[:lags, :lags]) / max(lags, 1) / 2 + 1e-9)
        matrix = self.gram + strength * np.diag(np.r_[ages**1.5, 1e-6, 1e-6]) + 1e-9 * np.eye(lags + 2)
        used = np.r_[np.ones(lags, bool), level, True]
        solution = np.zeros_like(self.cross)
        solution[used] = np.linalg.solve(matrix[np.ix_(used, used)], self.cross[used])
        return solution

    def error(self, solution: Array) -> float:
        return float((self.weights * (self.y - self.x @ solution) ** 2).sum())


def calibrate_forecasts(predictor: Predictor, data: Dataset, shards: Shards) -> Calibration | None:
    return ForecastCalibration(predictor) if isinstance(predictor.head, Horizon) and predictor.head.linear else None


class ForecastCalibration(Calibration):
    """The baseline is the linear start. The intervals are also widened or narrowed to fit the latest data."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor, copy.deepcopy(predictor.dense))
        self.found["stretch"] = 1.0

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        windows: Windows = data.inputs.leading.windows
        return windows.split_latest(LATEST)

    def price(self, losses: Array) -> float:
        """Two independent windows' worth of the baseline's loss, as luck can give; at most a tenth of it."""
        return float(losses[-1] * min(0.1, 2 / self._independent))

    def measure(self, data: Dataset, rows: Array) -> None:
        head = self.predictor.head
        assert isinstance(head, Horizon)
        if not len(rows):
            return
        self._independent = max(len(rows) / head.steps, 1)  # neighbouring windows share most of their future
        super().measure(data, rows)
        if head.quantiles:
            outputs, plain, targets, weights = self.predictions(data, rows)
            blend = (plain + self.found["trust"] * (outputs - plain)).T
            losses = [
                head.loss_in_place(np.ascontiguousarray(self._stretched(blend, f).T), targets, weights, 1.0)
                for f in STRETCHES
            ]
            self.found["stretch"] = STRETCHES[int(np.argmin(losses))]

    def apply(self) -> None:
        super().apply()
        dense = self.predictor.dense
        dense.assign({name: self._stretched(weights, self.found["stretch"]) for name, weights in dense.weights.items()})

    def _stretched(self, by_output: Array, factor: float) -> Array:
        """Moves each quantile's rows away from the point forecast's."""
        assert isinstance(self.predictor.head, Horizon)
        blocks = by_output.reshape(-1, self.predictor.head.steps, *by_output.shape[1:])
        return np.asarray(blocks[0] + factor * (blocks - blocks[0])).reshape(by_output.shape)
