"""The forecaster's head: what it learned before any network was trained, and what the networks are shown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn.forecasting.horizon import Horizon, Prepared
from pyrnn.forecasting.lanes import Cut
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.framing import Frame, Framing
from pyrnn.forecasting.method.ridge import Ridge
from pyrnn.forecasting.method.selection import aims_at_mean, covariate_lags
from pyrnn.forecasting.method.smoothing import smoothed_forecast
from pyrnn.native import Array

WEIGHT_COLUMNS = 2  # follow a row's targets: the weights of its absolute and of its squared errors


@dataclass(kw_only=True)
class Corrections(Horizon):
    """The networks' outputs are corrections to a ridge regression's forecast, in a frame's units.

    A row of inputs holds the window's changes, then its context, then some features for each step ahead if there are
    dates or known covariates.
    """

    kind = "corrections"
    covariates: Covariates
    framing: Framing
    ridge: Ridge
    quantile_starts: Array  # (steps, quantiles) of the regression's misses
    smoothing_share: float = 0.0  # of the point forecast, that is the smoothed forecast's

    def prepare(self, cut: Cut) -> Prepared:
        frame = self.framing.frame(cut, self.covariates)
        guess = self.ridge.predict(frame, self.covariates)
        ahead = self._ahead(frame, guess).reshape(len(guess), -1)
        inputs = np.concatenate([frame.changes, self._context(frame), ahead], axis=1)
        for_mean = aims_at_mean(frame, self.error)
        weights = frame.weights(for_mean)
        targets = np.concatenate([frame.targets - guess, weights * ~for_mean, weights * for_mean], axis=1)

        def restore(outputs: Array) -> Array:
            forecasts = guess[:, :, None] + outputs
            if self.smoothing_share:
                forecasts += self.smoothing_share * (self._smoothed(frame)[:, :, None] - forecasts[:, :, :1])
            return self._with_plain_zeros(frame.restore(forecasts), cut.values[:, : self.window], frame.intermittent)

        return Prepared(inputs, targets, restore)

    def smoothed_corrections(self, cut: Cut) -> Array:
        """(rows, steps): what the networks would have to give, to agree with the smoothed forecast."""
        frame = self.framing.frame(cut, self.covariates)
        return np.asarray(self._smoothed(frame) - self.ridge.predict(frame, self.covariates))

    def _with_plain_zeros(self, forecasts: Array, pasts: Array, intermittent: Array) -> Array:
        """A lower quantile that is nearer to 0 than to any sale is 0, or each step without a sale would lie below."""
        least_sales = pasts.min(axis=1, keepdims=True, where=pasts > 0, initial=np.inf)
        limits = np.where(intermittent, least_sales / 2, 0)[:, :, None]
        is_lower = np.array([False, *(quantile < 0.5 for quantile in self.quantiles)])
        return np.where(is_lower & (forecasts > 0) & (forecasts < limits), 0, forecasts)

    def _smoothed(self, frame: Frame) -> Array:
        return smoothed_forecast(frame.changes, frame.known, self.framing.season, self.steps)

    @cached_property
    def input_sizes(self) -> tuple[int, int]:
        """Of the context, and of each step ahead."""
        steps = self.window + self.steps
        cut = Cut(np.zeros((1, steps)), np.zeros((1, steps, len(self.covariates.sizes))), np.zeros(1, int))
        frame = self.framing.frame(cut, self.covariates)
        return self._context(frame).shape[1], self._ahead(frame, self.ridge.predict(frame, self.covariates)).shape[2]

    def _context(self, frame: Frame) -> Array:
        """What framing took out of the window, and what the covariates were of late."""
        covariates, window = self.covariates, self.window
        ratios = np.maximum(np.concatenate([frame.sizes, frame.spreads], axis=1), 1e-9)
        parts = [np.tanh(np.log(ratios) / 2), 1 - frame.observed, np.tanh(frame.shocks / 4), frame.intermittent]
        parts.append(np.tanh(frame.levels / 4))
        if covariates.sizes:
            past = [column for column in covariates.varying if column in covariates.past]
            lags = covariate_lags(covariates, window, self.steps)
            parts += [
                covariates.shown(frame.covariates[:, :, window - 1], range(len(covariates.sizes))),
                covariates.shown(frame.covariates[:, :, window - 1 - lags : window - 1], past).reshape(len(ratios), -1),
                covariates.shown(frame.covariates[:, :, max(0, window - self.steps) : window], covariates.known).mean(
                    axis=1
                ),
                covariates.shown(frame.covariates[:, :, window:], covariates.known).mean(axis=1),
            ]
        return np.concatenate(parts, axis=1)

    def _ahead(self, frame: Frame, guess: Array) -> Array:
        """(rows, steps, features): each step's covariates and first guess, and those of a season before."""
        covariates, window, ahead = self.covariates, self.window, np.arange(self.steps)
        if not covariates.known.stop:
            return np.empty((*guess.shape, 0))
        whole = np.concatenate([frame.changes, guess], axis=1) + frame.effects / np.where(
            frame.units > 0, frame.units, np.inf
        )
        whole -= whole[:, :window].mean(axis=1, keepdims=True)
        whole /= np.maximum(whole[:, :window].std(axis=1, keepdims=True), 1)
        recalled = [window + ahead % season - season for season in self.seasons if season <= window]
        parts = [
            covariates.shown(frame.covariates[:, :, window:], range(covariates.known.stop)),
            *(
                covariates.shown(frame.covariates[:, :, steps], covariates.known)
                for steps in (*recalled, window + ahead - 1)
            ),
            *(np.clip(whole[:, steps, None], -10, 10) for steps in (*recalled, window + ahead)),
            np.broadcast_to(1 / (1 + ahead[:, None]), (*guess.shape, 1)),
        ]
        return np.concatenate(parts, axis=2, dtype=np.float32)

    @classmethod
    def from_description(cls, **saved: Any) -> Horizon:
        parts = {"covariates": Covariates, "framing": Framing, "ridge": Ridge}
        head: Any = super().from_description(**saved | {name: kind(**saved[name]) for name, kind in parts.items()})
        if len(head.covariates.sizes) != len(head.cycles) + len(head.roles.covariates):
            raise ValueError("each cycle and covariate must have its scaling")
        return head
