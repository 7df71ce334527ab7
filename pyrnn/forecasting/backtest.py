"""Scores rolling forecasts beside naive ones, which shows whether a model earns its keep."""

from functools import cached_property
from typing import Any

import numpy as np

from pyrnn.forecasting.data.results import times_at
from pyrnn.forecasting.lanes import bridge_gaps
from pyrnn.forecasting.plots import plot_backtest
from pyrnn.forecasting.rolling import Rolling, Round
from pyrnn.native import Array
from pyrnn.optional import require

ERRORS = "mae", "mse", "mase", "smape"


class Backtest(dict[str, dict[str, float]]):
    """Maps "model", "last_value" and "seasonal_naive" to their "mae", "mse", "mase" and "smape".

    MAE and MSE are in the series' own units. MASE divides each error by the series' mean change over its shortest
    season, before its first cutoff. sMAPE is the mean of 200 |actual - forecast| / (|actual| + |forecast|).

    Attributes:
        forecasts: How many cutoffs were scored.
        season: That of the seasonal-naive forecast, which is the best of the seasons that were tried.
        coverage: For each quantile, the share of the actual values at or below it.
        r_squared: The model's, averaged over the targets.

    Example:
        >>> series = np.arange(100) % 5 + 1.0
        >>> result = pyrnn.Forecaster(horizon=3, epochs=1).fit(series[:80]).backtest(series)
        >>> result.forecasts, result.season, result["seasonal_naive"]["mae"]
        (18, 5, 0.0)
    """

    def __init__(self, rolling: Rolling, seasons: list[int], scales: Array) -> None:
        """`scales` is (series, targets): what MASE divides by."""
        head = rolling.predictor.head
        self._rolling = rolling
        self._by_series, self._by_step = np.zeros((len(scales), 2, len(ERRORS))), np.zeros((head.steps, 2, len(ERRORS)))
        naive, fit = np.zeros((1 + len(seasons), 2, len(ERRORS))), _Fit(head.width)
        below, latest, self.forecasts = np.zeros(len(head.quantiles)), (-1, -1), 0
        for batch in rolling.rounds(reach=max(seasons)):
            places, pasts = batch.places, bridge_gaps(batch.pasts)
            own_scales = scales[places.series, places.features, None]
            errors = _errors(batch.forecasts[..., 0], batch.actual, own_scales)
            np.add.at(self._by_series, places.series, errors.sum(axis=3).transpose(2, 0, 1))
            self._by_step += errors.sum(axis=2).transpose(2, 0, 1)
            for sums, season in zip(naive, [1, *seasons], strict=True):
                repeated = pasts[:, np.arange(head.steps) % season - season]
                sums += _errors(repeated, batch.actual, own_scales).sum(axis=(2, 3))
            below += (batch.actual[..., None] <= batch.forecasts[..., 1:]).sum(axis=(0, 1))
            fit.add(batch)
            is_new = np.diff(places.series, prepend=latest[0]) | np.diff(places.origins, prepend=latest[1])
            self.forecasts, latest = (
                self.forecasts + int(np.count_nonzero(is_new)),
                (places.series[-1], places.origins[-1]),
            )
        if not fit.counts.any():
            raise ValueError(
                f"nothing to score: the series needs a history, then horizon={head.steps} new steps; check `start`"
            )
        best = int(np.argmin(naive[1:, 0, 0]))
        methods = {"model": self._by_step.sum(axis=0), "last_value": naive[0], "seasonal_naive": naive[1 + best]}
        super().__init__({name: dict(zip(ERRORS, _means(s).tolist(), strict=True)) for name, s in methods.items()})
        self.season, self.r_squared = seasons[best], fit.r_squared()
        self.coverage = dict(zip(head.quantiles, (below / fit.counts.sum()).tolist(), strict=True))

    @cached_property
    def predictions(self) -> Any:
        """A pandas frame with a row for each forecast value, which is computed when it is first asked for.

        Its columns are `id`, `cutoff` (the last time that the forecast saw), `time`, `actual`, `forecast`, one for each
        quantile, and `target` if there are several. Series without names or dates have numbers in their place.

        Example:
            >>> series = np.arange(100) % 5 + 1.0
            >>> pyrnn.Forecaster(horizon=3, epochs=1).fit(series[:80]).backtest(series).predictions.round().head(2)
               id  cutoff  time  actual  forecast
            0   0      79    80     1.0       1.0
            1   0      79    81     2.0       2.0
        """
        pd, rolling, head = require("pandas"), self._rolling, self._rolling.predictor.head
        parts = [(*batch.places, batch.actual, batch.forecasts) for batch in rolling.rounds()]
        *places, actual, forecasts = map(np.concatenate, zip(*parts, strict=True))
        series, features, origins = (np.repeat(part, head.steps) for part in places)
        columns: dict[Any, Any] = {"id": self._ids()[series]}
        if head.width > 1:
            columns["target"] = pd.Index(head.roles.targets or range(head.width))[features]
        columns["cutoff"] = times_at(rolling.series, series, origins - 1)
        columns["time"] = times_at(rolling.series, series, origins + np.tile(np.arange(head.steps), len(actual)))
        columns["actual"] = actual.ravel()
        columns |= dict(zip(["forecast", *head.quantiles], forecasts.reshape(actual.size, -1).T, strict=True))
        return pd.DataFrame(columns)

    @property
    def by_series(self) -> Any:
        """The model's errors as a pandas frame, with a row for each series.

        Example:
            >>> shops = {"north": np.arange(60.0) % 5, "south": np.arange(60.0) % 5 + 9}
            >>> list(pyrnn.Forecaster(epochs=1).fit(shops).backtest(shops).by_series.index)
            ['north', 'south']
        """
        return require("pandas").DataFrame(_means(self._by_series), self._ids().rename("id"), ERRORS)

    @property
    def by_step(self) -> Any:
        """The model's errors as a pandas frame, with a row for each step ahead, from 1.

        Example:
            >>> series = np.arange(100) % 5 + 1.0
            >>> pyrnn.Forecaster(horizon=3, epochs=1).fit(series[:80]).backtest(series).by_step.shape
            (3, 4)
        """
        pd = require("pandas")
        return pd.DataFrame(_means(self._by_step), pd.RangeIndex(1, len(self._by_step) + 1, name="step"), ERRORS)

    def plot(self, ids: Any = None) -> Any:
        """Draws the latest forecasts over the actual values, and the error by step. Returns the matplotlib figure.

        Args:
            ids: The id of a series to draw, or a list of them; by default the first four.

        Example:
            >>> series = np.arange(100) % 5 + 1.0
            >>> len(pyrnn.Forecaster(horizon=3, epochs=1).fit(series[:80]).backtest(series).plot().axes)
            2
        """
        return plot_backtest(self, self._rolling.predictor.head.quantiles, ids)

    def __repr__(self) -> str:
        lines = [f"{f'{self.forecasts} forecasts':24}" + "".join(f"{name:>12}" for name in ERRORS)]
        for name, errors in self.items():
            label = f"{name} ({self.season})" if name == "seasonal_naive" else name
            lines.append(f"{label:24}" + "".join(f"{error:12.4g}" for error in errors.values()))
        return "\n".join(
            lines + [f"{share:.1%} of the values were below quantile {q}" for q, share in self.coverage.items()]
        )

    def __reduce__(self) -> Any:
        return dict.__new__, (Backtest,), vars(self), None, iter(self.items())

    def _ids(self) -> Any:
        ids = [i if each.label is None else each.key for i, each in enumerate(self._rolling.series)]
        return require("pandas").Index(ids, tupleize_cols=False)


