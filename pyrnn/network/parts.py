"""Dense, embedding and recurrent parts. A forward pass returns its result and a function that runs it backward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyrnn.layers import Layer
from pyrnn.layers.forms import END_TO_END
from pyrnn.layers.weights import Initializer, Weighted
from pyrnn.native import Array, core, kernels_for

Backward = Callable[[Array], Any]


class State(NamedTuple):
    h: Any = None
    c: Any = None

    def of_rows(self, rows: Array) -> State:
        return State(*(None if part is None else part.take(rows, axis=1) for part in self))


class Steps(NamedTuple):
    """Sequences end to end: the rows of `values`, or the rows that `ids` picks from it."""

    values: Array
    lengths: Array
    ids: Array | None = None


@dataclass
class Run:
    """One pass over one batch."""

    record: bool = False  # keep what backward needs
    rng: np.random.Generator | None = None  # dropout acts only if there is one
    state: State = field(default_factory=State)  # carried from one window of a sequence to the next
    gradients: dict[Weighted, Any] = field(default_factory=dict)  # each part's, in the order of its weights

    def seed(self) -> int:
        return 0 if self.rng is None else int(self.rng.bit_generator.random_raw())

    def dropout(self, x: Array, rate: float) -> tuple[Array, Backward]:
        if self.rng is None or not rate:
            return x, lambda dy: dy
        drop, seed = kernels_for(x.dtype).dropout, self.seed()
        return drop(x, rate, seed), lambda dy: drop(dy, rate, seed)


class Dense(Weighted):
    """y = x W^T + b, and then tanh if asked. A part that reads the data itself needs no `input_gradient`."""

    def __init__(
        self, inputs: int, outputs: int, start: Initializer, tanh: bool = False, input_gradient: bool = True
    ) -> None:
        self.weights = {"weight": start.uniform((outputs, inputs), inputs**-0.5), "bias": start.zeros((outputs,))}
        self.outputs, self.tanh, self.input_gradient = outputs, tanh, input_gradient
        self.precision = "float32"

    def forward(self, x: Array, run: Run) -> tuple[Array, Backward]:
        trainable, precision = run.record and self.input_gradient, core.Precision[self.precision]
        pack = self.derived(
            lambda: kernels_for(x.dtype).Linear(self.weights["weight"], self.weights["bias"], trainable, precision),
            serves=lambda pack: pack.trainable or not trainable,
        )
        y = pack.forward(x, self.tanh)

        def backward(dy: Array) -> Any:
            dx, run.gradients[self] = pack.backward(x, y if self.tanh else None, dy, run.gradients.get(self))
            return dx

        return y, backward


class Embedding(Weighted):
    """A vector for each token. Its gradient holds only the rows that were used."""

    tables = frozenset({"weight"})

    def __init__(self, rows: int, width: int, start: Initializer, deviation: float, dropout: float) -> None:
        self.weights = {"weight": start.normal((rows, width), deviation)}
        self.width, self.dropout = width, dropout

    def forward(self, ids: Array, lengths: Array, run: Run, features: Array | None = None) -> tuple[Steps, Backward]:
        """With `features`, a token's vector is the sum of the rows `features[id]`, where -1 means none."""
        weight = self.weights["weight"]
        kernels = kernels_for(weight.dtype)
        used, places = core.distinct(ids)
        rows = used[:, None] if features is None else features.take(used, axis=0)
        vectors = kernels.embed(weight, rows)

        def backward(d_vectors: Array) -> None:
            touched = used
            if features is not None:
                touched, slots = core.distinct(rows.ravel())
                d_vectors = kernels.embed_backward(slots.reshape(rows.shape), d_vectors, len(touched))
            run.gradients[self] = ((touched, d_vectors),)

        if run.rng is None or not self.dropout:  # equal tokens have equal vectors, so the layer multiplies each once
            return Steps(vectors, lengths, places), backward
        x, undrop = run.dropout(kernels.embed(vectors, places[:, None]), self.dropout)
        return Steps(x, lengths), lambda dx: backward(kernels.embed_backward(places[:, None], undrop(dx), len(used)))


class Recurrence:
    """One pass of a layer over a batch."""

    def __init__(self, layer: Layer, x: Steps, initial: State, run: Run, outputs: bool = True) -> None:
        rates = (layer.dropout, layer.recurrent_dropout) if run.rng else (0.0, 0.0)
        dropout = core.Dropout(*rates, run.seed() if any(rates) else 0) if run.record else None
        self.y, h, c, self.tape = layer.pack(run.record).run(
            x.values, x.ids, x.lengths, *initial, END_TO_END, outputs, dropout
        )
        self.final, self.lengths, self.layer, self._run = State(h, c), x.lengths, layer, run

    def summary(self) -> Array:
        """The top layer's last states, joined: the forward one at the last step, and the reverse one at the first."""
        return np.concatenate(self.final.h[-self.layer.directions :], axis=1)

    def final_gradient(self, d_summary: Array) -> Array:
        """The gradient of the final h, from that of `summary`."""
        dh, directions = np.zeros_like(self.final.h), self.layer.directions
        dh[-directions:] = d_summary.reshape(len(d_summary), directions, dh.shape[2]).swapaxes(0, 1)
        return dh

    def deltas(self, d_summary: Array) -> State:
        """dE/dh and dE/dc at every step, each (passes, steps, size), for a loss on the summary alone."""
        return State(
            *self.tape.backward(None, self.final_gradient(d_summary), None, END_TO_END, False, False, True)[4:]
        )

    def backward(
        self, dy: Array | None, d_summary: Array | None = None, dx: bool = True, dstate: bool = False
    ) -> tuple[Any, State]:
        dh = None if d_summary is None else self.final_gradient(d_summary)
        self._run.gradients[self.layer], d_input, dh, dc, _, _ = self.tape.backward(
            dy, dh, None, END_TO_END, dx, dstate, False
        )
        return d_input, State(dh, dc)
