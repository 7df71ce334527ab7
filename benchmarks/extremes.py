"""The sweep's whole models, on made-up data: a large vocabulary, one short sample, and ten times the data."""

from argparse import Namespace
from operator import methodcaller
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.report import Record
from benchmarks.trial import LIBRARIES, Trial

RECIPE = {"cell": "lstm", "hidden_size": 128, "embedding_size": 64, "epochs": 1, "random_state": 0}
OPTIONS: dict[str, dict[str, Any]] = {
    "ManyToOne": {"bidirectional": True},
    "ManyToMany": {"bidirectional": True},
    "Seq2Seq": {"bidirectional": True, "attention": True},
    "LanguageModel": {"bptt": 100},
}
SAMPLES, LENGTH, FEW_WORDS, MANY_WORDS = 2000, 20, 50, 30_000
GROWTH = {"10x the samples": (10 * SAMPLES, LENGTH), "10x the length": (SAMPLES, 10 * LENGTH)}
READERS = ("ManyToOne", "ManyToMany", "Seq2Seq")
GROWERS = ("ManyToOne", "ManyToMany", "LanguageModel")  # attention's cost is quadratic in the length by design


def run(threads: int, options: Namespace) -> list[Record]:
    return _vocabularies(threads) + _growth(threads)


def _vocabularies(threads: int) -> list[Record]:
    records = [
        _measure(model, SAMPLES, LENGTH, words, threads, ask=True)
        for words in (FEW_WORDS, MANY_WORDS)
        for model in READERS
    ]
    report.table(
        f"Models on made-up sentences {report.on(threads)}: speed-up over PyTorch (and pyrnn's time)",
        ["model", "words", *records[0]["seconds"]["pyrnn"]],
        ([f"`{record['model']}`", f"{record['words']:,}", *_speedups(record["seconds"])] for record in records),
    )
    return records


def _speedups(seconds: dict[str, dict[str, float]]) -> list[str]:
    pairs = zip(seconds["pyrnn"].values(), seconds["PyTorch"].values(), strict=True)
    return [f"{report.times(theirs / mine)} ({report.duration(mine)})" for mine, theirs in pairs]


def _growth(threads: int) -> list[Record]:
    records, rows = [], []
    for model in GROWERS:
        runs = [_measure(model, *size, FEW_WORDS, threads, ask=False) for size in [(SAMPLES, LENGTH), *GROWTH.values()]]
        records += runs
        for library in LIBRARIES:
            base, *grown = (record["seconds"][library]["fit"] for record in runs)
            rows.append([f"`{model}`", library, report.duration(base), *(report.times(fit / base) for fit in grown)])
    columns = ["model", "library", f"{SAMPLES:,} samples of {LENGTH}", *GROWTH]
    report.table(f"How the time of `fit` grows {report.on(threads)}; 10x is linear", columns, rows)
    return records


def _measure(model: str, samples: int, length: int, words: int, threads: int, ask: bool) -> Record:
    data = _data(model, samples, length, words)
    questions: dict[str, Any] = {}
    if ask:
        for name, X in {"predict 200 samples": data[0][:200], "predict 1 sample of 5": [data[0][0][:5]]}.items():
            # A barely trained decoder stops anywhere, so both get the same limit.
            limit = {"max_length": len(X[0])} if model == "Seq2Seq" else {}
            questions[name] = methodcaller("predict", X, **limit)
    outcomes = Trial(model, RECIPE | OPTIONS[model], data, questions).run(threads)
    seconds = {library: outcome.seconds for library, outcome in outcomes.items()}
    return {
        "model": model,
        "samples": samples,
        "length": length,
        "words": words,
        "threads": threads,
        "seconds": seconds,
    }


def _data(model: str, samples: int, length: int, words: int) -> tuple[Any, ...]:
    """Sentences in which every word occurs. The target is the sentence itself, or one of two labels."""
    ids = np.random.default_rng(0).permutation(samples * length).reshape(samples, length) % words
    if model == "LanguageModel":
        return ("".join(map(chr, ord("A") + ids.ravel())),)
    sentences = [[f"w{word}" for word in row] for row in ids.tolist()]
    return sentences, (ids[:, -1] % 2).tolist() if model == "ManyToOne" else sentences
