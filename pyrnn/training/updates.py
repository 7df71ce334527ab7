"""Takes optimiser steps, and sees that a run that diverges ends with weights that work."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from pyrnn import ranks
from pyrnn.data.batches import Batch, Dataset
from pyrnn.native import Array, core, kernels_for
from pyrnn.network.base import Loss, Network
from pyrnn.network.parts import Run
from pyrnn.optim import Optimizer

SNAPSHOT_EVERY = 256  # updates


@dataclass
class Totals:
    """Sums over the updates of an epoch."""

    loss: float = 0.0
    targets: int = 0
    norm: float = 0.0
    clipped: int = 0
    updates: int = 0

    def means(self) -> dict[str, float]:
        updates = max(self.updates, 1)
        return {
            "loss": self.loss / max(self.targets, 1),
            "gradient_norm": self.norm / updates,
            "clipped": self.clipped / updates,
        }


class Updater:
    def __init__(self, network: Network, optimizer: Optimizer, data: Dataset) -> None:
        self.network, self.optimizer, self.data = network, optimizer, data
        self._count = 0
        self._proven: dict[str, Array] | None = None  # weights that gave a finite loss
        self._last_good: Batch | None = None

    def update(self, batch: Batch, run: Run, totals: Totals, epoch: int) -> None:
        run.gradients.clear()
        loss = self.network.loss(self.data, batch, run)
        gradients = self.network.gradients(run)
        if ranks.several():
            loss, gradients = _joined_over_ranks(loss, gradients)
        if not math.isfinite(loss.total):
            self._give_up("loss", totals, epoch)
        if not loss.targets:
            return
        if self._count % SNAPSHOT_EVERY == 0 or self._count.bit_count() == 1:  # more often at first
            self._proven = self.network.state_dict()
        self._count += 1
        norm = self.optimizer.apply(gradients)
        if not math.isfinite(norm):
            self._give_up("gradient", totals, epoch)
        self._last_good = batch
        totals.loss += loss.total
        totals.targets += loss.targets
        totals.norm += norm
        totals.clipped += norm > (self.optimizer.clip_norm or math.inf)
        totals.updates += 1

    def _give_up(self, what: str, totals: Totals, epoch: int) -> NoReturn:
        # The weights are finite, but the update before this one may have made them useless.
        check = self.network.loss(self.data, self._last_good, Run()).total if self._last_good else 0.0
        if not math.isfinite(ranks.total("divergence", check)) and self._proven:
            self.network.assign(self._proven)
        options = self.network.options
        advice = [f"a learning_rate below {self.optimizer.learning_rate:.3g}"]
        advice += ["clip_norm=1.0"] * (self.optimizer.clip_norm is None)
        advice += ["activation='tanh' or a gated cell"] * (
            options.cell == "rnn" and options.activation in ("relu", "identity")
        )
        raise FloatingPointError(
            f"training diverged: the {what} is not finite in epoch {epoch}, batch {totals.updates + 1}. "
            f"The model keeps its last good weights. Try {', or '.join(advice)}."
        )


def _joined_over_ranks(loss: Loss, gradients: tuple[Any, ...]) -> tuple[Loss, tuple[Any, ...]]:
    """The loss and gradients of all ranks' batches as one. A table's gradient travels as the rows that were used."""
    flat = np.concatenate([gradient.ravel() for gradient in gradients if not isinstance(gradient, tuple)])
    flat *= loss.targets
    tables = [(gradient[0], gradient[1] * loss.targets) for gradient in gradients if isinstance(gradient, tuple)]
    losses, all_tables = zip(*ranks.gather("the gradient", (loss, tables)), strict=True)
    ranks.sum_in_place(flat)
    loss = Loss(*map(sum, zip(*losses, strict=True)))
    flat /= max(loss.targets, 1)
    joined: list[Any] = []
    by_table = zip(*all_tables, strict=True)
    for gradient in gradients:
        if isinstance(gradient, tuple):
            ids, values = map(np.concatenate, zip(*next(by_table), strict=True))
            rows, places = core.distinct(ids)
            joined.append(
                (
                    rows,
                    kernels_for(flat.dtype).embed_backward(places[:, None], values / max(loss.targets, 1), len(rows)),
                )
            )
        else:
            joined.append(flat[: gradient.size].reshape(gradient.shape))
            flat = flat[gradient.size :]
    return loss, tuple(joined)
