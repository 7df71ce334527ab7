"""On little data a forecaster starts as the best linear model of its window, and stays near it unless the latest part
says otherwise. A network alone would memorise the noise.
"""

from __future__ import annotations

import copy

import numpy as np

from pyrnn.data.batches import Dataset
from pyrnn.data.windows import Windows, bridge_gaps
from pyrnn.native import Array
from pyrnn.network.base import Network
from pyrnn.network.forecasting import Extrapolator, Horizon
from pyrnn.training.calibration import Calibration

LATEST = 0.15  # the share of each series that choices are checked on
PENALTIES = np.array([1e-6, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0])  # times the changes' mean square
PLENTY = 20_000  # values; with this many, the network does better alone
MOST_VALUES = 1 << 21  # in the regression's matrix


def start_linear(network: Extrapolator, windows: Windows) -> None:
    """Sets the head to a ridge regression on the window. The latest part chooses its penalty and `level`."""
    head = network.head
    head.level = not head.relative
    early, late = (_Rows(head, windows, rows) for rows in windows.split_latest(2 * LATEST))
    candidates = [(level, penalty) for level in sorted({False, head.level}) for penalty in PENALTIES]
    everything = _Rows(head, windows, np.arange(len(windows)))
    # The latest part is a small sample. So a series that stays about its mean gets the benefit of the doubt on using
    # the level, and one that wanders must show a gain.
    handicap = 0.7 if everything.wandering < 0.3 else 1.02
    errors = [late.error(early.solve(level, penalty)) * (handicap if level else 1) for level, penalty in candidates]
    head.level, penalty = candidates[int(np.argmin(errors))] if len(late.x) else (False, 0.1)
    solution = everything.solve(head.level, penalty)

    misses = everything.y - everything.x @ solution
    offsets = np.concatenate(
        [np.zeros((1, head.steps)), np.quantile(misses, head.quantiles, axis=0).reshape(-1, head.steps)]
    )
    weight = np.zeros_like(network.dense.weights["weight"])
    weight[:, -head.lags :] = np.tile(solution[:-1].T, (len(offsets), 1))
    network.dense.assign({"weight": weight, "bias": (solution[-1] + offsets).ravel()})


class _Rows:
    """A regression problem: x is the latest changes, the level and a constant; y is the future's changes."""

    def __init__(self, head: Horizon, windows: Windows, rows: Array) -> None:
        most = max(4 * head.lags, MOST_VALUES // (head.window + head.steps))
        pasts, futures = windows.cut(rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)])
        last, unit = head.frame(pasts)
        self.x = np.c_[head.changes(pasts, np.dtype(float))[:, -head.lags :], np.ones(len(pasts))]
        self.y = bridge_gaps(np.c_[np.zeros(len(pasts)), (futures - last) / unit])[:, 1:]
        if (whole := ~np.isnan(futures[:, -1])).any():  # a gap at the future's end has no value to bridge to
            self.x, self.y = self.x[whole], self.y[whole]
        # The share of the variance that lies between windows, not within them.
        self.wandering = pasts.mean(axis=1).var() / (pasts.var() or 1) if len(pasts) else 0
        self.gram, self.cross = self.x.T @ self.x, self.x.T @ self.y

    def solve(self, level: bool, penalty: float) -> Array:
        # The older a lag, the harder its weight is pulled to zero, so a window that is too long costs little.
        lags = len(self.gram) - 2
        ages = np.arange(lags, 0, -1) / max(lags, 1)
        strength = penalty * (np.trace(self.gram[:lags, :lags]) / max(lags, 1) / 2 + 1e-9)
        matrix = self.gram + strength * np.diag(np.r_[ages**1.5, 1e-6, 1e-6]) + 1e-9 * np.eye(lags + 2)
        used = np.r_[np.ones(lags, bool), level, True]
        solution = np.zeros_like(self.cross)
        solution[used] = np.linalg.solve(matrix[np.ix_(used, used)], self.cross[used])
        return solution

    def error(self, solution: Array) -> float:
        return float(((self.y - self.x @ solution) ** 2).sum())


def calibrate_forecasts(network: Network, data: Dataset) -> Calibration | None:
    return ForecastCalibration(network) if isinstance(network.head, Horizon) and network.head.linear else None


class ForecastCalibration(Calibration):
    """The baseline is the linear start. The intervals are also widened or narrowed to fit the latest data."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, copy.deepcopy(network.dense))
        self.found["stretch"] = 1.0

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        windows: Windows = data.inputs.windows
        return windows.split_latest(LATEST)

    def price(self, losses: Array) -> float:
        return float(losses[-1] * min(0.1, 2 / self._independent))

    def measure(self, data: Dataset, rows: Array) -> None:
        head = self.network.head
        assert isinstance(head, Horizon)
        if not len(rows):
            return
        self._independent = max(len(rows) / head.steps, 1)  # neighbouring windows share most of their future
        super().measure(data, rows)
        if head.quantiles:
            outputs, plain, targets, weights = self.predictions(data, rows)
            blend, factors = (plain + self.found["trust"] * (outputs - plain)).T, np.geomspace(0.8, 3, 24).tolist()
            losses = [
                head.loss(np.ascontiguousarray(self._stretched(blend, f).T), targets, weights, 1.0) for f in factors
            ]
            self.found["stretch"] = factors[int(np.argmin(losses))]

    def apply(self) -> None:
        super().apply()
        dense = self.network.dense
        dense.assign({name: self._stretched(weights, self.found["stretch"]) for name, weights in dense.weights.items()})

    def _stretched(self, by_output: Array, factor: float) -> Array:
        """Moves each quantile's rows away from the point forecast's."""
        assert isinstance(self.network.head, Horizon)
        blocks = by_output.reshape(-1, self.network.head.steps, *by_output.shape[1:])
        return np.asarray(blocks[0] + factor * (blocks - blocks[0])).reshape(by_output.shape)
