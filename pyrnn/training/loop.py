"""The training loop that every model shares."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyrnn.data.batches import Batch, Dataset, windows
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.parts import Run
from pyrnn.optim import Optimizer
from pyrnn.training.calibration import JOIN_AT
from pyrnn.training.history import History
from pyrnn.training.progress import Progress, show_progress
from pyrnn.training.recipe import Recipe
from pyrnn.training.updates import Totals, Updater

Callback = Callable[[dict[str, float]], object]


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0  # finished ones
    batch: int = 0  # within the next
    totals: Totals = field(default_factory=Totals)
    best_loss: float = math.inf  # on the validation data
    best_epoch: int = 0
    joined: bool = False  # the samples that calibration withheld are back in


class Training:
    """One call of `fit` or `partial_fit`."""

    def __init__(
        self,
        network: Network,
        options: Options,
        recipe: Recipe,
        optimizer: Optimizer,
        data: Dataset,
        validation: Dataset | None,
        seed: int,
    ) -> None:
        self.network, self.options, self.recipe, self.optimizer = network, options, recipe, optimizer
        self.data, self.validation, self.seed = data, validation, seed
        self.at, self.best = Position(), dict[str, Array]()
        self.run = Run(record=True, rng=np.random.default_rng([seed, 0]))
        self.updater = Updater(network, optimizer, data)

        self.rows, self.withheld = np.arange(len(data)), np.arange(0)
        self.automatic = options.epochs == "auto"
        self.epochs = recipe.automatic_epochs(len(self._batches())) if self.automatic else options.epochs
        self.calibration = None
        if self.automatic and self.epochs > 1 and recipe.calibration:  # one epoch memorises nothing
            self.calibration = recipe.calibration(network, data)
        if self.calibration and validation is None:
            self.rows, self.withheld = self.calibration.withhold(data, np.random.default_rng([seed, 1]))

    def train(self, name: str, history: History, callbacks: Sequence[Callback], started: float) -> None:
        """`started` is when `max_time` began to run, by time.monotonic."""
        self.began = time.monotonic()
        self.seconds = max((self.options.max_time or math.inf) - (self.began - started), 1e-9)
        with show_progress(self.options.verbose, name, self.epochs) as progress:
            stop = False
            while not stop and self.at.epoch < self.epochs:
                if self._done(self.at.epoch) * (1 + 1 / max(self.at.epoch, 1)) > JOIN_AT + 1e-9:  # by this epoch's end
                    self._join_withheld()
                self._train_epoch(progress)
                record = self._end_epoch()
                history.record(record)
                record = {"epoch": history.epochs, **record}
                progress.end_epoch(record)
                stop = any([callback(dict(record)) for callback in callbacks]) or self._exhausted()  # noqa: C419 - all run
        self._finish()

    def _done(self, epochs: float) -> float:
        """The share of the run that is over, by epochs or by the clock."""
        return max(epochs / self.epochs, (time.monotonic() - self.began) / self.seconds)

    def _batches(self) -> list[Batch]:
        """This epoch's batches. They differ in size by at most one, so that none is a stray sample or two."""
        order = np.random.default_rng([self.seed, 2, self.at.epoch]).permutation(self.rows)
        count = -(-len(order) // self.options.batch_size)
        parts = (order[len(order) * i // count : len(order) * (i + 1) // count] for i in range(count))
        return [
            batch
            for rows in parts
            for batch in windows(rows, self.data.targets.lengths, getattr(self.options, "bptt", None))
        ]

    def _train_epoch(self, progress: Progress) -> None:
        batches, at = self._batches(), self.at
        step = 1 / len(batches) / self.epochs
        while at.batch < len(batches):
            done = self._done(at.epoch + at.batch / len(batches))
            if done >= 1 and at.batch:
                break
            self.optimizer.learning_rate = self.recipe.rate(self.options, done, step)
            self.updater.update(batches[at.batch], self.run, at.totals, at.epoch + 1)
            at.batch += 1
            progress.advance(done + step)

    def _end_epoch(self) -> dict[str, float]:
        at = self.at
        record = at.totals.means() | {"learning_rate": self.optimizer.learning_rate}
        at.epoch, at.batch, at.totals = at.epoch + 1, 0, Totals()
        if self.validation is not None:
            record["validation_loss"] = loss = self.network.mean_loss(self.validation)
            if loss < at.best_loss:
                at.best_loss, at.best_epoch, self.best = loss, at.epoch, self.network.state_dict()
        return record

    def _exhausted(self) -> bool:
        patience = max(3, self.epochs // 5)
        stalled = self.automatic and self.validation is not None and self.at.epoch - self.at.best_epoch >= patience
        return stalled or self._done(0) >= 1

    def _join_withheld(self) -> None:
        if self.calibration and len(self.withheld) and not self.at.joined:
            self.calibration.measure(self.data, self.withheld)
            self.rows, self.at.joined = np.arange(len(self.data)), True

    def _finish(self) -> None:
        self.network.assign(self.best)
        if self.calibration:
            self._join_withheld()
            if self.validation is not None:
                self.calibration.measure(self.validation, np.arange(len(self.validation)))
            self.calibration.apply()
