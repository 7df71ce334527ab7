"""ONNX nodes for the operations of traced NumPy code, and for a forecaster's segments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn import nn

if TYPE_CHECKING:
    from pyrnn.export.onnx_operations import Translation, Value

OPERATORS = {"maximum": "Max", "minimum": "Min", "power": "Pow", "greater": "Greater", "equal": "Equal"}


def elementwise(translation: Translation, name: str, operands: list[nn.Tensor]) -> Value:
    graph, (full, (first, *others)) = translation.graph, translation.aligned(list(operands))
    if name == "where":
        return full._replace(name=graph.op("Where", graph.cast(first, bool), *others))
    return full._replace(name=graph.cast(graph.op(OPERATORS[name], first, *others), np.float32))


def reduce_runs(translation: Translation, x: nn.Tensor, how: str, length: int) -> Value:
    graph = translation.graph
    reductions = {
        "sum": lambda runs: graph.op("ReduceSum", runs, [-1]),
        "max": lambda runs: graph.op("ReduceMax", runs, axes=[-1]),
        "argmax": lambda runs: graph.cast(graph.op("ArgMax", runs, axis=-1), np.float32),
        "cumsum": lambda runs: graph.op("CumSum", runs, -1),
    }
    return translation.by_lines(x, length, x.width if how == "cumsum" else x.width // length, reductions[how])


def look_up(translation: Translation, x: nn.Tensor, places: nn.Tensor) -> Value:
    graph, table, value = translation.graph, translation.of(x), translation.of(places)
    operator = "Gather" if table.shared else "GatherElements"
    return value._replace(name=graph.op(operator, table.name, graph.cast(value.name, np.int64), axis=-1))


def in_segments(translation: Translation, rows: nn.Tensor, length: int) -> Value:
    op, value, count = translation.graph.op, translation.of(rows), -(-rows.width // length)
    segments = op("Reshape", op("Pad", value.name, [0, count * length - rows.width, 0, 0]), [0, count, length])
    return value._replace(name=segments, lengths=op("Expand", count, op("Shape", value.name, end=1)))


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (elementwise, reduce_runs, look_up, in_segments)
}
