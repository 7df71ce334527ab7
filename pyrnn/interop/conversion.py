"""What the importers share: making a layer from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyrnn.native import Array
from pyrnn.nn.initializers import Blank
from pyrnn.nn.recurrent import CELLS, Layer
from pyrnn.storage.gates import OUR_GATES


def layer_from(cell: str, weights: Mapping[str, Array], **options: Any) -> Layer:
    """The layer that has these weights, which are under our names. Types narrower than float32 are widened."""
    precision = "float64" if any(array.dtype == np.float64 for array in weights.values()) else "float32"
    layer: Layer = CELLS[cell](
        input_size=weights["weight_ih_l0"].shape[1],
        hidden_size=len(weights["weight_ih_l0"]) // len(OUR_GATES[cell]),
        bidirectional="weight_ih_l0_reverse" in weights,
        bias="bias_ih_l0" in weights,
        precision=precision,
        random_state=Blank(),
        **options,
    )
    layer.load_state_dict({name: array.astype(layer.dtype, copy=False) for name, array in weights.items()})
    return layer


def refuse(what: str, problems: list[str]) -> None:
    if problems:
        raise ValueError(f"{what} cannot be reproduced exactly: {'; '.join(dict.fromkeys(problems))}")
