"""A training step of Mamba, minGRU and a layer-norm LSTM, beside compiled JAX scans on the same weights."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import Call, fastest
from pyrnn import nn
from pyrnn.native import Array

SHAPES = (32, 100, 128), (8, 1000, 64)  # batch, time, features
CHECKED_STEPS = 20  # over many more, a normalised LSTM magnifies rounding
LAYERS: dict[str, Callable[[int], Any]] = {
    "Mamba": partial(nn.Mamba, random_state=0),
    "layer-norm LSTM": lambda width: nn.LSTM(width, width, layer_norm=True, random_state=0),
    "minGRU": lambda width: nn.MinGRU(width, width, random_state=0),
}


def run(threads: int, options: Namespace) -> list[Record]:
    records = isolated(threads, _measure, threads)
    report.table(
        f"Forward and backward {report.on(threads)}",
        ["layer", "B, T, D", "pyrnn", "JAX", "speed-up"],
        ([r["layer"], r["shape"], *map(report.duration, r["seconds"]), report.times(r["speedup"])] for r in records),
    )
    return records


def _measure(threads: int) -> list[Record]:
    from benchmarks.contestants import jax_modern  # only in the measurement's own process

    pyrnn.set_num_threads(threads)
    records = []
    for name, build in LAYERS.items():
        for shape in SHAPES:
            layer, (x, dy) = build(shape[-1]), np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
            _check(name, layer, x[:, :CHECKED_STEPS], dy[:, :CHECKED_STEPS])
            ours, theirs = _our_step(layer, x, dy), jax_modern.steps(name, layer.state_dict(), x, dy)
            own, *others = fastest({"pyrnn": ours} | theirs).values()
            where = {"layer": name, "shape": ", ".join(map(str, shape)), "threads": threads}
            records.append(where | {"seconds": [own, min(others)], "speedup": min(others) / own})
    return records


def _check(name: str, layer: nn.Module, x: Array, dy: Array) -> None:
    from benchmarks.contestants import jax_modern

    got = np.reshape(np.asarray(_our_step(layer, x, dy)()), x.shape)
    for step in jax_modern.steps(name, layer.state_dict(), x, dy).values():
        want = np.asarray(step()).swapaxes(0, 1)
        np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


def _our_step(layer: nn.Module, x: Array, dy: Array) -> Call:
    """It finds every gradient, and returns that of x."""
    steps = nn.sequences(x, requires_grad=True)

    def step() -> object:
        for weight in layer.named_parameters().values():
            weight.changed()  # as in training, where the packed weights cannot be kept
        with nn.Tape() as tape:
            y, _ = layer(steps)
        return tape.backward({y: dy.reshape(y.values.shape)}, keep=(steps,))[steps]

    return step
