"""Takes optimiser steps, and sees that a run that diverges ends with weights that work."""

import copy
import math
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from pyrnn.data.batches import Batch, Dataset
from pyrnn.data.shards import Shards
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.gradients import Gradient, RowGradient
from pyrnn.nn.tape import untaped
from pyrnn.optim import Optimizer
from pyrnn.predictor import Predictor

SNAPSHOT_EVERY = 256  # updates; a copy of the weights takes about as long as one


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
    def __init__(
        self,
        predictor: Predictor,
        optimizer: Optimizer,
        data: Dataset,
        rng: np.random.Generator,
        shards: Shards,
        smoothing: float,
    ) -> None:
        self.predictor, self.optimizer, self.data, self.rng, self.shards = predictor, optimizer, data, rng, shards
        self.carry, self._parameters = Carry(predictor.network), optimizer.trained()
        self._smoothing, self._count, self.drops = smoothing, 0, True
        self._proven: dict[str, Array] | None = None  # weights that gave a finite loss
        self._last_good: Batch | None = None

    def update(self, batch: Batch, totals: Totals, epoch: int) -> None:
        (_, loss, targets), gradients = self.predictor.loss_and_gradients(
            self.data, batch, self._parameters, self.carry, self.rng if self.drops else None, self._smoothing
        )
        if self.shards.count > 1:
            loss, targets, gradients = self._joined_over_shards(loss, targets, gradients)
        if not math.isfinite(loss):
            self._give_up("loss", totals, epoch)
        if not targets:
            return
        if self._count % SNAPSHOT_EVERY == 0 or self._count.bit_count() == 1:  # more often at first
            self._proven = copy.deepcopy(self.predictor.trained_weights())
        self._count += 1
        norm = self.optimizer.apply(self._parameters, gradients)
        if not math.isfinite(norm):
            self._give_up("gradient", totals, epoch)
        self._last_good = batch
        totals.loss += loss
        totals.targets += targets
        totals.norm += norm
        totals.clipped += norm > (self.optimizer.clip_norm or math.inf)
        totals.updates += 1

    def _joined_over_shards(
        self, loss: float, targets: int, gradients: list[Gradient]
    ) -> tuple[float, int, list[Gradient]]:
        """As if all shards' batches were one. A table's gradient travels as the rows that were used."""
        tables, dense = {}, {}
        for i, (parameter, gradient) in enumerate(zip(self._parameters, gradients, strict=True)):
            if not parameter.by_rows:
                dense[i] = np.asarray(gradient)
            elif isinstance(gradient, RowGradient):
                tables[i] = gradient.rows, gradient.values * targets
            else:  # the table is also some layer's weight
                tables[i] = np.arange(len(gradient), dtype=np.int32), gradient * targets
        flat = np.concatenate([gradient.ravel() for gradient in dense.values()]) * targets
        losses, counts, all_tables = zip(*self.shards.gather("the gradient", (loss, targets, tables)), strict=True)
        self.shards.sum_in_place(flat)
        divisor, joined = max(sum(counts), 1), list(gradients)
        parts = np.split(flat / divisor, np.cumsum([gradient.size for gradient in dense.values()])[:-1])
        for (i, gradient), part in zip(dense.items(), parts, strict=True):
            joined[i] = part.reshape(gradient.shape)
        for i in tables:
            rows, values = map(np.concatenate, zip(*(theirs[i] for theirs in all_tables), strict=True))
            joined[i] = RowGradient.summed(rows, values / divisor, self._parameters[i].shape)
        return sum(losses), sum(counts), joined

    def _give_up(self, what: str, totals: Totals, epoch: int) -> NoReturn:
        # The weights are finite, but the update before this one may have made them useless.
        with untaped():
            check = self.predictor.loss(self.data, self._last_good).total if self._last_good else 0.0
        if not math.isfinite(self.shards.total("divergence", check)) and self._proven:
            self.predictor.assign(self._proven)
        options = self.predictor.options
        advice = [f"a learning_rate below {self.optimizer.learning_rate:.3g}"]
        advice += ["clip_norm=1.0"] * (self.optimizer.clip_norm is None)
        advice += ["activation='tanh' or a gated cell"] * (
            options.cell == "rnn" and options.activation in ("relu", "identity")
        )
        raise FloatingPointError(
            f"training diverged: the {what} is not finite in epoch {epoch}, batch {totals.updates + 1}. "
            f"The model keeps its last good weights. Try {', or '.join(advice)}."
        )
