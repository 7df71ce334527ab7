"""Classifying text, beside TF-IDF with a linear SVM."""

import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, Scores, Trial

Labelled = tuple[list[str], list[str]]
Reader = Callable[[Path, str], Labelled]


def classify(name: str, read: Reader, trial: Trial) -> Scores:
    folder = trial.data / name
    model = trial.fit(pyrnn.ManyToOne(), *read(folder, "train"))
    texts, labels = read(folder, trial.split)
    probabilities = model.predict_proba(texts)
    yield "accuracy", model.score(texts, labels)
    yield "mean confidence", float(np.mean(probabilities.max(axis=1)))
    accuracy, seconds = _by_svm(folder, read, trial.split)
    yield "the SVM's accuracy", accuracy
    yield "its seconds", seconds


def fine_tune(trial: Trial) -> Scores:
    """Every eighth intent is new, and comes without any of the old questions."""
    train, asked = (datasets.read_intents(trial.data / "banking77", split) for split in ("train", trial.split))
    new = set(sorted(set(train[1]))[::8])
    old = set(train[1]) - new
    model = trial.fit(pyrnn.ManyToOne(), *_among(old, *train))
    yield "old intents before", model.score(*_among(old, *asked))
    model.fine_tune(*_among(new, *train))
    yield "after", model.score(*_among(old, *asked))
    yield "new intents", model.score(*_among(new, *asked))


def _among(classes: set[str], texts: list[str], labels: list[str]) -> Labelled:
    rows = [row for row, label in enumerate(labels) if label in classes]
    return [texts[row] for row in rows], [labels[row] for row in rows]


def first_of_each_class(count: int, folder: Path, split: str) -> Labelled:
    texts, labels = datasets.read_intents(folder, split)
    if split != "train":
        return texts, labels
    seen, kept = Counter[str](), []
    for row, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= count:
            kept.append(row)
    return [texts[row] for row in kept], [labels[row] for row in kept]


@cache  # it has no seed
def _by_svm(folder: Path, read: Reader, split: str) -> tuple[float, float]:
    """Its accuracy and its seconds to fit, on pairs of words and on character n-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    texts, labels = read(folder, "train")
    has_spaces = np.mean([" " in text for text in texts]) > 0.5
    characters = (
        {"analyzer": "char_wb", "ngram_range": (2, 5)} if has_spaces else {"analyzer": "char", "ngram_range": (1, 3)}
    )
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), TfidfVectorizer(**characters, sublinear_tf=True)
    )
    started = time.perf_counter()
    model = make_pipeline(features, LinearSVC()).fit(texts, labels)
    seconds = time.perf_counter() - started
    return model.score(*read(folder, split)), seconds


JOBS: dict[str, Job] = {
    "banking77": partial(classify, "banking77", datasets.read_intents),
    "banking77_10": partial(classify, "banking77", partial(first_of_each_class, 10)),
    "banking77_5": partial(classify, "banking77", partial(first_of_each_class, 5)),
    "banking77_fine_tune": fine_tune,
    "sentence_polarity": partial(classify, "sentence_polarity", datasets.read_labelled),
    "waimai_zh": partial(classify, "waimai_zh", datasets.read_labelled),
}
