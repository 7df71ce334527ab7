"""Draws the plots of docs/how-to/diagnose-gradients.md: python examples/gradients_through_time.py FOLDER

In the adding problem each step has a number and a flag. Two steps are flagged, one in each half, and the answer is
the sum of their numbers. A network must carry the first of them for 100 to 200 steps.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import pyrnn
from pyrnn.plotting import new_figure

PLAIN: dict[str, Any] = {
    "task": "regression",
    "bidirectional": False,
    "pooling": "last",
    "dropout": 0.0,
    "random_state": 0,
}


def adding_problem(count: int, steps: int, seed: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(seed)
    numbers, flags = rng.random((count, steps)), np.zeros((count, steps))
    for half in (0, steps // 2):
        flags[np.arange(count), half + rng.integers(steps // 2, size=count)] = 1
    return np.stack([numbers, flags], axis=-1), (numbers * flags).sum(axis=1)


def forgetting() -> Any:
    train, test = adding_problem(8000, 200, seed=0), adding_problem(500, 200, seed=1)
    figure, (losses, flows) = new_figure(2)
    for cell, label in [("rnn", "tanh"), ("gru", "GRU"), ("lstm", "LSTM")]:
        model = pyrnn.ManyToOne(cell=cell, hidden_size=32, epochs=20, learning_rate=1e-2, **PLAIN).fit(*train)
        flow = model.gradient_flow(*test)
        print(f"{label}: held-out R² {model.score(*test):.3f}. {flow}")
        losses.semilogy(range(1, 21), model.history_["loss"], marker=".", label=label)
        flows.semilogy(flow.relative, label=f"{label}: {flow.verdict}")
    losses.set(
        title="training on the adding problem",
        xlabel="epoch",
        ylabel="loss (1 = guessing the mean)",
        xticks=[1, 5, 10, 15, 20],
    )
    flows.set(
        title="gradient flow afterwards",
        xlabel="steps back from the loss",
        ylabel="relative norm of delta",
        ylim=(1e-12, 1e2),
    )
    losses.legend()
    flows.legend()
    return figure


def explosion() -> Any:
    train, test = adding_problem(2000, 20, seed=0), adding_problem(500, 20, seed=1)
    figure, (losses, norms) = new_figure(2)
    for clip_norm in (None, 1.0):
        model = pyrnn.ManyToOne(
            cell="rnn", hidden_size=32, optimizer="sgd", learning_rate=0.05, clip_norm=clip_norm, epochs=40, **PLAIN
        )
        model.fit(*train)
        print(f"clip_norm={clip_norm}: held-out R² {model.score(*test):.3f}")
        losses.semilogy(range(1, 41), model.history_["loss"], label=f"clip_norm={clip_norm}")
        norms.semilogy(range(1, 41), model.history_["gradient_norm"])
    losses.set(title="a tanh network under SGD", xlabel="epoch", ylabel="loss (1 = guessing the mean)")
    norms.set(title="gradient norm, before clipping", xlabel="epoch")
    losses.legend()
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    explosion().savefig(folder / "explosion.png", dpi=90)
    forgetting().savefig(folder / "forgetting.png", dpi=90)
