"""PyTorch code before and after `pyrnn.torch.accelerate`: python -m benchmarks.accelerate"""

import argparse
import copy
import os
from functools import partial
from itertools import product
from statistics import median
from time import sleep
from typing import Any
from unittest import mock

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.layers import SHAPES
from benchmarks.problem import GATES, MODES, Problem, Shape
from benchmarks.process import isolated
from benchmarks.timing import REST, Call, seconds

ONE_STEP = (Shape(1, 1, 16, 32), Shape(1, 1, 512, 512), Shape(32, 1, 64, 128))
SHORTEST = (Shape(1, 4, 128, 128), Shape(1, 16, 512, 512))  # the shortest calls that every cell runs on the core
WORDS, TAGS, BATCH, EMBEDDING, HIDDEN = 5000, 17, 32, 100, 128
# Only the recurrent layer gets faster, so a step's gain depends on how much else it does.
SCRIPTS = ("tagger", "tagger, frozen embedding", "classifier", "classifier, frozen embedding")
ROUNDS, STEPS_A_ROUND, TURN = 3, 7, 0.015


def script(threads: int, title: str) -> None:
    """Trains each model twice from one seed, in turns, and times whole steps."""
    torch, rows = _pytorch(threads), []
    for name, cell in product(SCRIPTS, ("GRU", "LSTM")):
        torch.manual_seed(0)
        before = torch.nn.ModuleList(
            [
                torch.nn.Embedding(WORDS, EMBEDDING).requires_grad_("frozen" not in name),
                getattr(torch.nn, cell)(EMBEDDING, HIDDEN, batch_first=True, bidirectional=True),
                torch.nn.Linear(2 * HIDDEN, TAGS),
            ]
        )
        models = before, pyrnn.torch.accelerate(copy.deepcopy(before))
        runs = [_Training(model, name.startswith("tagger")) for model in models]
        for _ in range(ROUNDS):
            for run in runs:
                sleep(REST)
                run.train(STEPS_A_ROUND)
        old, new = (median(run.times) for run in runs)
        curve, gap = runs[1].losses, np.abs(np.subtract(runs[0].losses, runs[1].losses)).max()
        timing = report.duration(old), report.duration(new), report.times(old / new)
        rows.append([f"{cell} {name}", *timing, f"{curve[0]:.3f} to {curve[-1]:.3f}", f"{gap:.0e}"])
    report.table(title, ["script", "torch.nn", "accelerated", "speed-up", "loss", "largest gap in loss"], rows)


class _Training:
    """An ordinary script: embed, pack, run, classify each word or the final states, clip and take a step of Adam."""

    def __init__(self, model: Any, each_word: bool) -> None:
        import torch

        self.model, self.optimizer = model, torch.optim.Adam(model.parameters(), 3e-3)
        self.each_word, self.rng = each_word, np.random.default_rng(0)
        self.times: list[float] = []
        self.losses: list[float] = []

    def train(self, steps: int) -> None:
        import torch

        for _ in range(steps):
            lengths = self.rng.gamma(3, 7, BATCH).astype(np.int64).clip(2, 60)  # 20 words on average, with a long tail
            words = self.rng.zipf(1.2, (BATCH, lengths.max())) % WORDS
            tags = np.where(np.arange(lengths.max()) < lengths[:, None], (words + np.roll(words, 1, 1)) % TAGS, -100)
            self.times.append(seconds(partial(self._step, *map(torch.from_numpy, (words, lengths, tags)))))

    def _step(self, words: Any, lengths: Any, tags: Any) -> None:
        from torch import cat, nn

        embed, recur, classify = self.model
        packed = nn.utils.rnn.pack_padded_sequence(embed(words), lengths, batch_first=True, enforce_sorted=False)
        y, state = recur(packed)
        if self.each_word:
            y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True)
            loss = nn.functional.cross_entropy(classify(y).flatten(0, 1), tags.flatten())
        else:
            h = state[0] if isinstance(state, tuple) else state
            loss = nn.functional.cross_entropy(classify(cat([h[0], h[1]], 1)), words[:, 0] % TAGS)
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 5.0)
        self.optimizer.step()
        self.losses.append(loss.item())


def layers(threads: int) -> None:
    """Single layers on time-major input, which is PyTorch's fastest. Ragged input is packed."""
    _pytorch(threads)
    shapes, columns = (*SHAPES, *ONE_STEP, *SHORTEST), [(cell, mode) for mode in MODES for cell in GATES]
    grid = [[_speedup(Problem(cell, shape, mode, threads)) for cell, mode in columns] for shape in shapes]
    report.table(
        f"Layers {report.on(threads)}: speed-up over torch.nn",
        ["B, T, I, H", *(f"{cell.upper()} {mode}" for cell, mode in columns)],
        ([shape, *map(report.times, row)] for shape, row in zip(shapes, grid, strict=True)),
    )
    report.summary("Speed-up", [speedup for row in grid for speedup in row])


def _speedup(problem: Problem) -> float:
    import torch

    shape = problem.shape
    before = getattr(torch.nn, problem.cell.upper())(shape.inputs, shape.hidden, bidirectional=shape.bidirectional)
    x, dy = (torch.from_numpy(array).transpose(0, 1).contiguous() for array in (problem.x, problem.dy))
    if problem.ragged:
        x, dy = (torch.nn.utils.rnn.pack_padded_sequence(t, problem.lengths, enforce_sorted=False) for t in (x, dy))
    source = (x.data if problem.ragged else x).requires_grad_(problem.training)

    def run(module: Any) -> None:
        y, _ = module(x)
        if problem.training:
            torch.autograd.grad(y.data if problem.ragged else y, [source, *module.parameters()], dy.data)

    calls = [partial(run, module) for module in (before, pyrnn.torch.accelerate(copy.deepcopy(before)))]
    with torch.set_grad_enabled(problem.training):
        old, new = np.min([list(map(_turn, calls)) for _ in range(ROUNDS)], axis=0)
    return float(old / new)


def _turn(call: Call) -> float:
    """Shorter than `timing.fastest`'s turns, because there are many problems."""
    sleep(REST)
    times = [seconds(call)]
    while sum(times) < TURN:
        times.append(seconds(call))
    return min(times)


def _pytorch(threads: int) -> Any:
    import torch  # only once the process is prepared for it

    torch.set_num_threads(threads)
    pyrnn.set_num_threads(threads)
    return torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", choices=["script", "layers"])
    options = parser.parse_args()
    print(", ".join(f"{name}: {value}" for name, value in report.machine().items()), end="\n\n", flush=True)
    for threads in options.threads:
        if options.only != "layers":
            title = f"A whole training step, packed and bidirectional, {report.on(threads)}"
            isolated(threads, script, threads, title, hoard=False)
            if threads > 1:
                with mock.patch.dict(os.environ, OMP_WAIT_POLICY="passive"):
                    isolated(threads, script, threads, f"{title}, with OMP_WAIT_POLICY=passive", hoard=False)
        if options.only != "script":
            isolated(threads, layers, threads)


if __name__ == "__main__":
    main()
