"""Sequences of tokens or labels, and the vocabulary that numbers them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from pyrnn.data import _loops
from pyrnn.data.batches import Batch, Ids, locate
from pyrnn.data.containers import is_missing
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.tokenizers import SPLITTERS, unit_of
from pyrnn.data.unicode import clean, clean_token
from pyrnn.native import Array, core, split

UNKNOWN, BOUNDARY, RESERVED = 0, 1, 2  # the boundary both starts and ends a sequence. Neither has a spelling.


@dataclass
class Tokens(Ids):
    """Sequences as places in `types`, the distinct tokens, so that work on a token is done once."""

    types: list[Any]  # each a str, int or bool, or None for a missing one
    name: str  # of the argument, for messages
    tokenizer: str | None = None  # if the samples were str
    columns: list[str] | None = None  # if they were the rows of a data frame

    @classmethod
    def from_texts(cls, name: str, texts: list[str], tokenizer: str) -> Tokens:
        if unit_of(tokenizer) != "chars":
            types, ids, lengths = _loops.index_tokens(map(SPLITTERS[tokenizer], texts))
            return cls(ids, lengths, types, name, tokenizer)
        texts = list(map(clean, texts)) if tokenizer == "chars" else texts
        points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32, copy=False)
        found, ids = _loops.index_keys(points)
        return cls(
            ids, np.fromiter(map(len, texts), np.int64, len(texts)), list(map(chr, found.tolist())), name, tokenizer
        )

    @classmethod
    def from_lists(cls, name: str, samples: Iterable[Any]) -> Tokens:
        try:
            types, ids, lengths = _loops.index_tokens(samples)
        except TypeError as error:
            raise TypeError(f"each token or label of {name} must be one str, int or bool: {error}") from None
        tokens = cls(ids, lengths, types, name)
        if not set(map(type, types)) <= {str, int, bool}:
            tokens.types = [tokens._plain_type(place) for place in range(len(types))]
        return tokens

    @classmethod
    def joined(cls, parts: list[Tokens]) -> Tokens:
        """All their samples, one part after another."""
        if len(parts) == 1:
            return parts[0]
        types, places, counts = _loops.index_tokens([part.types for part in parts])
        ids = np.concatenate([own[part.ids] for own, part in zip(split(places, counts), parts, strict=True)])
        tokenizer = next((part.tokenizer for part in parts if part.tokenizer), None)
        return cls(ids, np.concatenate([part.lengths for part in parts]), types, "X", tokenizer)

    def __len__(self) -> int:
        return len(self.lengths)

    def subset(self, rows: Array) -> Tokens:
        ids, lengths = self.take(Batch(rows))
        used, places = core.distinct(ids)
        return replace(self, ids=places, lengths=lengths, types=[self.types[place] for place in used.tolist()])

    def cut(self, lengths: Array, pieces: Array) -> Tokens:
        """Each sequence as so many `pieces`, whose `lengths` add up to its own."""
        return replace(self, lengths=lengths)

    def renamed(self, types: list[Any]) -> Tokens:
        """With another name for each type. Those that get the same become one."""
        if types == self.types:
            return self
        distinct, places, _ = _loops.index_tokens([types])
        return replace(self, ids=places[self.ids], types=distinct)

    def cleaned(self) -> Tokens:
        """For tokens that a model reads: those that look the same become one. A tokenizer has seen to that already."""
        return self if self.tokenizer else self.renamed(_clean_forms(self.types))

    def spelled_like(self, known: list[Any]) -> Tokens:
        """The same for labels and tokens that a model gives back, which keep the user's spelling: a `known` one, or
        else the clean one if it occurs, or else the first."""
        exact = set(known)
        if exact.issuperset(self.types):
            return self
        forms = _clean_forms(self.types)
        spellings = dict(zip(reversed(forms), reversed(self.types), strict=True))
        spellings |= {form: form for form in set(self.types).intersection(forms)}
        spellings |= zip(_clean_forms(known), known, strict=True)
        return self.renamed([t if t in exact else spellings[form] for t, form in zip(self.types, forms, strict=True)])

    def counts(self) -> Array:
        return np.bincount(self.ids, minlength=len(self.types))

    def where(self, place: int) -> str:
        """Names the first use of a type."""
        return locate(self.name, self.lengths, int(np.argmax(self.ids == place)))

    def complete(self, what: str, hint: str = "") -> Tokens:
        if None in self.types:
            raise ValueError(
                f"{self.where(self.types.index(None))} is a missing {what} (None or NaN); fill it in or drop it{hint}"
            )
        return self

    def _plain_type(self, place: int) -> Any:
        value = self.types[place]
        if is_missing(value):
            return None
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float):  # whole numbers turn into floats beside a NaN
            if not value.is_integer():
                raise ValueError(
                    f"{self.where(place)} is {value}, which looks continuous, where a token or label is due; "
                    "to predict numbers pass task='regression', and to read them inputs='values'"
                )
            return int(value)
        if not isinstance(value, (str, int)):
            raise TypeError(f"{self.where(place)} must be a str, int or bool, got {type(value).__name__}")
        return value if isinstance(value, bool) else str.__str__(value) if isinstance(value, str) else int(value)


def _clean_forms(types: list[Any]) -> list[Any]:
    # Nearly all tokens are plain ASCII, and that test is far quicker than a call.
    return [t if not isinstance(t, str) or (t.isascii() and t.isprintable()) else clean_token(t) for t in types]


def check_distinct(name: str, tokens: list[Any]) -> None:
    plain = isinstance(tokens, list) and set(map(type, tokens)) <= {str, int, bool}
    if not plain or len(set(tokens)) < len(tokens):
        raise ValueError(f"the {name} must be distinct, and each a str, int or bool")


@dataclass
class Vocabulary:
    """Numbers tokens from RESERVED up, the most frequent first."""

    tokens: list[Any]

    def __post_init__(self) -> None:
        check_distinct("tokens", self.tokens)

    @classmethod
    def learn(cls, types: list[Any], counts: Array, limit: int | None, shards: Shards, fewest: int = 1) -> Vocabulary:
        if shards.count > 1:
            types, places, _ = _loops.index_tokens(shards.gather("a vocabulary", types))
            counts = np.bincount(places, np.concatenate(shards.gather("its counts", counts)))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest)][:limit]
        return cls([types[place] for place in order.tolist()])

    def extended(self, types: list[Any], counts: Array, limit: int | None) -> Vocabulary:
        """With up to `limit` new tokens after its own, whose ids stay."""
        new = Vocabulary.learn(types, counts * (self.ids_of(types) == UNKNOWN), limit, ALONE)
        return Vocabulary([*self.tokens, *new.tokens])

    def __len__(self) -> int:
        return RESERVED + len(self.tokens)

    @cached_property
    def _ids(self) -> dict[Any, int]:
        return {token: i for i, token in enumerate(self.tokens, RESERVED)}

    @cached_property
    def caseless(self) -> dict[str, int]:
        """The ids by lower-case form. Of several spellings, the most frequent wins."""
        numbered = reversed(list(enumerate(self.tokens, RESERVED)))
        return {token.lower(): i for i, token in numbered if isinstance(token, str)}

    def ids_of(self, types: Iterable[Any]) -> Array:
        return np.fromiter(map(self._ids.get, types, repeat(UNKNOWN)), np.int32)

    def restore(self, sequences: Ids) -> list[list[Any]]:
        return _loops.restore_tokens(self.tokens, sequences.ids - np.int32(RESERVED), sequences.lengths)
