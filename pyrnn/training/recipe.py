"""How long a model trains by default, and how its learning rate moves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pyrnn import optim
from pyrnn.data.batches import Dataset
from pyrnn.data.shards import Shards
from pyrnn.options import Options
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import Calibration

MOST_EXTRA_STEPS = 1 << 25  # a few very long sequences make few updates, but are not little data
SHORTEST_EPOCH = 8  # updates; under `most_epochs`, shorter ones count as part of one, or nothing would be learned
ONE_PASS = 0.05  # what a target that `partial_fit` saw once adds to a model's experience, where one of `fit` adds 1


def share_of_rate(data: Dataset, experience: float, batch_size: int) -> float:
    """How much of the learning rate a `partial_fit` on this data gets.

    Adam moves the weights as far for one sample as for a thousand, so at the full rate a few would undo the rest. The
    rate follows the new data's share of the evidence, which in a stream falls as 1 / sqrt(calls).
    """
    batch_filled = min(max(data.evidence, data.targets.lengths.sum()) / batch_size, 1)
    return math.sqrt(batch_filled * data.evidence / ((data.evidence + experience) or 1))


@dataclass(frozen=True)
class Recipe:
    """A model class's own constants."""

    epochs: int  # what epochs="auto" gives a data set of middling size
    fewest_updates: int  # a small one gets more epochs, to reach this
    most_updates: int  # and a large one fewer, down to one
    most_epochs: float = math.inf  # on a small one, for a model that would learn it by heart
    calibration: Callable[[Predictor, Dataset, Shards], Calibration | None] | None = None  # under epochs="auto"
    rehearses: bool = False  # on little data, calibration gets a run of its own, and the real one withholds nothing
    label_smoothing: float = 0.0  # only under calibration, which takes the doubt that it leaves out again
    fine_tuning_rate: float = 0.5  # of the learning rate
    beta2: float = 0.999
    warmup: float = 0.0  # the share of a linear schedule over which the rate first rises

    def automatic_epochs(self, updates_per_epoch: int, steps_per_epoch: int = 1) -> int:
        for_little_data = min(self.fewest_updates / updates_per_epoch, MOST_EXTRA_STEPS / steps_per_epoch)
        for_little_data = min(for_little_data, self.most_epochs * max(1, SHORTEST_EPOCH / updates_per_epoch))
        return math.ceil(min(max(self.epochs, for_little_data), self.most_updates / updates_per_epoch))

    def for_fine_tuning(self) -> Recipe:
        """Recalled samples are no test of how sure the model should be, so there is no calibration."""
        return replace(self, epochs=3, fewest_updates=300, calibration=None, rehearses=False, warmup=0.1)

    def rate(self, options: Options, done: float, step: float) -> float:
        """The learning rate of the update that covers the share [done, done + step) of the run."""
        if options.schedule == "constant":
            return float(options.learning_rate)
        return float(options.learning_rate * min(max(1 - done, 0), (done + step) / self.warmup if self.warmup else 1))

    def optimizer(self, predictor: Predictor, options: Options) -> optim.Optimizer:
        shared: dict[str, Any] = {"weight_decay": options.weight_decay, "clip_norm": options.clip_norm}
        if options.optimizer == "sgd":
            return optim.SGD(predictor, options.learning_rate, momentum=0.9, **shared)
        if options.optimizer == "rmsprop":
            return optim.RMSprop(predictor, options.learning_rate, **shared)
        if options.optimizer == "muon":
            betas = 0.9, self.beta2
            return optim.Muon(predictor, options.learning_rate, betas=betas, exclude=[predictor.dense], **shared)
        return optim.Adam(predictor, options.learning_rate, betas=(0.9, self.beta2), **shared)
