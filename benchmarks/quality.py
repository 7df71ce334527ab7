"""How good the models are on real data: python -m benchmarks.quality --data FOLDER [--split dev] [JOB ...]

Settings are chosen with `--split dev`. datasets.py describes the folder.
"""

from __future__ import annotations

import argparse
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pyrnn
from benchmarks import datasets


@dataclass
class Trial:
    data: Path
    split: str
    seed: int
    seconds: float = 0.0

    def fit(self, model: Any, *data: Any) -> Any:
        """On one thread the clock counts CPU time, which other work on the machine does not inflate."""
        clock = time.process_time if pyrnn.get_num_threads() == 1 else time.perf_counter
        started = clock()
        model.set_params(random_state=self.seed).fit(*data)
        self.seconds = clock() - started
        return model


Scores = Iterator[tuple[str, float]]


def with_defaults(kind: Any, read: Callable[[Path, str], Any], name: str, trial: Trial) -> Scores:
    model = trial.fit(kind(), *read(trial.data / name, "train"))
    yield "accuracy", model.score(*read(trial.data / name, trial.split))


def forecast(name: str, trial: Trial, standardize: bool = False, **options: int) -> Scores:
    """Every window whose future lies in the split, beside least squares on the same window."""
    import pandas

    splits = json.loads((trial.data / name / "split.json").read_text())
    series = pandas.read_csv(trial.data / name / splits["file"], index_col=0).to_numpy(float)
    train = slice(*splits["train"])
    series = (series - series[train].mean(axis=0)) / series[train].std(axis=0) if standardize else series
    window, horizon, (start, stop) = options["window"], options["horizon"], splits[trial.split]
    result = trial.fit(pyrnn.Forecaster(horizon=horizon, window=window), series[train]).backtest(
        series[start - window : stop]
    )
    yield "MSE", result["model"]["mse"]

    def regression_rows(part: Any) -> tuple[Any, Any]:
        rows = np.lib.stride_tricks.sliding_window_view(part, window + horizon, axis=0).reshape(-1, window + horizon)
        return np.c_[rows[:, :window], np.ones(len(rows))], rows[:, window:]

    x, y = regression_rows(series[start - window : stop])
    yield "linear regression", np.mean((x @ np.linalg.lstsq(*regression_rows(series[train]), rcond=None)[0] - y) ** 2)
    yield "seasonal naive", result["seasonal_naive"]["mse"]


def shakespeare(trial: Trial) -> Scores:
    train, dev, test = (
        datasets.read_text(trial.data / "tiny_shakespeare", split) for split in ("train", "dev", "test")
    )
    model = trial.fit(pyrnn.LanguageModel(hidden_size=384, epochs=12, learning_rate=1e-2, weight_decay=0.04), train)
    yield "nats a character on dev", math.log(model.perplexity(dev))
    if trial.split == "test":
        yield "on dev + test", math.log(model.perplexity(dev + test))


def pronunciation(trial: Trial) -> Scores:
    read = partial(datasets.read_pronunciations, trial.data / "cmudict_g2p")
    model = pyrnn.Seq2Seq(
        cell="lstm", hidden_size=192, num_layers=2, dropout=0.15, batch_size=128, epochs=14, weight_decay=0.05
    )
    trial.fit(model, *read("train"))
    listed = defaultdict(list)
    for word, phones in zip(*read(trial.split), strict=True):
        listed[word].append(phones)
    for label, width in [("word error rate, beam 5", 5), ("greedy", 1)]:
        said = model.predict(list(listed), beam_size=width)
        yield label, float(np.mean([phones not in right for phones, right in zip(said, listed.values(), strict=True)]))


def translation(attention: bool, trial: Trial) -> Scores:
    import sacrebleu

    read = partial(datasets.read_labelled, trial.data / "tatoeba_en_zh")
    model = pyrnn.Seq2Seq(
        attention=attention,
        hidden_size=256,
        embedding_size=128,
        subwords=True,
        dropout=0.25,
        learning_rate=3e-3,
        epochs=12,
    )
    english, chinese = read(trial.split)
    written = trial.fit(model, *read("train")).predict(english, beam_size=5)
    for source, translated in zip(english[:6], written, strict=False):
        print(f"    {source} -> {translated}")
    yield "BLEU", sacrebleu.corpus_bleu(written, [chinese], tokenize="zh").score
    yield "chrF", sacrebleu.corpus_chrf(written, [chinese]).score


JOBS: dict[str, Callable[[Trial], Scores]] = {
    "ud_english_ewt": partial(with_defaults, pyrnn.ManyToMany, datasets.read_tagged, "ud_english_ewt"),
    "japanese_vowels": partial(with_defaults, pyrnn.ManyToOne, datasets.read_series_npz, "japanese_vowels"),
    "waimai_zh": partial(with_defaults, pyrnn.ManyToOne, datasets.read_labelled, "waimai_zh"),
    "sentence_polarity": partial(with_defaults, pyrnn.ManyToOne, datasets.read_labelled, "sentence_polarity"),
    "etth1": partial(forecast, "etth1", standardize=True, window=96, horizon=96),
    "sunspots_yearly": partial(forecast, "sunspots_yearly", window=22, horizon=1),
    "melbourne_min_temperatures": partial(forecast, "melbourne_min_temperatures", window=365, horizon=7),
    "tiny_shakespeare": shakespeare,
    "cmudict_g2p": pronunciation,
    "tatoeba_attention": partial(translation, True),
    "tatoeba_plain": partial(translation, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {sorted(unknown)}")
    pyrnn.show_config()
    for name in arguments.jobs or JOBS:
        trials = [Trial(arguments.data, arguments.split, seed) for seed in range(arguments.seeds)]
        runs = [dict(JOBS[name](trial)) for trial in trials]
        scores = [f"{label} {np.mean(v := [run[label] for run in runs]):.4f} ± {np.std(v):.4f}" for label in runs[0]]
        print(f"{name}: {', '.join(scores)}; fit {np.mean([trial.seconds for trial in trials]):.1f} s", flush=True)


if __name__ == "__main__":
    main()
