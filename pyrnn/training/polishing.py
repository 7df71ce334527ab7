"""Training for a regression at each step, which may turn out to have next to no noise, as a simulation does.

Dropout and a short run suit noisy targets. Without noise they are themselves the largest source of error.
"""

import math

from pyrnn.training.loop import Training
from pyrnn.training.progress import Progress

# An epoch's loss that shows as much: errors of about a tenth of the targets' deviation, most of which dropout makes.
NOISELESS = {"mse": 0.01, "huber": 0.005, "mae": 0.08}
FEWEST_TARGETS = 10_000  # fewer could have been memorised
MORE_EPOCHS, MOST_STEPS = 10, 6_000_000  # times as many as were planned, for the error falls slowly; and their limit


class PolishingTraining(Training):
    """Once the loss is that low, the run goes on for much longer and without dropout."""

    def _end_epoch(self) -> None:
        super()._end_epoch()
        if not self.at.extended_to and self.at.record["loss"] < NOISELESS[self.predictor.options.error]:
            steps = self.shards.total("the steps", int(self.data.inputs.lengths.sum()))
            more = min(MORE_EPOCHS * self.epochs, MOST_STEPS // max(steps, 1))
            if steps >= FEWEST_TARGETS:
                self.epochs = self.at.extended_to = max(self.epochs, self.at.epoch + more)

    def _train_epoch(self, progress: Progress) -> None:
        if self.at.extended_to:
            self.updater.drops, progress.epochs = False, self.epochs
            if self.options.clip_norm:
                # The gradients are now tiny, but for those of a recording's start, whose state is unknown.
                self.optimizer.clip_norm = min(self.options.clip_norm, self.at.record["gradient_norm"] or math.inf)
        super()._train_epoch(progress)
