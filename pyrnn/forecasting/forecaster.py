"""Forecasts the next steps of time series."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from pyrnn import checks, nn, storage
from pyrnn.data.batches import Dataset
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import ALONE, Shards
from pyrnn.forecasting.backtest import Backtest
from pyrnn.forecasting.data.dates import natural_seasons
from pyrnn.forecasting.data.future import read_future
from pyrnn.forecasting.data.reading import Panel, Reader, check_time_is_first
from pyrnn.forecasting.data.results import in_given_form
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.horizon import Horizon, SeriesPredictor, WindowBatches, WindowColumn
from pyrnn.forecasting.memories import Memory
from pyrnn.forecasting.method.head import Corrections
from pyrnn.forecasting.method.learning import choose_window, learn_head, seasons_of
from pyrnn.forecasting.method.network import Ensemble, EnsemblePredictor
from pyrnn.forecasting.method.recipe import RECIPE
from pyrnn.forecasting.migration import ChangesOfVersion1, NetworkOfVersion1, PredictorOfVersion1
from pyrnn.forecasting.plots import chosen, plot_forecasts
from pyrnn.forecasting.prediction import forecast_ends
from pyrnn.forecasting.rolling import Rolling
from pyrnn.forecasting.seasons import LONGEST_SEASON, naive_error
from pyrnn.forecasting.windows import Survey, Windows, first_origin, training_windows
from pyrnn.inputs import UNNAMED, Encoded, Inputs
from pyrnn.models.documentation import documented
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.nn.initializers import Initializer
from pyrnn.options import Options
from pyrnn.predictor import Predictor
from pyrnn.training.flow import GradientFlow

REFIT_SHARE = 0.8  # of the training data, that a backtest's copy learns from: the customary split


@dataclass
class Examples:
    panel: Panel
    continued: dict[int, Memory] = field(default_factory=dict)  # the training series that some series are joined to
    windows: Windows | None = None  # if they were needed before the head was complete

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.panel.series)

    def leads(self, window: int) -> dict[int, int]:
        """How many steps of its training series each joined series starts with."""
        return {i: memory.lead(window) for i, memory in self.continued.items()}

    def parts(self, starts: list[int], stops: list[int]) -> Examples:
        parts = [each.part(*steps) for each, *steps in zip(self.panel.series, starts, stops, strict=True)]
        return Examples(replace(self.panel, series=parts))


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(Model):
    """Predicts the next `horizon` steps of time series from the last `window`, and from dates and covariates.

    One series is a (T,) or (T, targets) array, or a pandas or polars object, with NaN for gaps. Many come as a long
    frame, a list, a dict or a (series, T, targets) array. One model serves them all. By default (`loss=None`) it
    aims at the median, and for intermittent demand at the mean.

    Example:
        >>> pyrnn.Forecaster(horizon=3, random_state=0).fit(np.arange(100) % 5 + 1.0).predict().round()
        array([1., 2., 3.])
    """

    horizon: int = 1
    window: int | str = "auto"
    quantiles: Any = None
    target: Any = None
    known: Any = None
    id_column: Any = None
    time_column: Any = None
    ensemble_size: int = 4
    loss: str | Callable[..., Any] | None = None
    cell: str = "gru"
    hidden_size: int = 32
    bidirectional: bool = False
    batch_size: int = 128
    learning_rate: float = 2e-3

    _head_types = (Corrections, ChangesOfVersion1)
    _recipe = RECIPE

    @property
    def window_(self) -> int:
        """How many past steps the fitted model reads.

        Example:
            >>> pyrnn.Forecaster(horizon=3, epochs=1).fit(np.arange(100) % 5 + 1.0).window_
            25
        """
        return int(self._fitted.head.window)

    def fit(
        self,
        series: Any,
        y: None = None,
        *,
        validation_data: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
    ) -> Forecaster:
        """Learn from scratch, and return the model.

        Args:
            series: One series or many, with any covariates as further columns.
            y: Unused: the targets are the series' own next steps.
            validation_data: More series, or the same ones' next steps, for choosing the best epoch.
            callbacks: Functions of (model, record), called after each epoch. One that returns True stops the run.
            checkpoint: A path at which the run saves itself, and from which it resumes.

        Example:
            >>> import pandas as pd
            >>> sales = pd.DataFrame({"unique_id": np.repeat(["a", "b"], 50), "ds": np.tile(np.arange(50), 2)})
            >>> sales["y"] = np.repeat([10.0, 20.0], 50)
            >>> pyrnn.Forecaster(epochs=1).fit(sales).predict().round()
              unique_id  ds     y
            0         a  50  10.0
            1         b  50  20.0
        """
        return self._fit(
            (series, y), None if validation_data is None else (validation_data, None), callbacks, checkpoint, None
        )

    def partial_fit(self, series: Any, y: None = None) -> Forecaster:
        """One more pass, and return the model. `predict()` then continues these series.

        Args:
            series: As for `fit`. One that follows straight on from its training series may be of any length.
            y: Unused.

        Example:
            >>> model = pyrnn.Forecaster(epochs=1).fit(np.arange(100) % 5 + 1.0)
            >>> model.partial_fit([1.0, 2.0]).predict().round()
            array([3.])
        """
        return self._partial_fit((series, y))

    def predict(self, history: Any = None, future: Any = None) -> Any:
        """The `horizon` steps after each series, in its units and in the form that it came in.

        Args:
            history: Series as for `fit`; by default the training series.
            future: A frame with the `known` columns over the horizon. For a list or a dict of series, one for each.

        Returns:
            For an array, (horizon,) or (horizon, targets). With `quantiles` there is one more axis, or in a frame a
            column, with a value for each.

        Example:
            >>> import pandas as pd
            >>> promotion = np.random.default_rng(0).random(200) < 0.2
            >>> sales = pd.DataFrame({"sales": 10.0 + 5 * promotion, "promotion": promotion})
            >>> model = pyrnn.Forecaster(horizon=2, target="sales", known="promotion", random_state=0).fit(sales)
            >>> model.predict(future=pd.DataFrame({"promotion": [True, False]})).round().tolist()
            [15.0, 10.0]
        """
        panel, forecasts = self._forecast(history, future)
        return in_given_form(panel, forecasts, self._fitted.head.quantiles)

    def plot(self, history: Any = None, future: Any = None, *, ids: Any = None) -> Any:
        """Draws the ends of the series, their forecasts and the quantiles' bands. Returns the matplotlib figure.

        Args:
            history: As for `predict`.
            future: As for `predict`.
            ids: The id of a series to draw, or a list of them; by default the first four.

        Example:
            >>> model = pyrnn.Forecaster(horizon=5, quantiles=[0.1, 0.9], epochs=1).fit(np.arange(100) % 5 + 1.0)
            >>> model.plot().savefig("forecast.png")
        """
        head, (panel, forecasts) = self._fitted.head, self._forecast(history, future)
        places = chosen([i if each.label is None else each.key for i, each in enumerate(panel.series)], ids)
        ends = [panel.series[i].tail(max(head.window, 4 * head.steps)) for i in places]
        return plot_forecasts(ends, forecasts[places], head.quantiles, head.roles.targets)

    def backtest(self, series: Any, *, start: Any = None, stride: int = 1, season: int | None = None) -> Backtest:
        """Forecasts from cutoffs in the past, and their errors beside those of the last-value and seasonal-naive ones.

        Args:
            series: As for `fit`. Of what follows a cutoff, a forecast sees only the `known` columns.
            start: The first step to forecast: a time, or a position, which counts from the end if it is negative. By
                default it is the first after the training data; and given nothing but training data, a copy of the
                model is fitted to the first 80% and scored on the rest.
            stride: The steps from one cutoff to the next.
            season: That of the seasonal-naive forecast and of MASE; by default they are found.

        Example:
            >>> series = np.arange(100) % 5 + 1.0
            >>> result = pyrnn.Forecaster(horizon=3, epochs=1).fit(series[:80]).backtest(series, stride=3)
            >>> result.forecasts, result["model"]["mae"] < result["last_value"]["mae"]
            (6, True)
        """
        predictor, head = self._fitted, self._fitted.head
        stride, season = checks.integer("stride", stride), None if season is None else checks.integer("season", season)
        is_position = isinstance(start, Integral)
        examples = self._examples("series", series, predictor, join=not is_position)
        given, leads = examples.panel.series, examples.leads(head.window)
        if start is not None:
            return _backtest(predictor, examples, [_step_at(start, each) for each in given], stride, season)
        seen = [leads.get(i, steps) for i, steps in enumerate(head.memories.seen_steps(given, head.steps))]
        if all(steps == len(each) for steps, each in zip(seen, given, strict=True)):
            seen = [max(1, min(round(REFIT_SHARE * len(each)), len(each) - head.steps)) for each in given]
            twin = type(self)(**self.get_params() | predictor.options.by_name() | {"precision": "float32"})
            predictor = twin.fit(examples.parts([0] * len(seen), seen).panel)._fitted
        starts = [steps or _first_scored(each, predictor.head) for steps, each in zip(seen, given, strict=True)]
        return _backtest(predictor, examples, starts, stride, season)

    def score(self, series: Any, y: None = None) -> float:
        """R² of the forecasts from every step of the series that has a window before it, seen in training or not.

        Args:
            series: As for `fit`.
            y: Unused.

        Example:
            >>> series = np.arange(100) % 5 + 1.0
            >>> pyrnn.Forecaster(epochs=1).fit(series).score(series) > 0.9
            True
        """
        predictor, head = self._fitted, self._fitted.head
        _refuse_y(y)
        examples = self._examples("series", series, predictor, join=True)
        leads = examples.leads(head.window)
        starts = [leads.get(i) or _first_scored(each, head) for i, each in enumerate(examples.panel.series)]
        return _backtest(predictor, examples, starts, stride=1, season=1).r_squared

    def loss_and_gradients(self, series: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss over all windows, and its gradients under the names of `state_dict`, without dropout.

        Args:
            series: As for `fit`.
            y: Unused.

        Example:
            >>> model = pyrnn.Forecaster(epochs=1).fit(series := np.sin(np.arange(100)))
            >>> loss, gradients = model.loss_and_gradients(series)
            >>> gradients.keys() == model.state_dict().keys()
            True
        """
        return self._loss_and_gradients((series, y))

    def gradient_flow(self, series: Any, y: None = None) -> GradientFlow:
        """How the gradient shrinks or grows on its way back through a window's segments, in the last network.

        Args:
            series: As for `fit`.
            y: Unused.

        Example:
            >>> model = pyrnn.Forecaster(window=12, epochs=2).fit(series := np.sin(np.arange(100) ** 2))
            >>> model.gradient_flow(series).norms.shape
            (1, 6)
        """
        return self._gradient_flow((series, y))

    def to_onnx(self, path: storage.PathLike) -> None:
        """Write an ONNX model from windows without gaps to their forecasts, for any number of series.

        Example:
            >>> pyrnn.Forecaster(horizon=3, epochs=1).fit(np.arange(100) % 5 + 1.0).to_onnx("forecaster.onnx")
        """
        from pyrnn.forecasting.exports import export_onnx  # late, because few programs need it

        export_onnx(self._fitted, path)

    def to_c(self, path: storage.PathLike, name: str = "model") -> None:  # type: ignore[override]
        """Write one C99 header whose `NAME_predict` forecasts from a window without gaps.

        Args:
            path: Of the header.
            name: What every name in it starts with.

        Example:
            >>> pyrnn.Forecaster(horizon=3, epochs=1).fit(np.arange(100) % 5 + 1.0).to_c("demand.h", name="demand")
        """
        from pyrnn.forecasting.exports import export_c

        export_c(self._fitted, path, name)

    def _forecast(self, history: Any, future: Any) -> tuple[Panel, Array]:
        predictor, head = self._fitted, self._fitted.head
        if history is None:
            panel = Panel([memory.end for memory in head.memories.latest], head.form, head.roles)
        else:
            panel = _reader(predictor).read("history", history)
        return panel, forecast_ends(predictor, panel.series, read_future(future, panel, predictor.options))

    def _examples(self, name: str, given: Any, predictor: SeriesPredictor, join: bool) -> Examples:
        """With `join`, a series that follows straight on from its training series is led by that one's last window."""
        head, examples = predictor.head, Examples(_not_empty(_reader(predictor).read(name, given)))
        series = examples.panel.series
        for i, memory in enumerate(head.memories.paired(series) if join else ()):
            if memory and memory.is_continued_by(series[i], head.window):
                series[i], examples.continued[i] = memory.joined(series[i], head.window), memory
        return examples

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Any) -> Examples:
        given, y = data
        _refuse_y(y)
        if predictor is None:
            panel = _not_empty(given if isinstance(given, Panel) else Reader(options).read("series", given))
            check_time_is_first(panel)
            return Examples(panel)
        head, examples = predictor.head, self._examples("series", given, predictor, join=True)
        shortest = min(head.window + 1, *(memory.length for memory in head.memories.latest))
        if not examples.continued and max(map(len, examples.panel.series)) < shortest:
            raise ValueError(
                f"no value of the series follows a whole window of {head.window} steps; give more of it, or if it "
                "continues a training series, give it that series' name or place in the list"
            )
        return examples

    def _split(self, examples: Examples, options: Options, rng: np.random.Generator) -> tuple[Examples, Examples]:
        lengths = [len(each) for each in examples.panel.series]
        ends = [max(1, length - max(1, round((options.validation_fraction or 0) * length))) for length in lengths]
        earlier = examples.parts([0] * len(ends), ends)
        window = choose_window(earlier.panel.series, seasons_of(earlier.survey), options)
        later = examples.parts([max(end - window, 0) for end in ends], lengths)
        later.continued = {i: Memory.of(each, window, season=1) for i, each in enumerate(earlier.panel.series)}
        return earlier, later

    def _learn(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Horizon]:
        head, examples.windows = learn_head(examples.panel, examples.survey, options)
        sizes = head.framing.usual_sizes.tolist()
        return Inputs.one("vector", Scaler([0.0] * head.width, sizes, [head.width], head.roles.targets)), head

    def _assemble(self, options: Options, inputs: Inputs, head: Any, initializer: Initializer) -> Predictor:
        with nn.seeded(initializer):
            if isinstance(head, ChangesOfVersion1):
                return PredictorOfVersion1(options, inputs, NetworkOfVersion1(options, head), head)
            return EnsemblePredictor(options, inputs, Ensemble(options, head), head)

    def _start_head(self, examples: Examples, predictor: Any, shards: Shards) -> None:
        predictor.start_at_regression()

    def _encode(self, examples: Examples, predictor: Any, purpose: str, shards: Shards = ALONE) -> Dataset:
        head = predictor.head
        windows = examples.windows or training_windows(
            examples.survey, examples.leads(head.window), head.cycles, head.window, predictor.options
        )
        batches = WindowBatches(windows, head, predictor.dtype)
        inputs = Encoded({UNNAMED: WindowColumn(batches, "inputs")}, predictor.inputs.kinds)
        return Dataset(inputs, WindowColumn(batches, "targets"))

    def _remember(self, examples: Examples, predictor: Any, shards: Shards) -> None:
        head, series = predictor.head, examples.panel.series
        latest = [
            Memory.of(each, head.window, head.seasons[0], examples.continued.get(i)) for i, each in enumerate(series)
        ]
        for memory, (low, _) in zip(latest, examples.survey.ranges, strict=True):  # a sentinel is no negative value
            memory.end.was_negative = low < 0
        for i, memory in examples.continued.items():
            latest[i].end.was_negative |= memory.end.was_negative
        head.form, head.memories = examples.panel.form, head.memories.followed_by(latest)


