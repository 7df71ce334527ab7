"""Forecasts the next steps of time series."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyrnn import checks, storage
from pyrnn.data.batches import Dataset
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.values import Values
from pyrnn.forecasting.autoregression import PLENTY, calibrate_forecasts, start_linear
from pyrnn.forecasting.backtest import Backtest, rolling_errors
from pyrnn.forecasting.horizon import Horizon, WindowColumn
from pyrnn.forecasting.memories import Memory
from pyrnn.forecasting.network import SeriesPredictor, WindowReader
from pyrnn.forecasting.sentinels import without_sentinels
from pyrnn.forecasting.series import FEWEST_STEPS, Series, read_series
from pyrnn.forecasting.windows import Windows, find_season
from pyrnn.inputs import UNNAMED, Encoded, Inputs
from pyrnn.models.documentation import documented
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.options import Options
from pyrnn.training.flow import GradientFlow
from pyrnn.training.recipe import Recipe

LONGEST_FINAL_GAP = 100  # windows or horizons, whichever is longer; each horizon of a gap costs a forecast
REFIT_SHARE = 0.8  # of the training data, that a backtest's copy learns from: the customary split
SIZE_RATIO = 4  # between series' spreads; beyond it, one scale would leave the small series unheard in the loss
SHORTEST_WINDOW, LONGEST_WINDOW = 16, 512  # automatic ones: enough to average out noise, and still quick to train
LONG_SEASON = 100  # steps; two such seasons would make a window that costs more training data than it is worth


@dataclass
class SeriesSet:
    series: list[Series]
    form: str
    continued: dict[int, Memory] = field(default_factory=dict)  # the training series that some of them are joined to

    @cached_property
    def training_values(self) -> list[Array]:
        return [without_sentinels(s.values) for s in self.series]


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(Model):
    """Predicts the next `horizon` steps from the last `window`.

    A series is (T,) or (T, features): an array or a pandas object, with NaN for gaps. A list holds several. One network
    serves every feature of every series, and forecasts each from its own past.

    Example:
        >>> pyrnn.Forecaster(horizon=3, random_state=0).fit(np.arange(100) % 5 + 1.0).predict().round()
        array([1., 2., 3.])
    """

    horizon: int = 1
    window: int | str = "auto"
    quantiles: Any = None
    loss: str | Callable[..., Any] = "mae"
    cell: str = "gru"
    bidirectional: bool = False
    batch_size: int = 128
    learning_rate: float = 2e-3

    _predictor_type = SeriesPredictor
    _head_types = (Horizon,)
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
        predictor, head = self._fitted, self._fitted.head
        given = (
            SeriesSet([m.end for m in head.memories.latest], head.form)
            if history is None
            else _histories("history", history, predictor)
        )
        windows = np.array([_last_window(s, predictor) for s in given.series]).reshape(
            -1, head.window, predictor.scaler.width
        )
        ever_negative = np.array([s.ever_negative() for s in given.series], bool).reshape(-1, predictor.scaler.width)
        forecasts = predictor.forecast(windows, ever_negative)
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
        predictor, head = self._fitted, self._fitted.head
        stride = checks.integer("stride", stride)
        season = head.season if season is None else checks.integer("season", season)
        if start is not None:
            given = _histories("series", series, predictor).series
            return rolling_errors(
                predictor, given, [checks.integer("start", start, head.window)] * len(given), stride, season
            )
        examples = self._read((series, None), predictor.options, predictor)
        given, seen = examples.series, head.memories.seen_steps(examples.series, head.steps)
        seen = [head.window if i in examples.continued else steps for i, steps in enumerate(seen)]
        if all(steps == len(s) for steps, s in zip(seen, given, strict=True)):
            seen = [max(1, min(round(REFIT_SHARE * len(s)), len(s) - head.steps)) for s in given]
            copy = type(self)(**self.get_params() | predictor.options.by_name() | {"precision": "float32"})
            predictor = copy.fit([s.values[:steps] for s, steps in zip(given, seen, strict=True)])._fitted
        return rolling_errors(predictor, given, [max(steps, predictor.head.window) for steps in seen], stride, season)

    def score(self, series: Any, y: None = None) -> float:
        """R² of the forecasts from every step of `series` that has a whole window before it."""
        predictor = self._fitted
        given = self._read((series, y), predictor.options, predictor).series
        return rolling_errors(predictor, given, [predictor.head.window] * len(given), 1, 1).r_squared

    def loss_and_gradients(self, series: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss over all windows, and its gradients under the names of `state_dict`, without dropout."""
        return self._loss_and_gradients((series, y))

    def gradient_flow(self, series: Any, y: None = None) -> GradientFlow:
        """How the gradient shrinks or grows on its way back through a window's segments."""
        return self._gradient_flow((series, y))

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Any) -> SeriesSet:
        if data[1] is not None:
            raise ValueError("a Forecaster takes no y: its targets are the series' own next steps")
        if predictor is None:
            given = SeriesSet(*read_series("series", data[0]))
        else:
            given = _joined_to_training(_histories("series", data[0], predictor), predictor.head)
        if not given.series:
            raise ValueError("series is empty")
        if predictor is None:
            _check_time_is_first(max(given.series, key=len))
        return given

    def _split(self, examples: SeriesSet, options: Options, rng: np.random.Generator) -> tuple[SeriesSet, SeriesSet]:
        ends = [len(s) - max(1, round((options.validation_fraction or 0) * len(s))) for s in examples.series]
        earlier = SeriesSet([s.part(None, end) for s, end in zip(examples.series, ends, strict=True)], examples.form)
        window = _window(earlier, options)
        later = [s.part(max(end - window, 0), None) for s, end in zip(examples.series, ends, strict=True)]
        return earlier, SeriesSet(later, examples.form)

    def _learn(self, examples: SeriesSet, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Horizon]:
        series, arrays = examples.series, examples.training_values
        window = _window(examples, options)
        columns = next((s.columns for s in series if s.columns), None)
        values = Values(arrays, np.array([len(s) for s in series]), arrays[0].shape[1:], "series", columns)
        if len(empty := np.flatnonzero(values.summary(gaps=True).count == 0)):
            raise ValueError(f"feature {columns[empty[0]] if columns else empty[0]} of the series has no values")
        scaler = Scaler.learn(values, shards, targets=True)
        summary = values.summary()
        has_constant = (summary.low == summary.high).any()  # which gives no spread to scale by
        relative = bool(has_constant or (len(series) > 1 and _differ_in_size(values)))
        if relative:  # sizes are measured from the true zero
            scaler.mean = [0.0] * scaler.width
        return Inputs.one("vector", scaler), Horizon(
            steps=options.horizon,
            window=window,
            quantiles=options.quantiles or [],
            error=options.error,
            season=_season(arrays),
            relative=relative,
            linear=bool(summary.count.sum() < PLENTY),
            nonnegative=np.any([np.fmin.reduce(array) >= 0 for array in arrays], axis=0).tolist(),
        )

    def _network(self, options: Options, inputs: Inputs, head: Any) -> WindowReader:
        return WindowReader(options, head)

    def _start_head(self, examples: SeriesSet, predictor: Any, shards: Shards) -> None:
        if predictor.head.linear:
            start_linear(predictor, self._encode(examples, predictor, "training").inputs.leading.windows)

    def _encode(self, examples: SeriesSet, predictor: Any, purpose: str, shards: Shards = ALONE) -> Dataset:
        cut = partial(Windows, scaler=predictor.scaler, window=predictor.head.window, horizon=predictor.head.steps)
        # If a far value is all there is to learn from, as in an update of one step, it may be the start of a new level.
        windows = cut(examples.training_values) or cut([s.values for s in examples.series])
        if not len(windows):
            raise ValueError(
                f"no value of the series follows a whole window of {predictor.head.window} steps; give more of it, "
                "or if it continues a training series, give it that series' name or place in the list"
            )
        past = WindowColumn(windows, predictor.head, predictor.dtype, future=False)
        return Dataset(Encoded({UNNAMED: past}, predictor.inputs.kinds), replace(past, future=True))

    def _remember(self, examples: SeriesSet, predictor: Any, shards: Shards) -> None:
        head = predictor.head
        latest = [Memory.of(s, head.window, examples.continued.get(i)) for i, s in enumerate(examples.series)]
        head.form, head.memories = examples.form, head.memories.followed_by(latest)


