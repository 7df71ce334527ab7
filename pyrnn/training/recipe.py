"""How long a model trains by default, and how its learning rate moves."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from pyrnn import optim
from pyrnn.data.batches import Dataset
from pyrnn.network.base import Network, Options
from pyrnn.training.calibration import Calibration


@dataclass(frozen=True)
class Recipe:
    """A model class's own constants."""

    epochs: int  # what epochs="auto" gives a data set of middling size
    fewest_updates: int  # a small one gets more epochs, to reach this
    most_updates: int  # and a large one fewer, down to one
    calibration: Callable[[Network, Dataset], Calibration | None] | None = None  # under epochs="auto"
    beta2: float = 0.999
    warmup: float = 0.0  # the share of a linear schedule over which the rate first rises

    def automatic_epochs(self, updates_per_epoch: int) -> int:
        updates = min(max(self.epochs * updates_per_epoch, self.fewest_updates), self.most_updates)
        return math.ceil(updates / updates_per_epoch)

    def rate(self, options: Options, done: float, step: float) -> float:
        """The learning rate of the update that covers the share [done, done + step) of the run."""
        if options.schedule == "constant":
            return float(options.learning_rate)
        return float(options.learning_rate * min(max(1 - done, 0), (done + step) / self.warmup if self.warmup else 1))

    def optimizer(self, network: Network, options: Options) -> optim.Optimizer:
        shared = {"weight_decay": options.weight_decay, "clip_norm": options.clip_norm}
        if options.optimizer == "sgd":
            return optim.SGD(network, options.learning_rate, momentum=0.9, **shared)
        if options.optimizer == "rmsprop":
            return optim.RMSprop(network, options.learning_rate, **shared)
        return optim.Adam(network, options.learning_rate, betas=(0.9, self.beta2), **shared)
