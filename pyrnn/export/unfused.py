"""A step of any recurrent cell in plain operations, for the exports that lack the core's fused ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.native import Array
from pyrnn.nn.initializers import Blank
from pyrnn.nn.recurrent.cells import GATE_SLOPES
from pyrnn.nn.shaping import split
from pyrnn.storage.gates import SUFFIXES

Tensors = Sequence[nn.Tensor]
ACTIVATIONS: dict[str, Callable[[nn.Tensor], nn.Tensor]] = {
    "tanh": nn.tanh,
    "relu": nn.relu,
    "sigmoid": nn.sigmoid,
    "identity": lambda x: x,
}


def dense_of(weight: Array, bias: Array | None = None, precision: str = "float32") -> nn.Dense:
    dense = nn.Dense(weight.shape[1], len(weight), bias is not None, precision=precision, random_state=Blank())
    dense.assign({"weight": weight} if bias is None else {"weight": weight, "bias": bias})
    return dense


def rows_of_zeros(*widths: int) -> list[nn.Tensor]:
    """Made-up inputs for a trace."""
    return [nn.Tensor(np.zeros((1, width), np.float32)) for width in widths]


class Cell:
    """One direction of one layer. Called with x and the state's parts, it gives the next ones."""

    def __init__(self, layer: Any, index: int, direction: int) -> None:
        ending = f"_l{index}{SUFFIXES[direction]}"
        self.layer, self.size, self.squash = layer, layer.hidden_size, ACTIVATIONS[layer.activation]
        self.weights = {name.removesuffix(ending): w for name, w in layer.weights.items() if name.endswith(ending)}
        if "bias_hh" in self.weights and not getattr(layer, "reset_after", False):  # one bias then does for both
            self.weights["bias_ih"] = self.weights["bias_ih"] + self.weights.pop("bias_hh")
        self.backwards = layer.reverse or direction == 1

    def __call__(self, x: nn.Tensor, *state: nn.Tensor) -> Tensors:
        step: Callable[..., Tensors] = getattr(self, f"_{self.layer.cell}")
        return step(self._product("ih", x), *state)

    def _rnn(self, fed: nn.Tensor, h: nn.Tensor) -> Tensors:
        return [self.squash(fed + self._product("hh", h))]

    def _gru(self, fed: nn.Tensor, h: nn.Tensor) -> Tensors:
        gates, rest = slice(2 * self.size), slice(2 * self.size, None)
        recurrent = self._product("hh", h, slice(None) if self.layer.reset_after else gates)
        reset, update = split(self._gate(fed[..., gates] + recurrent[..., gates]), [self.size] * 2)
        kept = reset * recurrent[..., rest] if self.layer.reset_after else self._product("hh", reset * h, rest)
        candidate = self.squash(fed[..., rest] + kept)
        return [candidate + update * (h - candidate)]

    def _lstm(self, fed: nn.Tensor, h: nn.Tensor, c: nn.Tensor) -> Tensors:
        admit, keep, candidate, emit = split(fed + self._product("hh", h), [self.size] * 4)
        peepholes = np.split(self.weights["weight_peephole"], 3) if self.layer.peephole else None
        if peepholes:
            admit, keep = admit + c * nn.Parameter(peepholes[0]), keep + c * nn.Parameter(peepholes[1])
        c = self._gate(keep) * c + self._gate(admit) * self.squash(candidate)
        if peepholes:
            emit = emit + c * nn.Parameter(peepholes[2])
        h = self._gate(emit) * self.squash(self._norm("c", c) if self.layer.layer_norm else c)
        return [self._product("hr", h) if self.layer.proj_size else h, c]

    def _mingru(self, fed: nn.Tensor, h: nn.Tensor) -> Tensors:
        update, v = split(fed, [self.size] * 2)
        positive = nn.relu(v)
        return [h + nn.sigmoid(update) * (positive + nn.sigmoid(v - positive) - h)]

    def _gate(self, x: nn.Tensor) -> nn.Tensor:
        slope = GATE_SLOPES[self.layer.recurrent_activation]
        return 1.0 - nn.relu(1.0 - nn.relu(x * slope + 0.5)) if slope else nn.sigmoid(x)

    def _product(self, which: str, x: nn.Tensor, rows: slice = slice(None)) -> nn.Tensor:
        weight, bias = self.weights[f"weight_{which}"][rows], self.weights.get(f"bias_{which}")
        precision = "int8" if self.layer.precision == "int8" else "float32"
        if self.layer.layer_norm:
            return self._norm(which, dense_of(weight, None, precision)(x), rows)
        return dense_of(weight, None if bias is None else bias[rows], precision)(x)

    def _norm(self, which: str, x: nn.Tensor, rows: slice = slice(None)) -> nn.Tensor:
        norm, gain = nn.LayerNorm(x.width), self.weights[f"gain_{which}"]
        norm.assign({"weight": gain[rows], "bias": self.weights.get(f"bias_{which}", 0 * gain)[rows]})
        return norm(x)
