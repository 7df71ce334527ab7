"""Forecasts the next steps of time series."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Dataset
from pyrnn.data.series import Calendar, Series, read_series
from pyrnn.data.values import Scaler, Values
from pyrnn.data.windows import Windows, bridge_gaps, find_season
from pyrnn.models.backtest import Backtest, rolling_errors
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.forecasting import Extrapolator, Horizon, WindowColumn
from pyrnn.training.autoregression import calibrate_forecasts, start_linear
from pyrnn.training.flow import GradientFlow
from pyrnn.training.recipe import Recipe

LONGEST_FINAL_GAP = 100  # horizons


@dataclass
class SeriesSet:
    series: list[Series]
    form: str


@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(Model):
    """Predicts the next `horizon` steps from the last `window`. docs/forecasting.md is its guide.

    A series is (T,) or (T, features): an array or a pandas object, with NaN for gaps. A list holds several. One network
    serves every feature of every series, and forecasts each from its own past.
    """

    horizon: int = 1
    window: int | str = "auto"
    quantiles: Any = None
    loss: str = "mae"
    cell: str = "gru"
    bidirectional: bool = False
    batch_size: int = 128
    learning_rate: float = 2e-3

    _wiring = Extrapolator
    _recipe = Recipe(epochs=5, fewest_updates=300, most_updates=10_000, calibration=calibrate_forecasts)

    def fit(self, series: Any, y: None = None, *, validation_data: Any = None, callbacks: Callbacks = ()) -> Forecaster:
        """Learn from scratch, and return the model. `validation_data` is more series."""
        return self._fit((series, y), None if validation_data is None else (validation_data, None), callbacks)

    def partial_fit(self, series: Any, y: None = None) -> Forecaster:
        """One more pass, at a constant rate. `predict()` then continues this series."""
        return self._partial_fit((series, y))

    def predict(self, history: Any = None) -> Any:
        """The `horizon` steps after `history`, or after the training series, in its units and form.

        With `quantiles`, the result has one more axis (for pandas, a column) with a value for each.
        """
        given, head = self._histories(history), self._fitted.head
        forecasts = self._forecast(self._last_windows(given.series))
        forecasts = forecasts[..., 1:] if head.quantiles else forecasts[..., 0]
        if given.form == "array":
            return forecasts
        results = [
            s.calendar.label(forecast, head.quantiles or None) if s.calendar else forecast[:, 0] if s.flat else forecast
            for s, forecast in zip(given.series, forecasts, strict=True)
        ]
        return results[0] if given.form == "one" else results

    def backtest(self, series: Any, *, stride: int = 1, season: int | None = None) -> Backtest:
        """The errors of a forecast from every `stride`-th step, beside those of the last-value and seasonal-naive ones.

        Only steps that the model has not seen count: of a series that holds the training data, those after it. Given
        nothing but the training data, it fits a copy of the model to the first 80% and scores that on the rest.
        """
        given, head = self._histories(series), self._fitted.head
        stride, season = (
            checks.integer("stride", stride),
            head.season if season is None else checks.integer("season", season),
        )
        model, starts = self, [self._first_unseen(s) for s in given.series]
        if all(start == len(s) > head.window for start, s in zip(starts, given.series, strict=True)):
            starts = [min(round(0.8 * len(s)), len(s) - head.steps) for s in given.series]
            model = type(self)(**self.get_params() | vars(self._network.options))
            model.fit([s.values[:start] for s, start in zip(given.series, starts, strict=True)])
        return rolling_errors(model._forecast, head, given.series, starts, stride, season)

    def score(self, series: Any, y: None = None) -> float:
        """R² of the forecasts from every step of `series` that has a whole window before it."""
        given, head = self._histories(series), self._fitted.head
        return rolling_errors(self._forecast, head, given.series, [head.window] * len(given.series), 1, 1).r_squared

    def loss_and_gradients(self, series: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss over all windows, and its gradients under the names of `state_dict`, without dropout."""
        return self._loss_and_gradients((series, y))

    def gradient_flow(self, series: Any, y: None = None) -> GradientFlow:
        """How the gradient shrinks or grows on its way back through a window's segments."""
        return self._gradient_flow((series, y))

    def _histories(self, history: Any) -> SeriesSet:
        network = self._fitted
        if history is not None:
            return self._read((history, None), network.options, network, "history")
        tails = [
            Series(
                np.array(t["values"], float),
                "the training series",
                t["flat"],
                None,
                t["calendar"] and Calendar(**t["calendar"]),
            )
            for t in network.head.tails
        ]
        return SeriesSet(tails, network.head.form)

    def _forecast(self, windows: Array) -> Array:
        """From (B, window, features) in the caller's units to (B, horizon, features, 1 + quantiles)."""
        network, (count, window, features) = self._fitted, windows.shape
        mean, scale = np.array(network.inputs.mean)[:, None], np.array(network.inputs.scale)[:, None]
        pasts = bridge_gaps(((windows.swapaxes(1, 2) - mean) / scale).reshape(-1, window))
        forecasts = network.forecast(pasts).reshape(count, features, network.head.steps, -1).swapaxes(1, 2)
        return np.asarray(forecasts * scale + mean)

    def _last_windows(self, series: list[Series]) -> Array:
        """Each series' last window. A gap at the end is time that passed, so it is filled with the model's forecast."""
        head = self._fitted.head
        windows = np.array([s.values[-head.window :] for s in series])
        for i in np.flatnonzero(np.isnan(windows[:, -1]).any(axis=1)):
            values = _tail(series[i], head.window).copy()
            known = len(values) - np.argmin(np.isnan(values[::-1]), axis=0)  # each feature's steps before its gap
            if np.isnan(values).all(axis=0).any() or len(values) - known.min() > LONGEST_FINAL_GAP * max(
                head.steps, head.window
            ):
                raise ValueError(f"{series[i].name} has a feature with no recent value to forecast from")
            while (end := known.min()) < len(values):
                window = np.pad(
                    values[max(end - head.window, 0) : end],
                    ((max(head.window - end, 0), 0), (0, 0)),
                    constant_values=np.nan,
                )
                window[:, known > end] = 0  # features that are further on wait for their turn
                values[end : end + head.steps, known == end] = self._forecast(window[None])[
                    0, : len(values) - end, :, 0
                ][:, known == end]
                known[known == end] += head.steps
            windows[i] = values[-head.window :]
        return windows

    def _first_unseen(self, series: Series) -> int:
        """Where the training data ends within `series`, or else the first step with a whole window before it."""
        head = self._fitted.head
        for tail in (np.array(t["values"], float) for t in head.tails):
            last = np.isclose(series.values, tail[-1], rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
            for end in np.flatnonzero(last)[::-1][:1000] + 1:
                if end >= len(tail) and np.allclose(
                    series.values[end - len(tail) : end], tail, rtol=1e-6, atol=0, equal_nan=True
                ):
                    return int(end)
        return int(head.window)

    def _read(self, data: tuple[Any, ...], options: Options, network: Any, name: str = "series") -> SeriesSet:
        if data[1] is not None:
            raise ValueError("a Forecaster takes no y: its targets are the series' own next steps")
        if network is None:
            return SeriesSet(*read_series(name, data[0]))
        steps = {t["calendar"]["step"] if t["calendar"] else None for t in network.head.tails}
        step = steps.pop() if len(steps) == 1 else None
        given = SeriesSet(*read_series(name, data[0], network.inputs.columns, step if isinstance(step, str) else None))
        for s in given.series:
            if s.values.shape[1] != network.inputs.width or len(s) < network.head.window:
                raise ValueError(
                    f"{s.name} must be (time, features) with {network.inputs.width} feature(s) and at least "
                    f"window={network.head.window} steps, got {s.values.shape}; a batch is a 3-D array or a list"
                )
        return given

    def _split(self, examples: SeriesSet, options: Options, rng: np.random.Generator) -> tuple[SeriesSet, SeriesSet]:
        ends = [len(s) - max(1, round(options.validation_fraction * len(s))) for s in examples.series]
        earlier = [s.part(None, end) for s, end in zip(examples.series, ends, strict=True)]
        window = _window(earlier, options)
        later = [s.part(end - window, None) for s, end in zip(examples.series, ends, strict=True)]
        return SeriesSet(earlier, examples.form), SeriesSet(later, examples.form)

    def _learn(self, examples: SeriesSet, options: Options, classes: Any) -> tuple[Scaler, Horizon]:
        series, arrays = examples.series, [s.values for s in examples.series]
        window = _window(series, options)
        columns = next((s.columns for s in series if s.columns), None)
        values = Values(arrays, np.array([len(s) for s in series]), arrays[0].shape[1:], "series", columns)
        if len(empty := np.flatnonzero(values.summary(gaps=True).count == 0)):
            raise ValueError(f"feature {columns[empty[0]] if columns else empty[0]} of the series has no values")
        scaler = Scaler.learn(values, targets=True)
        spreads = np.ma.stack([np.ma.masked_invalid(array).std(axis=0) for array in arrays])
        relative = bool((spreads.max(axis=0) > 4 * np.ma.masked_equal(spreads, 0).min(axis=0)).filled(False).any())
        if relative:  # sizes are measured from the true zero
            scaler.mean = [0.0] * scaler.width
        return scaler, Horizon(
            options.horizon, window, options.quantiles or [], options.loss, find_season(arrays), relative
        )

    def _build(self, examples: SeriesSet, options: Options, rng: np.random.Generator, classes: Any = None) -> Network:
        network = super()._build(examples, options, rng, classes)
        assert isinstance(network, Extrapolator)
        start_linear(network, self._encode(examples, network, "training").inputs.windows)
        return network

    def _encode(self, examples: SeriesSet, network: Any, purpose: str) -> Dataset:
        scaled = [(s.values - network.inputs.mean) / network.inputs.scale for s in examples.series]
        windows = Windows.over(scaled, network.head.window, network.head.steps)
        if not len(windows):
            raise ValueError(f"no value of the series follows a whole window of {network.head.window} steps")
        past = WindowColumn(windows, network.head, network.dtype, future=False)
        return Dataset(past, replace(past, future=True))

    def _remember(self, examples: SeriesSet) -> None:
        head = self._fitted.head
        tails = [(s, _tail(s, head.window)) for s in examples.series]
        head.form = examples.form
        head.tails = [
            {
                "values": np.ma.masked_invalid(tail).tolist(),
                "flat": s.flat,
                "calendar": s.calendar and asdict(s.calendar),
            }
            for s, tail in tails
        ]


def _tail(series: Series, window: int) -> Array:
    """The end of a series, from a window before its features' last values."""
    final_gap = np.argmin(np.isnan(series.values[::-1]), axis=0).max()
    return series.values[-(window + final_gap) :]


def _window(series: list[Series], options: Options) -> int:
    shortest, window = min(series, key=len), options.window
    if window == "auto":
        season = find_season([s.values for s in series])
        wanted = max(2 * options.horizon, season * (2 if season < 100 else 1), 16)
        window = max(1, min(wanted, 512, (len(shortest) - options.horizon) // (4 if len(series) == 1 else 2)))
    if len(shortest) < window + options.horizon:
        raise ValueError(
            f"{shortest.name} has {len(shortest)} steps to train on, but window={window} and horizon={options.horizon} "
            f"need at least {window + options.horizon}; shorten them or give more data"
        )
    return int(window)
