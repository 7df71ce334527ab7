"""bfloat16 and int8 against pyrnn's own float32: speed, error, and the scores of the whole jobs."""

from argparse import Namespace
from functools import partial

import numpy as np

import pyrnn
from benchmarks import jobs, report
from benchmarks.problem import noise
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import fastest
from benchmarks.trial import recipe_for
from pyrnn.native import Array, core
from pyrnn.nn.recurrent import CELLS, Layer

NARROW = ("bfloat16", "int8")
SHAPES = ((1, 200, 32, 64), (1, 100, 256, 256), (32, 100, 64, 128), (64, 100, 128, 256), (64, 50, 512, 512))
LONG = 100_000


def run(threads: int, options: Namespace) -> list[Record]:
    kernels = (f"{name}: {core.dot_product(core.Precision[name]) or 'float32 on rounded weights'}" for name in NARROW)
    print(f"Kernels. {'; '.join(kernels)}.\n")
    records = isolated(threads, _speed, threads) + _errors(options.cells)
    return records + (_scores(options) if options.data else [])


def _speed(threads: int) -> list[Record]:
    pyrnn.set_num_threads(threads)
    records: list[Record] = []
    for batch, time, inputs, hidden in SHAPES:
        layers = {name: pyrnn.LSTM(inputs, hidden, precision=name) for name in ("float32", *NARROW)}
        x, dy = noise(batch, time, inputs), noise(batch, time, hidden)
        inference = fastest({name: partial(layer, x) for name, layer in layers.items()})
        training = fastest(
            {name: partial(_train, pyrnn.optim.SGD(layers[name], 1e-8), x, dy) for name in ("float32", "bfloat16")}
        )
        gains = [
            training["float32"] / training["bfloat16"],
            *(inference["float32"] / inference[name] for name in NARROW),
        ]
        records.append({"shape": f"{batch}, {time}, {inputs}, {hidden}", "speedups": gains})
    report.table(
        f"An LSTM's speed-up over float32 {report.on(threads)}",
        ["B, T, I, H", "bfloat16 training", "bfloat16 inference", "int8 inference"],
        ([record["shape"], *map(report.times, record["speedups"])] for record in records),
    )
    return records


def _train(optimizer: pyrnn.optim.SGD, x: Array, dy: Array) -> None:
    layer = optimizer.layer
    assert isinstance(layer, Layer)
    optimizer.step(layer.backward(layer.forward(x)[2], dy))


def _errors(cells: list[str]) -> list[Record]:
    records: list[Record] = []
    for cell in cells:
        layer, x = CELLS[cell](64, 128, precision="float64", random_state=0), noise(LONG, 64)
        exact, errors = layer(x)[0], []
        for name in ("float32", *NARROW):
            error = np.abs(layer.with_precision(name).stream().run(x) - exact) / np.abs(exact).max()
            errors.append([error[:1000].max(), error[-1000:].max()])
        records.append({"cell": cell, "errors": errors})
    report.table(
        f"Largest error against float64, as a share of the largest output: in the first / last 1,000 of {LONG:,} steps",
        ["I = 64, H = 128", "float32", *NARROW],
        ([r["cell"].upper(), *(f"{first:.1e} / {last:.1e}" for first, last in r["errors"])] for r in records),
    )
    return records


def _scores(options: Namespace) -> list[Record]:
    records: list[Record] = []
    for name in options.jobs:
        job = jobs.JOBS[name]
        kind, (train, test) = (
            getattr(pyrnn, job.model),
            (job.load(options.data / name, split) for split in ("train", "test")),
        )
        recipe = recipe_for(kind) | job.options
        wide, narrow = (
            kind(**recipe, precision=precision, random_state=0).fit(*train) for precision in ("float32", "bfloat16")
        )
        ask = job.metric.question(test[0])
        records.append(
            {
                "job": name,
                "scores": [job.metric.grade(ask(m), *test) for m in (wide, narrow, wide.with_precision("int8"))],
            }
        )
    report.table(
        "Scores of the whole jobs",
        ["job", "float32", "trained in bfloat16", "converted to int8"],
        ([record["job"], *(f"{score:.3f}" for score in record["scores"])] for record in records),
    )
    return records
