"""Trains each network in both libraries, from the same first weights on the same batches."""

from argparse import Namespace
from importlib import import_module
from time import perf_counter

import numpy as np

from benchmarks import report
from benchmarks.composed import ours, tasks
from benchmarks.process import isolated
from benchmarks.report import Record
from pyrnn.native import Array

LIBRARIES = ("benchmarks.composed.ours", "benchmarks.composed.pytorch")
ROUNDS = 3  # each batch counts with its fastest, so that neither a slow spell nor oneDNN's first sight of a shape does
CURVE_TOLERANCE = 0.01  # of the first loss. Training amplifies rounding; in float64 they agree to 1e-13.


def run(threads: int, options: Namespace) -> list[Record]:
    chosen = {name: make() for name, make in tasks.MADE_UP.items()}
    if options.data and (options.data / "snips").is_dir():
        chosen["intents and slots on snips"] = tasks.snips(options.data / "snips")
    else:
        print("Intents and slots were skipped: they need --data FOLDER, with the snips of composed/tasks.py.\n")
    records = [_race(name, task, threads) for name, task in chosen.items()]
    report.table(
        f"Composed networks {report.on(threads)}: a step of training on {tasks.BATCH_SIZE} samples",
        ["network", *records[0]["seconds"], "speed-up", "loss, first and last ten steps", "largest gap in loss"],
        map(_row, records),
    )
    report.summary("Training", [record["speedup"] for record in records])
    return records


def _race(name: str, task: tasks.Task, threads: int) -> Record:
    weights, seconds, curves = ours.build(task).state_dict(), {}, {}
    for library in LIBRARIES:
        for variant, (duration, curve) in isolated(threads, _train, library, task, weights, threads).items():
            seconds[variant], curves[variant] = duration, curve
    gap = float(np.abs(np.array(list(curves.values())) - curves["pyrnn"]).max())
    if not gap <= CURVE_TOLERANCE * curves["pyrnn"][0]:
        raise RuntimeError(f"{name}: the losses of PyTorch and pyrnn differ by up to {gap:.2g}")
    speedup = min(duration for variant, duration in seconds.items() if variant != "pyrnn") / seconds["pyrnn"]
    return {"network": name, "threads": threads, "seconds": seconds, "speedup": speedup, "losses": curves, "gap": gap}


def _train(
    module: str, task: tasks.Task, weights: dict[str, Array], threads: int
) -> dict[str, tuple[float, list[float]]]:
    """For each of a library's variants, the seconds a step and the loss at each."""
    library, results = import_module(module), {}
    library.set_num_threads(threads)
    for variant in library.VARIANTS:
        batches = [[library.prepare(column, variant) for column in batch] for batch in task.batches]
        rounds = []
        for _ in range(ROUNDS):
            step = library.trainer(task, weights, variant)
            clock, losses = [perf_counter()], []
            for batch in batches:
                losses.append(step(batch))
                clock.append(perf_counter())
            rounds.append(np.diff(clock))
        results[variant] = float(np.min(rounds, axis=0).mean()), losses
    return results


def _row(record: Record) -> list[str]:
    losses = record["losses"]["pyrnn"]
    learned = f"{np.mean(losses[:10]):.3f} to {np.mean(losses[-10:]):.3f}"
    durations = map(report.duration, record["seconds"].values())
    return [record["network"], *durations, report.times(record["speedup"]), learned, f"{record['gap']:.1e}"]
