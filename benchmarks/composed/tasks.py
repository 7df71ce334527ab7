"""What the five networks train on. All but snips are made up, with a pattern that there is to learn.

The data folder's `snips` (Coucke and others) has train.conll, with a word and its slot on each line and a blank line
after each sentence, and train.intents, with a line for each sentence.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets
from pyrnn.native import Array

BATCH_SIZE = 32
BATCHES = 100
SAMPLES = BATCH_SIZE * BATCHES
WORDS = 10_000
LEARNING_RATE = 2e-3

Column = Array | list[Array]  # a row for each sample, or a sequence for each


@dataclass(frozen=True)
class Task:
    network: str  # the name of a class in both `ours` and `pytorch`
    sizes: dict[str, int]  # its arguments
    batches: list[list[Column]]  # each holds the arguments of its `forward`, which gives the loss


def reviews() -> Task:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=SAMPLES)
    return Task("Reviews", {"words": WORDS}, _batches(_texts(labels, rng, 8, 48), labels))


def residual() -> Task:
    """Each step's class is the largest of four features, three steps earlier."""
    rng = np.random.default_rng(1)
    signals = _signals(rng, 16, 20, 60)
    classes = [np.roll(signal[:, :4].argmax(axis=1), 3) for signal in signals]
    return Task("Residual", {"features": 16, "classes": 4}, _batches(signals, classes))


def siamese() -> Task:
    rng = np.random.default_rng(2)
    topics = rng.integers(2, size=(2, SAMPLES))
    left, right = (_texts(side, rng, 6, 24) for side in topics)
    same = (topics[0] == topics[1]).astype(np.float32)[:, None]
    return Task("Siamese", {"words": WORDS}, _batches(left, right, same))


def snips(folder: Path) -> Task:
    sentences, slots = datasets.read_conll(folder / "train.conll")
    intents = (folder / "train.intents").read_text(encoding="utf-8").split()
    words, word_ids = _numbered([word.lower() for word in sentence] for sentence in sentences)
    tags, tag_ids = _numbered(slots)
    classes, (intent_ids,) = _numbered([intents])
    sizes = {"words": words, "intents": classes, "slots": tags}
    return Task("IntentsAndSlots", sizes, _batches(word_ids[:SAMPLES], intent_ids[:SAMPLES], tag_ids[:SAMPLES]))


def sensors() -> Task:
    rng = np.random.default_rng(3)
    signals, side = _signals(rng, 6, 64, 128), rng.standard_normal((SAMPLES, 8), np.float32)
    wear = np.array([signal[-16:, :1].mean(axis=0) for signal in signals]) * 4 + side[:, :1] * side[:, 1:2]
    return Task("Sensors", {"channels": 6, "extras": 8}, _batches(signals, side, wear))


MADE_UP: dict[str, Callable[[], Task]] = {
    "convolution, BiLSTM and attention": reviews,
    "residual stack with layer norm": residual,
    "siamese encoder": siamese,
    "sensors with side features": sensors,
}


def _texts(topics: Array, rng: np.random.Generator, shortest: int, longest: int) -> list[Array]:
    """Word frequencies follow Zipf's law. Half of the words are odd or even as the topic is."""
    texts = []
    for topic in topics:
        ranks = (WORDS ** rng.random(rng.integers(shortest, longest + 1))).astype(np.int64)
        texts.append(np.where(rng.random(len(ranks)) < 0.5, ranks % 5 * 2 + topic, ranks))
    return texts


def _signals(rng: np.random.Generator, channels: int, shortest: int, longest: int) -> list[Array]:
    lengths = rng.integers(shortest, longest + 1, SAMPLES)
    return [rng.standard_normal((length, channels), np.float32) for length in lengths]


def _numbered(samples: Iterable[list[str]]) -> tuple[int, list[Array]]:
    """How many distinct tokens there are, and each sample's ids."""
    ids: dict[str, int] = {}
    numbered = [np.array([ids.setdefault(token, len(ids)) for token in sample]) for sample in samples]
    return len(ids), numbered


def _batches(*columns: Any) -> list[list[Column]]:
    """Samples of similar length go together, which spares PyTorch most of its padding."""
    groups = np.argsort([len(sample) for sample in columns[0]], kind="stable").reshape(-1, BATCH_SIZE)
    return [
        [column[group] if isinstance(column, np.ndarray) else [column[i] for i in group] for column in columns]
        for group in np.random.default_rng(0).permutation(groups)
    ]
