"""A seeded random search for layers on which pyrnn falls behind PyTorch."""

import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from random import Random

from benchmarks import report
from benchmarks.problem import MODES, Problem, Shape
from benchmarks.process import isolated
from benchmarks.race import race
from benchmarks.report import Record

# Limits that keep a call within a fraction of a second. They are counts, so a seed draws the same cases anywhere.
MOST_FLOPS = 5e9  # padding included
MOST_STEPS = {"training": 4_000, "inference": 12_000}  # in sequence: PyTorch pays a fixed cost for each
MOST_COPIES = 2e8  # PyTorch's packed backward pass fills an array as large as the whole batch at every step


def run(threads: int, options: Namespace) -> list[Record]:
    return isolated(threads, _search, threads, options)


def _search(threads: int, options: Namespace) -> list[Record]:
    from benchmarks.contestants import pytorch  # only once the process is prepared for it

    problems = filter(_affordable, _draws(Random(options.seed), options.cells, threads))
    records = [race(problem, pytorch.variants(problem)) for problem in islice(problems, options.cases)]
    report.table(
        f"The worst of {len(records)} random layers against PyTorch {report.on(threads)}, seed {options.seed}",
        ["cell", "mode", "B, T, I, H", "pyrnn", "PyTorch", "speed-up"],
        map(_row, sorted(records, key=lambda record: record["speedup"])[:10]),
    )
    report.summary(f"All {len(records)}", [record["speedup"] for record in records])
    return records


def _row(record: Record) -> list[object]:
    durations = (report.duration(record["seconds"][name]) for name in ("pyrnn", record["peer"]))
    return [
        record["cell"].upper(),
        record["mode"],
        Shape(**record["shape"]),
        *durations,
        report.times(record["speedup"]),
    ]


def _draws(rng: Random, cells: list[str], threads: int) -> Iterator[Problem]:
    def up_to(most: int) -> int:
        """Each order of magnitude is equally likely."""
        return round(math.exp(rng.uniform(0, math.log(most))))

    while True:
        shape = Shape(
            batch=up_to(512),
            time=up_to(10_000),
            inputs=up_to(1024),
            hidden=up_to(1024),
            lengths=rng.choice(["equal", "equal", "ragged", "uneven"]),
            bidirectional=rng.random() < 0.3,
            layers=rng.choice([1, 1, 1, 2, 3, 8]),
            precision="float64" if rng.random() < 0.2 else "float32",
        )
        yield Problem(rng.choice(cells), shape, rng.choice(MODES), threads)


def _affordable(problem: Problem) -> bool:
    shape, real_steps = problem.shape, int(problem.lengths.sum())
    steps = shape.time * shape.layers * len(problem.suffixes)
    copies = steps * real_steps * shape.hidden if problem.training and problem.ragged else 0
    flops = problem.flops * shape.batch * shape.time / real_steps
    return flops <= MOST_FLOPS and steps <= MOST_STEPS[problem.mode] and copies <= MOST_COPIES
