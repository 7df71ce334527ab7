"""Why recurrent networks exist: the same word needs different labels in different sentences.

The sentences are made up, from templates. The two that are tagged at the end are not among them.
"""

from collections import Counter, defaultdict
from itertools import product

import pyrnn

FRUITS = ["apple", "banana", "mango", "pear", "orange", "cherry"]
COMPANIES = ["apple", "google", "nokia", "intel", "orange", "boeing"]
ABOUT_FRUIT = [
    "we like eating {} .", "she is eating {} !", "i like {} pie .", "the {} is a sweet snack .",
    "they enjoy eating {} every day .", "the {} is ripe !", "i peeled a great {} .", "i love eating {} .",
]  # fmt: skip
ABOUT_COMPANIES = [
    "the {} is a big company .", "{} is a great company .", "i work at {} !", "we like the {} phone .",
    "the {} is a rich company !", "she bought shares in {} .", "the {} is a great employer !", "{} hired me !",
]  # fmt: skip
UNSEEN = ["I like eating apple!", "The Apple is a great company!"]


def training_data() -> tuple[list[str], list[list[str]]]:
    """Lower case throughout, so that a capital letter cannot give the answer away."""
    sentences, tags = [], []
    for tag, templates, names in [("fruit", ABOUT_FRUIT, FRUITS), ("company", ABOUT_COMPANIES, COMPANIES)]:
        for template, name in product(templates, names):
            sentences.append(template.format(name))
            tags.append([tag if word == "{}" else "-" for word in template.split()])
    return sentences, tags


def with_context(sentences: list[str], tags: list[list[str]], seed: int = 0) -> list[str]:
    """The tag that a bidirectional Elman network gives "apple" in each unseen sentence."""
    tagger = pyrnn.ManyToMany(cell="rnn", hidden_size=32, random_state=seed).fit(sentences, tags)
    first, second = tagger.predict([sentence.lower() for sentence in UNSEEN])
    return [first[3], second[1]]


def without_context(sentences: list[str], tags: list[list[str]]) -> list[str]:
    """The best that a model of one word at a time can do: each word's commonest tag, wherever it stands."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence, row in zip(sentences, tags, strict=True):
        for word, tag in zip(sentence.split(), row, strict=True):
            counts[word][tag] += 1
    return [counts["apple"].most_common(1)[0][0] for _ in UNSEEN]


if __name__ == "__main__":
    data = training_data()
    for text, recurrent, alone in zip(UNSEEN, with_context(*data), without_context(*data), strict=True):
        print(f"{text:32} with context: {recurrent:8} without: {alone}")
