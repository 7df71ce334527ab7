"""The modes that write a sequence: from another sequence (encoder-decoder), or from a vector (one-to-many)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pyrnn import checks, ranks
from pyrnn.data import ambiguity
from pyrnn.data.batches import Batch, Column, spans
from pyrnn.data.reading import Examples, read_tokens, read_values, read_vectors
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokens import Tokens, Vocabulary
from pyrnn.data.values import Values
from pyrnn.models import scores
from pyrnn.models.supervised import Supervised
from pyrnn.native import Array
from pyrnn.network import search
from pyrnn.network.base import OUTPUTS_AT_ONCE, Network, Options, joined
from pyrnn.network.heads import Head, Numbers, Words
from pyrnn.network.parts import Run, State
from pyrnn.network.writers import Translator, Writer
from pyrnn.training.recipe import Recipe

Search = Callable[[search.Step, State, Array], search.Written]
GREEDY: Search = partial(search.write_tokens, choose=search.most_likely)


@dataclass(kw_only=True, eq=False, repr=False)
class Generator(Supervised):
    target_tokenizer: str = "auto"
    length_penalty: float = 1.0

    def predict(
        self,
        X: Any,
        beam_size: int = 1,
        max_length: int | None = None,
        *,
        length: int | None = None,
        length_penalty: float | None = None,
    ) -> Any:
        """A sequence for each sample: the likeliest that a beam of `beam_size` finds, in the form that y had.

        The default `max_length` grows with the input and the training targets. For a regression, `length` says how many
        steps to write; it defaults to the training targets' length, if they all had the same.
        """
        column, head = self._column(X), self._fitted.head
        width = checks.integer("beam_size", beam_size, high=2**16)
        if isinstance(head, Words):
            if length is not None:
                raise ValueError(
                    "length applies only to task='regression'; a sequence of tokens ends by itself, or at max_length"
                )
            penalty = checks.number("length_penalty", self.length_penalty if length_penalty is None else length_penalty)
            beam = partial(search.beam_search, width=width, length_penalty=penalty)
            return self._write_tokens(column, GREEDY if width == 1 else beam, max_length, width)
        if width != 1 or max_length is not None:
            raise ValueError("beam_size and max_length apply only to tokens; for a regression, pass length")
        shortest, longest, _ = head.extent
        if length is None and shortest != longest:
            raise ValueError(
                f"the training targets had from {shortest} to {longest} steps; say how many to write with length="
            )
        steps = longest if length is None else checks.integer("length", length, 0)
        checks.room_for(len(column.lengths) * steps * head.size, np.dtype(float))
        written = self._write_values(column, np.full(len(column.lengths), steps))
        if isinstance(X, np.ndarray) and X.ndim > 1:
            return head.restore(written.values).reshape(len(X), steps, *head.scaler.shape)
        return head.restore(written.values, written.lengths)

    def sample(
        self,
        X: Any,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        random_state: Any = None,
        max_length: int | None = None,
    ) -> Any:
        """A random sequence for each sample. Each token is drawn from the `top_k` likeliest, and of those from the
        fewest that hold `top_p` of the probability."""
        if not isinstance(self._fitted.head, Words):
            raise ValueError("a regression has no probabilities to sample from; call predict")
        sampler = search.Sampler.checked(temperature, top_k, top_p, random_state)
        return self._write_tokens(self._column(X), partial(search.write_tokens, choose=sampler), max_length)

    def transform(self, X: Any) -> Any:
        """The decoder's first state for each sample."""
        column, network = self._column(X), self._fitted
        features = [network.features(column, batch, Run())[0] for batch in network.batches(column.lengths)]
        return self._in_output_form(joined(features), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of greedy outputs that match exactly, or R² for a regression."""
        column, examples = self._scored(X, y, sample_weight)
        head, targets = self._fitted.head, examples.targets
        if isinstance(targets, Values):
            head.column(targets, self._network.dtype)
            return scores.r_squared(head.restore(self._write_values(column, targets.lengths).values), examples)
        written = self._write(column, GREEDY, targets.lengths + 1)  # one more shows that an output is too long
        true = head.vocabulary.ids_of(targets.types)[targets.ids]
        pairs = zip(
            *(np.split(ids, np.cumsum(n)[:-1]) for ids, n in (written[:2], (true, targets.lengths))), strict=True
        )
        return scores.accuracy(np.array([np.array_equal(*pair) for pair in pairs]), scores.step_weights(examples, 1))

    def _write(self, column: Column, how: Search, limits: Array, beams: int = 1) -> search.Written:
        network = self._fitted
        rows_at_once = max(1, min(1024, OUTPUTS_AT_ONCE // network.head.size) // beams)
        parts = []
        for rows in spans(column.lengths, network.steps_at_once(), rows_at_once):
            step, state = network.begin(column, Batch(rows))
            parts.append(how(step, state, limits[rows]))
        return search.Written(
            joined([p.values for p in parts]), joined([p.lengths for p in parts]), sum(p.cut_short for p in parts)
        )

    def _write_values(self, column: Column, lengths: Array) -> search.Written:
        return self._write(column, partial(search.write_values, width=self._network.head.size), lengths)

    def _write_tokens(self, column: Column, how: Search, max_length: int | None, beams: int = 1) -> Any:
        head = self._fitted.head
        _, longest, ratio = head.extent
        if max_length is None:
            limits = np.maximum(longest, 2 * ratio * column.lengths).astype(np.int64) + 10
        else:
            limits = np.full(len(column.lengths), checks.integer("max_length", max_length, 0))
        written = self._write(column, how, limits, beams)
        if written.cut_short:
            message = f"{written.cut_short} of {len(limits)} outputs reached max_length; raise it, or train longer"
            warnings.warn(message, stacklevel=3)
        return head.restore(written.values, written.lengths)

    def _read_pairs(self, X: Any, y: Any, options: Options, network: Network | None) -> Examples:
        if options.task == "multilabel":
            raise ValueError(
                f"{type(self).__name__} writes one token a step; task must be 'classification' or 'regression'"
            )
        inputs, head = self._read_inputs(X, options, network), network and network.head
        if options.task == "regression":
            return Examples(inputs, read_values("y", y, head.columns if isinstance(head, Numbers) else None))
        tokenizer = head.tokenizer if isinstance(head, Words) else options.target_tokenizer
        texts = ambiguity.column_of_texts("y", y) if tokenizer else None
        y = texts if texts and (network or ambiguity.has_several_words(texts)) else y
        known = head.vocabulary.tokens if isinstance(head, Words) else []
        targets = read_tokens("y", y, tokenizer, written=True).complete("token").spelled_like(known)
        is_padded = ambiguity.PADDING not in known and ambiguity.is_padded(targets.types)
        return Examples(inputs, ambiguity.without_padding(targets) if is_padded else targets)

    def _learn_head(self, examples: Examples, options: Options, classes: Any) -> Head:
        if classes is not None:
            raise ValueError(f"{type(self).__name__} has no classes; its vocabulary comes from the first y")
        targets, lengths = examples.targets, examples.targets.lengths
        own = lengths.min(), lengths.max(), lengths.sum(), examples.inputs.lengths.sum()
        shortest, longest, written, read = zip(*ranks.gather("the targets' lengths", own), strict=True)
        extent = [int(min(shortest)), int(max(longest)), float(sum(written) / sum(read))]
        if isinstance(targets, Tokens):
            vocabulary = Vocabulary.learn(targets.types, targets.counts(), options.max_vocabulary)
            return Words(
                vocabulary, ranks.same("how to split y (set `target_tokenizer`)", targets.tokenizer), extent=extent
            )
        return Numbers(Scaler.learn(targets, targets=True), options.loss, extent=extent)


@dataclass(kw_only=True, eq=False, repr=False)
class Seq2Seq(Generator):
    """Reads a sequence and writes another of any length. docs/api.md lists the options."""

    cell: str = "gru"
    bidirectional: bool = True
    attention: bool = True
    inputs: str = "auto"
    tokenizer: str = "auto"
    subwords: bool = False
    batch_size: int = 64
    learning_rate: float = 5e-3

    _wiring = Translator
    _recipe = Recipe(epochs=10, fewest_updates=1000, most_updates=30_000)


@dataclass(kw_only=True, eq=False, repr=False)
class OneToMany(Generator):
    """Reads a vector or an image and writes a sequence. docs/api.md lists the options."""

    embedding_size: int = 32

    _wiring = Writer
    _recipe = Recipe(epochs=20, fewest_updates=1000, most_updates=30_000)

    def _read_inputs(self, X: Any, options: Options, network: Network | None) -> Values:
        return read_vectors("X", X, network.inputs.columns if network and isinstance(network.inputs, Scaler) else None)
