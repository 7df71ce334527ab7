"""A model's stream: raw values or tokens in, predictions out, a step or a block at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch
from pyrnn.data.containers import frame_values, is_frame
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokens import BOUNDARY, Tokens
from pyrnn.data.values import Values
from pyrnn.native import Array, kernels_for
from pyrnn.network.base import Network
from pyrnn.network.heads import Words

Reader = Callable[[Any, Array], Tokens | Values]  # of a block for each sequence, and whether each has started


class ModelStream:
    """After each step it gives what `predict` would for the sequence so far: for `ManyToOne` its label, for
    `ManyToMany` that step's, and for `LanguageModel` the likeliest next token (None for the end).

    With a `batch_size`, each argument and result has an entry for each of that many sequences.
    """

    def __init__(self, network: Network, read: Reader, batch_size: int | None) -> None:
        if network.layers.bidirectional:
            raise ValueError(
                "a bidirectional model needs a sequence's end before it can answer; fit with bidirectional=False"
            )
        self._network, self._read, self.batch_size = network, read, batch_size
        self._layers = network.layers.stream(1 if batch_size is None else batch_size)
        self._count = count = self._layers.batch_size or 1
        self._pooled = np.zeros((count, network.layers.output_size))  # the latest output, sum or maximum
        self._steps = np.zeros(count, np.int64)
        self._previous: list[list[Any]] = [[] for _ in range(count)]  # each sequence's last token, for its bigram
        self.reset()

    def step(self, x: Any) -> Any:
        """Takes one step's values or one token, and returns the prediction."""
        if self.batch_size is None:
            return self._predictions(self._feed([self._as_block(x)], one_step=True)[:, 0])[0]
        if isinstance(x, str):
            raise TypeError(f"x must have a token for each of the {self._count} sequences, got one str")
        numeric = isinstance(x, np.ndarray) and x.dtype.kind in "fiub"
        blocks = x[:, None] if numeric else [self._as_block(item) for item in _rows(x, self._network)]
        return self._predictions(self._feed(blocks, one_step=True)[:, 0])

    def run(self, block: Any) -> Any:
        """Takes a piece of a sequence, in any form that `predict` takes, and returns the prediction after each step."""
        features = self._feed([block] if self.batch_size is None else block)
        results = [self._predictions(rows) for rows in features]
        return results[0] if self.batch_size is None else results

    @property
    def probabilities(self) -> Array:
        """Each class's probability after the latest step, in the order of the model's `classes_`."""
        rows = self._network.read_out(
            self._features(self._pooled[:, None], self._steps[:, None])[:, 0], self._network.head.probabilities
        )
        return rows[0] if self.batch_size is None else rows

    def reset(self, rows: Any = None) -> None:
        """Starts all sequences afresh, or those that `rows` picks: an index, a list of them, or a mask."""
        picked = checks.picked_rows(rows, self._count)
        self._layers.reset(picked)
        self._pooled[picked], self._steps[picked] = 0, 0
        for row in picked:
            self._previous[row] = []
        if isinstance(self._network.head, Words):  # a text starts with the boundary token
            start = self._network.layers.stream()
            self._pooled[picked] = start.step(self._network.weights["embedding.weight"][BOUNDARY])
            state = self._layers.state
            for part, first in zip(*(s if isinstance(s, tuple) else [s] for s in (state, start.state)), strict=True):
                part[:, picked] = first[:, None]
            self._layers.state = state

    @property
    def state(self) -> dict[str, Any]:
        """A copy of all that the stream remembers. Assign to it to restore one."""
        return copy.deepcopy(
            {"layers": self._layers.state, "pooled": self._pooled, "steps": self._steps, "previous": self._previous}
        )

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if (
            not isinstance(state, dict)
            or state.keys() != self.state.keys()
            or np.shape(state["pooled"]) != self._pooled.shape
        ):
            raise ValueError("state must come from a stream of the same model and batch_size")
        self._layers.state = state["layers"]
        self._pooled[...], self._steps[...], self._previous = (
            state["pooled"],
            state["steps"],
            copy.deepcopy(state["previous"]),
        )

    def copy(self) -> ModelStream:
        """Another stream over the same weights, in the same state."""
        twin = ModelStream(self._network, self._read, self.batch_size)
        twin.state = self.state
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> ModelStream:
        return self.copy()

    def __reduce__(self) -> Any:
        return self._layers.__reduce__()  # which refuses, and says what to do

    def _as_block(self, x: Any) -> Any:
        if not isinstance(self._network.inputs, Scaler):
            return [x]
        if hasattr(x, "to_frame") and self._network.inputs.columns:  # a frame's row, whose index names the features
            return x.to_frame().T
        return x if is_frame(x) else np.asanyarray(x)[None]

    def _feed(self, blocks: Any, one_step: bool = False) -> Array:
        """The head's features after each step, as (sequences, steps, features). Bad input changes nothing."""
        network, raw = self._network, self._read(blocks, self._steps > 0)
        if len(raw) != self._count or raw.lengths.min() != raw.lengths.max():
            raise ValueError(
                f"the stream takes {self._count} sequence(s) of one length, got lengths {raw.lengths.tolist()}"
            )
        steps, rows = int(raw.lengths[0]), Batch(np.arange(self._count))
        if one_step and steps != 1:
            raise ValueError(f"step takes one step, got {steps}; for several, call run")
        x = self._embed(raw.complete("token")) if isinstance(raw, Tokens) else network.column(raw).take(rows)[0]
        y = self._layers.run(x.reshape(self._count, steps, network.layers.input_size))
        if not steps:
            return y
        pooling = getattr(network.options, "pooling", "last")
        if pooling != "last":
            y = y.astype(float)  # a float32 sum would stop growing
            combine = np.add if pooling == "mean" else np.maximum
            y[:, 0] = np.where(self._steps[:, None] > 0, combine(self._pooled, y[:, 0]), y[:, 0])
            combine.accumulate(y, axis=1, out=y)
        counts = self._steps[:, None] + np.arange(1, steps + 1)
        self._pooled, self._steps = y[:, -1].astype(float), counts[:, -1].copy()
        return self._features(y, counts)

    def _embed(self, tokens: Tokens) -> Array:
        new = [[tokens.types[i] for i in row] for row in tokens.ids.reshape(self._count, -1).tolist()]
        joined = [before + row for before, row in zip(self._previous, new, strict=True)]
        network: Any = self._network
        network.inputs.check_spacing(tokens := Tokens.from_lists("X", joined))
        column = network.column(tokens)
        ids = np.delete(
            column.ids, [first for first, before in zip(column.ends, self._previous, strict=False) if before]
        )
        self._previous = [row[-1:] for row in joined]
        return kernels_for(self._network.dtype).embed(self._network.weights["embedding.weight"], column.features[ids])

    def _features(self, pooled: Array, counts: Array) -> Array:
        if getattr(self._network.options, "pooling", "last") == "mean":
            pooled = pooled / np.maximum(counts, 1)[:, :, None]
        return pooled.astype(self._network.dtype, copy=False)

    def _predictions(self, features: Array) -> Any:
        head = self._network.head
        return head.restore(self._network.read_out(features, head.decide))


def _rows(x: Any, network: Network) -> Any:
    """One step of each sequence; a frame has a row for each."""
    return frame_values("x", x, getattr(network.inputs, "columns", None))[0] if is_frame(x) else x
