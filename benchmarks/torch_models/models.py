"""Models with the calls of pyrnn's, for classification with one recurrent layer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.torch_models.data import STOP, Lexicon, Sequences, Standardizer, shuffled_batches
from benchmarks.torch_models.networks import (
    Attention,
    Predictor,
    Reader,
    WordEmbedding,
    Writer,
    recurrent_layer,
    token_loss,
)

PREDICTION_BATCH = 128
SCORING_STEPS = 2000


@dataclass(kw_only=True)
class Model:
    cell: str
    hidden_size: int
    epochs: int
    batch_size: int
    learning_rate: float
    clip_norm: float
    random_state: int
    embedding_size: int = 0

    def __post_init__(self) -> None:
        torch.manual_seed(self.random_state)

    def _layer(self, inputs: int) -> nn.RNNBase:
        return recurrent_layer(self.cell, inputs, self.hidden_size)

    def _train(self, parts: list[nn.Module], epoch: Callable[[], Iterator[Tensor]]) -> None:
        network = nn.ModuleList(parts)
        weights = [*network.parameters()]
        adam = torch.optim.Adam(weights, lr=self.learning_rate, fused=True)
        for loss in (loss for _ in range(self.epochs) for loss in epoch()):
            loss.backward()
            nn.utils.clip_grad_norm_(weights, self.clip_norm, foreach=True)
            adam.step()
            adam.zero_grad()
        network.eval()


@dataclass(kw_only=True)
class Supervised(Model):
    bidirectional: bool = False

    def fit(self, X: Any, y: Any) -> None:
        parts = self._build_input(X) + self._build_output(y)
        inputs = self.encode(X)
        self._train(
            parts, lambda: (self._loss(inputs, rows) for rows in shuffled_batches(inputs.lengths, self.batch_size))
        )

    @torch.inference_mode()
    def predict(self, X: Any) -> list[Any]:
        inputs = self.encode(X)
        order = inputs.lengths.argsort()
        answers = [answer for rows in order.split(PREDICTION_BATCH) for answer in self._answers(inputs, rows)]
        return [answers[place] for place in order.argsort().tolist()]

    def _build_input(self, X: Any) -> list[nn.Module]:
        self.encode: Callable[[Any], Sequences]
        if isinstance(X[0], np.ndarray):
            self.encode = standardizer = Standardizer(X)
            embedding, inputs = nn.Identity(), standardizer.size
        else:
            self.encode = lexicon = Lexicon(X)
            embedding, inputs = WordEmbedding(lexicon, self.embedding_size), self.embedding_size
        self.reader = Reader(embedding, [self._layer(inputs) for _ in range(2 if self.bidirectional else 1)])
        self.width = self.reader.width
        return [self.reader]

    def _build_output(self, y: Any) -> list[nn.Module]:
        """Also keeps the encoded targets, for `_loss`."""
        raise NotImplementedError

    def _loss(self, inputs: Sequences, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def _answers(self, inputs: Sequences, rows: Tensor) -> list[Any]:
        raise NotImplementedError


class ManyToOne(Supervised):
    def _build_output(self, y: Any) -> list[nn.Module]:
        self.labels, places = np.unique(y, return_inverse=True)
        self.y, self.head = torch.from_numpy(places), nn.Linear(self.width, len(self.labels))
        return [self.head]

    def _logits(self, inputs: Sequences, rows: Tensor) -> Tensor:
        return self.head(self.reader(*inputs.padded(rows)).summary())

    def _loss(self, inputs: Sequences, rows: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self._logits(inputs, rows), self.y[rows])

    def _answers(self, inputs: Sequences, rows: Tensor) -> list[Any]:
        return self.labels[self._logits(inputs, rows).argmax(dim=1).numpy()].tolist()


class ManyToMany(Supervised):
    def _build_output(self, y: Any) -> list[nn.Module]:
        self.tags = Lexicon(y)
        self.y, self.head = self.tags(y), nn.Linear(self.width, self.tags.size)
        return [self.head]

    def _logits(self, inputs: Sequences, rows: Tensor) -> Tensor:
        return self.head(self.reader(*inputs.padded(rows)).steps())

    def _loss(self, inputs: Sequences, rows: Tensor) -> Tensor:
        return token_loss(self._logits(inputs, rows), self.y.targets(rows))

    def _answers(self, inputs: Sequences, rows: Tensor) -> list[Any]:
        return self.tags.spell(self._logits(inputs, rows).argmax(dim=2), inputs.lengths[rows])


@dataclass(kw_only=True)
class Seq2Seq(Supervised):
    attention: bool = False

    def predict(self, X: Any, max_length: int | None = None) -> list[Any]:
        self.limit = max_length or int(self.y.lengths.max()) - 1
        return super().predict(X)

    def _build_output(self, y: Any) -> list[nn.Module]:
        self.words = Lexicon(y)
        self.words.ids[None] = STOP
        self.y = self.words([[*tokens, None] for tokens in y])
        self.writer = Writer(self.width, Predictor(self.words.size, self._layer(self.embedding_size)))
        self.attender = Attention(self.width, self.hidden_size) if self.attention else None
        return [self.writer, self.attender] if self.attender else [self.writer]

    def _source(self, inputs: Sequences, rows: Tensor) -> tuple[Tensor, Any]:
        reading = self.reader(*inputs.padded(rows))
        return reading.summary(), self.attender.over(reading) if self.attender else None

    def _loss(self, inputs: Sequences, rows: Tensor) -> Tensor:
        return self.writer.loss(self.y.targets(rows), *self._source(inputs, rows))

    def _answers(self, inputs: Sequences, rows: Tensor) -> list[Any]:
        return self.words.spell(*self.writer.write(self.limit, *self._source(inputs, rows)))


class OneToMany(Seq2Seq):
    def _build_input(self, X: Any) -> list[nn.Module]:
        self.width = X.shape[1]
        self.spread, self.centre = float(X.std()), float(X.mean())  # shared, as the features are pixels
        self.encode = lambda vectors: Sequences(torch.from_numpy(vectors), [1] * len(vectors))
        return []

    def _source(self, inputs: Sequences, rows: Tensor) -> tuple[Tensor, Any]:
        return inputs.steps.index_select(0, rows).sub_(self.centre).div_(self.spread), None


@dataclass(kw_only=True)
class LanguageModel(Model):
    bptt: int

    def fit(self, text: str) -> None:
        self.letters = Lexicon([text])
        self.predictor = Predictor(self.letters.size, self._layer(self.embedding_size))
        lanes = self._lanes(text, self.batch_size)
        self._train([self.predictor], lambda: self._losses(lanes, self.bptt, "mean"))

    @torch.inference_mode()
    def perplexity(self, text: str) -> float:
        total = sum(map(float, self._losses(self._lanes(text, 1), SCORING_STEPS, "sum")))
        return math.exp(total / (len(text) - 1))

    def _lanes(self, text: str, count: int) -> Tensor:
        """(T, count): the text cut into equal parts that run side by side."""
        ids = self.letters([text]).steps
        return ids[: len(ids) - len(ids) % count].view(count, -1).T.contiguous()

    def _losses(self, lanes: Tensor, steps: int, reduction: str) -> Iterator[Tensor]:
        state = None
        for fed, following in zip(lanes[:-1].split(steps), lanes[1:].split(steps), strict=True):
            logits, state = self.predictor(fed, state)
            yield token_loss(logits, following, reduction)
            state = state.detach() if torch.is_tensor(state) else tuple(map(Tensor.detach, state))
