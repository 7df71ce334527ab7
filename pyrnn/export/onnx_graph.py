"""Writes an ONNX graph, a node at a time."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrnn.config import __version__
from pyrnn.optional import require
from pyrnn.storage import PathLike, write_atomically

OPSET, IR_VERSION = 17, 8  # old enough for most runtimes
Shape = Sequence[int | str | None] | None  # None leaves it to the runtime


class Graph:
    """Values are known by name. Where a node takes one, an array or a list of integers is stored as a constant."""

    def __init__(self, scope: str = "") -> None:
        self._onnx, self._scope = require("onnx"), scope  # which keeps a body's names apart from those around it
        self._graph = self._onnx.GraphProto(name="pyrnn")

    def input(self, name: str, dtype: Any, shape: Shape) -> str:
        self._graph.input.append(self._declare(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Shape) -> None:
        self._graph.node.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._graph.output.append(self._declare(name, dtype, shape))

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.node(operator, inputs, 1, **attributes)[0]

    def node(self, operator: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[str]:
        name = f"{self._scope}{operator}_{len(self._graph.node)}"
        results = [f"{name}:{i}" for i in range(outputs)]
        sources = [value if isinstance(value, str) else self._store(value) for value in inputs]
        self._graph.node.append(self._onnx.helper.make_node(operator, sources, results, name, **attributes))
        return results

    def fold(
        self, step: Callable[..., Sequence[str]], states: Sequence[str], sequences: Sequence[str], rank: int
    ) -> list[str]:
        """The last states, all float32 with so many axes. `step(body, *states, *steps)` gives the next ones.

        The sequences have time as their first axis.
        """
        body, shape = Graph(f"{self._scope}Scan_{len(self._graph.node)}/"), [None] * rank
        given = [body.input(f"{body._scope}in_{i}", np.float32, shape) for i in range(len(states) + len(sequences))]
        for i, state in enumerate(step(body, *given)):
            body.output(f"{body._scope}out_{i}", state, np.float32, shape)
        return self.node("Scan", [*states, *sequences], len(states), body=body._graph, num_scan_inputs=len(sequences))

    def scan(self, step: Callable[[Graph, str, str], str], state: str, dtype: Any, steps: str, backwards: bool) -> str:
        """The state after each step of float32 (batch, time, ...). `step(body, state, x)` gives the next state."""
        scope = f"{self._scope}Scan_{len(self._graph.node)}/"
        body = Graph(scope)
        after = step(body, body.input(f"{scope}state", dtype, None), body.input(f"{scope}x", np.float32, None))
        for name in ("carried", "kept"):
            body.output(scope + name, after, dtype, None)
        layout = {"axes": [1], "directions": [int(backwards)]}
        attributes = {f"scan_{end}_{name}": value for end in ("input", "output") for name, value in layout.items()}
        return self.node("Scan", [state, steps], 2, body=body._graph, num_scan_inputs=1, **attributes)[1]

    def recurrence(
        self,
        step: Callable[..., Sequence[str]],
        states: Sequence[str],
        sequences: Sequence[str],
        backwards: bool = False,
    ) -> list[str]:
        """The outputs of float32 (batch, time, ...), and then the last states. `step(body, *states, *steps)` gives the
        output and then the next states."""
        body = Graph(f"{self._scope}Scan_{len(self._graph.node)}/")
        given = [body.input(f"{body._scope}in_{i}", np.float32, None) for i in range(len(states) + len(sequences))]
        output, *after = step(body, *given)
        for i, value in enumerate([*after, output]):
            body.output(f"{body._scope}out_{i}", value, np.float32, None)
        layout = {"axes": 1, "directions": int(backwards)}
        counts = {"input": len(sequences), "output": 1}
        attributes = {f"scan_{end}_{name}": [value] * counts[end] for end in counts for name, value in layout.items()}
        *last, outputs = self.node(
            "Scan",
            [*states, *sequences],
            len(states) + 1,
            body=body._graph,
            num_scan_inputs=len(sequences),
            **attributes,
        )
        return [outputs, *last]

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def save(self, path: PathLike, metadata: dict[str, Any]) -> None:
        """Each of the metadata's values is written as JSON."""
        names = Counter(each.name for each in (*self._graph.input, *self._graph.output))
        if taken := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"the graph needs the name {taken[0]!r} for itself; give that input another")
        helper = self._onnx.helper
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="pyrnn",
            producer_version=__version__,
        )
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        write_atomically(path, model.SerializeToString())

    def _store(self, value: Any) -> str:
        array = np.asarray(value, None if hasattr(value, "dtype") else np.int64)
        name = f"{self._scope}constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declare(self, name: str, dtype: Any, shape: Shape) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), shape)
