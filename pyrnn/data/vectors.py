"""Pretrained word vectors, from a GloVe or word2vec text file or from a mapping."""

import gzip
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.data.unicode import clean_token
from pyrnn.native import Array

LINES_AT_ONCE = 1 << 13
LINES_FOR_WIDTH = 50  # enough that a word such as "route 66" is outvoted
Line = tuple[int, str]  # its number, and its text


def read_vectors(source: Any) -> tuple[list[str], Array]:
    """The distinct words, and a float32 row for each. Of a word that comes twice, the first counts."""
    words, table = _from_file(source) if isinstance(source, (str, os.PathLike)) else _from_mapping(source)
    if not words or not table.any():
        raise ValueError("embeddings holds no vectors, or only zeros")
    places = {clean_token(word): i for i, word in reversed(list(enumerate(words)))}
    if len(places) == len(words):
        return list(reversed(places)), table
    return list(places), table[list(places.values())]


def _from_mapping(vectors: Any) -> tuple[list[str], Array]:
    words = list(getattr(vectors, "key_to_index", vectors))  # gensim's vectors list their words there
    rows = [real_array(f"embeddings[{word!r}]", vectors[word]) for word in words]
    for word, row in zip(words, rows, strict=True):
        if not isinstance(word, str) or row.ndim != 1 or row.shape != rows[0].shape or not np.isfinite(row).all():
            raise ValueError(
                f"embeddings must map each str to {rows[0].size} finite numbers, but {word!r} has shape {row.shape}: "
                f"{row!r:.60}"
            )
    return words, np.array(rows, np.float32)


def _from_file(path: str | os.PathLike[str]) -> tuple[list[str], Array]:
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    try:
        # word2vec cuts long words in the middle of a character, so such bytes are no error.
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            stripped = (line.replace("\t", " ").rstrip(" \n") for line in file)
            return _parse((number, line) for number, line in enumerate(stripped, 1) if line)
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise ValueError(f"cannot read embeddings from {os.fspath(path)!r}: {error}") from None


def _parse(lines: Iterator[Line]) -> tuple[list[str], Array]:
    first = list(islice(lines, LINES_FOR_WIDTH))
    if not first:
        raise ValueError("it is empty")
    width = Counter(map(_trailing_numbers, first[1:] or first)).most_common(1)[0][0]
    if not width:
        raise ValueError(
            f"line {first[-1][0]} is not a word and its numbers; a binary file must be saved as text first"
        )
    header = first[0][1].split(" ")
    promised = int(header[0]) if width > 1 and len(header) == 2 and all(map(str.isdecimal, header)) else None
    lines = chain(first[promised is not None :], lines)
    words, blocks = list[str](), [np.empty((0, width), np.float32)]
    while block := list(islice(lines, LINES_AT_ONCE)):
        own_words, numbers = zip(*(_split(line, width) for line in block), strict=True)
        words += own_words
        blocks.append(_as_table(numbers, block))
    if promised is not None and (promised, int(header[1])) != (len(words), width):
        raise ValueError(f"line 1 promises {promised} words of {header[1]} numbers, but {len(words)} of {width} follow")
    return words, np.concatenate(blocks)


def _trailing_numbers(line: Line) -> int:
    return len(list(takewhile(_is_number, reversed(line[1].split(" ")[1:]))))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _split(line: Line, width: int) -> tuple[str, str]:
    """The word, which may have spaces in it, and the text of its numbers."""
    number, text = line
    spaces = text.count(" ")
    if spaces == width:
        word, _, numbers = text.partition(" ")
        return word, numbers
    *pieces, numbers = text.split(" ", max(spaces - width + 1, 0))
    if spaces < width or ("." in pieces[-1] and _is_number(pieces[-1])):
        raise ValueError(f"line {number} has {_trailing_numbers(line)} numbers, and the others {width}: {text!r:.60}")
    return " ".join(pieces).rstrip(" "), numbers


def _as_table(numbers: tuple[str, ...], block: list[Line]) -> Array:
    try:
        table = np.loadtxt(numbers, np.float32, comments=None, delimiter=" ", ndmin=2)
        if np.isfinite(table).all():
            return table
    except ValueError:
        pass
    if len(block) == 1:
        raise ValueError(f"line {block[0][0]} holds something other than finite numbers: {block[0][1]!r:.60}")
    half = len(block) // 2  # which finds the first such line
    return np.concatenate([_as_table(numbers[:half], block[:half]), _as_table(numbers[half:], block[half:])])