class _Fit:
    """The sums for each target's R². They are taken about one of its values, so that the squares do not cancel."""

    def __init__(self, width: int) -> None:
        self.centres = np.full(width, np.nan)
        self.counts, self.totals, self.squares, self.missed = np.zeros((4, width))

    def add(self, batch: Round) -> None:
        features, is_first = batch.places.features, np.isnan(self.centres[batch.places.features])
        self.centres[features[is_first]] = batch.pasts[is_first, -1]
        centred, misses = batch.actual - self.centres[features, None], batch.actual - batch.forecasts[..., 0]
        terms = ~np.isnan(centred), centred, centred**2, misses**2
        for sums, term in zip((self.counts, self.totals, self.squares, self.missed), terms, strict=True):
            sums += np.bincount(features, np.nansum(term, axis=1), len(sums))

    def r_squared(self) -> float:
        seen = self.counts > 0
        spread, missed = self.squares[seen] - self.totals[seen] ** 2 / self.counts[seen], self.missed[seen]
        return float(np.mean(1 - np.divide(missed, spread, out=(missed > 0).astype(float), where=spread > 0)))


def _errors(forecasts: Array, actual: Array, scales: Array) -> Array:
    """(2, ERRORS, rows, steps): each error, or 0 where there is none; and whether there is one."""
    misses, sizes = np.abs(forecasts - actual), np.abs(forecasts) + np.abs(actual)
    errors = np.array(
        [misses, misses**2, misses / np.where(scales > 0, scales, np.nan), 200 * misses / np.where(sizes > 0, sizes, 1)]
    )
    known = errors == errors
    return np.array([np.where(known, errors, 0), known])


def _means(sums: Array) -> Array:
    totals, counts = sums[..., 0, :], sums[..., 1, :]
    return np.asarray(totals / np.where(counts > 0, counts, np.nan))
