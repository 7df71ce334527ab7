"""Chooses the transform, the effects and the regression's penalty, by how well they forecast the latest windows."""

from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pyrnn.forecasting.lanes import Cut
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.effects import fit_effects
from pyrnn.forecasting.method.framing import Frame, Framing, homes_of
from pyrnn.forecasting.method.ridge import MOST_LAGS, Problem, Ridge, regressors
from pyrnn.forecasting.windows import Windows
from pyrnn.native import Array

LATEST = 0.3  # the share of each series that choices are checked on
PENALTIES = 1e-7, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0  # times the regressors' mean square
UNCHECKED_PENALTY = 0.1  # for a series too short to have a latest part
GAIN = 0.98  # a choice must bring the error below this share of a simpler one's, as luck can give as much
MOST_VALUES, MOST_ROWS = 1 << 21, 8000  # in a sample of windows, which keep each trial to a tenth of a second
MOST_COVARIATE_INPUTS = 256  # that their lags may add to the regression
LONG = 100  # horizons; in a shorter series, even a random walk seems to return to its mean
SPORADIC = 0.05  # of a target's windows must be intermittent for a window of zeros to be taken as a lull


class Choice(NamedTuple):
    power: float = 1.0
    relative: bool = False
    known: bool = False  # the known covariates have linear effects
    cycles: int = 0  # and so many of the calendar's cycles
    covariate_lags: int = 0
    steady: bool = False  # each target has a level and a spread of its own, to which it returns


class Score(NamedTuple):
    error: float  # as the loss has it, in units of each window's spread
    relative_error: float  # as sMAPE has it, which shows whether errors grow with the level
    penalty: float


