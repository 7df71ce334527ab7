"""Layers and models to ONNX. docs/interop.md lists the graphs' inputs, outputs and metadata."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import LINEAR_REACH, Scaler
from pyrnn.data.tokens import RESERVED
from pyrnn.interop.conversion import ONNX_GATES, OUR_GATES, reorder
from pyrnn.interop.onnx_graph import Graph
from pyrnn.layers import GRU, LSTM, RNN, Layer
from pyrnn.layers.recurrent import SUFFIXES
from pyrnn.native import Array
from pyrnn.network.base import Network
from pyrnn.network.heads import Classes, Flags, Numbers
from pyrnn.network.readers import Summarizer, Tagger
from pyrnn.storage import PathLike

_STEPS = ("batch", "time")
_ZERO = np.float32(0)


def export_layer(layer: Layer, path: PathLike) -> None:
    graph = Graph()
    x = graph.input("x", np.float32, [*_STEPS, layer.input_size])
    y, states = _add_layers(graph, layer, x)
    graph.output("y", y, np.float32, [*_STEPS, layer.output_size])
    _output_states(graph, layer, states)
    graph.save(path, {})


def export_model(network: Network, path: PathLike) -> None:
    """Writes the fitted network of a `ManyToOne` or a `ManyToMany`."""
    head, per_step = network.head, isinstance(network, Tagger)
    if not isinstance(network, (Summarizer, Tagger)) or not isinstance(head, (Classes, Flags, Numbers)):
        raise TypeError("only ManyToOne and ManyToMany models, and layers, can be exported to ONNX")
    graph = Graph()
    if isinstance(network.inputs, Scaler):
        x, metadata = _add_scaling(graph, network.inputs)
    else:
        x, metadata = _add_embedding(graph, network.inputs, network.parts["embedding"].weights["weight"])
    y, states = _add_layers(graph, network.layers, x)
    features = y if per_step else _add_pooling(graph, network.options.pooling, y, states["h"][-1])
    dense = network.dense.weights
    outputs = graph.op("Add", graph.op("MatMul", features, dense["weight"].T), dense["bias"])

    dtype: type[np.floating[Any]]
    if isinstance(head, Numbers):
        name, dtype = "predictions", np.float64
        scaled = graph.op("Mul", graph.cast(outputs, dtype), np.array(head.scaler.scale))
        result = graph.op("Add", scaled, np.array(head.scaler.mean))
        metadata |= {"task": "regression", "target_shape": head.scaler.shape, "target_columns": head.columns}
    else:
        name, dtype, exclusive = "probabilities", np.float32, isinstance(head, Classes)
        result = graph.op("Softmax" if exclusive else "Sigmoid", outputs)
        metadata |= {"task": "classification" if exclusive else "multilabel", "classes": head.labels}
    if per_step:
        result = graph.op("Where", _real_steps(graph, y), result, dtype(0))
    graph.output(name, result, dtype, [*_STEPS[: 1 + per_step], head.size])
    _output_states(graph, network.layers, states)
    graph.save(path, metadata)


def _add_scaling(graph: Graph, scaler: Scaler) -> tuple[str, dict[str, Any]]:
    x = graph.input("x", np.float64, [*_STEPS, scaler.width])
    scaled = graph.op("Mul", graph.op("Sub", x, np.array(scaler.mean)), 1 / np.array(scaler.scale))
    if scaler.closeups:
        features, mean, scale = np.array(scaler.closeups).T
        close = graph.op("Div", graph.op("Sub", graph.op("Gather", x, features.astype(np.int64), axis=2), mean), scale)
        within = graph.op("Min", graph.op("Max", close, np.float64(-LINEAR_REACH)), np.float64(LINEAR_REACH))
        beyond = graph.op("Log", graph.op("Add", graph.op("Abs", graph.op("Sub", close, within)), np.float64(1)))
        close = graph.op("Add", within, graph.op("Mul", graph.op("Sign", close), beyond))
        scaled = graph.op("Concat", scaled, close, axis=2)
    return graph.cast(scaled, np.float32), {"step_shape": scaler.shape, "columns": scaler.columns}


def _add_embedding(graph: Graph, lexicon: Lexicon, table: Array) -> tuple[str, dict[str, Any]]:
    ids = graph.input("ids", np.int64, [*_STEPS, 1 + len(lexicon.parts)] if lexicon.parts else _STEPS)
    x = graph.op("Gather", np.concatenate([table, np.zeros_like(table[:1])]), ids)  # so that id -1 adds nothing
    first, parts = len(lexicon.words), []
    for part in lexicon.parts:
        parts.append({spelling: i for i, spelling in enumerate(part.tokens, first)})
        first += len(part.tokens)
    metadata = {
        "tokenizer": lexicon.tokenizer,
        "columns": lexicon.columns,
        "vocabulary": [None] * RESERVED + lexicon.words.tokens,  # a list, because JSON's keys cannot be integers
        "subwords": lexicon.subwords,
        "subword_ids": parts,
    }
    return (graph.op("ReduceSum", x, [2], keepdims=0) if parts else x), metadata


def _add_layers(graph: Graph, layer: Layer, x: str) -> tuple[str, dict[str, list[str]]]:
    """Adds the inputs lengths, h0 and c0, and a node for each layer. Returns y, and each layer's final h and c."""
    if layer.proj_size:
        raise ValueError(f"proj_size={layer.proj_size} cannot be exported: ONNX's LSTM has no projection")
    if layer.precision != "float32":
        raise ValueError(
            f"precision={layer.precision!r} cannot be exported: ONNX Runtime's recurrent nodes would not compute in "
            "it; export with_precision('float32')"
        )
    lengths = graph.cast(graph.input("lengths", np.int64, ["batch"]), np.int32)
    empty = graph.op("Unsqueeze", graph.op("Equal", lengths, np.int32(0)), [1])
    finals: dict[str, list[str]] = {name: [] for name in ("hc" if layer.cell == "lstm" else "h")}
    states = [graph.input(f"{name}0", np.float32, _state_shape(layer)) for name in finals]
    x = graph.op("Transpose", x, perm=[1, 0, 2])  # ONNX Runtime refuses layout=1
    for i in range(layer.num_layers):
        initial = [graph.op("Slice", s, [i * layer.directions], [(i + 1) * layer.directions], [0]) for s in states]
        w, r, b, *peepholes = _weights(layer, i)
        inputs = x, w, r, b, lengths, *initial, *peepholes
        y, *final = graph.node(layer.cell.upper(), inputs, 1 + len(states), **_attributes(layer))
        x = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, layer.output_size])
        for parts, before, after in zip(finals.values(), initial, final, strict=True):
            parts.append(graph.op("Where", empty, before, after))  # ONNX Runtime zeroes an empty sequence's state
    return graph.op("Transpose", x, perm=[1, 0, 2]), finals


