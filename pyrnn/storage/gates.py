"""How each library names and stacks a recurrent layer's weights."""

import numpy as np

from pyrnn.native import Array

SUFFIXES = ("", "_reverse")  # of each direction's weights

# A letter for each gate, in the order that each library stacks them.
OUR_GATES = {"rnn": "h", "gru": "rzn", "lstm": "ifgo", "peephole": "ifo"}
KERAS_GATES = OUR_GATES | {"gru": "zrn"}
ONNX_GATES = KERAS_GATES | {"lstm": "iofg", "peephole": "iof"}


def reorder(array: Array, source: str, target: str) -> Array:
    """Restacks the gates along the first axis."""
    gates = dict(zip(source, np.split(array, len(source)), strict=True))
    return np.concatenate([gates[gate] for gate in target])
