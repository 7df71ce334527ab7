"""Finds the values in an ONNX graph that do not depend on its inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrnn.native import Array
from pyrnn.optional import require

STANDARD_DOMAINS = ("", "ai.onnx")

# Operators whose result holds only values of their first input.
_MOVES = {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
_MOVES |= {"Slice", "Split", "Gather", "Expand", "Tile"}
_MEASURES = {"Shape", "Size"}
# What exporters put between a stored tensor and the node that reads it.
_FOLDED = _MOVES | {"Constant", "ConstantOfShape", "Concat", "Pad", "Shape", "QuantizeLinear", "DequantizeLinear"}
_FOLDED |= {"Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "ReduceL2"}
# The evaluator lacks the earlier versions of these, which differ only in taking fewer types and shapes.
_OLDEST_EVALUATED = {"DequantizeLinear": 19}


def _value_sources(node: Any) -> list[str]:
    return list(filter(None, node.input[:1] if node.op_type in _MOVES else node.input))


class Scope:
    """The names that one graph sees: its own, and those of the graphs around it."""

    def __init__(self, graph: Any, opset: int, folder: str | None, outer: Scope | None = None) -> None:
        self.graph, self.opset, self.folder, self.outer = graph, opset, folder, outer
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._inputs = {value.name for value in graph.input}
        self._values: dict[str, Array | None] = {}

    def nodes(self) -> Iterator[tuple[Any, Scope]]:
        """Every node in order, each followed by those of its subgraphs."""
        for node in self.graph.node:
            yield node, self
            for inner in self._subgraphs(node):
                yield from inner.nodes()

    def constant(self, name: str) -> Array | None:
        """The value of `name`, or None if it is known only at run time."""
        scope = self._owner(name)
        if name not in scope._values:
            scope._values[name] = None  # which also ends a cycle
            if name in scope._stored:
                scope._values[name] = self._array(scope._stored[name])
            elif name in scope._makers:
                scope._values.update(scope._fold(scope._makers[name]))
        return scope._values[name]

    def stored_values(self, name: str) -> Iterator[Array]:
        """The values in `name` that the graph stores, even if its shape is known only at run time.

        NaN stands for values that the graph computes from stored ones, but that cannot be evaluated here.
        """
        scope = self._owner(name)
        value, node = scope.constant(name), scope._makers.get(name)
        if value is not None:
            yield value
        elif node is None or node.op_type in _MEASURES:
            return
        elif node.op_type == "ConstantOfShape":
            yield from (self._array(attribute.t) for attribute in node.attribute)
        elif node.op_type in (*_MOVES, "Concat"):
            for source in _value_sources(node):
                yield from scope.stored_values(source)
        elif not scope._follows_an_input(name):
            yield np.array(np.nan)

    def declared_size(self, name: str, axis: int) -> int | None:
        """The size of an axis, if the graph fixes it."""
        if (value := self.constant(name)) is not None:
            return int(value.shape[axis])
        graph = self._owner(name).graph
        shapes = [v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info) if v.name == name]
        return next((shape[axis].dim_value or None for shape in shapes if axis < len(shape)), None)

    def _follows_an_input(self, name: str) -> bool:
        """Whether `name` depends on the values of an input, and not just on its shape."""
        pending, seen = [(self, name)], set()
        while pending:
            scope, name = pending.pop()
            scope = scope._owner(name)
            if (scope, name) in seen or name in scope._stored:
                continue
            if name in scope._inputs:
                return True
            seen.add((scope, name))
            if (node := scope._makers.get(name)) is not None and node.op_type not in _MEASURES:
                pending += [(scope, source) for source in _value_sources(node)]
                pending += [(inner, end.name) for inner in scope._subgraphs(node) for end in inner.graph.output]
        return False

    def _subgraphs(self, node: Any) -> Iterator[Scope]:
        for attribute in node.attribute:
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield Scope(graph, self.opset, self.folder, self)

    def _owner(self, name: str) -> Scope:
        own = name in self._stored or name in self._makers or name in self._inputs
        return self if own or self.outer is None else self.outer._owner(name)

    def _fold(self, node: Any) -> dict[str, Array]:
        if node.op_type not in _FOLDED or node.domain not in STANDARD_DOMAINS:
            return {}
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return {node.output[0]: self._array(node.attribute[0].t)}
        inputs = {}
        for name in filter(None, node.input):
            if (value := self.constant(name)) is None:
                return {}
            inputs[name] = value
        helper = require("onnx.helper")
        ends = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, node.output))
        opset = max(self.opset, _OLDEST_EVALUATED.get(node.op_type, 1))
        try:
            graph = helper.make_graph([node], "fold", *ends)
            results = require("onnx.reference").ReferenceEvaluator(graph, opsets={"": opset}).run(None, inputs)
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise ValueError(f"cannot evaluate the {node.op_type} that makes {node.output[0]!r}: {error}") from None
        return dict(zip(node.output, map(np.asarray, results), strict=True))

    def _array(self, tensor: Any) -> Array:
        onnx = require("onnx")
        if tensor.data_location == onnx.TensorProto.EXTERNAL and self.folder is None:
            raise ValueError(f"the tensor {tensor.name!r} is in an external file; pass from_onnx the model's path")
        try:
            return np.asarray(onnx.numpy_helper.to_array(tensor, self.folder or ""))
        except (onnx.checker.ValidationError, OSError, ValueError, TypeError, KeyError) as error:
            raise ValueError(f"cannot read the tensor {tensor.name!r}: {error}") from None
