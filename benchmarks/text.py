"""The default models of text: one raw sentence, ten times the texts, and a large file of vectors."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import fastest, seconds
from pyrnn.data.vectors import read_vectors

WORDS_IN_A_TEXT, CLASSES = 10, 20
TEXTS = 100_000
VECTORS = 400_000, 100


def run(threads: int, options: Namespace) -> list[Record]:
    measured = isolated(threads, _measure, threads)
    rows = ([job, report.duration(duration)] for job, duration in measured.items())
    report.table(f"Text with the defaults {report.on(threads)}", ["job", "time"], rows)
    return [{"threads": threads, "seconds": measured}]


def _measure(threads: int) -> dict[str, float]:
    pyrnn.set_num_threads(threads)
    texts, labels = _texts(10 * TEXTS)
    tags = [f"O B-{label} I-{label}" + " O" * (WORDS_IN_A_TEXT - 3) for label in labels[:2000]]
    classifier = pyrnn.ManyToOne(epochs=1).fit(texts[:2000], labels[:2000])
    tagger = pyrnn.ManyToMany(epochs=1).fit(texts[:2000], tags)
    one = texts[-1:]
    measured = fastest(
        {"classify one sentence": partial(classifier.predict, one), "tag one sentence": partial(tagger.predict, one)}
    )
    for count in TEXTS, 10 * TEXTS:
        fit = partial(pyrnn.ManyToOne(epochs=1).fit, texts[:count], labels[:count])
        measured[f"one epoch on {count:,} texts"] = seconds(fit)
    with TemporaryDirectory() as folder:
        path = _vectors_file(Path(folder))
        measured[f"read {VECTORS[0]:,} vectors of {VECTORS[1]}"] = seconds(partial(read_vectors, path))
    return measured


def _texts(count: int) -> tuple[list[str], list[int]]:
    """Made-up words by Zipf's law, so that the vocabulary grows with the texts as a real one does."""
    rng = np.random.default_rng(0)
    ranks, ids = np.unique(rng.zipf(1.3, count * WORDS_IN_A_TEXT), return_inverse=True)
    letters = rng.integers(ord("a"), ord("z") + 1, (len(ranks), 8), np.uint8)
    words = np.array([row[: rng.integers(3, 9)].tobytes().decode() for row in letters], object)
    rows = ids.reshape(count, WORDS_IN_A_TEXT)
    return list(map(" ".join, words[rows].tolist())), (rows[:, 0] % CLASSES).tolist()


def _vectors_file(folder: Path) -> Path:
    count, width = VECTORS
    rows = [" ".join(f"{x:.5f}" for x in row) for row in np.random.default_rng(0).normal(size=(100, width))]
    path = folder / "vectors.txt"
    path.write_text("".join(f"word{i} {rows[i % len(rows)]}\n" for i in range(count)))
    return path
