"""What the importers and the exporter share: gate orders, and making a layer from arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyrnn.layers import CELLS, Layer
from pyrnn.layers.weights import Blank
from pyrnn.native import FLOAT_TYPES, Array

# A letter for each gate, in the order that each library stacks them.
OUR_GATES = {"rnn": "h", "gru": "rzn", "lstm": "ifgo", "peephole": "ifo"}
KERAS_GATES = OUR_GATES | {"gru": "zrn"}
ONNX_GATES = KERAS_GATES | {"lstm": "iofg", "peephole": "iof"}


def reorder(array: Array, source: str, target: str) -> Array:
    """Restacks the gates along the first axis."""
    gates = dict(zip(source, np.split(array, len(source)), strict=True))
    return np.concatenate([gates[gate] for gate in target])


def layer_from(cell: str, weights: Mapping[str, Array], **options: Any) -> Layer:
    """The layer that has these weights, which are under our names. Types narrower than float32 are widened."""
    precision = "float64" if any(array.dtype == np.float64 for array in weights.values()) else "float32"
    layer = CELLS[cell](
        input_size=weights["weight_ih_l0"].shape[1],
        hidden_size=len(weights["weight_ih_l0"]) // len(OUR_GATES[cell]),
        bidirectional="weight_ih_l0_reverse" in weights,
        bias="bias_ih_l0" in weights,
        precision=precision,
        random_state=Blank(FLOAT_TYPES[precision]),
        **options,
    )
    layer.load_state_dict({name: array.astype(layer.dtype, copy=False) for name, array in weights.items()})
    return layer


def refuse(what: str, problems: list[str]) -> None:
    if problems:
        raise ValueError(f"{what} cannot be reproduced exactly: {'; '.join(dict.fromkeys(problems))}")
