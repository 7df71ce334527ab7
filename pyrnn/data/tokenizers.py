"""Ways to split a str into tokens."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from pyrnn import checks

_MARKS = re.escape(".,;:!?'\"()[]{}“”‘’«»…¿¡。，、；：！？（）「」")
# Marks at a word's edges are tokens of their own; those inside it stay, as in "don't" and "3.14".
_WORD = rf"[^\s{_MARKS}]+(?:[{_MARKS}]+[^\s{_MARKS}]+)*|[{_MARKS}]"
_words, _spaced_words = re.compile(_WORD).findall, re.compile(rf" ?(?:{_WORD})|\s").findall

SPLITTERS: dict[str, Callable[[str], Sequence[str]]] = {
    "chars": list,
    "words": _words,
    "spaces": str.split,
    # For text that a model writes: a word keeps the space before it, so that joining gives the text back exactly.
    "spaced words": lambda text: _spaced_words(" " + text) if text else [],
}


def continued(piece: Any, started: bool) -> Any:
    """A piece of a text in "spaced words". Only the text's first word gets a space that it did not have."""
    if isinstance(piece, str):
        return _spaced_words(piece) if started else SPLITTERS["spaced words"](piece)
    if started or not len(piece) or not isinstance(piece[0], str):
        return piece
    return [" " + piece[0].removeprefix(" "), *piece[1:]]


def is_in_word(character: str) -> bool:
    return bool(re.fullmatch(rf"[^\s{_MARKS}]", character))


def check_tokenizer(name: str | None) -> None:
    if name is not None:
        checks.choice("tokenizer", name, SPLITTERS)


def choose_tokenizer(texts: Sequence[str]) -> str:
    """Words for text that spaces separate; chars for Chinese, single words, DNA and the like."""
    sample = [text[:10_000] for text in texts[:: len(texts) // 2000 + 1]]
    gaps = sum(max(len(text.split()) - 1, 0) for text in sample)
    return "words" if gaps > 0.06 * sum(map(len, sample)) else "chars"  # English has a gap every 6 characters


def join(tokens: Sequence[str], tokenizer: str) -> str:
    if tokenizer in ("words", "spaces"):
        return " ".join(tokens)
    return "".join(tokens) if tokenizer == "chars" else "".join(tokens).removeprefix(" ")
