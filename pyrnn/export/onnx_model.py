"""A fitted model to ONNX: its inputs' scaling, its network's trace, and its head."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import LINEAR_REACH, Scaler
from pyrnn.data.tokens import RESERVED
from pyrnn.export.onnx_crf import CrfNodes
from pyrnn.export.onnx_operations import Translation, Value
from pyrnn.heads import Classes, Numbers
from pyrnn.heads.tags import CrfLayer
from pyrnn.inputs import SEQUENCES, UNNAMED
from pyrnn.inputs.codecs import vectors_of
from pyrnn.nn.tape import untaped
from pyrnn.nn.trace import Call, tracing
from pyrnn.predictor import Predictor
from pyrnn.storage import PathLike
from pyrnn.storage.onnx_graph import Graph


def export_model(predictor: Predictor, path: PathLike) -> None:
    if predictor.options.precision != "float32":
        raise ValueError(
            f"precision={predictor.options.precision!r} cannot be exported: ONNX Runtime's recurrent nodes would not "
            "compute in it; export with_precision('float32')"
        )
    calls: list[Call] = []
    example, graph, described = predictor.example(), Graph(), {}
    with untaped(), tracing(calls):
        outputs = predictor.dense(predictor.network.forward(example))
    translation = Translation(graph)
    for name in predictor.inputs.kinds:
        value, described[name] = _add_input(graph, predictor, name)
        translation.values[example[name]] = value
        if (own := vectors_of(name)) in example:
            ids = graph.input(own, np.int64, ["batch", f"{name}_time" if name else "time"])
            translation.values[example[own]] = value._replace(name=graph.op("Unsqueeze", ids, [-1]))
    translation.add(calls)
    metadata = described.get(UNNAMED, {"inputs": described})
    layer, logits = predictor.dense, translation.values[outputs]
    crf = CrfNodes(translation, layer.crf, logits) if isinstance(layer, CrfLayer) else None
    metadata |= _add_head(translation, predictor.head, logits, crf)
    translation.add_final_states()
    if crf:  # last, so that the other outputs have the places that they have without a CRF
        graph.output("path", crf.best_path(), np.int64, ["batch", "time"])
    graph.save(path, metadata)


def _add_input(graph: Graph, predictor: Predictor, name: str) -> tuple[Value, dict[str, Any]]:
    codec, has_steps = predictor.inputs.codecs[name], predictor.inputs.kinds[name] in SEQUENCES
    axes = ["batch", f"{name}_time" if name else "time"] if has_steps else ["batch"]
    if isinstance(codec, Scaler):
        x, metadata = _add_scaling(graph, codec, graph.input(name or "x", np.float64, [*axes, codec.width]))
    else:
        width = f"{name}_ngrams".lstrip("_") if codec.subwords == "ngrams" else 1 + len(codec.parts)
        x = graph.input(name or "ids", np.int64, [*axes, width] if codec.parts else axes)
        x, metadata = x if codec.parts else graph.op("Unsqueeze", x, [-1]), _describe(codec)
    lengths = graph.input(f"{name}_lengths" if name else "lengths", np.int64, ["batch"]) if has_steps else None
    return Value(x, lengths), metadata


def _add_scaling(graph: Graph, scaler: Scaler, x: str) -> tuple[str, dict[str, Any]]:
    """As `Scaled.take` does it."""
    parts = [graph.op("Mul", graph.op("Sub", x, np.array(scaler.mean)), scaler.factors)]
    if scaler.moves_channels:
        parts = [graph.op("Gather", parts[0], scaler.pixel_order.ravel().astype(np.int64), axis=-1)]
    if scaler.closeups:
        features, mean, scale = np.array(scaler.closeups).T
        close = graph.op("Div", graph.op("Sub", graph.op("Gather", x, features.astype(np.int64), axis=-1), mean), scale)
        within = graph.op("Min", graph.op("Max", close, np.float64(-LINEAR_REACH)), np.float64(LINEAR_REACH))
        beyond = graph.op("Log", graph.op("Add", graph.op("Abs", graph.op("Sub", close, within)), np.float64(1)))
        parts.append(graph.op("Add", within, graph.op("Mul", graph.op("Sign", close), beyond)))
    parts = [graph.cast(part, np.float32) for part in parts]
    if scaler.indicates:
        flags = graph.cast(graph.op("IsNaN", parts[0]), np.float32)
        parts = [*(graph.op("Where", graph.op("IsNaN", part), np.float32(0), part) for part in parts), flags]
    for feature, known in scaler.categories:
        places = graph.cast(graph.op("Gather", x, [feature], axis=-1), np.float32)
        parts.append(graph.cast(graph.op("Equal", places, np.arange(len(known), dtype=np.float32)), np.float32))
    metadata = {"step_shape": scaler.shape, "columns": scaler.columns}
    if scaler.categories:
        metadata["categories"] = dict(
            zip(scaler.category_columns, (known for _, known in scaler.categories), strict=True)
        )  # type: ignore[assignment]
    return graph.op("Concat", *parts, axis=-1), metadata


def _describe(lexicon: Lexicon) -> dict[str, Any]:
    described: dict[str, Any] = {
        "tokenizer": lexicon.tokenizer,
        "columns": lexicon.columns,
        "subwords": lexicon.subwords,
    }
    if lexicon.pretrained:
        described["vector_words"] = lexicon.pretrained.tokens
    if lexicon.subwords == "ngrams":
        return described | {"ngram_ids": lexicon.tables[0]}
    # The vocabulary is a list, because JSON's keys cannot be integers.
    return described | {"vocabulary": [None] * RESERVED + lexicon.words.tokens, "subword_ids": lexicon.tables}


def _add_head(translation: Translation, head: Any, outputs: Value, crf: CrfNodes | None) -> dict[str, Any]:
    graph, size = translation.graph, head.size
    dtype: type[np.floating[Any]]
    metadata: dict[str, Any]
    if isinstance(head, Numbers):
        name, dtype = "predictions", np.float64
        scaled = graph.op("Mul", graph.cast(outputs.name, dtype), head.repeated(np.array(head.scaler.scale)))
        result = graph.op("Add", scaled, head.repeated(np.array(head.scaler.mean)))
        metadata = {"task": "regression", "target_shape": head.scaler.shape, "target_columns": head.columns}
        if head.quantiles:
            result, size = _ordered_quantiles(graph, head, result), head.size - head.scaler.width
            metadata["quantiles"] = head.quantiles
    else:
        name, dtype, exclusive = "probabilities", np.float32, isinstance(head, Classes)
        result = crf.marginals() if crf else graph.op("Softmax" if exclusive else "Sigmoid", outputs.name)
        metadata = {"task": "classification" if exclusive else "multilabel", "classes": head.labels}
    if outputs.lengths:
        result = translation.padded_with(Value(result, outputs.lengths), dtype(0))
    graph.output(name, result, dtype, ["batch", "time", size] if outputs.lengths else ["batch", size])
    return metadata


def _ordered_quantiles(graph: Graph, head: Numbers, outputs: str) -> str:
    """As `Numbers.restore` gives them, in a flat row: each target's quantiles lie side by side."""
    places = np.arange(head.scaler.width, head.size, dtype=np.int64).reshape(-1, head.scaler.width).T
    ordered = graph.node("TopK", [graph.op("Gather", outputs, places, axis=-1), [len(head.quantiles)]], 2, largest=0)[0]
    flat = graph.op("Concat", graph.op("Shape", outputs, end=-1), [places.size], axis=0)
    return graph.op("Reshape", graph.op("Gather", ordered, head.ranks, axis=-1), flat)
