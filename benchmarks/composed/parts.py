"""Each module and function alone, forward and backward, beside PyTorch on the same batch with its padding."""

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

WIDTH, WORDS = 128, 10_000
LENGTHS = np.arange(32) // 8 + 30  # nearly equal, as in a batch of similar lengths


def run(threads: int, options: Namespace) -> list[Record]:
    records = isolated(threads, _measure, threads)
    report.table(
        f"Parts {report.on(threads)}: forward and backward on {len(LENGTHS)} sequences of {LENGTHS.min()} to "
        f"{LENGTHS.max()} steps, {WIDTH} wide",
        ["part", "pyrnn", "PyTorch", "speed-up"],
        ([r["part"], *map(report.duration, r["seconds"].values()), report.times(r["speedup"])] for r in records),
    )
    report.summary("Parts", [record["speedup"] for record in records])
    return records


def _measure(threads: int) -> list[Record]:
    from benchmarks.composed import pytorch  # only in the measurement's own process

    pyrnn.set_num_threads(threads)
    pytorch.set_num_threads(threads)
    records = []
    for name, calls in _contests().items():
        seconds = fastest(calls)
        speedup = seconds["PyTorch"] / seconds["pyrnn"]
        records.append({"part": name, "threads": threads, "seconds": seconds, "speedup": speedup})
    return records


def _contests() -> dict[str, dict[str, Call]]:
    import torch
    from torch.nn import functional

    from benchmarks.composed.pytorch import Padded, convolve

    rng = np.random.default_rng(0)
    arrays = [[rng.uniform(0.1, 0.9, (n, WIDTH)).astype(np.float32) for n in LENGTHS] for _ in range(3)]
    ids = [rng.integers(WIDTH, size=n) for n in LENGTHS]
    x, y = (nn.sequences(batch, requires_grad=True) for batch in arrays[:2])
    targets, tokens, query = nn.sequences(arrays[2]), nn.sequences(ids), nn.Parameter(arrays[0][0][0])
    a, b, wanted = (Padded(batch, packs=False).steps for batch in arrays)
    padded, q = Padded(ids, packs=False), torch.tensor(query.data, requires_grad=True)
    layout, counts = padded.layout, torch.tensor(LENGTHS).unsqueeze(1)
    a.requires_grad_()
    b.requires_grad_()
    embedding, dense, conv = nn.Embedding(WORDS, WIDTH), nn.Dense(WIDTH, WIDTH), nn.Conv1d(WIDTH, WIDTH, 3)
    norm = nn.LayerNorm(WIDTH)
    modules = torch.nn.ModuleList([
        torch.nn.Embedding(WORDS, WIDTH, sparse=True), torch.nn.Linear(WIDTH, WIDTH),
        torch.nn.Conv1d(WIDTH, WIDTH, 3, padding=1), torch.nn.LayerNorm(WIDTH),
    ])  # fmt: skip
    pairs: dict[str, tuple[Call, Call]] = {
        "Embedding": (lambda: embedding(tokens), lambda: modules[0](padded.steps)),
        "Dense": (lambda: dense(x), lambda: modules[1](a)),
        "Conv1d": (lambda: conv(x), lambda: convolve(modules[2], a)),
        "LayerNorm": (lambda: norm(x), lambda: modules[3](a)),
        "x + y": (lambda: x + y, lambda: a + b),
        "x * y": (lambda: x * y, lambda: a * b),
        "x / y": (lambda: x / y, lambda: a / b),
        "x * parameter": (lambda: x * query, lambda: a * q),
        "slice": (lambda: x[..., :64], lambda: a[..., :64]),
        "concat": (lambda: nn.concat([x, y]), lambda: torch.cat([a, b], dim=2)),
        "dropout": (lambda: nn.dropout(x, 0.3), lambda: functional.dropout(a, 0.3)),
        "silu": (lambda: nn.silu(x), lambda: functional.silu(a)),
        "softmax": (lambda: nn.softmax(x), lambda: a.softmax(dim=2)),
        "softmax over steps": (lambda: nn.softmax(x, over="steps"), lambda: (a + layout.barred).softmax(dim=0)),
        "pool max": (lambda: nn.pool(x, "max"), lambda: layout.maximum(a)),
        "pool mean": (lambda: nn.pool(x, "mean"), lambda: layout.masked(a).sum(dim=0) / counts),
        "pool last": (lambda: nn.pool(x, "last"), lambda: a[layout.ends]),
        "attend": (lambda: nn.attend(query, x), lambda: layout.attend(q, a)),
        "cross_entropy": (
            lambda: nn.cross_entropy(x, tokens),
            lambda: functional.cross_entropy(a.flatten(0, 1), padded.targets),
        ),
        "binary_cross_entropy": (
            lambda: nn.binary_cross_entropy(x, targets),
            lambda: functional.binary_cross_entropy_with_logits(a, wanted),
        ),
        "mse": (lambda: nn.mse(x, targets), lambda: functional.mse_loss(a, wanted)),
        "mae": (lambda: nn.mae(x, targets), lambda: functional.l1_loss(a, wanted)),
    }
    for name in ("relu", "tanh", "sigmoid", "exp", "log", "abs", "mean"):
        pairs[name] = partial(getattr(nn, name), x), partial(getattr(torch, name), a)
    sources = [a, b, q, *modules.parameters()]
    return {name: {"pyrnn": _ours(mine), "PyTorch": _theirs(theirs, sources)} for name, (mine, theirs) in pairs.items()}


def _ours(forward: Callable[[], Any]) -> Call:
    dy, rng = np.ones_like(forward().values), np.random.default_rng(0)

    def both() -> object:
        with nn.Tape(rng) as tape:
            y = forward()
        return y.values, tape.backward({y: dy})  # an embedding copies out its values only when asked

    return both


def _theirs(forward: Callable[[], Any], sources: list[Any]) -> Call:
    import torch

    dy = torch.ones_like(forward())
    found = torch.autograd.grad(forward(), sources, dy, allow_unused=True)
    used = [source for source, gradient in zip(sources, found, strict=True) if gradient is not None]
    return lambda: torch.autograd.grad(forward(), used, dy)
