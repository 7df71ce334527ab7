"""ONNX nodes for each operation of a trace.

Sequences are (batch, time, features) there, with anything at all in their padding. An operation that reads across
steps overwrites the padding first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.export import onnx_arrays, onnx_mamba, onnx_signals
from pyrnn.export.calls import flat, joined_places, own_values, refuse, sliced_places
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.onnx_layers import add_layers, input_states, output_states
from pyrnn.nn.states import ZEROS
from pyrnn.nn.tensors import operand
from pyrnn.nn.trace import Call

ZERO, LOWEST = np.float32(0), np.finfo(np.float32).min
OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}
# They read earlier steps, which only a `StateRow` could pass from one call to the next.
READ_EARLIER_STEPS = {"Conv1d.forward", "ChannelFilter.forward", "FrameConvolution.forward", "with_changes"}


class Value(NamedTuple):
    name: str
    lengths: str | None = None  # if it holds sequences
    shared: bool = False  # it has no batch axis


class StateRow:
    """All that a network remembers, as one row for each sample: the input `state` and the output `next_state`."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.width = graph, 0
        self.after: dict[str, str] = {}  # for each part, what takes its place

    def part(self, width: int) -> str:
        name = self._graph.op("Slice", "state", [self.width], [self.width + width], [1])
        self.after[name], self.width = name, self.width + width
        return name

    def close(self) -> None:
        shape: list[int | str] = ["batch", self.width]
        self._graph.input("state", np.float32, shape)
        self._graph.output("next_state", self._graph.op("Concat", *self.after.values(), axis=1), np.float32, shape)


