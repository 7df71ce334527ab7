"""Bounds the default jobs' speed-up on more cores than the machine has. It needs a build that can simulate them:

    pip install . --config-settings cmake.define.PYRNN_SIMULATE=ON
    python -m benchmarks.many_cores --data FOLDER

The pool then runs each parallel region's shares in turn, and the region is charged its longest share and the cost of a
meeting. So it counts serial work, uneven shares and repeated work, but not cores that compete for memory or a lock.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyrnn
from benchmarks import datasets, report
from benchmarks.scores import forecasting_data
from benchmarks.timing import Call, seconds
from pyrnn.native import core

SIMULATED = 2, 8, 64
SAMPLES, ROUNDS = 3200, 2


def jobs(data: Path) -> Iterator[tuple[str, Call]]:
    """Short runs with the default networks and batches."""
    readers: list[tuple[str, Any, Callable[[Path, str], Any], str]] = [
        ("tagger", pyrnn.ManyToMany, datasets.read_tagged, "ud_english_ewt"),
        ("classifier", pyrnn.ManyToOne, datasets.read_labelled, "sentence_polarity"),
        ("Seq2Seq", pyrnn.Seq2Seq, datasets.read_pronunciations, "cmudict_g2p"),
    ]
    for name, kind, read, folder in readers:
        X, y = read(data / folder, "train")
        yield name, partial(kind(epochs=2, random_state=0).fit, X[:SAMPLES], y[:SAMPLES])
    series = forecasting_data.Competition.read(data / "m3_monthly", "dev").train[:200]
    yield "forecaster", partial(pyrnn.Forecaster(horizon=18, epochs=1, random_state=0).fit, series)
    text = datasets.read_text(data / "tiny_shakespeare", "train")[:100_000]
    yield "language model", partial(pyrnn.LanguageModel(epochs=1, random_state=0).fit, text)


def measure(fit: Call, threads: int, simulated: bool) -> tuple[float, float]:
    """The seconds of the best round, and those of them outside parallel regions."""
    pyrnn.set_num_threads(threads)
    rounds = []
    for _ in range(ROUNDS):
        core.simulate(simulated)
        total = seconds(fit)
        spent, charged = core.simulate(False)
        rounds.append((total - spent + charged, total - spent))
    return min(rounds)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    data = parser.parse_args().data
    if not hasattr(core, "simulate"):
        parser.error("this build of pyrnn cannot simulate; see --help")
    rows = []
    for name, fit in jobs(data):
        alone, real = (measure(fit, threads, simulated=False)[0] for threads in (1, 2))
        totals, serial = zip(*(measure(fit, threads, simulated=True) for threads in SIMULATED), strict=True)
        speedups = [report.times(alone / total) for total in (real, *totals)]
        rows.append([name, report.duration(alone), *speedups, f"{serial[-1] / alone:.0%}"])
    columns = ["job", "1 thread", "2, real", *(f"{threads}, simulated" for threads in SIMULATED), "serial share"]
    report.table("Speed-up of fit over one thread", columns, rows)


if __name__ == "__main__":
    main()
