"""Takes optimiser steps, and sees that a run that diverges ends with weights that work."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NoReturn

from pyrnn.data.batches import Batch, Dataset
from pyrnn.native import Array
from pyrnn.network.base import Network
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
        if not math.isfinite(loss.total):
            self._give_up("loss", batch, totals, epoch)
        if not loss.targets:
            return
        if self._count % SNAPSHOT_EVERY == 0 or self._count.bit_count() == 1:  # more often at first
            self._proven = self.network.state_dict()
        self._count += 1
        norm = self.optimizer.apply(self.network.gradients(run))
        if not math.isfinite(norm):
            self._give_up("gradient", batch, totals, epoch)
        self._last_good = batch
        totals.loss += loss.total
        totals.targets += loss.targets
        totals.norm += norm
        totals.clipped += norm > (self.optimizer.clip_norm or math.inf)
        totals.updates += 1

    def _give_up(self, what: str, batch: Batch, totals: Totals, epoch: int) -> NoReturn:
        # The weights are finite, but the update before this one may have made them useless.
        if (
            self._proven
            and self._last_good
            and not math.isfinite(self.network.loss(self.data, self._last_good, Run()).total)
        ):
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
