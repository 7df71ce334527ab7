"""ONNX nodes for images, recordings and reservoirs. An image stays a flat row between them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn import nn
from pyrnn.export.calls import refuse
from pyrnn.export.onnx_graph import Graph
from pyrnn.nn import filter_bank as rows
from pyrnn.nn.images import image_shape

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


def frame_convolution(translation: Translation, conv: Any, x: nn.Tensor) -> Value:
    op, value, (frames, bands) = translation.graph.op, translation.of(x), conv.kernel
    picture = op("Reshape", translation.padded_with(value, ZERO), [0, 0, conv.bands, conv.inputs])
    weight = conv.weight.data.reshape(conv.outputs, frames, bands, conv.inputs).transpose(0, 3, 1, 2)
    pads = [-conv.first_frame, bands // 2, frames - 1 + conv.first_frame, bands // 2]
    y = op("Conv", op("Transpose", picture, perm=[0, 3, 1, 2]), weight, conv.bias.data, pads=pads, strides=conv.stride)
    rows = op("Reshape", op("Transpose", op("Relu", y), perm=[0, 2, 3, 1]), [0, 0, -1])
    return value._replace(
        name=rows, lengths=op("Div", op("Add", value.lengths, conv.stride.frames - 1), conv.stride.frames)
    )


def whole_windows(translation: Translation, x: nn.Tensor, how: str, size: int, stride: int, is_padded: bool) -> Value:
    """Keras pads by an amount that depends on each sequence's length, which no ONNX node does."""
    if is_padded:
        refuse('padding="same" with a stride or in pooling', "ONNX")
    op, value = translation.graph.op, translation.of(x)
    lengths = op("Div", op("Max", op("Add", value.lengths, stride - size), 0), stride)
    if how == "last":
        return value._replace(name=op("Slice", value.name, [size - 1], [2**62], [1], [stride]), lengths=lengths)
    channels_first = op("Transpose", value.name, perm=[0, 2, 1])
    pooled = op("MaxPool" if how == "max" else "AveragePool", channels_first, kernel_shape=[size], strides=[stride])
    return value._replace(name=op("Transpose", pooled, perm=[0, 2, 1]), lengths=lengths)


def flatten_steps(translation: Translation, x: nn.Tensor, steps: int) -> Value:
    value = translation.of(x)
    return value._replace(name=translation.graph.op("Reshape", value.name, [0, steps * x.width]), lengths=None)


def repeat_vector(translation: Translation, x: nn.Tensor, steps: int) -> Value:
    op, value = translation.graph.op, translation.of(x)
    repeated = op("Expand", op("Unsqueeze", value.name, [1]), [1, steps, 1])
    return value._replace(name=repeated, lengths=op("Expand", steps, op("Shape", value.name, end=1)))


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
    "flatten_steps": flatten_steps,
    "repeat_vector": repeat_vector,
    "pool_windows": whole_windows,
    "FrameConvolution.forward": frame_convolution,
    "Conv2d.forward": conv2d,
    "FilterBank.forward": filter_bank,
}
