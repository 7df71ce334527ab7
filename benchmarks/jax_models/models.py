"""Models with the calls of pyrnn's, for classification with one recurrent layer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.jax_models import networks
from benchmarks.jax_models.networks import Adam, Weights
from benchmarks.problem import GATES
from benchmarks.torch_models.data import (
    NO_TARGET,
    STOP,
    UNKNOWN,
    Lexicon,
    Sequences,
    Standardizer,
    shuffled_batches,
)
from benchmarks.torch_models.models import PREDICTION_BATCH, SCORING_STEPS, Model
from pyrnn.native import Array


def rounded(steps: torch.Tensor, filler: int = 0) -> Array:
    """Time is padded to one of four sizes in each doubling, which adds a tenth on average."""
    grain = 1 << max(len(steps).bit_length() - 3, 0)
    array = steps.numpy() if steps.is_floating_point() else steps.numpy().astype(np.int32)
    return np.concatenate([array, np.full((-len(array) % grain, *array.shape[1:]), filler, array.dtype)])


@dataclass(kw_only=True)
class JaxModel(Model):
    def _dense(self, inputs: int, outputs: int, fan: int | None = None) -> Weights:
        bound = (fan or inputs) ** -0.5
        return {
            name: torch.empty(shape).uniform_(-bound, bound).numpy()
            for name, shape in [("weight", (inputs, outputs)), ("bias", (outputs,))]
        }

    def _recurrent(self, inputs: int) -> Weights:
        part = partial(self._dense, outputs=GATES[self.cell] * self.hidden_size, fan=self.hidden_size)
        return {"input": part(inputs), "state": part(self.hidden_size)}

    def _table(self, size: int) -> Array:
        return torch.randn(size, self.embedding_size).numpy()

    def _next_token_weights(self, words: int) -> Weights:
        decoder = self._recurrent(self.embedding_size)
        return {"words": self._table(words), "decoder": decoder, "head": self._dense(self.hidden_size, words)}

    def _start(self, weights: Weights, loss: Callable[..., Any]) -> None:
        moments = (jax.tree.map(np.zeros_like, weights) for _ in range(2))
        self.adam = jax.device_put(Adam(weights, next(moments), next(moments), jnp.zeros((), np.float32)))
        self.update = partial(networks.update, loss, self.cell, self.learning_rate, self.clip_norm)


@dataclass(kw_only=True)
class Supervised(JaxModel):
    bidirectional: bool = False

    def fit(self, X: Any, y: Any) -> None:
        self.seen_once: Array | None = None
        weights = self._input_weights(X) | self._output_weights(y)
        self._start(weights, networks.writing_loss if "decoder" in weights else networks.labelling_loss)
        inputs, rng = self.encode(X), np.random.default_rng(self.random_state)
        for _ in range(self.epochs):
            for rows in shuffled_batches(inputs.lengths, self.batch_size):
                x, lengths = self._batch(inputs, rows)
                if self.seen_once is not None:  # half the time, such a word trains the unknown word's vector
                    x[self.seen_once[x] & (rng.random(x.shape) < 0.5)] = UNKNOWN
                self.adam, _ = self.update(self.adam, x, lengths, self._targets(rows))
        jax.block_until_ready(self.adam)

    def predict(self, X: Any) -> list[Any]:
        inputs = self.encode(X)
        order = inputs.lengths.argsort()
        answers = [each for rows in order.split(PREDICTION_BATCH) for each in self._answers(*self._batch(inputs, rows))]
        return [answers[place] for place in order.argsort().tolist()]

    def _batch(self, inputs: Sequences, rows: torch.Tensor) -> tuple[Array, Array]:
        steps, lengths = inputs.padded(rows)
        return rounded(steps), lengths.numpy().astype(np.int32)

    def _input_weights(self, X: Any) -> Weights:
        self.encode: Callable[[Any], Sequences]
        if isinstance(X[0], np.ndarray):
            self.encode = standardizer = Standardizer(X)
            weights, inputs = {}, standardizer.size
        else:
            self.encode = lexicon = Lexicon(X)
            weights, inputs = {"embedding": 0.3 * self._table(lexicon.size)}, self.embedding_size
            self.seen_once = lexicon.seen_once.numpy()
        layers = [self._recurrent(inputs) for _ in range(2 if self.bidirectional else 1)]
        self.width = len(layers) * self.hidden_size
        return {**weights, "layers": layers}

    def _output_weights(self, y: Any) -> Weights:
        """Also keeps the encoded targets, for `_targets`."""
        self.words = Lexicon(y)
        self.y = self.words(y)
        return {"head": self._dense(self.width, self.words.size)}

    def _targets(self, rows: torch.Tensor) -> Array:
        return rounded(self.y.targets(rows), NO_TARGET)

    def _answers(self, x: Array, lengths: Array) -> list[Any]:
        raise NotImplementedError

    def _spelled(self, ids: Any, lengths: Any) -> list[Any]:
        return self.words.spell(torch.from_numpy(np.array(ids)), torch.from_numpy(np.array(lengths)))


class ManyToOne(Supervised):
    def _output_weights(self, y: Any) -> Weights:
        self.labels, self.places = np.unique(y, return_inverse=True)
        return {"head": self._dense(self.width, len(self.labels))}

    def _targets(self, rows: torch.Tensor) -> Array:
        return self.places[rows.numpy()].astype(np.int32)

    def _answers(self, x: Array, lengths: Array) -> list[Any]:
        return self.labels[np.asarray(networks.label(self.cell, False, self.adam.weights, x, lengths))].tolist()


class ManyToMany(Supervised):
    def _answers(self, x: Array, lengths: Array) -> list[Any]:
        return self._spelled(networks.label(self.cell, True, self.adam.weights, x, lengths), lengths)


@dataclass(kw_only=True)
class Seq2Seq(Supervised):
    attention: bool = False

    def _output_weights(self, y: Any) -> Weights:
        self.words, hidden = Lexicon(y), self.hidden_size
        self.words.ids[None] = STOP
        self.y = self.words([[*tokens, None] for tokens in y])
        self.limit = int(self.y.lengths.max()) - 1
        weights = self._next_token_weights(self.words.size) | {"bridge": self._dense(self.width, hidden)}
        if self.attention:
            weights |= {"project": self._dense(self.width, hidden), "blend": self._dense(2 * hidden, hidden)}
        return weights

    def _answers(self, x: Array, lengths: Array) -> list[Any]:
        return self._spelled(*networks.write(self.cell, self.limit, self.adam.weights, x, lengths))


class OneToMany(Seq2Seq):
    def _input_weights(self, X: Any) -> Weights:
        self.width, spread, centre = X.shape[1], float(X.std()), float(X.mean())  # shared, as the features are pixels
        self.encode = lambda vectors: Sequences(torch.from_numpy((vectors - centre) / spread), [1] * len(vectors))
        return {}


@dataclass(kw_only=True)
class LanguageModel(JaxModel):
    bptt: int

    def fit(self, text: str) -> None:
        self.letters = Lexicon([text])
        self._start(self._next_token_weights(self.letters.size), networks.language_loss)
        for _ in range(self.epochs):
            state, windows = self._windows(text, self.batch_size, self.bptt)
            for window in windows:
                self.adam, state = self.update(self.adam, *window, state)
        jax.block_until_ready(self.adam)

    def perplexity(self, text: str) -> float:
        total, (state, windows) = 0.0, self._windows(text, 1, SCORING_STEPS)
        for fed, following in windows:
            loss, state = networks.compiled_language_loss(self.cell, self.adam.weights, fed, following, state)
            total += float(loss) * len(fed)
        return math.exp(total / (len(text) - 1))

    def _windows(self, text: str, count: int, steps: int) -> tuple[Any, list[tuple[Array, Array]]]:
        """A first state, and the inputs and targets of `count` equal parts of the text that run side by side."""
        ids = self.letters([text]).steps.numpy().astype(np.int32)
        lanes = np.ascontiguousarray(ids[: len(ids) - len(ids) % count].reshape(count, -1).T)
        windows = [(lanes[:-1][t : t + steps], lanes[1:][t : t + steps]) for t in range(0, len(lanes) - 1, steps)]
        return networks.state_of(self.cell, jnp.zeros((count, self.hidden_size), np.float32)), windows
