"""Recurrent layers as ONNX's own nodes, and as scans where it has none."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn.export.calls import traced
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.unfused import Cell, rows_of_zeros
from pyrnn.native import Array
from pyrnn.nn.recurrent.cells import GATE_SLOPES
from pyrnn.storage.gates import ONNX_GATES, OUR_GATES, SUFFIXES, reorder

if TYPE_CHECKING:
    from pyrnn.export.onnx_operations import Translation, Value

Layer = Any


def input_states(graph: Graph, layer: Layer) -> list[str]:
    return [graph.input(f"{name}0", np.float32, shape) for name, shape in _state_shapes(layer).items()]


def output_states(graph: Graph, layer: Layer, states: list[str]) -> None:
    for (name, shape), state in zip(_state_shapes(layer).items(), states, strict=True):
        graph.output(name, state, np.float32, shape)


def add_layers(translation: Translation, layer: Layer, x: Value, states: list[str]) -> tuple[str, list[str]]:
    """Returns y and the final h and c, which like the first are (L*D, B, H)."""
    assert x.lengths
    if layer.proj_size or layer.layer_norm or layer.cell == "mingru":
        return _add_scans(translation, layer, x, states)
    return _add_nodes(translation.graph, layer, x.name, x.lengths, states)


def _add_scans(translation: Translation, layer: Layer, x: Value, states: list[str]) -> tuple[str, list[str]]:
    graph, y, finals = translation.graph, x.name, []
    real_steps = graph.cast(translation.real_steps(x), np.float32)
    for index in range(layer.num_layers):
        outputs = []
        for direction in range(layer.directions):
            cell = Cell(layer, index, direction)
            first = [graph.op("Gather", state, index * layer.directions + direction) for state in states]
            output, *last = graph.recurrence(partial(_step, translation, cell), first, [y, real_steps], cell.backwards)
            outputs.append(output)
            finals.append([graph.op("Unsqueeze", part, [0]) for part in last])
        y = graph.op("Concat", *outputs, axis=-1)
    y = translation.padded_with(x._replace(name=y), np.float32(0))
    return y, [graph.op("Concat", *parts, axis=0) for parts in zip(*finals, strict=True)]


def _step(outer: Translation, cell: Cell, body: Graph, *states_and_step: str) -> list[str]:
    """Padding leaves the state as it is."""
    *states, x, is_real = states_and_step
    tensors = rows_of_zeros(cell.weights["weight_ih"].shape[1], *cell.layer.state_sizes)
    calls, results = traced(cell, *tensors)
    translation = outer.within(body, dict(zip(tensors, [x, *states], strict=True)))
    translation.add(calls)
    pairs = zip(results, states, strict=True)
    after = [body.op("Where", body.cast(is_real, bool), translation.of(new).name, old) for new, old in pairs]
    return [after[0], *after]


def _add_nodes(graph: Graph, layer: Layer, x: str, lengths: str, states: list[str]) -> tuple[str, list[str]]:
    lengths = graph.cast(lengths, np.int32)
    empty = graph.op("Unsqueeze", graph.op("Equal", lengths, np.int32(0)), [1])
    finals: list[list[str]] = [[] for _ in states]
    x = graph.op("Transpose", x, perm=[1, 0, 2])  # ONNX Runtime refuses layout=1
    for i in range(layer.num_layers):
        initial = [graph.op("Slice", s, [i * layer.directions], [(i + 1) * layer.directions], [0]) for s in states]
        w, r, b, *peepholes = node_weights(layer, i)
        inputs = x, w, r, b, lengths, *initial, *peepholes
        y, *final = graph.node(layer.cell.upper(), inputs, 1 + len(states), **node_attributes(layer))
        x = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, layer.output_size])
        for parts, before, after in zip(finals, initial, final, strict=True):
            parts.append(graph.op("Where", empty, before, after))  # ONNX Runtime zeroes an empty sequence's state
    return graph.op("Transpose", x, perm=[1, 0, 2]), [graph.op("Concat", *parts, axis=0) for parts in finals]


def node_weights(layer: Layer, index: int) -> list[Any]:
    """ONNX's W, R and B, and P if there is one."""

    def stacked(name: str, kind: str = layer.cell) -> Array:
        arrays = [layer.weights[f"{name}_l{index}{suffix}"] for suffix in SUFFIXES[: layer.directions]]
        return np.stack([reorder(array, OUR_GATES[kind], ONNX_GATES[kind]) for array in arrays])

    bias = np.hstack([stacked("bias_ih"), stacked("bias_hh")]) if layer.bias else ""
    peepholes = [stacked("weight_peephole", "peephole")] if layer.cell == "lstm" and layer.peephole else []
    return [stacked("weight_ih"), stacked("weight_hh"), bias, *peepholes]


def node_attributes(layer: Layer) -> dict[str, Any]:
    direction = "bidirectional" if layer.bidirectional else "reverse" if layer.reverse else "forward"
    attributes: dict[str, Any] = {"hidden_size": layer.hidden_size, "direction": direction}
    if layer.cell == "gru":
        attributes["linear_before_reset"] = int(layer.reset_after)
    functions = [layer.activation] * (2 if layer.cell == "lstm" else 1)
    functions = ([] if layer.cell == "rnn" else [layer.recurrent_activation]) + functions
    if layer.cell == "rnn" or (layer.activation, layer.recurrent_activation) != ("tanh", "sigmoid"):
        names, *coefficients = zip(*map(_activation, functions * layer.directions), strict=True)
        attributes["activations"] = names
        for name, values in zip(("activation_alpha", "activation_beta"), coefficients, strict=True):
            if given := [value for value in values if value is not None]:  # only the functions that have them take one
                attributes[name] = given
    return attributes


def _activation(name: str) -> tuple[str, float | None, float | None]:
    if GATE_SLOPES.get(name):
        return "HardSigmoid", GATE_SLOPES[name], 0.5
    return ("Affine", 1.0, 0.0) if name == "identity" else (name.title(), None, None)


def _state_shapes(layer: Layer) -> dict[str, list[int | str]]:
    sizes = zip("hc", layer.state_sizes, strict=False)
    return {name: [layer.num_layers * layer.directions, "batch", size] for name, size in sizes}
