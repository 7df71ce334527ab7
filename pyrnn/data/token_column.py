"""Encoded tokens, and the ways in which training varies them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyrnn.data.batches import Ids
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import UNKNOWN
from pyrnn.native import Array

WORD, LOWER, SHAPE = 0, 1, 2  # the first columns of a word's features, but for n-grams
RECASED = 0.08  # the share of the samples that training shows in each style of capitals


@dataclass
class TokenColumn(Ids):
    """Sequences of types. `features[type]` lists the embedding rows that make up its vector, where -1 is none.

    For training, `features` goes on with a block of the same types hidden, and one for each style of capitals.
    """

    features: Array
    vectors: Array | None = None  # (types, 1): each one's row among pretrained vectors, or -1
    hiding: Array | None = None  # for training: how often each type is shown as unknown
    styles: int = 0  # of capitals

    def with_hiding(self, word_dropout: float, shards: Shards, recased: Sequence[Array] = ()) -> TokenColumn:
        """Hides a share `word_dropout` of the tokens, and half of those seen once, so that the unknown token is
        trained too. A hidden token keeps its shape, its affixes and its pretrained vector."""
        words = self.features[:, WORD]
        uses = shards.gather("rare tokens", (words, np.bincount(self.ids, minlength=len(words))))
        once = np.bincount(*map(np.concatenate, zip(*uses, strict=True)))[words] == 1
        hidden = self.features.copy()
        hidden[:, WORD], hidden[:, LOWER:SHAPE] = UNKNOWN, -1
        return self._with_blocks(np.where(once, max(word_dropout, 0.5), word_dropout), hidden, recased)

    def with_blanks(self, word_dropout: float) -> TokenColumn:
        """Shows a share `word_dropout` of the tokens with no subwords at all."""
        return self._with_blocks(np.full(len(self.features), word_dropout), np.full_like(self.features, -1), ())

    def augmented(self, ids: Array, lengths: Array, rng: np.random.Generator | None) -> Array:
        if rng is None or self.hiding is None:
            return ids
        block = (rng.random(len(ids), np.float32) < self.hiding.take(ids)).astype(np.int32)
        if self.styles:
            style = np.repeat((rng.random(len(lengths)) / RECASED).astype(np.int32), lengths)
            block = np.where(style < self.styles, 2 + style, block)
        return np.asarray(ids + block * np.int32(len(self.hiding)))

    def _with_blocks(self, hiding: Array, hidden: Array, recased: Sequence[Array]) -> TokenColumn:
        if not (hiding.any() or recased):
            return self
        blocks = [self.features, hidden, *recased]
        vectors = None if self.vectors is None else np.tile(self.vectors, (len(blocks), 1))
        features = np.concatenate(blocks)
        return replace(self, features=features, vectors=vectors, hiding=hiding.astype(np.float32), styles=len(recased))
