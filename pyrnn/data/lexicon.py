"""What a model learns about the tokens that it reads: which rows of its embedding make up each one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data import _loops
from pyrnn.data.batches import Ids
from pyrnn.data.shards import Shards
from pyrnn.data.subwords import character_pairs, word_parts
from pyrnn.data.tokenizers import check_tokenizer, count_words, unit_of, word_edges
from pyrnn.data.tokens import BOUNDARY, RESERVED, UNKNOWN, Tokens, Vocabulary
from pyrnn.native import Array

WORD, LOWER, SHAPE = 0, 1, 2  # the first columns of a word's features
CAPITALS = ("Xx", "X")  # the shapes of Title Case and of UPPER CASE
RECASED = 0.08  # the share of the samples that training shows in each


@dataclass
class TokenColumn(Ids):
    """Sequences of types. `features[type]` lists the embedding rows that make up its vector.

    For training, `features` goes on with a block of the same types hidden, and one for each style of capitals.
    """

    features: Array
    hiding: Array | None = None  # for training: how often each type is shown as unknown
    styles: int = 0  # of capitals

    def with_hiding(self, word_dropout: float, shards: Shards, recased: Sequence[Array] = ()) -> TokenColumn:
        """Hides a share `word_dropout` of the tokens, and half of those seen once, so that the unknown token is
        trained too. A hidden token keeps its shape and affixes."""
        words = self.features[:, WORD]
        uses = shards.gather("rare tokens", (words, np.bincount(self.ids, minlength=len(words))))
        once = np.bincount(*map(np.concatenate, zip(*uses, strict=True)))[words] == 1
        hiding = np.where(once, max(word_dropout, 0.5), word_dropout).astype(np.float32)
        hidden = self.features.copy()
        hidden[:, WORD], hidden[:, LOWER:SHAPE] = UNKNOWN, -1
        features = np.concatenate([self.features, hidden, *recased])
        return TokenColumn(self.ids, self.lengths, features, hiding if hiding.any() or recased else None, len(recased))

    def augmented(self, ids: Array, lengths: Array, rng: np.random.Generator | None) -> Array:
        if rng is None or self.hiding is None:
            return ids
        block = (rng.random(len(ids), np.float32) < self.hiding.take(ids)).astype(np.int32)
        if self.styles:
            style = np.repeat((rng.random(len(lengths)) / RECASED).astype(np.int32), lengths)
            block = np.where(style < self.styles, 2 + style, block)
        return np.asarray(ids + block * np.int32(len(self.hiding)))


@dataclass
class Lexicon:
    """The tokens that a model reads, and their subwords. Each vocabulary has its own rows of the embedding."""

    tokenizer: str | None  # None if the training samples were already split
    words: Vocabulary
    subwords: str | None  # "affixes" or "pairs"
    parts: list[Vocabulary]
    columns: list[str] | None = None  # if X was a data frame with a token in each column
    exact: bool = False  # a token counts only as it is spelled, as in models of format version 1
    ignores_case: bool = False  # an unknown token is read as a known one that differs only in case

    @classmethod
    def learn(
        cls,
        tokens: Tokens,
        tokenizer: str,
        subwords: bool,
        limit: int | None,
        shards: Shards,
        ignores_case: bool = False,
    ) -> Lexicon:
        kind = None
        shards.same("how to split the text (set `tokenizer`)", (tokens.tokenizer, tokens.columns))
        if subwords and all(shards.gather("the tokens' type", all(isinstance(token, str) for token in tokens.types))):
            kind = (
                "pairs"
                if all(shards.gather("their length", all(len(token) == 1 for token in tokens.types)))
                else "affixes"
            )
        counts = tokens.counts() * [token is not None for token in tokens.types]
        words = Vocabulary.learn(tokens.types, counts, limit, shards)
        lexicon = cls(
            tokens.tokenizer or (None if tokenizer == "auto" else tokenizer),
            words,
            kind,
            [],
            tokens.columns,
            ignores_case=ignores_case,
        )
        ids, own, parts = lexicon._types_of(tokens)
        counts = np.bincount(ids, minlength=len(own))
        for part in parts:
            spellings, places, _ = _loops.index_tokens([part])
            lexicon.parts.append(Vocabulary.learn(spellings, np.bincount(places, counts), limit, shards, fewest=2))
        return lexicon

    @property
    def size(self) -> int:
        """The rows of its embedding."""
        return len(self.words) + sum(len(part.tokens) for part in self.parts)

    def check_same_kind(self, tokens: Tokens) -> None:
        """Refuses tokens that would all silently be unknown: numbers for text or the reverse, or unsplit texts."""
        if not tokens.types or not self.words.tokens or tokens.tokenizer:
            return
        self.check_spacing(tokens)
        first, usual = tokens.types[0], self.words.tokens[0]
        unit, text = unit_of(self.tokenizer), str(first)
        unsplit = (
            len(text) > 1
            if unit == "chars"
            else " " in text and unit != "spaced words"
            if unit
            else count_words(text) > 3
        )
        if (unsplit or isinstance(first, str) != isinstance(usual, str)) and not self.words.ids_of(tokens.types).any():
            raise TypeError(f"{tokens.where(0)} is {first!r:.60}, but the model's tokens are like {usual!r}")

    def check_spacing(self, tokens: Tokens) -> None:
        """A model that writes words knows each with the space before it, so two cannot touch."""
        if not self.tokenizer or unit_of(self.tokenizer) != "spaced words":
            return
        opens, closes = (np.array(edges, bool) for edges in word_edges(tokens.types, self.tokenizer))
        touching = np.flatnonzero(closes[tokens.ids[:-1]] & opens[tokens.ids[1:]]) + 1
        if len(touching := np.setdiff1d(touching, tokens.ends)):
            before, word = (tokens.types[place] for place in tokens.ids[touching[0] - 1 : touching[0] + 1])
            raise ValueError(f"{word!r} follows {before!r} with no space; pass whole words, as in {f' {word}'!r}")

    def column(self, tokens: Tokens) -> TokenColumn:
        ids, own, parts = self._types_of(tokens)
        features = np.empty((len(own), 1 + len(parts)), np.int32)
        features[:, 0], first = self._word_ids(tokens.types)[own], len(self.words)
        for i, (vocabulary, spellings) in enumerate(zip(self.parts, parts, strict=True), 1):
            found = vocabulary.ids_of(spellings)
            features[:, i] = np.where(found == UNKNOWN, -1, found + (first - RESERVED))
            first += len(vocabulary.tokens)
        return TokenColumn(ids, tokens.lengths, features)

    def training_column(self, tokens: Tokens, word_dropout: float, shards: Shards) -> TokenColumn:
        column = self.column(tokens)
        return column.with_hiding(
            word_dropout, shards, self._unseen_capitals(column, shards) if self.subwords == "affixes" else []
        )

    def describe(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "words": self.words.tokens,
            "parts": [part.tokens for part in self.parts],
        }

    @classmethod
    def from_description(
        cls,
        tokenizer: str | None,
        words: list[Any],
        subwords: str | None,
        parts: list[list[str]],
        columns: list[str] | None,
        exact: bool,
        ignores_case: bool,
    ) -> Lexicon:
        check_tokenizer(tokenizer)
        if len(parts) != {None: 0, "pairs": 1, "affixes": len(word_parts([]))}[subwords]:
            raise ValueError(f"subwords={subwords!r} does not go with {len(parts)} vocabularies")
        return cls(
            tokenizer,
            Vocabulary(words),
            subwords,
            list(map(Vocabulary, parts)),
            columns,
            checks.flag("exact", exact),
            checks.flag("ignores_case", ignores_case),
        )

    def _word_ids(self, types: list[Any]) -> Array:
        ids = self.words.ids_of(types)
        if None in types:  # a missing category, which borrows the row that only sequences need
            ids[types.index(None)] = BOUNDARY
        if self.ignores_case:
            for place in np.flatnonzero(ids == UNKNOWN).tolist():
                ids[place] = self._caseless.get(str(types[place]).lower(), UNKNOWN)
        return ids

    @cached_property
    def _caseless(self) -> dict[str, int]:
        numbered = reversed(list(enumerate(self.words.tokens, RESERVED)))  # so the most frequent spelling wins
        return {token.lower(): i for i, token in numbered if isinstance(token, str)}

    def _unseen_capitals(self, column: TokenColumn, shards: Shards) -> list[Array]:
        """The features in each style of capitals that the samples hardly have.

        Training shows some samples in it, or the model would not know a headline or a shout. Where the samples do have
        a style, their labels say what it means.
        """
        first = len(self.words) + len(self.parts[0].tokens) - RESERVED
        found = self.parts[1].ids_of(["x", *CAPITALS])
        lower, *capitals = shapes = np.where(found == UNKNOWN, -1, found + first)
        cased = np.isin(column.features[:, SHAPE], shapes[shapes >= 0])

        def per_sample(types: Array) -> Array:
            return np.diff(np.r_[0, np.cumsum(types[column.ids])][column.ends])

        words, blocks = per_sample(cased), []
        for shape in capitals:
            styled = (per_sample(cased & (column.features[:, SHAPE] == shape)) > 0.75 * words) & (words > 1)
            count, samples = shards.total("capitals", np.array([styled.sum(), len(styled)]))
            if count < 0.005 * samples and lower >= 0:
                blocks.append(column.features.copy())
                changed = cased & (column.features[:, SHAPE] != shape)
                blocks[-1][changed, WORD], blocks[-1][changed, SHAPE] = UNKNOWN, shape
        return blocks

    def _types_of(self, tokens: Tokens) -> tuple[Array, Array, list[list[str]]]:
        """Each step's type; and for each type, its place in `tokens.types` and its parts."""
        if self.subwords == "pairs":
            ids, own, pairs = character_pairs(tokens)
            return ids, own, [pairs]
        return tokens.ids, np.arange(len(tokens.types)), word_parts(tokens.types) if self.subwords else []