def _refuse_y(y: Any) -> None:
    if y is not None:
        raise ValueError("a Forecaster takes no y: its targets are the series' own next steps")


def _not_empty(panel: Panel) -> Panel:
    if not panel.series:
        raise ValueError("series is empty")
    return panel


def _reader(predictor: SeriesPredictor) -> Reader:
    head, memories = predictor.head, predictor.head.memories
    return Reader(predictor.options, head.roles, head.width, memories.calendars, memories.spacings)


def _first_scored(series: Series, head: Horizon) -> int:
    """In a new series: after a whole window, or if it is too short for that, as late as can be."""
    return max(min(head.window, len(series) - head.steps), first_origin(len(series), head.window))


def _step_at(start: Any, series: Series) -> int:
    """A series that begins later is forecast from its second step."""
    if isinstance(start, Integral) and (int(start) < 0 or not series.has_integer_times()):
        step = checks.integer("start", start, -(2**62), 2**62)
        return max(1, step if step >= 0 else len(series) + step)
    if series.calendar is None:
        raise TypeError(f"start must be a position, since {series.name} has no dates; got {start!r}")
    try:
        return max(1, series.calendar.steps_to(start) - series.end + len(series) - 1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"start must be a date or a position, got {start!r}: {error}") from None


def _backtest(predictor: Any, examples: Examples, starts: list[int], stride: int, season: int | None) -> Backtest:
    head, series = predictor.head, examples.panel.series
    natural = [each for each in natural_seasons(series[0].calendar) if each <= min(LONGEST_SEASON, *starts)]
    seasons = [season] if season else sorted({*head.seasons, *natural})
    lag = season or head.seasons[0]
    scales = np.array([naive_error(each.values[:start], lag) for each, start in zip(series, starts, strict=True)])
    for i, memory in examples.continued.items() if lag == head.seasons[0] else ():
        scales[i] = np.where(np.isnan(memory.naive_error), scales[i], memory.naive_error)
    # Its predictions are computed on demand, by which time `partial_fit` may have changed the weights.
    return Backtest(Rolling(predictor.snapshot(), series, starts, stride), seasons, scales)
