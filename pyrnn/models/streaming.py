"""A model's stream: raw values or tokens in, predictions out, a step or a block at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn import checks, nn
from pyrnn.data import _loops
from pyrnn.data.batches import Batch
from pyrnn.data.containers import is_frame
from pyrnn.data.tokens import BOUNDARY, Tokens
from pyrnn.heads import Words
from pyrnn.inputs import SEQUENCES, UNNAMED, Encoded, Fields
from pyrnn.inputs.kinds import by_name
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.states import NeedsSingleSteps
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import Ids
from pyrnn.predictor import Predictor

Reader = Callable[[Any, Array], Fields]  # of a block for each sequence, and whether each has started


class ModelStream:
    """After each step it gives what `predict` would for the sequence so far: for `ManyToOne` its label, for
    `ManyToMany` that step's, and for `LanguageModel` the likeliest next token (None for the end).

    With a `batch_size`, each argument and result has an entry for each of that many sequences. With named inputs, an
    argument is a dict, and an input that comes once for each sample is given again in every call.

    Example:
        >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
        >>> stream.run("abc").tolist(), stream.step("a")
        (['b', 'c', 'a'], 'b')
    """

    def __init__(self, predictor: Predictor, read: Reader, batch_size: int | None) -> None:
        self._predictor, self._read, self.batch_size = predictor, read, batch_size
        self._count = count = 1 if batch_size is None else checks.integer("batch_size", batch_size)
        checks.room_for(count * predictor.network.output_size, predictor.dtype)
        self._carry = Carry(predictor.network)
        self._latest = np.zeros((count, predictor.network.output_size), predictor.dtype)  # the head's features
        self._started = np.zeros(count, bool)
        self._paths: Array = np.zeros(0)  # what a head that decides its steps together remembers
        # Each sequence's last token, for the pair that it makes with the next.
        self._previous: dict[str, list[list[Any]]] = {
            name: [[] for _ in range(count)] for name, kind in predictor.inputs.kinds.items() if kind == "tokens"
        }
        self._refuse_looking_ahead()
        self.reset()

    def step(self, x: Any) -> Any:
        """Take one step, and return the prediction.

        Args:
            x: One token, or values of shape (features,).

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> stream.step("a"), stream.step("b")
            ('b', 'c')
        """
        predictions = self._predictions(self._feed(self._by_input(x, self._step_as_blocks), one_step=True)[:, 0])
        return predictions[0] if self.batch_size is None else predictions

    def run(self, block: Any) -> Any:
        """Take several steps, and return the prediction after each.

        Args:
            block: A piece of a sequence in any form that `predict` takes: a str, tokens, or (steps, features).

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> stream.run("abca").tolist()
            ['b', 'c', 'a', 'b']
        """
        blocks = block if self.batch_size else self._by_input(block, lambda name, piece: [piece])
        results = [self._predictions(rows) for rows in self._feed(blocks)]
        return results[0] if self.batch_size is None else results

    @property
    def probabilities(self) -> Array:
        """Each class's probability after the latest step, in the order of the model's `classes_`."""
        rows = self._predictor.read_out(self._latest, self._predictor.head.probabilities)
        return rows[0] if self.batch_size is None else rows

    def reset(self, rows: Any = None) -> None:
        """Start afresh.

        Args:
            rows: Which of the sequences: an index, a list of them, or a mask. By default all.

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> first = stream.run("abc")
            >>> stream.reset()
            >>> np.array_equal(stream.run("abc"), first)
            True
        """
        picked = np.isin(np.arange(self._count), checks.picked_rows(rows, self._count))
        self._carry.fresh = picked if self._carry.fresh is None else picked | self._carry.fresh
        self._latest[picked], self._started[picked] = 0, False
        for tokens in self._previous.values():
            tokens[:] = [[] if is_picked else last for last, is_picked in zip(tokens, picked, strict=True)]
        if isinstance(self._predictor.head, Words):  # a text starts with the boundary token
            boundaries = Ids(np.full(picked.sum(), BOUNDARY, np.int32), picked.astype(np.int64))
            self._latest[picked] = self._forward({UNNAMED: boundaries})

    @property
    def state(self) -> dict[str, Any]:
        """A copy of all that the stream remembers. Assign to it to restore one."""
        state = {"latest": self._latest, "started": self._started, "previous": self._previous, "paths": self._paths}
        return copy.deepcopy(state | {"kept": self._carry.kept, "fresh": self._carry.fresh})

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        is_alike = isinstance(state, dict) and state.keys() == self.state.keys()
        is_alike = is_alike and np.shape(state["paths"]) == self._paths.shape
        if not is_alike or np.shape(state["latest"]) != self._latest.shape or not self._fits(state["kept"]):
            raise ValueError("state must come from a stream of the same model and batch_size")
        state = copy.deepcopy(state)
        self._latest, self._started, self._previous = state["latest"], state["started"], state["previous"]
        self._carry.kept, self._carry.fresh, self._paths = state["kept"], state["fresh"], state["paths"]

    def copy(self) -> ModelStream:
        """Another stream over the same weights, in the same state.

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> stream.copy().step("a"), stream.step("a")
            ('b', 'b')
        """
        twin = type(self)(self._predictor, self._read, self.batch_size)
        twin.state = self.state
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> ModelStream:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a stream cannot be pickled; keep its `state`, and restore that into a new stream")

    def _refuse_looking_ahead(self) -> None:
        """The error of a trial run names the part that does."""
        predictor = self._predictor
        if not predictor.inputs.groups:
            raise ValueError("this model reads no sequence, so there is nothing to stream; call predict")
        with untaped(), Carry(predictor.network) as trial:
            predictor.network.forward(predictor.inputs.example(predictor.dtype, lengths=(1, 1)))
        self._widths = {key: rows.shape[1] for key, rows in trial.kept.items()}

    def _fits(self, kept: dict[str, Array]) -> bool:
        return not kept or {key: rows.shape[1] for key, rows in kept.items()} == self._widths

    def _by_input(self, x: Any, convert: Callable[[str, Any], Any]) -> Any:
        kinds = self._predictor.inputs.kinds
        if UNNAMED in kinds:
            return convert(UNNAMED, x)
        named = by_name(x.to_dict() if hasattr(x, "to_frame") and not isinstance(x, Mapping) else x)  # a frame's row
        return {name: convert(name, value) for name, value in named.items() if name in kinds}

    def _step_as_blocks(self, name: str, x: Any) -> Any:
        """One step of each sequence, as a set of sequences of one step."""
        kind = self._predictor.inputs.kinds[name]
        if kind not in SEQUENCES:
            return x if self.batch_size else [x]
        if self.batch_size is None:
            rows = [x]
        elif isinstance(x, str):
            raise TypeError(f"x must have a token for each of the {self._count} sequences, got one str")
        elif isinstance(x, np.ndarray) and x.dtype.kind in "fiub":
            return x[:, None]
        else:
            rows = [x[i : i + 1] for i in range(len(x))] if is_frame(x) else x
        return [
            [row] if kind == "tokens" else _one_step(row, self._predictor.inputs.codecs[name].columns) for row in rows
        ]

    def _feed(self, blocks: Any, one_step: bool = False) -> Array:
        """The head's features after each step, as (sequences, steps, features). Bad input changes nothing."""
        fields = self._read(blocks, self._started)
        lengths = np.concatenate([fields.raw[name].lengths for name in fields.sequences()])
        if len(fields) != self._count or lengths.min() != lengths.max():
            raise ValueError(
                f"the stream takes {self._count} sequence(s) of one length, got lengths {lengths.tolist()}"
            )
        steps = int(lengths[0])
        if one_step and steps != 1:
            raise ValueError(f"step takes one step, got {steps}; for several, call run")
        if not steps:
            return self._latest[:, None][:, :0]
        inputs, previous = self._encode(fields)
        rows = np.arange(self._count)
        tensors = inputs.tensors(Batch(rows))
        try:
            features = self._forward(tensors).reshape(self._count, steps, -1)
        except NeedsSingleSteps:
            features = np.stack([self._forward(inputs.tensors(Batch(rows, t, t + 1))) for t in range(steps)], axis=1)
        self._latest, self._previous, self._started[:] = features[:, -1].copy(), previous, True
        return features

    def _encode(self, fields: Fields) -> tuple[Encoded, dict[str, list[list[Any]]]]:
        """A token's features may depend on the one before it, so that is read again and then dropped."""
        inputs, raw, last = self._predictor.inputs, dict(fields.raw), {}
        for name, before in self._previous.items():
            tokens: Any = raw[name]
            new = _loops.restore_tokens(tokens.types, tokens.ids, tokens.lengths)
            raw[name] = joined = Tokens.from_lists(
                tokens.name, [old + row for old, row in zip(before, new, strict=True)]
            )
            inputs.codecs[name].check_spacing(joined)
            last[name] = [row[-1:] for row in new]
        encoded = inputs.encode(replace(fields, raw=raw), self._predictor.dtype)
        for name, before in self._previous.items():
            column = encoded.columns[name]
            ids = np.delete(column.ids, [first for first, old in zip(column.ends, before, strict=False) if old])
            encoded.columns[name] = replace(column, ids=ids, lengths=fields.raw[name].lengths)
        return encoded, last

    def _forward(self, tensors: dict[str, nn.Tensor]) -> Array:
        with untaped(), self._carry:
            features: Array = self._predictor.network.forward(tensors).values
        return features

    def _predictions(self, features: Array) -> Any:
        head = self._predictor.head
        return head.restore(self._predictor.read_out(features, head.decide))


def _one_step(values: Any, columns: list[str] | None) -> Any:
    if hasattr(values, "to_frame") and columns:  # a frame's row, whose index names the features
        return values.to_frame().T
    return values if is_frame(values) else np.asanyarray(values)[None]
