"""The resident memory that one training step, or one inference, adds at its peak."""

import ctypes
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.contestants import ours
from benchmarks.problem import MODES, Contestant, Problem, Shape
from benchmarks.process import isolated
from benchmarks.report import Record

LAYERS = (
    ("rnn", Shape(32, 100, 64, 128)),
    ("gru", Shape(32, 100, 64, 128)),
    ("lstm", Shape(32, 100, 64, 128)),
    ("lstm", Shape(32, 40, 100, 128, "ragged", bidirectional=True)),
    ("gru", Shape(32, 100, 128, 256, layers=3)),
    ("lstm", Shape(64, 50, 512, 512)),
)
MIB = 2**20


def run(threads: int, options: Namespace) -> list[Record]:
    layers = [
        (cell, replace(shape, time=shape.time * factor))
        for cell, shape in LAYERS
        for factor in (1, 10)
        if cell in options.cells
    ]
    records = []
    for mode in MODES:
        measured = [_compare(Problem(cell, shape, mode, threads)) for cell, shape in layers]
        report.table(
            f"Peak memory added by {mode} {report.on(threads)}, in MiB",
            ["cell", "B, T, I, H", "output alone", "pyrnn", "PyTorch", "pyrnn / PyTorch"],
            (
                [
                    cell.upper(),
                    shape,
                    *(f"{size / MIB:.1f}" for size in record["bytes"].values()),
                    f"{record['share']:.0%}",
                ]
                for (cell, shape), record in zip(layers, measured, strict=True)
            ),
        )
        records += measured
    return records


def _compare(problem: Problem) -> Record:
    from benchmarks.contestants import pytorch  # sections without peers must run without PyTorch

    def added(enter: Contestant) -> int:
        return isolated(problem.threads, _added, enter, problem, hoard=False)  # hoarding would count against PyTorch

    mine, theirs = added(ours.enter), min(map(added, pytorch.variants(problem).values()))
    output = problem.real.size * problem.outputs * np.dtype(problem.shape.precision).itemsize
    sizes = {"output": output, "pyrnn": mine, "PyTorch": theirs}
    return asdict(problem) | {"bytes": sizes, "share": mine / theirs}


def _added(enter: Contestant, problem: Problem) -> int:
    """Counts the results and any repacked weights, but not the inputs or the weights themselves."""
    # A tiny problem loads the code and starts the threads, and leaves no buffers that the real one could use.
    enter(replace(problem, shape=replace(problem.shape, time=2, inputs=16, hidden=16))).run()
    return peak_added_by(enter(problem).run)


def peak_added_by(call: Callable[[], object]) -> int:
    """In resident bytes."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call could hide in memory that the set-up freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


def _status(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
