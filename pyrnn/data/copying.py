"""Lets a model that writes copy tokens that it does not know, such as names and numbers.

A sample's first such token becomes slot 0, its second slot 1, and so on, in the source and wherever the target repeats
it. Numbers count apart from other words, because many corpora copy only them. The model learns to place slots as it
places any word, and each is then filled in again. A slot is one of Unicode's noncharacters, which are set aside for a
program's own use. In a source the token's spelling follows it, so that its subwords still count.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn.data import _loops
from pyrnn.data.tokenizers import join, unit_of
from pyrnn.data.tokens import UNKNOWN, Tokens, Vocabulary
from pyrnn.native import Array

SLOTS = [chr(0xFDD0 + i) for i in range(32)]
WORD_SLOTS, NUMBER_SLOTS = SLOTS[:16], SLOTS[16:]
RARE = 20  # uses; a token that is copied but occurs less often is left to the slots, which learn from all of them
COMMON_SHARE = 0.2  # of the uses of a commoner one are also shown as slots, in case the rare ones are few
FEWEST_COPIES = 8  # with fewer, copying is not part of the job
_SLOT_SET = frozenset(SLOTS)
Fillers = list[dict[str, str]]  # for each sample, the token in each slot that it uses


def is_slot(token: Any) -> bool:
    return isinstance(token, str) and token.lstrip(" ")[:1] in _SLOT_SET


def without_spelling(token: Any) -> Any:
    return token.lstrip(" ")[0] if is_slot(token) else token


def spelling(token: Any) -> Any:
    return token[1:] or token if is_slot(token) else token


def _can_copy(source: Tokens, targets: Tokens) -> bool:
    """Words can be; single characters and numbers that stand for tokens are all known."""
    is_text = all(isinstance(token, str) for token in (*source.types, *targets.types))
    return is_text and any(len(token) > 1 for token in source.types)


def for_training(source: Tokens, targets: Tokens) -> tuple[Tokens, Tokens]:
    """With slots for rare tokens, if the targets copy enough to teach them."""
    if not _can_copy(source, targets):
        return source, targets
    sources, outputs = _lists(source), _lists(targets)
    uses = dict(zip(source.types, source.counts().tolist(), strict=True))
    texts = [" ".join(output) if targets.tokenizer is None else join(output, targets.tokenizer) for output in outputs]
    copied = [
        {word for word in words if word in text and _is_word(word) and _places(word, output, targets.tokenizer)}
        for words, text, output in zip(sources, texts, outputs, strict=True)
    ]
    copies = Counter(word for words in copied for word in words)
    usually_copied = {word for word, count in copies.items() if 2 * count > uses[word]}
    if sum(copies[word] for word in usually_copied) < FEWEST_COPIES:
        return source, targets
    rng = np.random.default_rng(0)

    def is_hidden(i: int, word: str) -> bool:
        if word in usually_copied and word in copied[i]:
            return uses[word] < RARE or rng.random() < COMMON_SHARE
        return uses[word] == 1 and rng.random() < 0.5  # not every unknown token is one to copy

    source = _with_slots(source, sources, is_hidden)
    return source, targets_with_slots(targets, fillers_of(source))


def for_unknown(source: Tokens, known: Vocabulary) -> Tokens:
    """A capital in the middle of a sentence marks a name, as in "Bill", unless most of its words have one."""
    ids = known.ids_of(source.types).tolist()
    unknown = {word for word, i in zip(source.types, ids, strict=True) if i == UNKNOWN and isinstance(word, str)}
    if not unknown:
        return source
    sources = _lists(source)

    def is_hidden(i: int, word: str) -> bool:
        if word not in unknown:
            return False
        words = sources[i]
        is_name = word != words[0] and 2 * sum(str(other)[:1].isupper() for other in words[1:]) <= len(words)
        return is_name or word.lower() not in known.caseless

    return _with_slots(source, sources, is_hidden)


def fillers_of(source: Tokens) -> Fillers:
    slotted = {token for token in source.types if is_slot(token)}
    return [{token[0]: token[1:] for token in sorted(slotted.intersection(words))} for words in _lists(source)]


def slots_among(vocabulary: Vocabulary) -> tuple[Array, list[str]]:
    """The ids that are slots, and the slot of each."""
    ids = vocabulary.ids_of([*SLOTS, *(f" {slot}" for slot in SLOTS)])
    found = np.flatnonzero(ids != UNKNOWN)
    return ids[found], [SLOTS[i % len(SLOTS)] for i in found]


def targets_with_slots(targets: Tokens, fillers: Fillers) -> Tokens:
    outputs = _lists(targets)
    for output, words in zip(outputs, fillers, strict=True):
        for slot, word in sorted(words.items(), key=lambda pair: -len(pair[1])):
            for start, stop in reversed(_places(word, output, targets.tokenizer)):
                has_space = unit_of(targets.tokenizer) == "spaced words" and output[start].startswith(" ")
                output[start:stop] = [" " * has_space + slot]
    return replace(Tokens.from_lists(targets.name, outputs), tokenizer=targets.tokenizer)


def filled_in(output: Any, words: dict[str, str]) -> Any:
    """A written str or list of tokens, with the sample's own tokens in their slots."""
    table = str.maketrans(words)
    return output.translate(table) if isinstance(output, str) else [token.translate(table) for token in output]


def _with_slots(source: Tokens, sources: list[list[Any]], is_hidden: Callable[[int, str], bool]) -> Tokens:
    slots = [_slots_for([w for w in dict.fromkeys(words) if is_hidden(i, w)]) for i, words in enumerate(sources)]
    if not any(slots):
        return source
    renamed = ([own.get(word, word) for word in words] for words, own in zip(sources, slots, strict=True))
    return replace(Tokens.from_lists(source.name, renamed), tokenizer=source.tokenizer, columns=source.columns)


def _slots_for(hidden: list[str]) -> dict[str, str]:
    """What each of a sample's tokens becomes, as far as the slots reach."""
    numbers = [word for word in hidden if any(map(str.isdigit, word))]
    others = [word for word in hidden if not any(map(str.isdigit, word))]
    pairs = [*zip(NUMBER_SLOTS, numbers, strict=False), *zip(WORD_SLOTS, others, strict=False)]
    return {word: slot + word for slot, word in pairs}


def _places(word: str, output: list[str], tokenizer: str | None) -> list[tuple[int, int]]:
    """Where a target has the word, as ranges of its tokens. Among characters it must not be part of a longer one."""
    if unit_of(tokenizer) != "chars":
        return [(i, i + 1) for i, token in enumerate(output) if token.removeprefix(" ") == word]
    text, places = f" {''.join(output)} ", []
    start = text.find(word, 1)
    while start >= 0:
        stop = start + len(word)
        if not any(edge.isascii() and edge.isalnum() for edge in (text[start - 1], text[stop : stop + 1])):
            places.append((start - 1, stop - 1))
        start = text.find(word, stop)
    return places


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token))


def _lists(tokens: Tokens) -> list[list[Any]]:
    return _loops.restore_tokens(tokens.types, tokens.ids, tokens.lengths)
