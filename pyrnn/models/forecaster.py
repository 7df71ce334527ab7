"""Forecasts the next steps of time series."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrnn import checks, storage
from pyrnn.data.batches import Dataset
from pyrnn.data.scaling import Scaler
from pyrnn.data.series import Memory, Series, read_series
from pyrnn.data.values import Values
from pyrnn.data.windows import Windows, find_season
from pyrnn.models.backtest import Backtest, rolling_errors, seen_steps
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.forecasting import Extrapolator, Horizon, WindowColumn
from pyrnn.training.autoregression import PLENTY, calibrate_forecasts, start_linear
from pyrnn.training.flow import GradientFlow
from pyrnn.training.recipe import Recipe

LONGEST_FINAL_GAP = 100  # windows or horizons, whichever is longer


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

    def fit(
        self,
        series: Any,
        y: None = None,
        *,
        validation_data: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
    ) -> Forecaster:
        """Learn from scratch, and return the model. `validation_data` is more series."""
        return self._fit(
            (series, y), None if validation_data is None else (validation_data, None), callbacks, checkpoint, None
        )

    def partial_fit(self, series: Any, y: None = None) -> Forecaster:
        """One more pass, at a constant rate. `predict()` then continues this series."""
        return self._partial_fit((series, y))

    def predict(self, history: Any = None) -> Any:
        """The `horizon` steps after `history`, or after the training series, in its units and form.

        With `quantiles`, the result has one more axis (for pandas, a column) with a value for each.
        """
        network, head = self._fitted, self._fitted.head
        given = (
            SeriesSet([m.end for m in head.memories], head.form)
            if history is None
            else _histories("history", history, network)
        )
        windows = np.array([_last_window(s, network) for s in given.series]).reshape(
            -1, head.window, network.inputs.width
        )
        forecasts = network.forecast(windows)
        forecasts = forecasts[..., 1:] if head.quantiles else forecasts[..., 0]
        if given.form == "array":
            return forecasts
        results = [
            s.calendar.label(forecast, head.quantiles) if s.calendar else forecast[:, 0] if s.flat else forecast
            for s, forecast in zip(given.series, forecasts, strict=True)
        ]
        return results[0] if given.form == "one" else results

    def backtest(
        self, series: Any, *, start: int | None = None, stride: int = 1, season: int | None = None
    ) -> Backtest:
        """The errors of a forecast from every `stride`-th step, beside those of the last-value and seasonal-naive ones.

        The first forecast is of step `start`. By default that is the first after the training data; and given nothing
        but training data, a copy of the model is fitted to the first 80% and scored on the rest.
        """
        network, head = self._fitted, self._fitted.head
        stride = checks.integer("stride", stride)
        season = head.season if season is None else checks.integer("season", season)
        if start is not None:
            given = _histories("series", series, network).series
            return rolling_errors(
                network, given, [checks.integer("start", start, head.window)] * len(given), stride, season
            )
        given = self._read((series, None), network.options, network).series
        seen = seen_steps(head.memories, given)
        if all(steps == len(s) for steps, s in zip(seen, given, strict=True)):
            seen = [min(round(0.8 * len(s)), len(s) - head.steps) for s in given]
            copy = type(self)(**self.get_params() | vars(network.options) | {"precision": "float32"})
            network = copy.fit([s.values[:steps] for s, steps in zip(given, seen, strict=True)])._fitted
        return rolling_errors(network, given, [max(steps, network.head.window) for steps in seen], stride, season)

    def score(self, series: Any, y: None = None) -> float:
        """R² of the forecasts from every step of `series` that has a whole window before it."""
        network = self._fitted
        given = self._read((series, y), network.options, network).series
        return rolling_errors(network, given, [network.head.window] * len(given), 1, 1).r_squared

    def loss_and_gradients(self, series: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss over all windows, and its gradients under the names of `state_dict`, without dropout."""
        return self._loss_and_gradients((series, y))

    def gradient_flow(self, series: Any, y: None = None) -> GradientFlow:
        """How the gradient shrinks or grows on its way back through a window's segments."""
        return self._gradient_flow((series, y))

    def _read(self, data: tuple[Any, ...], options: Options, network: Any) -> SeriesSet:
        if data[1] is not None:
            raise ValueError("a Forecaster takes no y: its targets are the series' own next steps")
        given = (
            SeriesSet(*read_series("series", data[0]))
            if network is None
            else _histories("series", data[0], network, continuing=True)
        )
        if not given.series:
            raise ValueError("series is empty")
        return given

    def _split(self, examples: SeriesSet, options: Options, rng: np.random.Generator) -> tuple[SeriesSet, SeriesSet]:
        ends = [len(s) - max(1, round(options.validation_fraction * len(s))) for s in examples.series]
        earlier = [s.part(None, end) for s, end in zip(examples.series, ends, strict=True)]
        window = _window(earlier, options)
        later = [s.part(max(end - window, 0), None) for s, end in zip(examples.series, ends, strict=True)]
        return SeriesSet(earlier, examples.form), SeriesSet(later, examples.form)

    def _learn(self, examples: SeriesSet, options: Options, classes: Any) -> tuple[Scaler, Horizon]:
        series, arrays = examples.series, [s.values for s in examples.series]
        window = _window(series, options)
        columns = next((s.columns for s in series if s.columns), None)
        values = Values(arrays, np.array([len(s) for s in series]), arrays[0].shape[1:], "series", columns)
        if len(empty := np.flatnonzero(values.summary(gaps=True).count == 0)):
            raise ValueError(f"feature {columns[empty[0]] if columns else empty[0]} of the series has no values")
        scaler = Scaler.learn(values, targets=True)
        relative = len(series) > 1 and _differ_in_size(values)
        if relative:  # sizes are measured from the true zero
            scaler.mean = [0.0] * scaler.width
        linear = bool(values.summary().count.sum() < PLENTY)
        return scaler, Horizon(
            options.horizon, window, options.quantiles or [], options.loss, _season(series), relative, linear
        )

    def _build(self, examples: SeriesSet, options: Options, rng: np.random.Generator, classes: Any = None) -> Network:
        network = super()._build(examples, options, rng, classes)
        assert isinstance(network, Extrapolator)
        if network.head.linear:
            start_linear(network, self._encode(examples, network, "training").inputs.windows)
        return network

    def _encode(self, examples: SeriesSet, network: Any, purpose: str) -> Dataset:
        windows = Windows([s.values for s in examples.series], network.inputs, network.head.window, network.head.steps)
        if not len(windows):
            raise ValueError(f"no value of the series follows a whole window of {network.head.window} steps")
        past = WindowColumn(windows, network.head, network.dtype, future=False)
        return Dataset(past, replace(past, future=True))

    def _remember(self, examples: SeriesSet, network: Any) -> None:
        network.head.form = examples.form
        network.head.memories = [Memory.of(s, network.head.window) for s in examples.series]


