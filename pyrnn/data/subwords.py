"""The parts of a token that still mean something when the token itself is new. There are three kinds.

"affixes"  a word's lower-case form, shape, 3 prefixes and 4 suffixes, each from a table of its own: for its grammar
"ngrams"   its lower-case form and all its pieces of 3 to 5 characters, from one table: for its meaning
"pairs"    a character together with the one before it
"""

import numpy as np

from pyrnn.data import _loops, _spelling
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Tokens, Vocabulary
from pyrnn.native import Array

TABLES = {None: 0, "pairs": 1, "ngrams": 1, "affixes": len(_spelling.affixes_of(""))}
MOST_NGRAMS = 1 << 17  # the most frequent; at 128 numbers each they take 64 MB, and twice that in training
WORDS_FOR_NGRAMS = 1 << 18  # the most frequent too, which bounds the memory for counting


def learn_tables(kind: str | None, tokens: Tokens, limit: int | None, shards: Shards) -> list[Vocabulary]:
    """An affix or pair that occurs once says no more than its word. N-grams stand in for the word, so theirs count."""
    if kind == "ngrams":
        counts = tokens.counts()
        usual = np.argsort(-counts, kind="stable")[:WORDS_FOR_NGRAMS]
        found = _spelling.count_ngrams([tokens.types[place] for place in usual], counts[usual].tolist())
        return [
            Vocabulary.learn(
                list(found), np.array(list(found.values())), min(limit or MOST_NGRAMS, MOST_NGRAMS), shards
            )
        ]
    if kind == "pairs":
        ids, _, pairs = character_pairs(tokens)
        parts, counts = [pairs], np.bincount(ids, minlength=len(pairs))
    else:
        affixes = list(map(_spelling.affixes_of, tokens.types)) if kind else []
        parts, counts = [[own[i] for own in affixes] for i in range(TABLES[kind])], tokens.counts()
    indexed = (_loops.index_tokens([part]) for part in parts)
    return [
        Vocabulary.learn(names, np.bincount(places, counts), limit, shards, fewest=2) for names, places, _ in indexed
    ]


def character_pairs(tokens: Tokens) -> tuple[Array, Array, list[str]]:
    """Each step's place among the distinct pairs of a character and the one before it; and for each such pair, the
    character's place in `tokens.types` and the pair's text. A sequence's first character is a pair on its own."""
    count = len(tokens.types)
    before = np.empty(len(tokens.ids) + 1, np.int64)
    before[1:] = tokens.ids
    before[tokens.ends] = count
    pairs, places = _loops.index_keys(before[:-1] * count + tokens.ids)
    first, second = np.divmod(pairs, max(count, 1))
    spelled = [*map(str, tokens.types), ""]
    return places, second, [spelled[a] + spelled[b] for a, b in zip(first.tolist(), second.tolist(), strict=True)]
