"""Tagging entities, beside CRFsuite on the usual features."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, Scores, Trial

Sentences = list[list[str]]


def tag_entities(name: str, trial: Trial, **options: Any) -> Scores:
    folder = trial.data / name
    model = trial.fit(pyrnn.ManyToMany(**options), *datasets.read_conll(folder / "train.conll"))
    sentences, tags = datasets.read_conll(folder / f"{trial.split}.conll")
    predicted = model.predict(sentences)
    yield "span F1", span_f1(tags, predicted)
    yield "illegal tags", sum(not _is_legal(*pair) for row in predicted for pair in pairwise(["O", *row]))
    yield "CRFsuite's span F1", span_f1(tags, _by_crfsuite(folder, trial.split))


def span_f1(tags: Sentences, predicted: Sentences) -> float:
    """As conlleval counts BIO tags. It does not use pyrnn, so that it checks `score` and is fair to the baseline."""
    true, found = set(_entities(tags)), set(_entities(predicted))
    return 2 * len(true & found) / (len(true) + len(found))


def _entities(sentences: Sentences) -> Iterator[tuple[int, int, int, str]]:
    for row, tags in enumerate(sentences):
        starts = [i for i, (a, b) in enumerate(pairwise(["O", *tags])) if b[0] != "I" or not _is_legal(a, b)]
        for start, end in pairwise([*starts, len(tags)]):
            if tags[start] != "O":
                yield row, start, end, tags[start][2:]


def _is_legal(before: str, tag: str) -> bool:
    return tag[0] != "I" or before[2:] == tag[2:]


@cache  # it has no seed
def _by_crfsuite(folder: Path, split: str) -> Sentences:
    """Trained as an averaged perceptron."""
    import sklearn_crfsuite

    (train, tags), (sentences, _) = (datasets.read_conll(folder / f"{part}.conll") for part in ("train", split))
    model = sklearn_crfsuite.CRF(algorithm="ap", max_iterations=15, all_possible_transitions=True)
    model.fit(list(map(_features, train)), tags)
    return [model.predict_single(_features(words)) for words in sentences]


def _features(words: list[str]) -> list[list[str]]:
    """Each word's affixes; and the lower case and the shape of the words within two of it."""
    around = ["<start>"] * 2 + words + ["<end>"] * 2
    return [
        [
            "bias",
            *(f"prefix={word[:n].lower()}" for n in (2, 3)),
            *(f"suffix={word[-n:].lower()}" for n in (2, 3)),
            *(f"word{place}={near.lower()}" for place, near in enumerate(around[i : i + 5])),
            *(f"shape{place}={_shape(near)}" for place, near in enumerate(around[i : i + 5])),
        ]
        for i, word in enumerate(words)
    ]


def _shape(word: str) -> str:
    kinds = ("X" if c.isupper() else "x" if c.islower() else "0" if c.isdigit() else c for c in word)
    return "".join(kind for kind, _ in groupby(kinds))


def with_vectors(name: str, trial: Trial) -> Scores:
    return tag_entities(name, trial, embeddings=trial.data / "word_vectors_en" / "vectors.100d.txt.gz")


JOBS: dict[str, Job] = {
    "snips_slots": partial(tag_entities, "snips"),
    "wnut17": partial(tag_entities, "wnut17"),
    "wnut17_vectors": partial(with_vectors, "wnut17"),
}
