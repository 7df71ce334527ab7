"""ONNX nodes for images and reservoirs. An image stays a flat row between them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn import nn
from pyrnn.nn import filter_bank as rows
from pyrnn.nn.images import image_shape
from pyrnn.storage.onnx_graph import Graph

if TYPE_CHECKING:
    from pyrnn.export.onnx_operations import Translation, Value

ZERO, ONE = np.float32(0), np.float32(1)


def conv2d(translation: Translation, conv: nn.Conv2d, x: nn.Tensor) -> Value:
    weights = [parameter.data for parameter in conv.parameters()]
    return _on_images(translation, x, "Conv", *weights, auto_pad="SAME_UPPER")


def max_pool2d(translation: Translation, x: nn.Tensor, kernel_size: int) -> Value:
    return _on_images(translation, x, "MaxPool", kernel_shape=[kernel_size] * 2, strides=[kernel_size] * 2)


def _on_images(translation: Translation, x: nn.Tensor, operator: str, *weights: Any, **attributes: Any) -> Value:
    op, value = translation.graph.op, translation.of(x)
    channels_first = op("Transpose", op("Reshape", value.name, [-1, *image_shape(x, operator)]), perm=[0, 3, 1, 2])
    y = op("Transpose", op(operator, channels_first, *weights, **attributes), perm=[0, 2, 3, 1])
    return value._replace(name=op("Reshape", y, op("Concat", op("Shape", value.name, end=-1), [-1], axis=0)))


def with_changes(translation: Translation, frames: nn.Tensor, channels: int) -> Value:
    op, value = translation.graph.op, translation.of(frames)
    before = op("Concat", op("Slice", value.name, [0], [1], [1]), op("Slice", value.name, [0], [-1], [1]), axis=1)
    parts = (op("Reshape", part, [0, 0, -1, channels]) for part in (value.name, op("Sub", value.name, before)))
    return value._replace(name=op("Reshape", op("Concat", *parts, axis=-1), [0, 0, -1]))


def max_over_places(translation: Translation, x: nn.Tensor, channels: int) -> Value:
    op, value = translation.graph.op, translation.of(x)
    return value._replace(name=op("ReduceMax", op("Reshape", value.name, [0, 0, -1, channels]), axes=[2], keepdims=0))


def slopes(translation: Translation, x: nn.Tensor) -> Value:
    graph, value = translation.graph, translation.of(x)
    op, lengths = graph.op, graph.cast(graph.op("Unsqueeze", graph.op("Max", value.lengths, 1), [1, 2]), np.float32)
    steps = op("CumSum", graph.cast(translation.real_steps(value), np.float32), 1)  # from 1
    times = op("Sub", op("Div", op("Sub", op("Add", steps, steps), ONE), lengths), ONE)
    terms = translation.padded_with(value._replace(name=op("Div", op("Mul", value.name, times), lengths)), ZERO)
    return value._replace(name=op("ReduceSum", terms, [1], keepdims=0), lengths=None)


def filter_bank(translation: Translation, bank: rows.FilterBank, x: nn.Tensor) -> Value:
    """A Scan for each direction, with the arithmetic of csrc/kernels/filter_bank.hpp."""
    graph, value = translation.graph, translation.of(x)
    op, forwards = graph.op, translation.padded_with(value, ZERO)
    backwards = op("ReverseSequence", forwards, value.lengths, batch_axis=0, time_axis=1)
    real_steps = graph.cast(translation.real_steps(value), np.float32)
    halves = zip((forwards, backwards), np.hsplit(bank.table.data, 2), strict=True)
    sums = [_scan(graph, steps, real_steps, table) for steps, table in halves]
    counts, ages = (op("Concat", *pair, axis=-1) for pair in zip(*sums, strict=True))
    features = op("Flatten", op("Concat", counts, op("Div", ages, op("Max", counts, ONE)), axis=1))
    lengths = graph.cast(op("Unsqueeze", op("Max", value.lengths, 1), [1]), np.float32)
    return value._replace(name=op("Div", features, lengths), lengths=None)


def _scan(graph: Graph, steps: str, real_steps: str, table: Any) -> list[str]:
    """The counts and the ages, each (batch, thresholds, filters)."""
    op, filters = graph.op, table.shape[1]
    origin = op("MatMul", op("Slice", steps, [0], [1], [1]), table[rows.MIX])
    batch = op("Shape", steps, end=1)
    sizes = rows.MODES, rows.MODES, rows.THRESHOLDS, rows.THRESHOLDS
    zeros = [op("Expand", ZERO, op("Concat", batch, [size, filters], axis=0)) for size in sizes]
    sequences = [op("Transpose", op("Unsqueeze", part, [2]), perm=[1, 0, 2, 3]) for part in (steps, real_steps)]
    return graph.fold(partial(_step, origin, table), zeros, sequences, rank=3)[2:]


def _step(origin: str, table: Any, graph: Graph, *states_and_steps: str) -> list[str]:
    op, (real, imaginary, counts, ages, x, is_real) = graph.op, states_and_steps

    def real_part(a: Any, b: Any) -> str:
        """Of (a + i b) (real + i imaginary)."""
        return op("Sub", op("Mul", a, real), op("Mul", b, imaginary))

    change = op("Sub", op("MatMul", x, table[rows.MIX]), origin)
    turned = real_part(table[rows.POLE_IMAGINARY], -table[rows.POLE_REAL])
    real, imaginary = op("Add", real_part(table[rows.POLE_REAL], table[rows.POLE_IMAGINARY]), change), turned
    ringing = op("ReduceSum", real_part(table[rows.GAIN_REAL], table[rows.GAIN_IMAGINARY]), [1])
    response = op("Sum", ringing, op("Mul", change, table[rows.DIRECT]), op("Mul", origin, table[rows.LEVEL]))
    above = op("Clip", op("Sub", response, table[rows.THRESHOLD]), ZERO, ONE)
    counts = op("Add", counts, op("Mul", above, is_real))
    return [real, imaginary, counts, op("Add", ages, op("Mul", counts, is_real))]


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "max_pool2d": max_pool2d,
    "max_over_places": max_over_places,
    "with_changes": with_changes,
    "slopes": slopes,
    "Conv2d.forward": conv2d,
    "FilterBank.forward": filter_bank,
}
