"""What a model learns about the tokens that it reads: which rows of its embedding make up each one."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data import _spelling, copying
from pyrnn.data.batches import places_within
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.subwords import TABLES, character_pairs, learn_tables
from pyrnn.data.token_column import SHAPE, WORD, TokenColumn
from pyrnn.data.tokenizers import check_tokenizer, count_words, unit_of, word_edges
from pyrnn.data.tokens import BOUNDARY, RESERVED, UNKNOWN, Tokens, Vocabulary
from pyrnn.native import Array

CAPITALS = ("Xx", "X")  # the shapes of Title Case and of UPPER CASE
RARE_STYLE = 0.005  # of the samples; with fewer in a style of capitals, they do not teach what it means


@dataclass
class Lexicon:
    """The tokens that a model reads, and their subwords. Each vocabulary has its own rows of the embedding."""

    tokenizer: str | None  # None if the training samples were already split
    words: Vocabulary
    subwords: str | None  # a kind of those in subwords.py
    parts: list[Vocabulary]
    columns: list[str] | None = None  # if X was a data frame with a token in each column
    exact: bool = False  # a token counts only as it is spelled, as in models of format version 1
    ignores_case: bool = False  # an unknown token is read as a known one that differs only in case
    for_topics: bool = False  # it serves a classifier, which also reads the sum of the tokens' vectors
    pretrained: Vocabulary | None = None  # the words that have pretrained vectors
    pretrained_size: int = 0  # of each of those
    first_vectors: Array | None = field(default=None, repr=False)  # until the network is built, which then holds them

    @classmethod
    def learn(cls, tokens: Tokens, tokenizer: str, subwords: str | None, limit: int | None, shards: Shards) -> Lexicon:
        """`subwords` is the kind for words. Single characters get pairs, and numbers nothing."""
        shards.same("how to split the text (set `tokenizer`)", (tokens.tokenizer, tokens.columns))
        is_text = shards.all("the tokens' type", all(isinstance(token, str) for token in tokens.types))
        kind = subwords if is_text else None
        if kind and shards.all("their length", all(len(token) == 1 for token in tokens.types)):
            kind = "pairs"
        words, spellings = _without_slots(tokens)
        return cls(
            tokens.tokenizer or (None if tokenizer == "auto" else tokenizer),
            Vocabulary.learn(words.types, _present_counts(words), limit, shards),
            kind,
            learn_tables(kind, spellings, limit, shards),
            tokens.columns,
            for_topics=bool(kind) and subwords == "ngrams",
        )

    def extended(self, tokens: Tokens, limit: int | None) -> Lexicon:
        """With the new words and subwords among these tokens."""
        words, spellings = _without_slots(tokens)
        found = (part.tokens for part in learn_tables(self.subwords, spellings, limit, ALONE))
        parts = [part.extended(new, np.ones(len(new)), limit) for part, new in zip(self.parts, found, strict=True)]
        return replace(self, words=self.words.extended(words.types, _present_counts(words), limit), parts=parts)

    def rows_in(self, extended: Lexicon) -> Array:
        """Where each row of its embedding lies in that of an extended one."""
        sizes = np.diff([0, *self.first_rows])
        return np.asarray(np.repeat([0, *extended.first_rows[:-1]], sizes) + places_within(sizes))

    @cached_property
    def has_slots(self) -> bool:
        """Whether its model copies unknown tokens; see copying.py."""
        return bool(len(copying.slots_among(self.words)[0]))

    @property
    def size(self) -> int:
        """The rows of its embedding."""
        return self.first_rows[-1]

    @property
    def most_rows(self) -> int:
        """That the vector of one token sums."""
        return _spelling.MOST_NGRAMS_OF_A_WORD if self.subwords == "ngrams" else 1 + len(self.parts)

    @property
    def first_rows(self) -> list[int]:
        """Where each table of subwords starts in the embedding, and then its end. N-grams stand in for the words."""
        own = RESERVED if self.subwords == "ngrams" else len(self.words)
        return np.cumsum([own, *(len(part.tokens) for part in self.parts)]).tolist()

    @cached_property
    def tables(self) -> list[dict[str, int]]:
        """For each kind of subword, the row of each spelling."""
        starts = zip(self.parts, self.first_rows, strict=False)
        return [{spelling: row for row, spelling in enumerate(part.tokens, first)} for part, first in starts]

    def column(self, tokens: Tokens) -> TokenColumn:
        ids, types, words = tokens.ids, tokens.types, tokens.types
        if self.has_slots:
            types, words = list(map(copying.spelling, types)), list(map(copying.without_spelling, types))
        if self.subwords == "ngrams":
            features = _spelling.ngram_rows(types, self.tables[0])
        elif self.subwords == "affixes":
            features = _spelling.affix_rows(types, self.tables)
            features[:, WORD] = self.word_ids(words)
        elif self.subwords == "pairs":
            ids, own, pairs = character_pairs(tokens)
            features, row_of = np.empty((len(pairs), 2), np.int32), self.tables[0].get
            features[:, WORD], features[:, 1] = self.word_ids(types)[own], [row_of(pair, -1) for pair in pairs]
            types = [types[place] for place in own] if self.pretrained else types
        else:
            features = self.word_ids(words)[:, None]
        return TokenColumn(ids, tokens.lengths, features, self._vector_rows(types))

    def training_column(self, tokens: Tokens, word_dropout: float, shards: Shards) -> TokenColumn:
        column = self.column(tokens)
        if self.subwords == "ngrams":
            return column.with_blanks(word_dropout)
        recased = self._unseen_capitals(column, shards) if self.subwords == "affixes" else []
        return column.with_hiding(word_dropout, shards, recased)

    def word_ids(self, types: list[Any]) -> Array:
        ids = self.words.ids_of(types)
        if None in types:  # a missing category, which borrows the row that only sequences need
            ids[types.index(None)] = BOUNDARY
        if self.ignores_case:
            for place in np.flatnonzero(ids == UNKNOWN).tolist():
                ids[place] = self.words.caseless.get(str(types[place]).lower(), UNKNOWN)
        return ids

    def check_same_kind(self, tokens: Tokens) -> None:
        """Refuses tokens that would all silently be unknown: numbers for text or the reverse, or unsplit texts."""
        if tokens.tokenizer or not tokens.types or not self.words.tokens:
            return
        self.check_spacing(tokens)
        first, usual = tokens.types[0], self.words.tokens[0]
        is_odd = self._is_unsplit(str(first)) or isinstance(first, str) != isinstance(usual, str)
        if is_odd and not self.words.ids_of(tokens.types).any():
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

    def describe(self) -> dict[str, Any]:
        described = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "first_vectors"}
        vocabularies = {"words": self.words.tokens, "pretrained": self.pretrained and self.pretrained.tokens}
        return described | vocabularies | {"parts": [part.tokens for part in self.parts]}

    @classmethod
    def from_description(cls, words: list[Any], parts: list[list[str]], pretrained: Any, **plain: Any) -> Lexicon:
        known = None if pretrained is None else Vocabulary(pretrained)
        lexicon = cls(words=Vocabulary(words), parts=list(map(Vocabulary, parts)), pretrained=known, **plain)
        check_tokenizer(lexicon.tokenizer)
        if len(parts) != TABLES[lexicon.subwords]:
            raise ValueError(f"subwords={lexicon.subwords!r} does not go with {len(parts)} vocabularies")
        for name in "exact", "ignores_case", "for_topics":
            checks.flag(name, plain[name])
        checks.integer("pretrained_size", plain["pretrained_size"], low=int(known is not None))
        return lexicon

    def _is_unsplit(self, token: str) -> bool:
        unit = unit_of(self.tokenizer)
        if unit is None:
            return count_words(token) > 3  # a shorter phrase may be a token
        return len(token) > 1 if unit == "chars" else " " in token and unit != "spaced words"

    def _vector_rows(self, types: list[Any]) -> Array | None:
        """Many sets of vectors are all in lower case."""
        if self.pretrained is None:
            return None
        ids = self.pretrained.ids_of(types)
        for place in np.flatnonzero(ids == UNKNOWN).tolist():
            ids[place] = self.pretrained.caseless.get(str(types[place]).lower(), UNKNOWN)
        return np.asarray(np.maximum(ids - RESERVED, -1)[:, None])

    def _unseen_capitals(self, column: TokenColumn, shards: Shards) -> list[Array]:
        """The features in each style of capitals that the samples hardly have.

        Training shows some samples in it, or the model would not know a headline or a shout. Where the samples do have
        a style, their labels say what it means.
        """
        lower, *capitals = shapes = np.array([self.tables[SHAPE - 1].get(shape, -1) for shape in ("x", *CAPITALS)])
        cased = np.isin(column.features[:, SHAPE], shapes[shapes >= 0])

        def per_sample(types: Array) -> Array:
            return np.diff(np.r_[0, np.cumsum(types[column.ids])][column.ends])

        words, blocks = per_sample(cased), []
        for shape in capitals:
            styled = (per_sample(cased & (column.features[:, SHAPE] == shape)) > 0.75 * words) & (words > 1)
            count, samples = shards.total("capitals", np.array([styled.sum(), len(styled)]))
            if count < RARE_STYLE * samples and lower >= 0:
                blocks.append(column.features.copy())
                changed = cased & (column.features[:, SHAPE] != shape)
                blocks[-1][changed, WORD], blocks[-1][changed, SHAPE] = UNKNOWN, shape
        return blocks


def _present_counts(tokens: Tokens) -> Array:
    return np.asarray(tokens.counts() * [token is not None for token in tokens.types])


def _without_slots(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """The tokens as words, and as spellings. Only a copied one differs."""
    if not any(map(copying.is_slot, tokens.types)):
        return tokens, tokens
    words, spellings = map(copying.without_spelling, tokens.types), map(copying.spelling, tokens.types)
    return tokens.renamed(list(words)), tokens.renamed(list(spellings))
