"""Estimates what the calendar and the known covariates add to a series.

The regressions are on changes, so that a level that wanders is not put down to a covariate that happens to drift.
"""

from collections.abc import Sequence

import numpy as np

from pyrnn.forecasting.lanes import Cut
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.framing import Framing
from pyrnn.forecasting.method.ridge import robust_weights
from pyrnn.native import Array

MOST_VALUES = 1 << 21  # in the regression's matrix, which keeps it to a fraction of a second
PENALTY = 1e-5  # for each row: enough to settle what the data leaves open, such as the sum of a category's flags


def fit_effects(framing: Framing, covariates: Covariates, cut: Cut, cycles: Sequence[int], known: bool) -> Array:
    """`Framing.effect_weights`, for these of the calendar's cycles, and maybe the known covariates."""
    weights = np.zeros_like(framing.effect_weights)
    if not (cycles or known):
        return weights
    values, scaled = framing.transformed(cut)[0].apply(cut.values), covariates.scaled(cut.covariates, framing.window)
    # Covariates come first, and from changes over a season, in which that season is no noise.
    season = framing.season if framing.season < values.shape[1] else 1
    for columns, lag in (covariates.known if known else (), season), (cycles, 1):
        if not columns:
            continue
        rest = values - covariates.effect(scaled, weights, cut.features)
        places = np.concatenate([covariates.width(range(c)) + np.arange(covariates.width([c])) for c in columns])
        for feature in np.unique(cut.features):
            rows, steps = np.nonzero((cut.features == feature)[:, None] & ~np.isnan(rest[:, lag:] - rest[:, :-lag]))
            count = MOST_VALUES // (len(places) + 8) // len(weights)
            if len(rows):
                picked = np.random.default_rng(0).integers(len(rows), size=count) if len(rows) > count else slice(None)
                later, earlier = (rows[picked], steps[picked] + lag), (rows[picked], steps[picked])
                x = np.subtract(
                    *(covariates.expanded(scaled[:, i, j], columns) for i, j in (later, earlier)), dtype=float
                )
                weights[feature, places] = _regress(x, rest[later] - rest[earlier])
    return weights


def _regress(x: Array, y: Array) -> Array:
    """With a constant, which takes any trend, and with less weight for outliers."""
    x, weights = np.c_[x, np.ones(len(x))], np.ones((len(x), 1))
    for _ in range(3):
        weighted = x * weights
        solution = np.linalg.solve(weighted.T @ x + PENALTY * weights.sum() * np.eye(x.shape[1]), weighted.T @ y)
        weights = robust_weights(np.abs(y - x @ solution)[:, None], typical=0.75)
    return np.asarray(solution[:-1])
