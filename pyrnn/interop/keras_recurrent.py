"""Recurrent layers from Keras. They are recognised by name, so Keras and its backend are never imported here."""

import sys
from typing import Any

import numpy as np

from pyrnn.interop.conversion import layer_from, refuse
from pyrnn.native import Array
from pyrnn.nn.recurrent import Layer
from pyrnn.storage.gates import KERAS_GATES, OUR_GATES, SUFFIXES, reorder

_CELLS = {"SimpleRNNCell": "rnn", "GRUCell": "gru", "LSTMCell": "lstm"}
_ACTIVATIONS = {"tanh": "tanh", "relu": "relu", "sigmoid": "sigmoid", "linear": "identity"}


def recurrent_layer(layer: Any) -> Layer:
    """Both directions of a `Bidirectional` come side by side."""
    both = keras_name(type(layer)) == "Bidirectional"
    passes = [layer.forward_layer, layer.backward_layer] if both else [layer]
    for part in passes:
        if keras_name(type(part)) not in ("SimpleRNN", "GRU", "LSTM", "RNN"):
            raise TypeError(
                f"from_keras takes Keras's own Sequential or functional model, SimpleRNN, GRU, LSTM or Bidirectional, "
                f"got {type(part).__name__}"
            )
        if keras_name(type(part.cell)) not in _CELLS:
            raise TypeError(f"from_keras takes the cells {', '.join(_CELLS)}, got {type(part.cell).__name__}")
        if not part.cell.built:
            raise ValueError(f"the Keras layer {layer.name!r} has no weights yet; build it or call it first")

    problems = [problem for part in passes for problem in _problems(part.cell)]
    if any(getattr(part, "time_major", False) for part in passes):  # only Keras 2 has it
        problems.append(
            "time_major=True (pyrnn's layers take the batch first: give its weights to a layer with time_major=False, "
            "import that, and swap the first two axes of the input and the output)"
        )
    first, last = _options(passes[0].cell), _options(passes[-1].cell)
    if both:
        if passes[0].go_backwards:
            problems.append("go_backwards=True on the forward layer")
        problems += [f"the directions differ in {name}" for name in first if first[name] != last.get(name)]
    refuse(f"the Keras layer {layer.name!r}", problems)

    weights = {
        f"{name}_l0{suffix}": array
        for part, suffix in zip(passes, SUFFIXES, strict=False)
        for name, array in _weights(part.cell, first["cell"]).items()
    }
    del first["units"], first["use_bias"]  # the weights say so
    return layer_from(weights=weights, reverse=bool(passes[0].go_backwards), **first)


def keras_name(thing: Any) -> str:
    """The name of one of Keras's own classes or functions. Anything else gets a name that matches none of them."""
    if str(getattr(thing, "__module__", "")).partition(".")[0] in ("keras", "tf_keras") and hasattr(thing, "__name__"):
        return str(thing.__name__)
    return f"custom {getattr(thing, '__name__', type(thing).__name__)}"


def _problems(cell: Any) -> list[str]:
    gated = hasattr(cell, "recurrent_activation")
    allowed = {"activation": [*_ACTIVATIONS]} | ({"recurrent_activation": ["sigmoid", "hard_sigmoid"]} if gated else {})
    problems = [
        f"{option}={name!r} (supported: {', '.join(names)})"
        for option, names in allowed.items()
        if (name := keras_name(getattr(cell, option))) not in names
    ]
    if cell.compute_dtype not in ("float32", "float64"):
        problems.append(f"it computes in {cell.compute_dtype} (load its weights into a float32 layer first)")
    return problems


def _options(cell: Any) -> dict[str, Any]:
    kind = _CELLS[type(cell).__name__]
    options = {"cell": kind} | {name: getattr(cell, name) for name in ("units", "use_bias", "recurrent_dropout")}
    options["activation"] = _ACTIVATIONS.get(keras_name(cell.activation))
    if kind != "rnn":
        options["recurrent_activation"] = _gates(cell.recurrent_activation)
    if kind == "gru":
        options["reset_after"] = cell.reset_after
    return options


def _gates(function: Any) -> str:
    """Before Keras 3, the hard sigmoid's slope was 0.2."""
    if keras_name(function) != "hard_sigmoid":
        return "sigmoid"
    package = sys.modules[function.__module__.partition(".")[0]]
    return "steep_hard_sigmoid" if package.__version__.startswith("2.") else "hard_sigmoid"


def _weights(cell: Any, kind: str) -> dict[str, Array]:
    kernel, recurrent_kernel, *biases = cell.get_weights()
    arrays = {"weight_ih": kernel.T, "weight_hh": recurrent_kernel.T}
    for bias in biases:  # only a reset-after GRU has two rows
        arrays["bias_ih"], arrays["bias_hh"] = bias if bias.ndim == 2 else (bias, np.zeros_like(bias))
    return {name: reorder(array, KERAS_GATES[kind], OUR_GATES[kind]) for name, array in arrays.items()}
