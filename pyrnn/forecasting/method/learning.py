"""All that a forecaster learns from its series before it trains a network."""

import numpy as np

from pyrnn.forecasting.data.dates import cycles_of, natural_seasons
from pyrnn.forecasting.data.reading import Panel
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.head import Corrections
from pyrnn.forecasting.method.selection import Selection
from pyrnn.forecasting.seasons import find_seasons
from pyrnn.forecasting.windows import Survey, Windows, training_windows
from pyrnn.native import Array
from pyrnn.options import Options

SHORTEST_WINDOW, LONGEST_WINDOW = 16, 768  # automatic ones: enough to average out noise, and still quick to train
ROUNDS = 6  # of a short season in a window, so that its shape stands out from the noise
LONG_SEASON = 100  # steps; several such seasons would make a window that costs more than it is worth
SAMPLED_SERIES = 5000  # whose covariates give the scales


def learn_head(panel: Panel, survey: Survey, options: Options) -> tuple[Corrections, Windows]:
    series, roles = panel.series, panel.roles
    if len(empty := np.flatnonzero(np.isnan(survey.ranges[:, 0]).all(axis=0))):
        raise ValueError(
            f"feature {roles.targets[empty[0]] if roles.targets else empty[0]} of the series has no values"
        )
    longest, seasons = max(series, key=len), seasons_of(survey)
    window, cycles = choose_window(series, seasons, options), cycles_of(longest.calendar, len(longest))
    windows = training_windows(survey, {}, cycles, window, options)
    some = np.argsort(survey.ranks[:, 0])[:: 1 + len(series) // SAMPLED_SERIES]
    covariates = Covariates.learn(roles, cycles, [c for i in some if (c := series[i].covariates) is not None])
    error = "auto" if options.loss is None else options.error
    framing, ridge, misses = Selection(windows, covariates, seasons[0], error).best()
    head = Corrections(
        steps=options.horizon,
        window=window,
        quantiles=options.quantiles or [],
        error=error,
        seasons=seasons,
        nonnegative=(np.fmax.reduce(survey.ranges[:, 0]) >= 0).tolist(),
        roles=roles,
        cycles=cycles,
        codes=survey.codes,
        covariates=covariates,
        framing=framing,
        ridge=ridge,
        quantile_starts=_quantiles_by_step(misses, options.quantiles or []),
    )
    return head, windows


def seasons_of(survey: Survey) -> list[int]:
    return find_seasons(survey.sample(), natural_seasons(max(survey.series, key=len).calendar))


def choose_window(series: list[Series], seasons: list[int], options: Options) -> int:
    """It suits the longer series. The others take part with partial windows."""
    by_length, window = sorted(series, key=len), options.window
    fewest = 1 if window == "auto" else window
    if len(longest := by_length[-1]) < fewest + options.horizon:
        raise ValueError(
            f"{longest.name} has {len(longest)} steps to train on, but window={window} and horizon={options.horizon} "
            f"need at least {fewest + options.horizon}; shorten them or give more data"
        )
    if window != "auto":
        return window
    for_seasons = ROUNDS * seasons[-1] if seasons[-1] < LONG_SEASON else seasons[-1] + sum(seasons[:-1])
    # Most of a lone series must be left to give training windows; among many, the others give them too.
    affordable = len(by_length[len(series) * 3 // 4]) * len(series) // (len(series) + 3)
    return max(1, min(max(2 * options.horizon, for_seasons, SHORTEST_WINDOW), LONGEST_WINDOW, affordable))


def _quantiles_by_step(misses: Array, quantiles: list[float]) -> Array:
    known = [step[~np.isnan(step)] for step in misses.T]
    return np.array([np.quantile(step if len(step) else [0.0], quantiles) for step in known])
