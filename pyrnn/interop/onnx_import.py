"""Layers from ONNX."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.interop.conversion import layer_from, refuse
from pyrnn.interop.onnx_constants import STANDARD_DOMAINS, Scope
from pyrnn.native import Array
from pyrnn.nn.recurrent import Layer
from pyrnn.optional import require
from pyrnn.storage.gates import ONNX_GATES, OUR_GATES, SUFFIXES, reorder

_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_FOREIGN = ("DynamicQuantizeLSTM", "AttnLSTM")  # ONNX Runtime's own recurrent nodes


def from_onnx(path_or_model: Any, *, ignore_stored_inputs: bool = False) -> list[Layer]:
    """A layer for each RNN, GRU or LSTM node of an ONNX model, in graph order. The rest is not imported.

    Args:
        path_or_model: The path of a file, or an `onnx.ModelProto` with its external data loaded.
        ignore_stored_inputs: A layer holds no initial state and no lengths, so a node that has them stored in the graph
            is an error. True says that you will pass them at each call.

    Returns:
        Layers that take (batch, time, features), whatever the nodes' `layout`.

    Example:
        >>> pyrnn.GRU(3, 8).to_onnx("layer.onnx")
        >>> pyrnn.from_onnx("layer.onnx")
        [GRU(input_size=3, hidden_size=8)]
    """
    ignore = checks.flag("ignore_stored_inputs", ignore_stored_inputs)
    layers = []
    for node, scope in _open(path_or_model).nodes():
        what = f"the {node.op_type} node {node.name or next(filter(None, node.output), '')!r}"
        if node.op_type in _ACTIVATIONS and node.domain in STANDARD_DOMAINS:
            layers.append(_layer(node, scope, what, ignore))
        elif node.op_type in (*_ACTIVATIONS, *_FOREIGN):
            refuse(what, [f"it belongs to the domain {node.domain!r}, not to standard ONNX"])
    if not layers:
        raise ValueError(
            "the ONNX model has no RNN, GRU or LSTM node; if its exporter unrolled them or used Loop, import the "
            "original with from_torch or from_keras, or give torch.onnx.export dynamo=False"
        )
    return layers


def _open(source: Any) -> Scope:
    onnx, model, folder = require("onnx"), source, None
    if isinstance(source, (str, os.PathLike)):
        folder = str(Path(source).absolute().parent)
        try:
            model = onnx.load_model_from_string(Path(source).read_bytes())
        except require("google.protobuf.message").DecodeError as error:
            raise ValueError(f"{source} is truncated, damaged or not an ONNX file: {error}") from None
        if not model.HasField("graph"):
            raise ValueError(f"{source} is empty or not an ONNX file")
    elif not isinstance(source, onnx.ModelProto):
        raise TypeError(f"from_onnx takes a path or an onnx.ModelProto, got {type(source).__name__}")
    if model.functions:
        model = require("onnx.inliner").inline_local_functions(model)
    opsets = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    return Scope(model.graph, max(opsets, default=1), folder)


def _layer(node: Any, scope: Scope, what: str, ignore_stored_inputs: bool) -> Layer:
    cell = node.op_type.lower()
    inputs = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
    attributes = {a.name: require("onnx.helper").get_attribute_value(a) for a in node.attribute}
    direction = attributes.pop("direction", b"forward").decode()
    directions = _DIRECTIONS[checks.choice(f"the direction of {what}", direction, _DIRECTIONS)]
    hidden, time_axis = attributes.pop("hidden_size", None), attributes.pop("layout", 0)

    options, problems = _cell_options(node.op_type, attributes, directions)
    arrays, faults = _arrays(inputs, scope, cell, directions, hidden)
    refuse(what, problems + faults + ([] if ignore_stored_inputs else _stored_inputs(inputs, scope, time_axis)))

    weights: dict[str, Array] = {}
    for i, suffix in enumerate(SUFFIXES[:directions]):
        own = {"weight_ih": arrays["W"][i], "weight_hh": arrays["R"][i]}
        if "B" in arrays:
            own["bias_ih"], own["bias_hh"] = np.split(arrays["B"][i], 2)
        weights |= {f"{name}_l0{suffix}": reorder(w, ONNX_GATES[cell], OUR_GATES[cell]) for name, w in own.items()}
        if "P" in arrays:
            options["peephole"] = True
            weights[f"weight_peephole_l0{suffix}"] = reorder(
                arrays["P"][i], ONNX_GATES["peephole"], OUR_GATES["peephole"]
            )
    return layer_from(cell, weights, reverse=direction == "reverse", **options)


def _cell_options(operator: str, attributes: dict[str, Any], directions: int) -> tuple[dict[str, Any], list[str]]:
    """The cell's own options, and the attributes that it cannot honour."""
    options: dict[str, Any] = {}
    rest, usual = dict(attributes), _ACTIVATIONS[operator] * directions
    given = [name.decode() for name in rest.pop("activations", [])]
    names = [name.lower() for name in given] or usual
    alpha, beta = rest.pop("activation_alpha", []), rest.pop("activation_beta", [])  # read only by some activations
    if operator == "RNN":
        names = names[:directions]  # the standard's own default lists two for one direction
        identity = (names[0], alpha[:directions], beta[:directions]) == ("affine", [1] * directions, [0] * directions)
        if identity or names[0] in ("relu", "sigmoid"):
            options["activation"], usual = "identity" if identity else names[0], names[:1] * directions
    if operator == "GRU":
        options["reset_after"] = bool(rest.pop("linear_before_reset", 0))
    rest.pop("output_sequence", None)  # before opset 7, whether Y is wanted
    problems = [f"{name}={value}" for name, value in rest.items() if (name, value) != ("input_forget", 0)]
    return options, problems + ([f"activations={given}"] if names != usual else [])


def _arrays(
    inputs: dict[str, str], scope: Scope, cell: str, directions: int, hidden: int | None
) -> tuple[dict[str, Array], list[str]]:
    """The node's weights, and what is wrong with them."""
    arrays, problems = {}, [f"it has no {role}" for role in "WR" if role not in inputs]
    for role in filter(inputs.__contains__, "WRBP"):
        if (array := scope.constant(inputs[role])) is None:
            problems.append(f"its {role} ({inputs[role]!r}) is not stored in the graph, or depends on an input's shape")
        elif array.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
            problems.append(f"its {role} holds {array.dtype}")
        else:
            arrays[role] = np.atleast_1d(array)
    if problems:
        return arrays, problems
    hidden = hidden or arrays["R"].shape[-1]
    rows = len(OUR_GATES[cell]) * hidden
    shapes = {"W": (rows, arrays["W"].shape[-1]), "R": (rows, hidden), "B": (2 * rows,), "P": (3 * hidden,)}
    return arrays, [
        f"its {role} has shape {array.shape}, not {(directions, *shapes[role])}"
        for role, array in arrays.items()
        if array.shape != (directions, *shapes[role])
    ]


def _stored_inputs(inputs: dict[str, str], scope: Scope, time_axis: int) -> list[str]:
    """Stored states and lengths, unless they are what a layer assumes anyway: zeros, and all the steps."""
    assumed = {"initial_h": 0, "initial_c": 0, "sequence_lens": scope.declared_size(inputs.get("X", ""), time_axis)}
    stored = [
        role
        for role, usual in assumed.items()
        if role in inputs and any(np.any(values != usual) for values in scope.stored_values(inputs[role]))
    ]
    return [
        f"its {role} ({inputs[role]!r}) is stored in the graph, and a layer holds none (pass it at each call, and set "
        "ignore_stored_inputs=True)"
        for role in stored
    ]