def _differ_in_size(values: Values) -> bool:
    """Whether some feature's spread differs between the series by more than 4 times."""
    each = [values.subset(np.array([i])).summary(gaps=True) for i in range(len(values))]
    spreads = np.ma.sqrt(np.ma.divide([s.squares for s in each], [s.count for s in each]))
    return bool((spreads.max(axis=0) > 4 * np.ma.masked_equal(spreads, 0).min(axis=0)).filled(False).any())


def _histories(name: str, given: Any, network: Any, continuing: bool = False) -> SeriesSet:
    """Series for a fitted network. If `continuing`, one that follows on from the training data is joined to its end."""
    memories, window, width = network.head.memories, network.head.window, network.inputs.width
    calendars = [memory.end.calendar for memory in memories]
    shared = calendars[0] if all(c and calendars[0] and c.step == calendars[0].step for c in calendars) else None
    series, form = read_series(
        name, given, network.inputs.columns, shared if shared and shared.kind != "integer" else None
    )
    if continuing and len(series) == len(memories) and series[0].values.shape[1] == width:
        series = [memory.continued_by(s, window) for memory, s in zip(memories, series, strict=True)]
    if series and (series[0].values.shape[1] != width or max(map(len, series)) < window):
        raise ValueError(
            f"{series[0].name} must be (time, features) with {width} feature(s) and at least window={window} steps, "
            f"got {series[0].values.shape}; a batch is a 3-D array or a list"
        )
    return SeriesSet(series, form)


def _last_window(series: Series, network: Any) -> Array:
    """A gap at the end is time that passed, so it is filled with the network's forecast."""
    window, horizon = network.head.window, network.head.steps
    if len(series) >= window and not np.isnan(series.values[-1]).any():
        return series.values[-window:]
    values = series.tail(window)
    if np.isnan(values).all(axis=0).any() or len(values) > LONGEST_FINAL_GAP * max(horizon, window):
        raise ValueError(f"{series.name} has a feature with no recent value to forecast from")
    known = len(values) - np.argmin(np.isnan(values[::-1]), axis=0)  # each feature's steps before its gap
    while (end := known.min()) < len(values):
        behind = known == end
        forecast = network.forecast(np.where(behind, values[end - window : end], network.inputs.mean)[None])[0, :, :, 0]
        values[end : end + horizon, behind] = forecast[: len(values) - end, behind]
        known[behind] += horizon
    return values[-window:]


def _window(series: list[Series], options: Options) -> int:
    """It suits a typical series. Shorter ones are not trained on, but can still be forecast."""
    typical, window = sorted(series, key=len)[len(series) // 2], options.window
    if window == "auto":
        season = _season(series)
        wanted = max(2 * options.horizon, season * (2 if season < 100 else 1), 16)
        window = max(1, min(wanted, 512, (len(typical) - options.horizon) // (4 if len(series) == 1 else 2)))
    if len(typical) < window + options.horizon:
        raise ValueError(
            f"{typical.name} has {len(typical)} steps to train on, but window={window} and horizon={options.horizon} "
            f"need at least {window + options.horizon}; shorten them or give more data"
        )
    return int(window)


def _season(series: list[Series]) -> int:
    typical = sorted(map(len, series))[len(series) // 2]
    return find_season([s.values for s in series if len(s) >= typical])
