"""ONNX nodes for each operation of a trace.

Sequences are (batch, time, features) there, with anything at all in their padding. An operation that reads across
steps overwrites the padding first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.export import onnx_signals
from pyrnn.nn.tensors import operand
from pyrnn.nn.trace import Call
from pyrnn.storage.onnx_graph import Graph
from pyrnn.storage.onnx_layers import add_layers, input_states, output_states

ZERO, LOWEST = np.float32(0), np.finfo(np.float32).min
OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}
# Rows are flat in the graph, which is all the same to these operations.
FOR_ANY_SHAPE = {"apply", "cast", "combine", "max_pool2d", "pool", "reshape", "Conv2d.forward"}


class Value(NamedTuple):
    name: str
    lengths: str | None = None  # if it holds sequences
    shared: bool = False  # it has no batch axis


class Translation:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.values: dict[nn.Tensor, Value] = {}
        self._final: tuple[Any, list[str]] | None = None

    def add(self, calls: list[Call]) -> None:
        # A lone recurrent stack gets inputs and outputs for its state, so that a runtime can feed it in pieces.
        recurrences = [call for call in calls if call.name == "recur"]
        self._exposes_state = len(recurrences) == 1 and recurrences[0].arguments["state"] is None
        self._exposes_state &= all(call.name != "with_changes" for call in calls)  # a piece would lack its last frame
        for call in calls:
            translate = TRANSLATIONS.get(call.name)
            if translate is None:
                name = {"custom": "custom_op", "total": "nn.sum or nn.mean"}.get(call.name, call.name)
                raise ValueError(f"{name} cannot be exported to ONNX")
            for tensor, value in zip(_flat(call.result), _flat(translate(self, *call.arguments.values())), strict=True):
                if tensor is not None and len(tensor.shape) > 1 and call.name not in FOR_ANY_SHAPE:
                    raise ValueError(f"{call.name} on rows of shape {tensor.shape} cannot be exported to ONNX")
                self.values[tensor] = value

    def add_final_states(self) -> None:
        if self._final:
            output_states(self.graph, *self._final)

    def of(self, tensor: nn.Tensor) -> Value:
        if tensor in self.values:
            return self.values[tensor]
        if not tensor.shared:
            raise ValueError(f"forward makes {tensor!r} from arrays of its own, which cannot be exported to ONNX")
        return Value(self.graph.op("Identity", tensor.values[0].astype(np.float32)), shared=True)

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

    def _aligned(self, tensors: list[nn.Tensor]) -> tuple[Value, list[str]]:
        """The fullest of them, and each in a form that broadcasts against it."""
        values = [self.of(tensor) for tensor in tensors]
        full = max(values, key=lambda value: (value.lengths is not None, not value.shared))
        lacks_time = [bool(full.lengths) and not (value.lengths or value.shared) for value in values]
        pairs = zip(values, lacks_time, strict=True)
        return full, [self.graph.op("Unsqueeze", value.name, [1]) if lacks else value.name for value, lacks in pairs]

    def _spread(self, name: str, over: Value, axes: int) -> str:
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
        return self._mapped(x, "Softmax")

    def columns(self, x: nn.Tensor, picked: slice) -> Value:
        return self._mapped(x, "Gather", np.arange(x.width, dtype=np.int64)[picked], axis=-1)

    def combine(self, operator: Any, left: Any, right: Any) -> Value:
        beside = left if isinstance(left, nn.Tensor) else right
        full, names = self._aligned([operand(left, beside), operand(right, beside)])
        return full._replace(name=self.graph.op(OPERATORS[operator.name], *names))

    def concat(self, parts: list[nn.Tensor]) -> Value:
        full, names = self._aligned(list(parts))
        axes = 0 if full.shared else 2 if full.lengths else 1
        return full._replace(name=self.graph.op("Concat", *(self._spread(name, full, axes) for name in names), axis=-1))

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
        rows = query.name if query.lengths else op("Unsqueeze", self._spread(query.name, key, 1), [1])
        values = self.padded_with(key, ZERO)
        scores = op("MatMul", values, op("Transpose", rows, perm=[0, 2, 1]))  # (batch, keys, queries)
        weights = op("Softmax", op("Where", self.real_steps(key), scores, LOWEST), axis=1)
        joined = op("Concat", rows, op("MatMul", op("Transpose", weights, perm=[0, 2, 1]), values), axis=-1)
        return Value(joined, query.lengths) if query.lengths else Value(op("Squeeze", joined, [1]))

    def dense(self, dense: nn.Dense, x: nn.Tensor) -> Value:
        y = self._mapped(x, "MatMul", dense.weight.data.T)
        name = y.name if dense.bias is None else self.graph.op("Add", y.name, dense.bias.data)
        return y._replace(name=self.graph.op("Tanh", name) if dense.tanh else name)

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
        return self._mapped(x, "LayerNormalization", norm.weight.data, norm.bias.data, epsilon=norm.epsilon)

    def convolution(self, conv: nn.Conv1d, x: nn.Tensor) -> Value:
        op, value = self.graph.op, self.of(x)
        channels_first = op("Transpose", self.padded_with(value, ZERO), perm=[0, 2, 1])
        weights = [parameter.data for parameter in conv.parameters()]
        pads = [conv.padding, conv.reach - conv.padding]
        y = op("Conv", channels_first, *weights, pads=pads, strides=[conv.stride], dilations=[conv.dilation])
        lengths = op("Div", op("Add", value.lengths, conv.stride - 1), conv.stride)
        return Value(op("Transpose", y, perm=[0, 2, 1]), lengths)

    def recur(self, layer: Any, x: nn.Tensor, state: Any, outputs: bool) -> tuple[Any, ...]:
        op, value, passes = self.graph.op, self.of(x), layer.num_layers * layer.directions
        if self._exposes_state:
            first = input_states(self.graph, layer)
        else:
            zeros = nn.Parameter(np.zeros(passes * layer.hidden_size))
            given = [zeros] * (1 + (layer.cell == "lstm")) if state is None else _flat(state)
            rows = (op("Reshape", self._spread(self.of(part).name, value, 1), [0, passes, -1]) for part in given)
            first = [op("Transpose", part, perm=[1, 0, 2]) for part in rows]
        assert value.lengths
        y, last = add_layers(self.graph, layer, value.name, value.lengths, first)
        self._final = (layer, last) if self._exposes_state else None
        return Value(y, value.lengths), *(Value(op("Flatten", op("Transpose", s, perm=[1, 0, 2]))) for s in last)


def _flat(nested: Any) -> list[Any]:
    if isinstance(nested, (tuple, list)) and not isinstance(nested, Value):
        return [item for part in nested for item in _flat(part)]
    return [nested]


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "apply": Translation.apply,
    "cast": Translation.unchanged,
    "columns": Translation.columns,
    "combine": Translation.combine,
    "concat": Translation.concat,
    "pool": Translation.pool,
    "recur": Translation.recur,
    "reshape": Translation.unchanged,
    "softmax_of_rows": Translation.softmax,
    "with_context": Translation.with_context,
    "Conv1d.forward": Translation.convolution,
    "Dense.forward": Translation.dense,
    "Embedding.forward": Translation.embedding,
    "LayerNorm.forward": Translation.layer_norm,
    **onnx_signals.TRANSLATIONS,
}