class Selection:
    def __init__(self, windows: Windows, covariates: Covariates, season: int, error: str) -> None:
        self.windows, self.covariates, self.error = windows, covariates, error
        self.everything = self._sample(np.arange(len(windows)))
        self.early, self.late = map(self._sample, windows.split_latest(LATEST))
        self.plain = _plain_framing(self.everything, windows, covariates, season)
        self.score = cache(self._score)

    def best(self) -> tuple[Framing, Ridge, Array]:
        """Those of the best choice, fitted to all windows; and the regression's misses there."""
        choice, penalty = Choice(known=bool(self.covariates.known)), UNCHECKED_PENALTY
        if len(self.late.values):
            choice = self._choose(choice)
            penalty = self.score(choice).penalty
        framing, frame, problem = self._fit(choice, self.everything)
        ridge = problem.solve(penalty)
        return framing, ridge, frame.targets - ridge.predict(frame, self.covariates)

    def _choose(self, choice: Choice) -> Choice:
        """One question at a time, with the simplest answer first."""
        covariates, score = self.covariates, self.score

        def better(choice: Choice, rivals: list[Choice], measure: str = "error") -> Choice:
            for rival in rivals:
                choice = rival if getattr(score(rival), measure) < GAIN * getattr(score(choice), measure) else choice
            return choice

        if covariates.sizes:
            choice = better(choice, [choice._replace(relative=True)])
        if self.error != "mse" and (np.fmin.reduce(self.everything.values, axis=1) >= 0).mean() > 0.5:
            powers = [choice._replace(power=power, relative=True) for power in (0.0, 0.5)]  # they keep only medians
            choice = better(choice, powers, "relative_error")
        choice = better(choice, [choice._replace(cycles=cycle + 1) for cycle in covariates.cycles])
        choice = better(choice, [choice._replace(known=False)])
        lags = covariate_lags(covariates, self.windows.window, self.windows.horizon)
        choice = better(choice, [choice._replace(covariate_lags=lags)])
        is_lone_and_long = len(self.windows.lanes.series) == 1 and len(self.windows) >= LONG * self.windows.horizon
        if not is_lone_and_long or choice.relative:  # several series share no level
            return choice
        return better(choice._replace(steady=True), [choice])  # most are steady, so the rival must show the gain

    def _fit(self, choice: Choice, cut: Cut) -> tuple[Framing, Frame, Problem]:
        framing = replace(self.plain, power=choice.power, relative=choice.relative)
        framing.effect_weights = fit_effects(framing, self.covariates, cut, range(choice.cycles), choice.known)
        if choice.steady:
            framing.homes = homes_of(framing.frame(cut, self.covariates), cut.features, self.windows.lanes.width)
        frame = framing.frame(cut, self.covariates)
        return framing, frame, Problem(frame, self.covariates, choice.covariate_lags, aims_at_mean(frame, self.error))

    def _score(self, choice: Choice) -> Score:
        framing, _, problem = self._fit(choice, self.early)
        frame, true = framing.frame(self.late, self.covariates), self.late.values[:, framing.window :]
        x, for_mean = regressors(frame, self.covariates, choice.covariate_lags), aims_at_mean(frame, self.error)
        sizes, spreads = self._late_scales
        scores = []
        for penalty in PENALTIES:
            forecasts = frame.restore((x @ problem.solve(penalty).weight.T)[:, :, None])[:, :, 0]
            misses = np.minimum(np.abs(forecasts - true) / spreads, 20)  # the cap: a jump is nobody's fault
            relative = np.abs(forecasts - true) / (np.abs(forecasts) + np.abs(true) + sizes / 50)
            # Half a square changes by as large a share as a plain miss does.
            error = np.nansum(misses * ~for_mean) + np.sqrt(
                np.nansum(misses**2 * for_mean) * for_mean.sum() * true.shape[1]
            )
            scores.append(Score(float(error), float(np.nansum(relative * ~for_mean)), penalty))
        return min(scores)

    @cached_property
    def _late_scales(self) -> tuple[Array, Array]:
        """Each late window's size and spread, whatever the choice; infinite for one of zeros."""
        frame = self.plain.frame(self.late, self.covariates)
        usual = frame.transform.units
        return np.where(frame.sizes > 0, frame.sizes * usual, np.inf), np.where(
            frame.units > 0, frame.units * usual, np.inf
        )

    def _sample(self, rows: Array) -> Cut:
        """As many rows as fit the matrix, and at least 4 for each unknown."""
        window = self.windows.window
        values = (window + self.windows.horizon) * (1 + len(self.covariates.sizes) // 4)
        most = max(4 * min(window, MOST_LAGS), min(MOST_VALUES // values, MOST_ROWS))
        return self.windows.cut(
            np.random.default_rng(0).choice(rows, most, replace=False) if len(rows) > most else rows
        )


def aims_at_mean(frame: Frame, error: str) -> Array:
    """A column. By default only intermittent windows do, since their median is often 0, and adds up to nothing."""
    return frame.intermittent if error == "auto" else np.full(frame.intermittent.shape, error == "mse")


def covariate_lags(covariates: Covariates, window: int, horizon: int) -> int:
    """Enough for a covariate that leads the series by the whole horizon, and by as much again."""
    width = covariates.width(covariates.varying)
    return min(window - 1, max(2 * horizon, 14), MOST_COVARIATE_INPUTS // width) if width else 0


def _plain_framing(cut: Cut, windows: Windows, covariates: Covariates, season: int) -> Framing:
    """One without a transform or effects, which knows the usual sizes."""
    width, window = windows.lanes.width, windows.window
    no_effects = np.zeros((width, covariates.width(range(covariates.known.stop))))
    framing = Framing(window, season, np.ones(width), np.zeros(width), no_effects)
    _, sizes, intermittent = framing.transformed(cut)
    sizes, pasts = sizes[:, 0], cut.values[:, :window]
    is_sporadic = intermittent[:, 0] & (((pasts[:, :-1] == 0) & (pasts[:, 1:] > 0)).sum(axis=1) > 1)  # no mere launch
    for feature in range(width):
        if (own := (cut.features == feature) & (sizes > 0)).any():
            framing.usual_sizes[feature] = np.median(sizes[own])
            if is_sporadic[own].mean() > SPORADIC:
                framing.zero_sizes[feature] = np.quantile(sizes[own & is_sporadic], 0.1)
    spreads = np.nanstd(pasts[sizes > 0] / sizes[sizes > 0, None], axis=1)
    framing.usual_spread = float(np.median(spreads[spreads > 1e-14])) if (spreads > 1e-14).any() else 0.01
    frame = framing.frame(cut, covariates)
    extents = np.asarray(cut.extents)
    if (telling := (frame.units > 0) & (extents > 0) & np.isfinite(extents)).any():
        framing.usual_share = float(np.median((frame.units * frame.transform.units)[telling] / extents[telling]))
    return framing
