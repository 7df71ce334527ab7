"""Finds the values in an ONNX graph that do not depend on its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrnn.interop.optional import require
from pyrnn.native import Array

STANDARD_DOMAINS = ("", "ai.onnx")

# Operators whose result holds only values of their first input.
_MOVES = {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
_MOVES |= {"Slice", "Split", "Gather", "Expand", "Tile"}
# What exporters put between a stored tensor and the node that reads it.
_FOLDED = _MOVES | {"Constant", "ConstantOfShape", "Concat", "Pad", "Shape", "DequantizeLinear"}
_FOLDED |= {"Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "ReduceL2"}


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
            for attribute in node.attribute:
                for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                    yield from Scope(graph, self.opset, self.folder, self).nodes()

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

    def holds_nonzero_constant(self, name: str) -> bool:
        """Whether `name` holds stored values other than 0, even if its shape is known only at run time."""
        scope = self._owner(name)
        value, node = scope.constant(name), scope._makers.get(name)
        if value is not None or node is None:
            return value is not None and bool(value.any())
        if node.op_type == "ConstantOfShape":
            return any(self._array(attribute.t).any() for attribute in node.attribute)
        sources = node.input if node.op_type == "Concat" else node.input[:1] if node.op_type in _MOVES else []
        return any(map(scope.holds_nonzero_constant, sources))

    def declared_size(self, name: str, axis: int) -> int | None:
        """The size of an axis, if the graph fixes it."""
        if (value := self.constant(name)) is not None:
            return int(value.shape[axis])
        graph = self._owner(name).graph
        shapes = [v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info) if v.name == name]
        return next((shape[axis].dim_value or None for shape in shapes if axis < len(shape)), None)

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
        try:
            graph = helper.make_graph([node], "fold", *ends)
            results = require("onnx.reference").ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, inputs)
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
