"""Ways to split a str into tokens.

Each has a twin named "raw ...", which leaves the text as it is and knows only the commonest punctuation. Models of
format version 1 split that way, and so does a tagger whose labels fit no other split.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import regex

from pyrnn import checks
from pyrnn.data.unicode import UNSPACED, clean

_LETTER = rf"[[^\s\p{{P}}\p{{S}}\p{{Extended_Pictographic}}{UNSPACED}]\p{{Connector_Punctuation}}]"
# What Unicode's word boundaries allow inside a word, as in "don't" and "3.14"; and hyphens.
_INSIDE = r"[\p{WB=MidLetter}\p{WB=MidNumLet}\p{WB=Single_Quote}\p{Hyphen}]|(?<=\d)\p{WB=MidNum}(?=\d)"
_WORD = rf"{_LETTER}+(?:(?:{_INSIDE}){_LETTER}+)*|(?=\S)\X"  # all else comes one visible character at a time
_RAW_MARKS = re.escape(".,;:!?'\"()[]{}“”‘’«»…¿¡。，、；：！？（）「」")
_RAW_LETTER = rf"[^\s{_RAW_MARKS}]"
_RAW_WORD = rf"{_RAW_LETTER}+(?:[{_RAW_MARKS}]+{_RAW_LETTER}+)*|[{_RAW_MARKS}]"

_find_words = regex.compile(_WORD, regex.VERSION1).findall
_find_spaced = regex.compile(rf" ?(?:{_WORD})|\s", regex.VERSION1).findall
_find_unspaced = regex.compile(rf"\s*{UNSPACED}[\s{UNSPACED}]*", regex.VERSION1)


def _words(text: str) -> list[str]:
    words = []
    for chunk in clean(text).split():
        if chunk.isascii() and chunk.isalnum():  # most are, and this is five times as fast as the pattern
            words.append(chunk)
        elif chunk[-1] in ".,?!" and chunk.isascii() and chunk[:-1].isalnum():
            words += chunk[:-1], chunk[-1]
        else:
            words += _find_words(chunk)
    return words


# For text that a model writes: a word keeps the space before it, so that joining gives the text back exactly.
_SPACED: dict[str, Callable[[str], list[str]]] = {
    "spaced words": lambda text: _find_spaced(clean(text)),
    "raw spaced words": re.compile(rf" ?(?:{_RAW_WORD})|\s").findall,
}
_LETTERS: dict[str, Any] = {
    "spaced words": regex.compile(_LETTER, regex.VERSION1),
    "raw spaced words": re.compile(_RAW_LETTER),
}
SPLITTERS: dict[str, Callable[[str], Sequence[str]]] = {
    "chars": lambda text: list(clean(text)),
    "words": _words,
    "spaces": lambda text: clean(text).split(),
    "spaced words": lambda text: continued(text, False, "spaced words"),
    "raw chars": list,
    "raw words": re.compile(_RAW_WORD).findall,
    "raw spaces": str.split,
    "raw spaced words": lambda text: continued(text, False, "raw spaced words"),
}


def unit_of(tokenizer: str | None) -> str | None:
    """What a tokenizer, raw or not, splits text into."""
    return tokenizer and tokenizer.removeprefix("raw ")


def continued(piece: Any, started: bool, tokenizer: str) -> Any:
    """A piece of a text in spaced words. Only the text's first word gets a space that it did not have."""
    if isinstance(piece, str):
        return _SPACED[tokenizer](piece if started or not piece else " " + piece)
    if started or not len(piece) or not isinstance(piece[0], str) or piece[0].isspace():
        return piece
    return [" " + piece[0].removeprefix(" "), *piece[1:]]


def word_edges(words: Sequence[Any], tokenizer: str) -> tuple[list[bool], list[bool]]:
    """Whether each spaced word starts, and ends, with a letter. Two such edges that touch would be one word."""
    letter = _LETTERS[tokenizer]
    starts = [bool(letter.match(str(word))) for word in words]
    ends = [bool(letter.match(str(word).removeprefix(" "))) for word in words]  # a word ends as it starts
    return starts, ends


def check_tokenizer(name: str | None) -> None:
    if name is not None:
        checks.choice("tokenizer", name, SPLITTERS)


def choose_tokenizer(texts: Sequence[str]) -> str:
    """Words if a real part of the text has spaces between them; chars for Chinese, single words, DNA and the like."""
    sample = [clean(text[:10_000]) for text in texts[:: len(texts) // 2000 + 1]]
    spaced = sample if all(map(str.isascii, sample)) else [_find_unspaced.sub("", text) for text in sample]
    gaps, size = sum(max(len(text.split()) - 1, 0) for text in spaced), sum(map(len, spaced))
    has_words = gaps > 0.06 * size  # English has a gap every 6 characters
    return "words" if has_words and size > 0.05 * sum(map(len, sample)) else "chars"


def count_words(text: str) -> int:
    """Roughly: two characters of a script without spaces count as one."""
    spaced = text if text.isascii() else _find_unspaced.sub("", text)
    return len(spaced.split()) + (len(text) - len(spaced)) // 2


def join(tokens: Sequence[str], tokenizer: str) -> str:
    unit = unit_of(tokenizer)
    if unit in ("words", "spaces"):
        return " ".join(tokens)
    return "".join(tokens) if unit == "chars" else "".join(tokens).removeprefix(" ")
