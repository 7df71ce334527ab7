"""A model of text: it predicts each token from those before it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyrnn import checks, ranks, storage
from pyrnn.data.ambiguity import column_of_texts
from pyrnn.data.batches import Batch, Dataset, Ids, even_pieces
from pyrnn.data.containers import plain
from pyrnn.data.lexicon import Lexicon, TokenColumn
from pyrnn.data.reading import read_tokens
from pyrnn.data.tokenizers import continued, join, unit_of
from pyrnn.data.tokens import BOUNDARY, RESERVED, UNKNOWN, Tokens
from pyrnn.layers.forms import split
from pyrnn.models.model import Callbacks, Model
from pyrnn.models.streaming import ModelStream
from pyrnn.native import Array
from pyrnn.network import search
from pyrnn.network.base import Network, Options
from pyrnn.network.heads import Words
from pyrnn.network.parts import State
from pyrnn.network.writers import Continuer
from pyrnn.training.flow import GradientFlow
from pyrnn.training.holdout import hold_out
from pyrnn.training.recipe import Recipe

SHORTEST_LANE = 256  # tokens


@dataclass
class Texts:
    tokens: Tokens
    ends: bool  # each text of a list has an end; one long text has none


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModel(Model):
    """Learns to continue text, by truncated BPTT. docs/api.md lists the options.

    Its data is one str, or a list of str or of token lists. Each text of a list starts afresh and has an end.
    """

    hidden_size: int = 256
    embedding_size: int = 64
    bidirectional: bool = False
    recurrent_dropout: float = 0.1
    tokenizer: str = "chars"
    max_vocabulary: int | None = None
    bptt: int | None = 100
    learning_rate: float = 6e-3
    weight_decay: float = 0.1

    _wiring = Continuer
    _recipe = Recipe(epochs=10, fewest_updates=400, most_updates=10_000, beta2=0.99, warmup=0.02)

    def fit(
        self,
        text: Any,
        y: None = None,
        *,
        validation_data: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
        comm: Any = None,
    ) -> LanguageModel:
        """Learn from scratch, and return the model. `validation_data` is more text."""
        return self._fit(
            (text, y), None if validation_data is None else (validation_data, None), callbacks, checkpoint, comm
        )

    def partial_fit(self, text: Any, y: None = None) -> LanguageModel:
        """One more pass, at a constant rate. The first call fixes the vocabulary."""
        return self._partial_fit((text, y))

    def loss_and_gradients(self, text: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss a token and its gradients, truncated at `bptt` as in training, without dropout."""
        return self._loss_and_gradients((text, y))

    def gradient_flow(self, text: Any, y: None = None) -> GradientFlow:
        """How the gradient of a loss at the last step shrinks or grows on its way back through pieces of the text."""
        return self._gradient_flow((text, y))

    def perplexity(self, text: Any) -> float:
        """exp of the mean loss a token, in one pass with carried state."""
        return math.exp(min(-self.score(text), 700))

    def score(self, text: Any, y: None = None) -> float:
        """The mean log-probability of a token. Higher is better.

        An unknown token gets only its share of the probability of all those that `max_vocabulary` left out.
        """
        network, data = self._fitted, self._dataset(text)
        assert isinstance(data.targets, Ids)
        unknown = np.mean(data.targets.ids == UNKNOWN)
        return -float(network.mean_loss(data) + unknown * math.log(max(network.head.left_out, 1)))

    def transform(self, text: Any) -> Any:
        """The hidden features after each token: one (T, H) array, or a list of them for a list of texts."""
        network = self._fitted
        tokens = _read_texts("text", [text] if isinstance(text, str) else text, network.head.tokenizer, network.inputs)
        ids = np.insert(network.head.vocabulary.ids_of(tokens.types)[tokens.ids], tokens.ends[:-1], BOUNDARY)
        column = _input_column(ids, tokens.lengths + 1, network)
        features = [rows[1:] for rows in split(network.apply(column, None), column.lengths)]
        return features[0] if isinstance(text, str) else features

    def stream(self, batch_size: int | None = None) -> ModelStream:
        """Predicts the next token as each arrives, with the weights as they are now."""
        network = self._fitted.frozen()
        return ModelStream(network, partial(_read_pieces, network.inputs), batch_size)

    @property
    def classes_(self) -> list[Any]:
        """The tokens in the order of a stream's probabilities. The first two, None, are "unknown" and "the end"."""
        return [None] * RESERVED + list(self._fitted.head.vocabulary.tokens)

    def generate(
        self,
        prompt: Any = "",
        max_length: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        random_state: Any = None,
    ) -> Any:
        """Up to `max_length` tokens that continue `prompt`, a str or a list of tokens. Temperature 0 is greedy."""
        network, sampler = self._fitted, search.Sampler.checked(temperature, top_k, top_p, random_state)
        limit, head = checks.integer("max_length", max_length, 0), network.head
        if not isinstance(prompt, (str, list, tuple, np.ndarray)):
            raise TypeError(f"prompt must be a str or a list of tokens, got {type(prompt).__name__}")
        spaced = unit_of(head.tokenizer) == "spaced words" and isinstance(prompt, str) and prompt.endswith(" ")
        prompt = prompt[:-1] if spaced else prompt  # that space belongs to the next word
        tokens = _read_texts("prompt", [prompt if len(prompt) else []], head.tokenizer, network.inputs)
        ids = np.insert(head.vocabulary.ids_of(tokens.types)[tokens.ids], 0, BOUNDARY)
        state = network.read(ids[:-1], np.array([len(ids) - 1]), State())
        written = search.write_tokens(network.step, state, np.array([limit]), sampler, ids[-1], head.ends)
        (continuation,) = head.vocabulary.restore(Ids(written.values, written.lengths))
        if head.tokenizer is None:
            return continuation
        return "".join(continuation) if len(prompt) and not spaced else join(continuation, head.tokenizer)

    def _probed(self, data: Dataset) -> Dataset:
        assert isinstance(data.targets, Ids)
        lengths = _lanes(data.targets.lengths, len(data.targets.ids))
        return Dataset(replace(data.inputs, lengths=lengths), Ids(data.targets.ids, lengths))

    def _dataset(self, text: Any) -> Dataset:
        network = self._fitted
        return self._encode(self._read((text, None), network.options, network), network, "exact")

    def _read(self, data: tuple[Any, ...], options: Options, network: Network | None) -> Texts:
        text, y = data
        if y is not None:
            raise ValueError("a LanguageModel takes no y: its targets are the text's own next tokens")
        if options.bptt == "auto":
            raise ValueError("bptt must be a number of steps or None, got 'auto'")
        if options.bidirectional:
            raise ValueError("a LanguageModel cannot be bidirectional: it would see the token that it must predict")
        tokenizer = network.head.tokenizer if network and isinstance(network.head, Words) else options.tokenizer
        single = isinstance(text, str)
        texts = [text] if single else (tokenizer and column_of_texts("text", text)) or text
        lexicon = network.inputs if network and isinstance(network.inputs, Lexicon) else None
        tokens = _read_texts("text", texts, tokenizer, lexicon)
        if not len(tokens.ids):
            raise ValueError("text is empty")
        # A model that has never seen an end is not asked to predict one.
        return Texts(tokens, not single and (network is None or getattr(network.head, "ends", True)))

    def _split(self, examples: Texts, options: Options, rng: np.random.Generator) -> tuple[Texts, Texts]:
        tokens = examples.tokens
        if len(tokens) > 1:
            kept, aside = hold_out(len(tokens), options.validation_fraction, None, rng)
        else:  # the end of the one text
            last = max(1, round(options.validation_fraction * len(tokens.ids)))
            if last >= len(tokens.ids):
                raise ValueError("the text is too short to set a part aside; drop validation_fraction")
            tokens, kept, aside = (
                replace(tokens, lengths=np.array([len(tokens.ids) - last, last])),
                np.array([0]),
                np.array([1]),
            )
        return Texts(tokens.subset(kept), examples.ends), Texts(tokens.subset(aside), examples.ends)

    def _learn(self, examples: Texts, options: Options, classes: Any) -> tuple[Lexicon, Words]:
        lexicon = Lexicon.learn(examples.tokens, "auto", False, options.max_vocabulary)
        ends = ranks.same("whether the text is a list", examples.ends)
        left_out = len(set(ranks.total("the tokens", examples.tokens.types))) - len(lexicon.words.tokens)
        return lexicon, Words(lexicon.words, lexicon.tokenizer, ends, left_out)

    def _encode(self, examples: Texts, network: Network, purpose: str) -> Dataset:
        ended = network.head.column(examples.tokens, network.dtype)
        targets, lengths = ended.take(Batch(np.arange(len(ended.lengths))))
        previous = np.roll(targets, 1)  # so each text starts with the boundary that ended the one before
        if not examples.ends:
            previous, targets, lengths = previous[targets != BOUNDARY], targets[targets != BOUNDARY], lengths - 1
        if purpose == "training":
            lengths = _lanes(lengths, network.options.batch_size)
        inputs = _input_column(previous, lengths, network)
        return Dataset(inputs.with_hiding(0.0) if purpose == "training" else inputs, Ids(targets, lengths))