def _weights(layer: Layer, index: int) -> list[Any]:
    """ONNX's W, R and B, and P if there is one."""

    def stacked(name: str, kind: str = layer.cell) -> Array:
        arrays = [layer.weights[f"{name}_l{index}{suffix}"] for suffix in SUFFIXES[: layer.directions]]
        return np.stack([reorder(array, OUR_GATES[kind], ONNX_GATES[kind]) for array in arrays])

    bias = np.hstack([stacked("bias_ih"), stacked("bias_hh")]) if layer.bias else ""
    peepholes = [stacked("weight_peephole", "peephole")] if isinstance(layer, LSTM) and layer.peephole else []
    return [stacked("weight_ih"), stacked("weight_hh"), bias, *peepholes]


def _attributes(layer: Layer) -> dict[str, Any]:
    direction = "bidirectional" if layer.bidirectional else "reverse" if layer.reverse else "forward"
    attributes: dict[str, Any] = {"hidden_size": layer.hidden_size, "direction": direction}
    if isinstance(layer, GRU):
        attributes["linear_before_reset"] = int(layer.reset_after)
    if isinstance(layer, RNN):
        identity = {"activations": "Affine", "activation_alpha": 1.0, "activation_beta": 0.0}
        each = identity if layer.activation == "identity" else {"activations": layer.activation.title()}
        attributes |= {name: [value] * layer.directions for name, value in each.items()}
    return attributes


def _state_shape(layer: Layer) -> list[int | str]:
    return [layer.num_layers * layer.directions, "batch", layer.hidden_size]


def _output_states(graph: Graph, layer: Layer, states: dict[str, list[str]]) -> None:
    for name, parts in states.items():
        graph.output(name, graph.op("Concat", *parts, axis=0), np.float32, _state_shape(layer))


def _add_pooling(graph: Graph, pooling: str, y: str, top_h: str) -> str:
    if pooling == "last":
        return graph.op("Flatten", graph.op("Transpose", top_h, perm=[1, 0, 2]))
    lengths = graph.cast(graph.op("Unsqueeze", "lengths", [1]), np.float32)
    if pooling == "mean":  # y is zero on padding
        return graph.op("Div", graph.op("ReduceSum", y, [1], keepdims=0), graph.op("Max", lengths, np.float32(1)))
    masked = graph.op("Where", _real_steps(graph, y), y, np.float32(-np.inf))
    highest = graph.op("ReduceMax", masked, axes=[1], keepdims=0)
    return graph.op("Where", graph.op("Greater", lengths, _ZERO), highest, _ZERO)


def _real_steps(graph: Graph, y: str) -> str:
    """(B, T, 1): true within each sequence's length."""
    steps = graph.op("Range", 0, graph.op("Gather", graph.op("Shape", y), 1), 1)
    return graph.op("Less", graph.op("Unsqueeze", steps, [1]), graph.op("Unsqueeze", "lengths", [1, 2]))
