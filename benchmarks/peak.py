"""pyrnn against the hardware: its share of the FMA peak on one thread, and its gain from more threads."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product

import pyrnn
from benchmarks import report
from benchmarks.contestants import ours
from benchmarks.problem import MODES, Problem, Shape
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import fastest
from pyrnn.native import core

DENSE = tuple(Shape(batch, 50, hidden, hidden) for hidden in (256, 512, 1024) for batch in (32, 128))
SMALL_TO_LARGE = (
    Shape(1, 10, 8, 16),
    Shape(1, 200, 32, 64),
    Shape(4, 20, 16, 32),
    Shape(32, 50, 16, 32),
    Shape(1, 100, 256, 256),
    Shape(1, 100, 512, 512),
    Shape(16, 100, 64, 128),
    Shape(32, 40, 100, 128, "ragged", bidirectional=True),
    Shape(64, 100, 128, 256),
    Shape(64, 50, 512, 512),
)
SPINS = 1_000_000  # a few milliseconds


def run(threads: int, options: Namespace) -> list[Record]:
    return isolated(threads, _shares if threads == 1 else _gains, threads, options.cells)


def _shares(threads: int, cells: list[str]) -> list[Record]:
    records = _grid("Share of the core's FMA peak", DENSE, cells, threads, _share, lambda r: f"{r['share']:.0%}")
    peaks = [record["peak_flops"] / 1e9 for record in records]
    print(f"The peak, measured beside each layer, was {min(peaks):.0f} to {max(peaks):.0f} GFLOP/s.\n", flush=True)
    return records


def _share(problem: Problem) -> Record:
    spin = partial(core.spin, SPINS)
    seconds = fastest({"layer": ours.enter(problem).run, "spin": spin})  # in turns, as the clock speed drifts
    reached, peak = problem.flops / seconds["layer"], spin() / seconds["spin"]
    return {"flops": reached, "peak_flops": peak, "share": reached / peak}


def _gains(threads: int, cells: list[str]) -> list[Record]:
    def describe(record: Record) -> str:
        return f"{report.times(record['speedup'])} ({report.duration(record['seconds'][1])})"

    return _grid("Speed-up over 1 thread (and the time on 1)", SMALL_TO_LARGE, cells, threads, _gain, describe)


def _gain(problem: Problem) -> Record:
    seconds = fastest(dict.fromkeys((1, problem.threads), ours.enter(problem).run), pyrnn.set_num_threads)
    return {"seconds": seconds, "speedup": seconds[1] / seconds[problem.threads]}


def _grid(
    title: str,
    shapes: Sequence[Shape],
    cells: list[str],
    threads: int,
    measure: Callable[[Problem], Record],
    describe: Callable[[Record], str],
) -> list[Record]:
    columns, records, rows = list(product(MODES, cells)), [], []
    for shape in shapes:
        row = [asdict(p) | measure(p) for p in (Problem(cell, shape, mode, threads) for mode, cell in columns)]
        records += row
        rows.append([shape, *map(describe, row)])
    headings = [f"{cell.upper()} {mode}" for mode, cell in columns]
    report.table(f"{title} {report.on(threads)}", ["B, T, I, H", *headings], rows)
    return records
