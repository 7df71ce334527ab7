"""The three cells. Their equations, parameter names and gate order are PyTorch's.

Each takes the arguments of `Layer`: `input_size, hidden_size, num_layers=1, bidirectional=False, bias=True,
dropout=0.0, recurrent_dropout=0.0, precision="float32", random_state=None, reverse=False`.
"""

from __future__ import annotations

from typing import Any

from pyrnn import checks
from pyrnn.layers.recurrent import Layer
from pyrnn.native import core

ACTIVATIONS = tuple(core.Activation.__members__)


class RNN(Layer):
    """The Elman network, with activation "tanh", "relu", "sigmoid" or "identity". See `Layer` for the arguments.

    h' = activation(U x + W h + b)
    """

    cell = "rnn"

    def __init__(self, *args: Any, activation: str = "tanh", **options: Any) -> None:
        self.activation = checks.choice("activation", activation, ACTIVATIONS)
        super().__init__(*args, **options)

    def _cell_options(self) -> dict[str, Any]:
        return {"activation": core.Activation[self.activation]}


class GRU(Layer):
    """The gated recurrent unit. See `Layer` for the arguments.

    r, z = sigmoid(U x + W h + b)
    n = tanh(U x + b_ih + r * (W h + b_hh)), or with reset_after=False, tanh(U x + b_ih + W (r * h) + b_hh)
    h' = (1 - z) * n + z * h
    """

    cell = "gru"
    gate_names = ("reset", "update", "candidate")

    def __init__(self, *args: Any, reset_after: bool = True, **options: Any) -> None:
        self.reset_after = checks.flag("reset_after", reset_after)
        super().__init__(*args, **options)

    def _cell_options(self) -> dict[str, Any]:
        return {"reset_after": self.reset_after}


class LSTM(Layer):
    """Long short-term memory. See `Layer` for the arguments.

    i, f, o = sigmoid(U x + W h + b),  g = tanh(U x + W h + b)
    c' = f * c + i * g
    h' = o * tanh(c'), times `weight_hr` if there is a `proj_size`

    With `peephole`, i and f also see c, and o sees c', each through one weight a unit (`weight_peephole`: i, f, o).
    """

    cell = "lstm"
    gate_names = ("input", "forget", "candidate", "output")

    def __init__(self, *args: Any, proj_size: int = 0, peephole: bool = False, **options: Any) -> None:
        self.proj_size = checks.integer("proj_size", proj_size, 0)
        self.peephole = checks.flag("peephole", peephole)
        super().__init__(*args, **options)

    def _cell_options(self) -> dict[str, Any]:
        return {"projection": self.proj_size, "peephole": self.peephole}


CELLS: dict[str, type[Layer]] = {kind.cell: kind for kind in (LSTM, GRU, RNN)}
