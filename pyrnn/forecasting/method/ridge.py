"""The first guess: a ridge regression from a window to the horizon. Alone, networks would memorise a short series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrnn import nn
from pyrnn.export.arrays import through
from pyrnn.forecasting.lanes import bridge_gaps
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.framing import Frame
from pyrnn.native import Array
from pyrnn.nn.tape import untaped

MOST_LAGS = 1024  # of the series itself; the cost is cubic in them
ROUNDS = 2  # of reweighting; more change little


@dataclass
class Ridge:
    weight: Array  # (horizon, regressors)
    covariate_lags: int

    def predict(self, frame: Frame, covariates: Covariates) -> Array:
        with untaped():
            return through(self._dense, regressors(frame, covariates, self.covariate_lags), float)

    @cached_property
    def _dense(self) -> nn.Dense:
        """The core's product gives a row the same bits alone and in any batch."""
        outputs, inputs = self.weight.shape
        dense = nn.Dense(inputs, outputs, bias=False, precision="float64", random_state=0)
        dense.assign({"weight": self.weight})
        return dense


def regressors(frame: Frame, covariates: Covariates, covariate_lags: int) -> Array:
    """The latest changes of the series, a constant, its level, and the latest changes of the covariates."""
    count, window = frame.changes.shape
    parts = [frame.changes[:, -MOST_LAGS:-1], np.ones((count, 1)), frame.levels]
    if covariate_lags:
        latest = covariates.expanded(frame.covariates[:, :, window - covariate_lags - 1 : window], covariates.varying)
        parts.append(
            (latest[:, :-1] - latest[:, -1:]).reshape(count, -1) / np.where(frame.units > 0, frame.units, np.inf)
        )
    return np.concatenate(parts, axis=1)


def robust_weights(misses: Array, typical: float) -> Array:
    """Under these, least squares is least absolute error for the misses above the `typical` quantile."""
    limit = max(float(np.quantile(misses, typical)), 1e-9 * float(misses.max()), 1e-150)
    return np.asarray(limit / np.maximum(misses, limit))


class Problem:
    """The regression for some windows, to be solved under any penalty."""

    def __init__(self, frame: Frame, covariates: Covariates, covariate_lags: int, for_mean: Array) -> None:
        """`for_mean` is a column: the rows whose mean is wanted. For the rest, large misses count for less."""
        usable = ~np.isnan(frame.targets[:, -1])  # a gap at the horizon's end has no value to bridge to
        usable = usable if usable.any() else np.ones_like(usable)
        x, self.covariate_lags = regressors(frame, covariates, covariate_lags)[usable], covariate_lags
        y = bridge_gaps(np.c_[np.zeros(len(x)), frame.targets[usable]])[:, 1:]
        lags = min(frame.changes.shape[1], MOST_LAGS) - 1
        # Partial windows serve only where there are few whole ones, and a covariate's outlier must not steer the rest.
        base = frame.observed[usable] ** 4 * robust_weights(np.abs(x).max(axis=1, keepdims=True), typical=0.9) ** 2
        base *= frame.weights(for_mean)[usable]
        weights = base
        for done in range(ROUNDS + 1):
            weighted = x * weights
            self._gram, self._cross = weighted.T @ x, weighted.T @ y
            # The older a lag, the harder its weight is pulled to zero, so a window that is too long costs little.
            squares = np.diag(self._gram)
            ages = (np.arange(lags, 0, -1) / max(lags, 1)) ** 1.5 * squares[:lags].sum() / max(lags, 1) / 2
            self._pulls = np.r_[ages, squares[lags:] / 2] + 1e-9
            if done < ROUNDS:
                misses = np.abs(y - x @ self.solve(1e-3).weight.T).mean(axis=1, keepdims=True)
                weights = base * np.where(for_mean[usable], 1, robust_weights(misses, typical=0.5))

    def solve(self, penalty: float) -> Ridge:
        solution = np.linalg.solve(self._gram + np.diag(penalty * self._pulls + 1e-12), self._cross)
        return Ridge(np.ascontiguousarray(solution.T), self.covariate_lags)
