"""Layers, modules and fitted models to ONNX. A model is its inputs' scaling, its network's trace, and its head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.copying import slots_among
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import LINEAR_REACH, Scaler
from pyrnn.data.tokens import RESERVED
from pyrnn.export.calls import tensors_in, traced
from pyrnn.export.ends import output_labels
from pyrnn.export.onnx_crf import CrfNodes
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.onnx_layers import add_layers, input_states, output_states
from pyrnn.export.onnx_operations import StateRow, Translation, Value, has_lone_recurrence
from pyrnn.export.unfused import rows_of_zeros
from pyrnn.heads import Flags, Numbers, Words
from pyrnn.heads.tags import CrfLayer
from pyrnn.inputs import SEQUENCES, UNNAMED
from pyrnn.inputs.codecs import vectors_of
from pyrnn.nn.tensors import Ids
from pyrnn.predictor import Predictor, Tensors
from pyrnn.storage import PathLike


def check_precision(precision: str) -> None:
    if precision != "float32":
        raise ValueError(
            f"precision={precision!r} cannot be exported: ONNX Runtime's recurrent nodes would not compute in it; "
            "export with_precision('float32')"
        )


def export_layer(layer: Any, path: PathLike) -> None:
    check_precision(layer.precision)
    graph = Graph()
    x = Value(
        graph.input("x", np.float32, ["batch", "time", layer.input_size]), graph.input("lengths", np.int64, ["batch"])
    )
    y, states = add_layers(Translation(graph), layer, x, input_states(graph, layer))
    graph.output("y", y, np.float32, ["batch", "time", layer.output_size])
    output_states(graph, layer, states)
    graph.save(path, {})


def export_module(module: nn.Module, path: PathLike, examples: Sequence[Any]) -> None:
    """The inputs are x, x1, x2, ... and the outputs y, y1, y2, ... A sequence comes with NAME_lengths."""
    for part in module.named_modules().values():
        check_precision(getattr(part, "precision", "float32"))
    if not examples or not all(isinstance(example, nn.Tensor) for example in examples):
        raise TypeError("to_onnx takes a tensor for each argument of forward; make them with nn.tensor or nn.sequences")
    graph = Graph()
    translation, (calls, results) = Translation(graph, exposes_state=False), traced(module, *examples)
    for place, example in enumerate(examples):
        name = f"x{place or ''}"
        axes = ["batch"] if example.lengths is None else ["batch", f"{name}_time"]
        if isinstance(example, Ids):
            rows = graph.op("Unsqueeze", graph.input(name, np.int64, axes), [-1])
        else:
            rows = graph.input(name, np.float32, [*axes, example.width])
        lengths = None if example.lengths is None else graph.input(f"{name}_lengths", np.int64, ["batch"])
        translation.values[example] = Value(rows, lengths)
    translation.add(calls)
    for place, result in enumerate(tensors_in(results)):
        name, value = f"y{place or ''}", translation.of(result)
        if value.lengths:
            graph.output(
                name, translation.padded_with(value, np.float32(0)), np.float32, ["batch", f"{name}_time", result.width]
            )
            graph.output(f"{name}_lengths", value.lengths, np.int64, ["batch"])
        else:
            graph.output(name, value.name, np.float32, ["batch"] * (not value.shared) + [result.width])
    graph.save(path, {})


def export_model(predictor: Predictor, path: PathLike) -> None:
    check_precision(predictor.options.precision)
    example, graph = predictor.example(), Graph()
    calls, outputs = traced(predictor.outputs_for, example)
    # A language model must be able to go on from where it was, whatever its network is.
    has_state_row = isinstance(predictor.head, Words) and not has_lone_recurrence(calls)
    translation = Translation(graph, state_row=StateRow(graph) if has_state_row else None)
    metadata = _add_inputs(translation, predictor, example)
    translation.add(calls)
    layer, logits = predictor.dense, translation.values[outputs]
    crf = CrfNodes(translation, layer.crf, logits) if isinstance(layer, CrfLayer) else None
    stride = getattr(predictor.network, "stride", None)  # of a transcriber
    metadata |= _add_head(translation, predictor.head, logits, crf, time="steps" if stride else "time")
    if stride and logits.lengths:
        graph.output("output_lengths", logits.lengths, np.int64, ["batch"])
        metadata |= {"task": "transcription", "stride": stride}
    translation.add_final_states()
    if translation.state_row and translation.state_row.width:
        translation.state_row.close()
    if crf:  # last, so that the other outputs have the places that they have without a CRF
        graph.output("path", crf.best_path(), np.int64, ["batch", "time"])
    graph.save(path, metadata)


def export_writer(predictor: Predictor, path: Path) -> tuple[Path, Path]:
    """The decoder's state starts with the bridge's output, which an LSTM has twice, and is otherwise zeros."""
    check_precision(predictor.options.precision)
    network: Any = predictor.network
    copies = 2 if network.decoder.cell == "lstm" else 1
    decoder, metadata, state_width = _decoder_of(predictor, copies)

    def encode(inputs: Tensors) -> tuple[nn.Tensor, nn.Tensor | None]:
        source = network.source(inputs)
        return nn.concat([network.bridge(source.summary)] * copies), source.keys

    example, graph = predictor.example(), Graph()
    translation, (calls, (first, keys)) = Translation(graph, exposes_state=False), traced(encode, example)
    described = _add_inputs(translation, predictor, example)
    translation.add(calls)
    state = graph.op("Pad", translation.of(first).name, [0, 0, 0, state_width - first.width])
    graph.output("state", state, np.float32, ["batch", state_width])
    if keys is not None:
        value = translation.of(keys)
        graph.output("keys", value.name, np.float32, ["batch", None, keys.width])
        graph.output("key_lengths", value.lengths or "", np.int64, ["batch"])
    paths = path.with_suffix(f".encoder{path.suffix}"), path.with_suffix(f".decoder{path.suffix}")
    graph.save(paths[0], described)
    decoder.save(paths[1], metadata)
    return paths


def _decoder_of(predictor: Predictor, copies: int) -> tuple[Graph, dict[str, Any], int]:
    """Its graph, its metadata, and the width of its state. A regression's state also holds its previous output."""
    network: Any = predictor.network
    graph, head, one_step = Graph(), predictor.head, np.ones(1, np.int64)
    op, row = graph.op, StateRow(graph)
    translation, states = Translation(graph, state_row=row), rows_of_zeros(*[network.bridge.outputs] * copies)
    translation.values |= {part: Value(row.part(part.width)) for part in states}
    if isinstance(head, Words):
        previous: nn.Tensor = Ids(np.zeros(1, np.int32), one_step)
        fed = op("Unsqueeze", graph.input("previous", np.int64, ["batch"]), [1])
    else:
        previous, fed = nn.Tensor(np.zeros((1, head.size), np.float32), one_step), row.part(head.size)
    translation.values[previous] = Value(op("Unsqueeze", fed, [1]), op("Expand", 1, op("Shape", "state", end=1)))
    if (keys := network.example_keys(predictor.dtype)) is not None:
        steps = graph.input("keys", np.float32, ["batch", "time", keys.width])
        translation.values[keys] = Value(steps, graph.input("key_lengths", np.int64, ["batch"]))

    def step() -> tuple[nn.Tensor, list[nn.Tensor]]:
        y, after = network.decode(previous, states)
        return predictor.dense(network.attended(y, keys, None)), after

    calls, (outputs, after) = traced(step)
    translation.add(calls)
    logits = op("Squeeze", translation.of(outputs).name, [1])
    row.after |= {translation.of(old).name: translation.of(new).name for old, new in zip(states, after, strict=True)}
    metadata = _add_head(translation, head, Value(logits), None)
    if isinstance(head, Words):
        metadata |= {"tokenizer": head.tokenizer, "slots": slots_among(head.vocabulary)[0].tolist()}
    else:
        row.after[fed] = logits
    row.close()
    return graph, metadata, row.width


