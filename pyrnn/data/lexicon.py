"""What a model learns about the tokens that it reads: which rows of its embedding make up each one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import ranks
from pyrnn.data import _loops
from pyrnn.data.batches import Ids
from pyrnn.data.subwords import character_pairs, word_parts
from pyrnn.data.tokenizers import check_tokenizer, is_in_word
from pyrnn.data.tokens import RESERVED, UNKNOWN, Tokens, Vocabulary
from pyrnn.native import Array


@dataclass
class TokenColumn(Ids):
    """Sequences of types. `features[type]` lists the embedding rows that make up its vector."""

    features: Array
    hiding: Array | None = None  # for training: how often each type is shown as unknown

    def for_training(self, rate: float) -> TokenColumn:
        """Hides a share `rate` of the tokens, and half of those seen once, so that the unknown token is trained too.

        Type t + len(types) is t with its identity hidden; it keeps its shape and affixes.
        """
        words = self.features[:, 0]
        uses = ranks.gather("rare tokens", (words, np.bincount(self.ids, minlength=len(words))))
        once = np.bincount(*map(np.concatenate, zip(*uses, strict=True)))[words] == 1
        hiding = np.where(once, max(rate, 0.5), rate).astype(np.float32)
        hidden = self.features.copy()
        hidden[:, 0], hidden[:, 1:2] = UNKNOWN, -1
        return TokenColumn(
            self.ids, self.lengths, np.concatenate([self.features, hidden]), hiding if hiding.any() else None
        )

    def hide_some(self, ids: Array, rng: np.random.Generator | None) -> Array:
        if rng is not None and self.hiding is not None:
            ids[rng.random(len(ids), np.float32) < self.hiding.take(ids)] += len(self.hiding)
        return ids


@dataclass
class Lexicon:
    """The tokens that a model reads, and their subwords. Each vocabulary has its own rows of the embedding."""

    tokenizer: str | None  # None if the training samples were already split
    words: Vocabulary
    subwords: str | None  # "affixes" or "pairs"
    parts: list[Vocabulary]
    columns: list[str] | None = None  # if X was a data frame with a token in each column

    @classmethod
    def learn(cls, tokens: Tokens, tokenizer: str, subwords: bool, limit: int | None) -> Lexicon:
        kind = None
        ranks.same("how to split the text (set `tokenizer`)", (tokens.tokenizer, tokens.columns))
        if subwords and all(ranks.gather("the tokens' type", all(isinstance(token, str) for token in tokens.types))):
            kind = (
                "pairs"
                if all(ranks.gather("their length", all(len(token) == 1 for token in tokens.types)))
                else "affixes"
            )
        words = Vocabulary.learn(tokens.types, tokens.counts(), limit)
        lexicon = cls(tokens.tokenizer or (None if tokenizer == "auto" else tokenizer), words, kind, [], tokens.columns)
        ids, own, parts = lexicon._types_of(tokens)
        counts = np.bincount(ids, minlength=len(own))
        for part in parts:
            spellings, places, _ = _loops.index_tokens([part])
            lexicon.parts.append(Vocabulary.learn(spellings, np.bincount(places, counts), limit, fewest=2))
        return lexicon

    def __len__(self) -> int:
        return len(self.words) + sum(len(part.tokens) for part in self.parts)

    def check_same_kind(self, tokens: Tokens) -> None:
        """Refuses tokens that would all silently be unknown: numbers for text or the reverse, or unsplit texts."""
        if not tokens.types or not self.words.tokens or tokens.tokenizer:
            return
        self.check_spacing(tokens)
        first, usual = tokens.types[0], self.words.tokens[0]
        unsplit = (self.tokenizer == "chars" and len(str(first)) > 1) or (
            self.tokenizer in ("words", "spaces") and " " in str(first)
        )
        if (unsplit or isinstance(first, str) != isinstance(usual, str)) and not self.words.ids_of(tokens.types).any():
            raise TypeError(f"{tokens.where(0)} is {first!r:.60}, but the model's tokens are like {usual!r}")

    def check_spacing(self, tokens: Tokens) -> None:
        """A model that writes words knows each with the space before it, so two cannot touch."""
        if self.tokenizer != "spaced words":
            return
        opens, closes = (np.array([is_in_word(str(t)[end]) for t in tokens.types], bool) for end in np.s_[:1, -1:])
        touching = np.flatnonzero(closes[tokens.ids[:-1]] & opens[tokens.ids[1:]]) + 1
        if len(touching := np.setdiff1d(touching, tokens.ends)):
            before, word = (tokens.types[place] for place in tokens.ids[touching[0] - 1 : touching[0] + 1])
            raise ValueError(f"{word!r} follows {before!r} with no space; pass whole words, as in {f' {word}'!r}")

    def column(self, tokens: Tokens) -> TokenColumn:
        ids, own, parts = self._types_of(tokens)
        features = np.empty((len(own), 1 + len(parts)), np.int32)
        features[:, 0], first = self.words.ids_of(tokens.types)[own], len(self.words)
        for i, (vocabulary, spellings) in enumerate(zip(self.parts, parts, strict=True), 1):
            found = vocabulary.ids_of(spellings)
            features[:, i] = np.where(found == UNKNOWN, -1, found + (first - RESERVED))
            first += len(vocabulary.tokens)
        return TokenColumn(ids, tokens.lengths, features)

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"words": self.words.tokens, "parts": [part.tokens for part in self.parts]}

    @classmethod
    def from_description(
        cls,
        tokenizer: str | None,
        words: list[Any],
        subwords: str | None,
        parts: list[list[str]],
        columns: list[str] | None,
    ) -> Lexicon:
        check_tokenizer(tokenizer)
        if len(parts) != {None: 0, "pairs": 1, "affixes": len(word_parts([]))}[subwords]:
            raise ValueError(f"subwords={subwords!r} does not go with {len(parts)} vocabularies")
        return cls(tokenizer, Vocabulary(words), subwords, list(map(Vocabulary, parts)), columns)

    def _types_of(self, tokens: Tokens) -> tuple[Array, Array, list[list[str]]]:
        """Each step's type; and for each type, its place in `tokens.types` and its parts."""
        if self.subwords == "pairs":
            ids, own, pairs = character_pairs(tokens)
            return ids, own, [pairs]
        return tokens.ids, np.arange(len(tokens.types)), word_parts(tokens.types) if self.subwords else []
