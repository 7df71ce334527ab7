"""The parts of a token that still mean something when the token itself is new."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import numpy as np

from pyrnn.data import _loops
from pyrnn.data.tokens import Tokens
from pyrnn.native import Array

_REPEATS = re.compile(r"(.)\1+")
PREFIXES, SUFFIXES = (1, 2, 3), (1, 2, 3, 4)


def word_parts(words: list[Any]) -> list[list[str]]:
    """For each kind of part, that part of every word. The lower-case form comes first."""
    words = list(map(str, words))
    lower = [word.lower() for word in words]
    shapes = [
        _REPEATS.sub(r"\1", "".join(map(_shape_of, word))) if not (word.islower() and word.isalpha()) else "x"
        for word in words
    ]
    return [lower, shapes, *([w[:n] for w in lower] for n in PREFIXES), *([w[-n:] for w in lower] for n in SUFFIXES)]


def character_pairs(tokens: Tokens) -> tuple[Array, Array, list[str]]:
    """Each step's place among the distinct pairs of a character and the one before it; and for each such pair, the
    character's place in `tokens.types` and the pair's text. A sequence's first character is a pair on its own."""
    count = len(tokens.types)
    before = np.roll(tokens.ids, 1).astype(np.int64)
    before[tokens.ends[:-1][tokens.lengths > 0]] = count
    pairs, places = _loops.index_keys(before * count + tokens.ids)
    first, second = np.divmod(pairs, max(count, 1))
    spelled = [*map(str, tokens.types), ""]
    return (
        places,
        second,
        [spelled[a] + spelled[b] for a, b in zip(first.tolist(), second.tolist(), strict=True)],
    )


@lru_cache(maxsize=8192)
def _shape_of(character: str) -> str:
    return "X" if character.isupper() else "x" if character.isalpha() else "0" if character.isdigit() else character
