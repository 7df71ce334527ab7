"""A forecaster to ONNX and to C. Both follow `SeriesPredictor.forecast` itself, for one target's whole window."""

from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.export.arrays import Traced
from pyrnn.export.c_lowering import CLowering
from pyrnn.export.c_model import in_float32
from pyrnn.export.c_source import Header
from pyrnn.export.calls import traced
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.onnx_model import check_precision
from pyrnn.export.onnx_operations import Translation, Value
from pyrnn.export.program import scratch
from pyrnn.export.unfused import rows_of_zeros
from pyrnn.forecasting.data.dates import CYCLES
from pyrnn.forecasting.horizon import SeriesPredictor
from pyrnn.forecasting.lanes import Cut
from pyrnn.native import Array
from pyrnn.storage import PathLike


class Lane:
    """The trace of one target's forecast."""

    def __init__(self, predictor: SeriesPredictor) -> None:
        self.predictor, self.head = predictor, predictor.head
        self.steps, self.columns = self.head.window + self.head.steps, [*self.head.cycles, *self.head.roles.covariates]
        self.outputs = len(self.head.quantiles) or 1  # for each step ahead
        self.history, self.covariates, self.target = rows_of_zeros(self.head.window, self.steps * len(self.columns), 1)
        self.calls, self.forecast = traced(self._follow)

    def forecasts(self, history: Any, covariates: Any, targets: Any) -> Any:
        """(lanes, horizon, outputs), as `predict` gives them."""
        values = np.concatenate([history, np.zeros((len(history), self.head.steps))], axis=1)
        forecasts = self.predictor.forecast(Cut(values, covariates, targets), ever_negative=(history < 0).any(axis=1))
        return forecasts[..., -self.outputs :]

    def _follow(self) -> nn.Tensor:
        shape = 1, self.steps, len(self.columns)
        covariates = Traced(self.covariates, shape) if self.columns else np.empty(shape)
        return self.forecasts(Traced(self.history, (1, self.head.window)), covariates, Traced(self.target, (1,))).tensor


def export_onnx(predictor: SeriesPredictor, path: PathLike) -> None:
    check_precision(predictor.options.precision)
    lane, head, graph = Lane(predictor), predictor.head, Graph()
    op, translation = graph.op, Translation(graph, exposes_state=False)
    history = graph.cast(graph.input("history", np.float64, ["batch", head.window, head.width]), np.float32)
    batch_and_targets = op("Concat", op("Shape", history, end=1), [head.width, 1], axis=0)

    def by_lane(value: Any, width: int) -> Value:
        return Value(op("Reshape", op("Expand", value, batch_and_targets), [-1, width]))

    translation.values[lane.history] = by_lane(op("Transpose", history, perm=[0, 2, 1]), head.window)
    translation.values[lane.target] = by_lane(np.arange(head.width, dtype=np.float32)[:, None], 1)
    if lane.columns:
        covariates = graph.cast(
            graph.input("covariates", np.float64, ["batch", lane.steps, len(lane.columns)]), np.float32
        )
        translation.values[lane.covariates] = by_lane(op("Reshape", covariates, [0, 1, -1]), lane.covariates.width)
    translation.add(lane.calls)
    lanes = op("Reshape", translation.of(lane.forecast).name, [-1, head.width, head.steps, lane.outputs])
    forecast = graph.cast(op("Transpose", lanes, perm=[0, 2, 1, 3]), np.float64)
    shape: list[Any] = ["batch", head.steps, head.width, *([lane.outputs] if head.quantiles else [])]
    graph.output("forecast", forecast if head.quantiles else op("Squeeze", forecast, [3]), np.float64, shape)
    described = {"target_columns": head.roles.targets, "covariates": lane.columns, "categories": head.roles.categories}
    graph.save(path, described | {"quantiles": head.quantiles})


def export_c(predictor: SeriesPredictor, path: PathLike, name: str) -> None:
    plain = in_float32(predictor)
    lane, head = Lane(predictor if predictor.options.precision == "int8" else plain), predictor.head
    lowering = CLowering(window=1)
    inputs = [
        (lane.history, "history + target", head.width),
        (lane.covariates, "covariates", 1),
        (lane.target, "&number", 1),
    ]
    for tensor, pointer, pitch in inputs:
        lowering.slots[tensor] = lowering.add("fetch", scratch(tensor.width), pointer, pitch)
    lowering.lower(lane.calls)
    first, pitch = f"output + target * {lane.outputs}", head.width * lane.outputs
    lowering.add("deliver", None, lowering.of(lane.forecast), first, pitch, head.steps, lane.outputs)

    header = Header(name, lowering)
    header.sizes(
        WINDOW=head.window,
        HORIZON=head.steps,
        TARGETS=head.width,
        COVARIATES=len(lane.columns),
        OUTPUTS=head.steps * pitch,
    )
    header.texts(target=head.roles.targets, covariate=lane.columns)
    header.add("forecast", steps=lowering.window)
    history, covariates = _made_up(lane)
    repeated = np.repeat(covariates[None], head.width, axis=0)
    expected = Lane(plain).forecasts(history.T.astype(float), repeated.astype(float), np.arange(head.width))
    call = "@predict(state, history, covariates, output);"
    header.self_test(call, expected.swapaxes(0, 1), predictor.options.precision, history=history, covariates=covariates)
    header.save(path, "forecaster")


def _made_up(lane: Lane) -> tuple[Array, Array]:
    """A history and its covariates that owe nothing to anyone's data but its size."""
    rng, head = np.random.default_rng(0), lane.head
    history = rng.uniform(0.5, 1.5, (head.window, head.width)) * lane.predictor.inputs.leading.scale
    covariates = np.zeros((lane.steps, len(lane.columns)))
    for column, cycle in enumerate(head.cycles):
        covariates[:, column] = np.arange(lane.steps) % CYCLES[cycle].size
    return history.astype(np.float32), covariates.astype(np.float32)