def _check_time_is_first(series: Series) -> None:
    steps, width = series.values.shape
    if steps < FEWEST_STEPS <= width and not series.columns:
        raise ValueError(
            f"{series.name} is read as {steps} steps of {width} features; if time is its last axis, move it with "
            "swapaxes(-1, -2), or if it does have so few steps, pass a data frame"
        )


def _differ_in_size(values: Values) -> bool:
    """Whether some feature's spread differs between the series by more than SIZE_RATIO times."""
    each = [values.subset(np.array([i])).summary(gaps=True) for i in range(len(values))]
    spreads = np.ma.sqrt(np.ma.divide([s.squares for s in each], [s.count for s in each]))
    return bool((spreads.max(axis=0) > SIZE_RATIO * np.ma.masked_equal(spreads, 0).min(axis=0)).filled(False).any())


def _histories(name: str, given: Any, predictor: Any) -> SeriesSet:
    """Series for a fitted network."""
    width, calendars = predictor.scaler.width, [memory.end.calendar for memory in predictor.head.memories.latest]
    shared = calendars[0] if all(c and calendars[0] and c.step == calendars[0].step for c in calendars) else None
    dates = shared if shared and shared.kind != "integer" else None
    series, form = read_series(name, given, columns=predictor.scaler.columns, calendar=dates, width=width)
    if series and series[0].values.shape[1] != width:
        raise ValueError(
            f"{series[0].name} must be (time, features) with {width} feature(s), got {series[0].values.shape}; "
            "a batch is a 3-D array or a list"
        )
    return SeriesSet(series, form)