def _read_pieces(lexicon: Lexicon, pieces: Any, started: Array) -> Tokens:
    """The next piece of each of a stream's texts."""
    pieces = plain("X", pieces)
    if lexicon.tokenizer and unit_of(lexicon.tokenizer) == "spaced words" and len(pieces) == len(started):
        pieces = [continued(piece, begun, lexicon.tokenizer) for piece, begun in zip(pieces, started, strict=True)]
    return _read_texts("X", pieces, lexicon.tokenizer, lexicon)


def _read_texts(name: str, texts: Any, tokenizer: str | None, known: Lexicon | None) -> Tokens:
    tokens = read_tokens(name, texts, tokenizer, written=True).complete("token")
    if known:
        known.check_same_kind(tokens)
    if tokens.tokenizer or (known and known.exact):
        return tokens
    return tokens.spelled_like(known.words.tokens if known else [])


def _input_column(ids: Array, lengths: Array, network: Network) -> TokenColumn:
    return TokenColumn(ids, lengths, np.arange(network.head.size, dtype=np.int32)[:, None])


def _lanes(lengths: Array, batch_size: int) -> Array:
    """Cuts texts that are too long to share a batch with others into lanes, which train side by side."""
    pieces = np.maximum(np.minimum(lengths * batch_size // lengths.sum(), lengths // SHORTEST_LANE), 1)
    return even_pieces(lengths, pieces)
