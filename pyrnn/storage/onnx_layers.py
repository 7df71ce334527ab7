"""Recurrent layers as ONNX's own nodes. It reads a layer's attributes, and does not depend on its class."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyrnn.native import Array
from pyrnn.storage import PathLike
from pyrnn.storage.gates import ONNX_GATES, OUR_GATES, SUFFIXES, reorder
from pyrnn.storage.onnx_graph import Graph

Layer = Any
STEPS = ("batch", "time")


def export_layer(layer: Layer, path: PathLike) -> None:
    graph = Graph()
    x, lengths = graph.input("x", np.float32, [*STEPS, layer.input_size]), graph.input("lengths", np.int64, ["batch"])
    y, states = add_layers(graph, layer, x, lengths, input_states(graph, layer))
    graph.output("y", y, np.float32, [*STEPS, layer.output_size])
    output_states(graph, layer, states)
    graph.save(path, {})


def input_states(graph: Graph, layer: Layer) -> list[str]:
    return [graph.input(name, np.float32, _state_shape(layer)) for name in ("h0", "c0")[: 1 + (layer.cell == "lstm")]]


def output_states(graph: Graph, layer: Layer, states: list[str]) -> None:
    for name, state in zip("hc", states, strict=False):
        graph.output(name, state, np.float32, _state_shape(layer))


def add_layers(graph: Graph, layer: Layer, x: str, lengths: str, states: list[str]) -> tuple[str, list[str]]:
    """Adds a node for each layer. Returns y and the final h and c, which like the first are (L*D, B, H)."""
    if layer.proj_size:
        raise ValueError(f"proj_size={layer.proj_size} cannot be exported: ONNX's LSTM has no projection")
    if layer.layer_norm or layer.cell == "mingru":
        raise ValueError(f"{layer!r} cannot be exported: ONNX has no such node")
    if layer.precision != "float32":
        raise ValueError(
            f"precision={layer.precision!r} cannot be exported: ONNX Runtime's recurrent nodes would not compute in "
            "it; export with_precision('float32')"
        )
    lengths = graph.cast(lengths, np.int32)
    empty = graph.op("Unsqueeze", graph.op("Equal", lengths, np.int32(0)), [1])
    finals: list[list[str]] = [[] for _ in states]
    x = graph.op("Transpose", x, perm=[1, 0, 2])  # ONNX Runtime refuses layout=1
    for i in range(layer.num_layers):
        initial = [graph.op("Slice", s, [i * layer.directions], [(i + 1) * layer.directions], [0]) for s in states]
        w, r, b, *peepholes = _weights(layer, i)
        inputs = x, w, r, b, lengths, *initial, *peepholes
        y, *final = graph.node(layer.cell.upper(), inputs, 1 + len(states), **_attributes(layer))
        x = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, layer.output_size])
        for parts, before, after in zip(finals, initial, final, strict=True):
            parts.append(graph.op("Where", empty, before, after))  # ONNX Runtime zeroes an empty sequence's state
    return graph.op("Transpose", x, perm=[1, 0, 2]), [graph.op("Concat", *parts, axis=0) for parts in finals]


def _weights(layer: Layer, index: int) -> list[Any]:
    """ONNX's W, R and B, and P if there is one."""

    def stacked(name: str, kind: str = layer.cell) -> Array:
        arrays = [layer.weights[f"{name}_l{index}{suffix}"] for suffix in SUFFIXES[: layer.directions]]
        return np.stack([reorder(array, OUR_GATES[kind], ONNX_GATES[kind]) for array in arrays])

    bias = np.hstack([stacked("bias_ih"), stacked("bias_hh")]) if layer.bias else ""
    peepholes = [stacked("weight_peephole", "peephole")] if layer.cell == "lstm" and layer.peephole else []
    return [stacked("weight_ih"), stacked("weight_hh"), bias, *peepholes]


def _attributes(layer: Layer) -> dict[str, Any]:
    direction = "bidirectional" if layer.bidirectional else "reverse" if layer.reverse else "forward"
    attributes: dict[str, Any] = {"hidden_size": layer.hidden_size, "direction": direction}
    if layer.cell == "gru":
        attributes["linear_before_reset"] = int(layer.reset_after)
    if layer.cell == "rnn":
        identity = {"activations": "Affine", "activation_alpha": 1.0, "activation_beta": 0.0}
        each = identity if layer.activation == "identity" else {"activations": layer.activation.title()}
        attributes |= {name: [value] * layer.directions for name, value in each.items()}
    return attributes


def _state_shape(layer: Layer) -> list[int | str]:
    return [layer.num_layers * layer.directions, "batch", layer.hidden_size]
