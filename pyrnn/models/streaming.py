"""A model's stream: raw values or tokens in, predictions out, a step or a block at a time."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data import _loops
from pyrnn.data.containers import is_frame
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokenizers import unit_of
from pyrnn.data.tokens import BOUNDARY, Tokens
from pyrnn.export.native import ModelStep
from pyrnn.heads import Flags, Numbers, Words
from pyrnn.inputs import SEQUENCES, UNNAMED, Encoded, Fields
from pyrnn.inputs.kinds import by_name
from pyrnn.models._stepping import Stepping
from pyrnn.models.carried import CarriedNetwork
from pyrnn.native import Array
from pyrnn.nn.losses import row_chunks
from pyrnn.optional import require
from pyrnn.predictor import OVERFLOWED, Predictor

Reader = Callable[[Any, Array], Fields]  # of a block for each sequence, and whether each has started
LARGEST_SCALED = 1e30  # well within float32


class ModelStream(Stepping):
    """After each step it gives what `predict` would for the sequence so far: for `ManyToOne` its label, for
    `ManyToMany` that step's, and for `LanguageModel` the likeliest next token (None for the end).

    With a CRF that is the last tag of the best path so far. A later step may change the path, so the tags that were
    given need not make a legal sequence together.

    With a `batch_size`, each argument and result has an entry for each of that many sequences. With named inputs, an
    argument is a dict, and an input that comes once for each sample is given again in every call.

    Example:
        >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
        >>> stream.run("abc").tolist(), stream.step("a")
        (['b', 'c', 'a'], 'b')
    """

    _runner: Any

    def __new__(cls, predictor: Predictor, read: Reader, batch_size: int | None) -> Any:
        count = 1 if batch_size is None else checks.integer("batch_size", batch_size)
        checks.room_for(count * predictor.network.output_size, predictor.dtype)
        runner = predictor.compiled(ModelStep).program.runner(count)
        stream = super().__new__(cls, runner, batch_size)
        stream._runner = runner
        return stream

    def __init__(self, predictor: Predictor, read: Reader, batch_size: int | None) -> None:
        self._predictor, self._read, self._step = predictor, read, predictor.compiled(ModelStep)
        self._sequences, self._runs_network = self.batch_size or 1, self._step.runs_network
        self._states, self._totals = self._runner.states, self._runner.totals
        self._carried = None if self._runs_network else CarriedNetwork(predictor, self._sequences)
        # Each sequence's last token, for the pair that it makes with the next.
        self._previous: dict[str, list[tuple[Any, ...]]] = {
            name: [()] * self._sequences for name, kind in predictor.inputs.kinds.items() if kind == "tokens"
        }
        self._work = self._sequences * self._step.program.products
        self._describe_predictions()
        if self._runs_network and UNNAMED in predictor.inputs.kinds:
            self._describe_plain_steps(predictor.inputs.leading)
        self._states[:, self._step.odds] = self._step.first_odds
        if isinstance(predictor.head, Words) and self._runs_network:  # a text starts with the boundary token
            self._runner.run(np.full((self._sequences, 1, 1), float(BOUNDARY)))
        self._first = self._states[0].copy(), self._totals[0].copy()
        self.reset()

    def run(self, block: Any) -> Any:  # type: ignore[override]
        """Take several steps, and return the prediction after each.

        Args:
            block: A piece of a sequence in any form that `predict` takes: a str, tokens, or (steps, features).

        Example:
            >>> stream = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream()
            >>> stream.run("abca").tolist()
            ['b', 'c', 'a', 'b']
        """
        raw = self._plain_block(block)
        if raw is None:
            raw = self._raw_rows(block if self.batch_size else self._by_input(block, lambda name, piece: [piece]))
        head, decisions = self._predictor.head, np.concatenate(list(self._decisions(raw)), axis=1)
        results = [head.restore(rows) for rows in decisions]
        return results[0] if self.batch_size is None else results

    @property
    def probabilities(self) -> Array:
        """Each class's probability after the latest step, in the order of the model's `classes_`."""
        rows = self._predictor.head.probabilities(self._states[:, self._step.odds].copy())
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
        picked = checks.picked_rows(rows, self._sequences)
        self._states[picked], self._totals[picked] = self._first
        for tokens in self._previous.values():
            for row in picked:
                tokens[row] = ()
        if self._carried:
            picked = sorted(set(picked))
            self._states[picked, self._step.odds] = self._carried.reset(picked, self._step.first_odds)

    @property
    def state(self) -> dict[str, Any]:
        """A copy of all that the stream remembers. Assign to it to restore one."""
        own = {"states": self._states, "totals": self._totals, "previous": self._previous}
        return copy.deepcopy(own | {"carried": self._carried and self._carried.state})

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if _form_of(state) != _form_of(self.state):
            raise ValueError("state must come from a stream of the same model and batch_size")
        self._states[:], self._totals[:] = state["states"], state["totals"]
        for name, tokens in self._previous.items():
            tokens[:] = state["previous"][name]
        if self._carried:
            self._carried.state = copy.deepcopy(state["carried"])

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

    def __repr__(self) -> str:
        return f"ModelStream(batch_size={self.batch_size})"

    def _describe_predictions(self) -> None:
        head = self._predictor.head
        if isinstance(head, Numbers):
            batch = [self.batch_size] if self.batch_size else []
            self._shape = (*batch, *head.restore(np.zeros((1, head.size))).shape[1:])
        elif not isinstance(head, Flags):
            self._step.labels = self._labels = self._step.labels or list(head.restore(np.arange(head.size)))

    def _describe_plain_steps(self, codec: Any) -> None:
        """Those that `step` can take with no help from Python."""
        if isinstance(codec, Scaler) and not codec.categories:
            self._largest = max(np.min(LARGEST_SCALED * np.array(codec.scale) - np.abs(codec.mean)), 0)
            self._takes_nan = codec.indicates
        elif self.batch_size is None and self._previous:
            self._known, self._latest = self._step.known_tokens, self._previous[UNNAMED]
            self._reads_pairs = codec.subwords == "pairs" or unit_of(codec.tokenizer) == "spaced words"

    def _plain_block(self, block: Any) -> Array | None:
        """Its raw rows, if it is an array of numbers that are fine as they are."""
        if not (self._largest and type(block) is np.ndarray and block.dtype.kind == "f" and block.size):
            return None
        raw = np.ascontiguousarray(block if self.batch_size else block[None], float)
        raw = raw[..., None] if raw.ndim == 2 and self.input_size == 1 else raw
        is_plain = raw.ndim == 3 and raw.shape[::2] == (self._sequences, self.input_size)
        return raw if is_plain and np.abs(raw).max() <= self._largest else None

    def _read_step(self, x: Any) -> Array:
        return self._raw_rows(self._by_input(x, self._step_as_blocks), one_step=True)[:, 0]

    def _predicted(self, choices: Array) -> Any:
        head = self._predictor.head
        predictions = head.restore(
            head.decide(self._states[:, self._step.odds]) if isinstance(head, Flags) else choices
        )
        return predictions[0] if self.batch_size is None else predictions

    def _overflow(self) -> Exception:
        return FloatingPointError(OVERFLOWED)

    def _decisions(self, raw: Array) -> Iterator[Array]:
        """For some steps at a time, so that a large vocabulary's logits are never all in memory."""
        head = self._predictor.head
        for steps in row_chunks(raw.shape[1], self._sequences * head.size):
            try:
                scores = self._runner.run(np.ascontiguousarray(raw[:, steps]))
            except OverflowError:
                raise self._overflow() from None
            decisions = head.decide(scores.reshape(-1, head.size))
            yield decisions.reshape(*scores.shape[:2], *decisions.shape[1:])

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
            raise TypeError(f"x must have a token for each of the {self._sequences} sequences, got one str")
        elif isinstance(x, np.ndarray) and x.dtype.kind in "fiub":
            return x[:, None]
        else:
            rows = [x[i : i + 1] for i in range(len(x))] if is_frame(x) else x
        return [[row] if kind == "tokens" else _one_step(row, self._predictor.inputs.codecs[name]) for row in rows]

    def _raw_rows(self, blocks: Any, one_step: bool = False) -> Array:
        """What the program reads, as (sequences, steps, inputs). Bad input changes nothing."""
        fields = self._read(blocks, self._totals[:, 0] > self._first[1][0])
        lengths = np.concatenate([fields.raw[name].lengths for name in fields.sequences()])
        if len(fields) != self._sequences or lengths.min() != lengths.max():
            raise ValueError(
                f"the stream takes {self._sequences} sequence(s) of one length, got lengths {lengths.tolist()}"
            )
        steps = int(lengths[0])
        if one_step and steps != 1:
            raise ValueError(f"step takes one step, got {steps}; for several, call run")
        if not steps:
            return np.empty((self._sequences, 0, self.input_size))
        inputs, latest = self._encode(fields)
        raw = self._carried.features(inputs, steps) if self._carried else self._step.raw.of(inputs, steps)
        for name, tokens in self._previous.items():
            tokens[:] = latest[name]
        return raw

    def _encode(self, fields: Fields) -> tuple[Encoded, dict[str, list[tuple[Any, ...]]]]:
        """A token's features may depend on the one before it, so that is read again and then dropped."""
        inputs, raw, last = self._predictor.inputs, dict(fields.raw), {}
        for name, before in self._previous.items():
            tokens: Any = raw[name]
            new = _loops.restore_tokens(tokens.types, tokens.ids, tokens.lengths)
            raw[name] = joined = Tokens.from_lists(
                tokens.name, [[*old, *row] for old, row in zip(before, new, strict=True)]
            )
            inputs.codecs[name].check_spacing(joined)
            last[name] = [(row[-1],) for row in new]
        encoded = inputs.encode(replace(fields, raw=raw), self._predictor.dtype)
        for name, before in self._previous.items():
            column = encoded.columns[name]
            ids = np.delete(column.ids, [first for first, old in zip(column.ends, before, strict=False) if old])
            encoded.columns[name] = replace(column, ids=ids, lengths=fields.raw[name].lengths)
        return encoded, last


def _form_of(state: Any) -> Any:
    if not isinstance(state, dict):
        return None
    return {
        name: (part.shape, part.dtype) if isinstance(part, np.ndarray) else type(part) for name, part in state.items()
    }


def _one_step(values: Any, scaler: Any) -> Any:
    if hasattr(values, "to_frame") and scaler.columns:  # a frame's row, whose index names the features
        return values.to_frame().T
    if isinstance(values, Mapping):
        return require("pandas").DataFrame([dict(values)])
    if isinstance(values, (list, tuple)) and scaler.categories and len(values) == len(scaler.columns or ()):
        return require("pandas").DataFrame([values], columns=scaler.columns)
    return values if is_frame(values) else np.asanyarray(values)[None]