def _joined_to_training(given: SeriesSet, head: Horizon) -> SeriesSet:
    """A series that follows straight on from its own training series is led by that one's last window."""
    joined = SeriesSet(list(given.series), given.form)
    for i, (series, memory) in enumerate(zip(given.series, head.memories.paired(given.series), strict=True)):
        if memory and memory.is_continued_by(series, head.window):
            joined.series[i], joined.continued[i] = memory.joined(series, head.window), memory
    return joined


def _last_window(series: Series, predictor: Any) -> Array:
    """A gap at the end is time that passed, so it is filled with the network's forecast."""
    window, horizon = predictor.head.window, predictor.head.steps
    if len(series) >= window and not np.isnan(series.values[-1]).any():
        return series.values[-window:]
    values = series.tail(window)
    if np.isnan(values).all(axis=0).any() or len(values) > LONGEST_FINAL_GAP * max(horizon, window):
        raise ValueError(f"{series.name} has a feature with no recent value to forecast from")
    known = len(values) - np.argmin(np.isnan(values[::-1]), axis=0)  # each feature's steps before its gap
    ever_negative = series.ever_negative()
    while (end := known.min()) < len(values):
        behind = known == end
        past = np.where(behind, values[end - window : end], predictor.scaler.mean)
        forecast = predictor.forecast(past[None], ever_negative[None])[0, :, :, 0]
        values[end : end + horizon, behind] = forecast[: len(values) - end, behind]
        known[behind] += horizon
    return values[-window:]


def _window(examples: SeriesSet, options: Options) -> int:
    """It suits a typical series. Shorter ones are not trained on, but can still be forecast."""
    series = examples.series
    typical, window = sorted(series, key=len)[len(series) // 2], options.window
    if window == "auto":
        season = _season(examples.training_values)
        wanted = max(2 * options.horizon, season * (2 if season < LONG_SEASON else 1), SHORTEST_WINDOW)
        # Most of a lone series must be left to give training windows; in a list, the others give them too.
        affordable = (len(typical) - options.horizon) // (4 if len(series) == 1 else 2)
        window = max(1, min(wanted, LONGEST_WINDOW, affordable))
    if len(typical) < window + options.horizon:
        raise ValueError(
            f"{typical.name} has {len(typical)} steps to train on, but window={window} and horizon={options.horizon} "
            f"need at least {window + options.horizon}; shorten them or give more data"
        )
    return int(window)


def _season(arrays: list[Array]) -> int:
    typical = sorted(map(len, arrays))[len(arrays) // 2]
    return find_season([values for values in arrays if len(values) >= typical])