class Translation:
    """Rows are flat in the graph, whatever their shape."""

    def __init__(self, graph: Graph, exposes_state: bool = True, state_row: StateRow | None = None) -> None:
        self.graph, self.state_row, self._exposes_state = graph, state_row, exposes_state and not state_row
        self.values: dict[nn.Tensor, Value] = {}
        self._final: tuple[Any, list[str]] | None = None

    def within(self, body: Graph, rows: dict[nn.Tensor, str]) -> Translation:
        """For the body of a scan."""
        inner = Translation(body, exposes_state=False)
        inner.values = {tensor: Value(name) for tensor, name in rows.items()}
        return inner

    def add(self, calls: list[Call]) -> None:
        self._exposes_state &= has_lone_recurrence(calls)
        for call in calls:
            translate = TRANSLATIONS.get(call.name) or refuse(call.name, "ONNX")
            self.values |= zip(flat(call.result), flat(translate(self, *call.arguments.values())), strict=True)

    def first_state(self, given: nn.Tensor | None, width: int, beside: Value) -> str:
        """A row for each sample: the given one, or else a part of the state row, or else zeros."""
        if given is not None and given is not ZEROS:
            return self.spread(self.of(given).name, beside, 1)
        if self.state_row:
            return self.state_row.part(width)
        return self.spread(self.graph.op("Identity", np.zeros(width, np.float32)), beside, 1)

    def last_state(self, first: str, last: str) -> Value:
        if self.state_row and first in self.state_row.after:
            self.state_row.after[first] = last
        return Value(last)

    def after_earlier_steps(self, x: nn.Tensor, count: int, given: nn.Tensor | None = None) -> tuple[str, Value]:
        """The sequences behind so many steps from before them; and their own last as many, as a row."""
        op, value = self.graph.op, self.of(x)
        first = self.first_state(given, count * x.width, value)
        steps = op("Concat", op("Reshape", first, [0, count, x.width]), self.padded_with(value, ZERO), axis=1)
        places = op("Add", op("Unsqueeze", value.lengths, [1, 2]), np.arange(count, dtype=np.int64)[:, None])
        return steps, self.last_state(first, op("Flatten", op("GatherND", steps, places, batch_dims=1)))

    def by_lines(self, x: nn.Tensor, length: int, width: int, translate: Callable[[str], str]) -> Value:
        """Translates each run of `length` numbers in a row, so that the row then has this `width`."""
        op, value = self.graph.op, self.of(x)
        if length == x.width:
            return value._replace(name=translate(value.name))
        shape = op("Concat", op("Shape", value.name, end=-1), [width], axis=0)
        return value._replace(name=op("Reshape", translate(op("Reshape", value.name, [-1, length])), shape))

    def take(self, x: nn.Tensor, places: Any) -> Value:
        return self._mapped(x, "Gather", np.asarray(places, np.int64), axis=-1)

    def add_final_states(self) -> None:
        if self._final:
            output_states(self.graph, *self._final)

    def of(self, tensor: nn.Tensor) -> Value:
        if tensor in self.values:
            return self.values[tensor]
        return Value(self.graph.op("Identity", own_values(tensor, "ONNX").astype(np.float32)), shared=True)

    def real_steps(self, x: Value) -> str:
        """(batch, time, 1): true within each sequence's length."""
        op = self.graph.op
        steps = op("Range", 0, op("Gather", op("Shape", x.name), 1), 1)
        return op("Less", op("Unsqueeze", steps, [1]), op("Unsqueeze", x.lengths, [1, 2]))

    def padded_with(self, x: Value, filler: Any) -> str:
        return self.graph.op("Where", self.real_steps(x), x.name, filler)

    def _mapped(self, x: nn.Tensor, operator: str, *more: Any, **attributes: Any) -> Value:
        value = self.of(x)
        return value._replace(name=self.graph.op(operator, value.name, *more, **attributes))

    def aligned(self, tensors: list[nn.Tensor]) -> tuple[Value, list[str]]:
        """The fullest of them, and each in a form that broadcasts against it."""
        values = [self.of(tensor) for tensor in tensors]
        full = max(values, key=lambda value: (value.lengths is not None, not value.shared))
        lacks_time = [bool(full.lengths) and not (value.lengths or value.shared) for value in values]
        pairs = zip(values, lacks_time, strict=True)
        return full, [self.graph.op("Unsqueeze", value.name, [1]) if lacks else value.name for value, lacks in pairs]

    def spread(self, name: str, over: Value, axes: int) -> str:
        """Repeated along the first `axes` axes of another value."""
        op = self.graph.op
        return op("Expand", name, op("Concat", op("Slice", op("Shape", over.name), [0], [axes]), [1], axis=0))

    def unchanged(self, x: nn.Tensor, _: Any) -> Value:
        return self.of(x)

    def apply(self, function: Any, x: nn.Tensor) -> Value:
        if function.name == "silu":
            return self._mapped(x, "Mul", self._mapped(x, "Sigmoid").name)
        return self._mapped(x, function.name.title())

    def softmax(self, x: nn.Tensor) -> Value:
        return self.by_lines(x, x.shape[-1] if x.shape else 1, x.width, partial(self.graph.op, "Softmax"))

    def columns(self, x: nn.Tensor, picked: slice) -> Value:
        return self.take(x, sliced_places(x, picked))

    def split(self, x: nn.Tensor, widths: list[int]) -> list[Value]:
        return [self._mapped(x, "Slice", [sum(widths[:i])], [sum(widths[: i + 1])], [-1]) for i in range(len(widths))]

    def reverse(self, x: nn.Tensor) -> Value:
        return self._mapped(x, "ReverseSequence", self.of(x).lengths, batch_axis=0, time_axis=1)

    def combine(self, operator: Any, left: Any, right: Any) -> Value:
        beside = left if isinstance(left, nn.Tensor) else right
        full, names = self.aligned([operand(left, beside), operand(right, beside)])
        return full._replace(name=self.graph.op(OPERATORS[operator.name], *names))

    def concat(self, parts: list[nn.Tensor]) -> Value:
        full, names = self.aligned(list(parts))
        axes = 0 if full.shared else 2 if full.lengths else 1
        joined = self.graph.op("Concat", *(self.spread(name, full, axes) for name in names), axis=-1)
        if len(parts[0].shape) > 1:
            joined = self.graph.op("Gather", joined, joined_places(parts).astype(np.int64), axis=-1)
        return full._replace(name=joined)

    def pool(self, x: nn.Tensor, how: str) -> Value:
        op, value = self.graph.op, self.of(x)
        lengths = op("Unsqueeze", value.lengths, [1])
        if how == "max":
            pooled = op("ReduceMax", self.padded_with(value, LOWEST), axes=[1], keepdims=0)
        elif how == "last":
            pooled = op("GatherND", value.name, op("Max", op("Sub", lengths, 1), 0), batch_dims=1)
        else:
            pooled = op("ReduceSum", self.padded_with(value, ZERO), [1], keepdims=0)
            count = self.graph.cast(lengths, np.float32)
            pooled = pooled if how == "sum" else op("Div", pooled, count if how == "mean" else op("Sqrt", count))
        return Value(op("Where", op("Greater", lengths, 0), pooled, ZERO))

    def with_context(self, queries: nn.Tensor, keys: nn.Tensor, owners: None) -> Value:
        op, query, key = self.graph.op, self.of(queries), self.of(keys)
        rows = query.name if query.lengths else op("Unsqueeze", self.spread(query.name, key, 1), [1])
        values = self.padded_with(key, ZERO)
        scores = op("MatMul", values, op("Transpose", rows, perm=[0, 2, 1]))  # (batch, keys, queries)
        weights = op("Softmax", op("Where", self.real_steps(key), scores, LOWEST), axis=1)
        joined = op("Concat", rows, op("MatMul", op("Transpose", weights, perm=[0, 2, 1]), values), axis=-1)
        return Value(joined, query.lengths) if query.lengths else Value(op("Squeeze", joined, [1]))

    def dense(self, dense: nn.Dense, x: nn.Tensor) -> Value:
        def multiply(lines: str) -> str:
            y = self.graph.op("MatMul", lines, dense.weight.data.T.astype(np.float32))
            y = y if dense.bias is None else self.graph.op("Add", y, dense.bias.data)
            return self.graph.op("Tanh", y) if dense.tanh else y

        return self.by_lines(x, dense.inputs, x.width // dense.inputs * dense.outputs, multiply)

    def embedding(self, embedding: nn.Embedding, ids: nn.Tensor) -> Value:
        value, table = self.of(ids), embedding.weight.data
        rows = self.graph.op("Gather", np.concatenate([table, np.zeros_like(table[:1])]), value.name)  # id -1 is none
        op, summed = self.graph.op, self.graph.op("ReduceSum", rows, [-2], keepdims=0)
        if embedding.balanced:
            counts = op("ReduceSum", self.graph.cast(op("GreaterOrEqual", value.name, 0), np.float32), [-1])
            summed = op(
                "Mul", summed, op("Div", np.float32(embedding.balanced), op("Sqrt", op("Max", counts, np.float32(1))))
            )
        return value._replace(name=summed)

    def layer_norm(self, norm: nn.LayerNorm, x: nn.Tensor) -> Value:
        def normalize(lines: str) -> str:
            return self.graph.op("LayerNormalization", lines, norm.weight.data, norm.bias.data, epsilon=norm.epsilon)

        return self.by_lines(x, norm.width, x.width, normalize)

    def convolution(self, conv: nn.Conv1d, x: nn.Tensor) -> Value:
        op, value = self.graph.op, self.of(x)
        if self.state_row and conv.reach:
            steps, pads = self.after_earlier_steps(x, conv.reach)[0], [0, 0]
        else:
            steps, pads = self.padded_with(value, ZERO), [conv.padding, conv.reach - conv.padding]
        channels_first = op("Transpose", steps, perm=[0, 2, 1])
        weights = [parameter.data for parameter in conv.parameters()]
        y = op("Conv", channels_first, *weights, pads=pads, strides=[conv.stride], dilations=[conv.dilation])
        lengths = op("Div", op("Add", value.lengths, conv.stride - 1), conv.stride)
        return Value(op("Transpose", y, perm=[0, 2, 1]), lengths)

    def recur(self, layer: Any, x: nn.Tensor, state: Any, outputs: bool) -> tuple[Any, ...]:
        op, value, passes = self.graph.op, self.of(x), layer.num_layers * layer.directions
        rows = []
        if self._exposes_state:
            first = input_states(self.graph, layer)
        else:
            given = zip([None, None] if state is None else flat(state), layer.state_sizes, strict=False)
            rows = [self.first_state(part, passes * size, value) for part, size in given]
            first = [op("Transpose", op("Reshape", row, [0, passes, -1]), perm=[1, 0, 2]) for row in rows]
        y, last = add_layers(self, layer, value, first)
        self._final = (layer, last) if self._exposes_state else None
        last_rows = [op("Flatten", op("Transpose", part, perm=[1, 0, 2])) for part in last]
        return Value(y, value.lengths), *map(self.last_state, rows or last_rows, last_rows, strict=False)


def has_lone_recurrence(calls: list[Call]) -> bool:
    """Then its state can be the graph's `h0` and `c0`, so that a runtime can feed it in pieces."""
    recurrences = [call for call in calls if call.name == "recur"]
    is_alone = len(recurrences) == 1 and READ_EARLIER_STEPS.isdisjoint(call.name for call in calls)
    return is_alone and recurrences[0].arguments["state"] is None


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "apply": Translation.apply,
    "cast": Translation.unchanged,
    "columns": Translation.columns,
    "combine": Translation.combine,
    "concat": Translation.concat,
    "pool": Translation.pool,
    "recur": Translation.recur,
    "reshape": Translation.unchanged,
    "reverse": Translation.reverse,
    "split": Translation.split,
    "take": Translation.take,
    "softmax_of_rows": Translation.softmax,
    "with_context": Translation.with_context,
    "Conv1d.forward": Translation.convolution,
    "Dense.forward": Translation.dense,
    "Embedding.forward": Translation.embedding,
    "LayerNorm.forward": Translation.layer_norm,
    **onnx_arrays.TRANSLATIONS,
    **onnx_mamba.TRANSLATIONS,
    **onnx_signals.TRANSLATIONS,
}
