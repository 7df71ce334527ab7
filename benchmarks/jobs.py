"""Whole jobs on real data: `fit` and `predict` against tuned PyTorch and JAX, with one recipe for all."""

import math
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks import datasets, report
from benchmarks.report import Record
from benchmarks.trial import COMPILING, LIBRARIES, Trial

STAGES = ("fit", "predict")
RACED = LIBRARIES | COMPILING


@dataclass(frozen=True)
class Metric:
    name: str
    grade: Callable[..., float]  # of the answers and the test data
    question: Callable[[Any], Callable[[Any], Any]] = lambda X: methodcaller("predict", X)


def _share_right(answers: Any, X: Any, y: Any) -> float:
    return mean(float(given == right) for given, right in zip(answers, y, strict=True))


def _share_of_tokens_right(answers: Any, X: Any, y: Any) -> float:
    return _share_right([tag for row in answers for tag in row], X, [tag for row in y for tag in row])


def _share_of_words_right(answers: Any, words: list[str], phones: list[list[str]]) -> float:
    """Any listed pronunciation counts, and each word counts once."""
    listed = set(zip(words, map(tuple, phones), strict=True))
    return mean(float(pair in listed) for pair in zip(dict.fromkeys(words), map(tuple, answers), strict=True))


ACCURACY = Metric("accuracy", _share_right)
EXACT_MATCH = Metric("exact match", _share_right)
TOKEN_ACCURACY = Metric("token accuracy", _share_of_tokens_right)
WORD_ACCURACY = Metric("word accuracy", _share_of_words_right, lambda X: methodcaller("predict", [*dict.fromkeys(X)]))
BITS = Metric("bits a character", lambda answer, _: math.log2(answer), lambda text: methodcaller("perplexity", text))


@dataclass(frozen=True)
class Job:
    model: str
    read: Callable[[Path, str], Any]
    metric: Metric
    options: dict[str, Any]

    def load(self, folder: Path, split: str) -> tuple[Any, ...]:
        data = self.read(folder, split)
        return data if isinstance(data, tuple) else (data,)


def _recipe(cell: str, hidden_size: int, epochs: int, **others: Any) -> dict[str, Any]:
    return {"cell": cell, "hidden_size": hidden_size, "epochs": epochs, **others}


JOBS = {
    "japanese_vowels": Job("ManyToOne", datasets.read_series_npz, ACCURACY, _recipe("rnn", 64, 60, bidirectional=True)),
    "waimai_zh": Job(
        "ManyToOne", datasets.read_labelled, ACCURACY, _recipe("gru", 64, 3, embedding_size=64, bidirectional=True)
    ),
    "ud_english_ewt": Job(
        "ManyToMany",
        datasets.read_tagged,
        TOKEN_ACCURACY,
        _recipe("lstm", 100, 3, embedding_size=64, bidirectional=True),
    ),
    "cmudict_g2p": Job(
        "Seq2Seq",
        datasets.read_pronunciations,
        WORD_ACCURACY,
        _recipe("gru", 128, 1, embedding_size=32, bidirectional=True, attention=True, batch_size=64),
    ),
    "mnist_captions": Job(
        "OneToMany",
        datasets.read_captions,
        EXACT_MATCH,
        _recipe("lstm", 128, 10, embedding_size=32, learning_rate=1e-3),
    ),
    "tiny_shakespeare": Job(
        "LanguageModel", datasets.read_text, BITS, _recipe("lstm", 256, 1, embedding_size=64, bptt=100)
    ),
}


def run(threads: int, options: Namespace) -> list[Record]:
    if options.data is None:
        print("The jobs were skipped: they need --data FOLDER. benchmarks/datasets.py says what goes in it.\n")
        return []
    records = [_measure(name, options.data / name, threads, options.seeds) for name in options.jobs]
    seeds = f", median time and mean score of {options.seeds} seeds" if options.seeds > 1 else ""
    report.table(
        f"Whole jobs {report.on(threads)}: pyrnn / PyTorch / JAX{seeds}",
        ["job", "model", "fit", "speed-up", "predict", "speed-up", "score", "JAX compiles"],
        map(_row, records),
    )
    for stage in STAGES:
        report.summary(f"`{stage}`, over the faster peer", [record["speedup"][stage] for record in records])
        times = [record["seconds"][stage] for record in records]
        report.summary(f"`{stage}`, over PyTorch", [each["PyTorch"] / each["pyrnn"] for each in times])
    return records


def _measure(name: str, folder: Path, threads: int, seeds: int) -> Record:
    job = JOBS[name]
    train, test = job.load(folder, "train"), job.load(folder, "test")
    questions = {"predict": job.metric.question(test[0])}
    trials = [Trial(job.model, job.options | {"random_state": seed}, train, questions) for seed in range(seeds)]
    runs = [trial.run(threads, RACED) for trial in trials]
    seconds = {stage: {lib: median(r[lib].seconds[stage] for r in runs) for lib in RACED} for stage in STAGES}
    return {
        "job": name,
        "threads": threads,
        "seconds": seconds,
        "speedup": {stage: min(each["PyTorch"], each["JAX"]) / each["pyrnn"] for stage, each in seconds.items()},
        "compile": median(r["JAX"].compiling for r in runs),
        "scores": {lib: [job.metric.grade(r[lib].answers["predict"], *test) for r in runs] for lib in RACED},
    }


def _row(record: Record) -> list[str]:
    job = JOBS[record["job"]]
    row = [record["job"], f"`{job.model}`, {job.options['cell'].upper()}"]
    for stage in STAGES:
        durations = map(report.duration, record["seconds"][stage].values())
        row += [" / ".join(durations), report.times(record["speedup"][stage])]
    scores = " / ".join(f"{mean(scores):.3f}" for scores in record["scores"].values())
    return [*row, f"{scores} {job.metric.name}", report.duration(record["compile"])]