def _add_inputs(translation: Translation, predictor: Predictor, example: Tensors) -> dict[str, Any]:
    """Returns their metadata."""
    graph, described = translation.graph, {}
    for name in predictor.inputs.kinds:
        value, described[name] = _add_input(graph, predictor, name)
        translation.values[example[name]] = value
        if (own := vectors_of(name)) in example:
            ids = graph.input(own, np.int64, ["batch", f"{name}_time" if name else "time"])
            translation.values[example[own]] = value._replace(name=graph.op("Unsqueeze", ids, [-1]))
    return described.get(UNNAMED, {"inputs": described})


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


def _add_head(
    translation: Translation, head: Any, outputs: Value, crf: CrfNodes | None, time: str = "time"
) -> dict[str, Any]:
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
        name, dtype, exclusive = "probabilities", np.float32, not isinstance(head, Flags)
        result = crf.marginals() if crf else graph.op("Softmax" if exclusive else "Sigmoid", outputs.name)
        metadata = {"task": "classification" if exclusive else "multilabel", "classes": output_labels(head)}
    if outputs.lengths:
        result = translation.padded_with(Value(result, outputs.lengths), dtype(0))
    graph.output(name, result, dtype, ["batch", time, size] if outputs.lengths else ["batch", size])
    return metadata


def _ordered_quantiles(graph: Graph, head: Numbers, outputs: str) -> str:
    """As `Numbers.restore` gives them, in a flat row: each target's quantiles lie side by side."""
    places = np.arange(head.scaler.width, head.size, dtype=np.int64).reshape(-1, head.scaler.width).T
    ordered = graph.node("TopK", [graph.op("Gather", outputs, places, axis=-1), [len(head.quantiles)]], 2, largest=0)[0]
    flat = graph.op("Concat", graph.op("Shape", outputs, end=-1), [places.size], axis=0)
    return graph.op("Reshape", graph.op("Gather", ordered, head.ranks, axis=-1), flat)
