"""The training loop that every model shares."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pyrnn.data.batches import Batch, Dataset, windows
from pyrnn.data.shards import Shards
from pyrnn.native import Array
from pyrnn.optim import Optimizer
from pyrnn.options import Options
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import JOIN_AT
from pyrnn.training.checkpoint import Checkpoint
from pyrnn.training.history import History
from pyrnn.training.progress import Progress, show_progress
from pyrnn.training.recipe import Recipe
from pyrnn.training.updates import Totals, Updater

Callback = Callable[[dict[str, float]], object]
COSTLY_SHARE = 0.1  # of the samples; withholding more costs a point of accuracy, and such a set trains in a second
FEWEST_UPDATES = 10  # a run that the clock ends sooner has learned nothing


class OutOfTimeError(ValueError):
    """`max_time` left no room for training."""


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0  # finished ones
    batch: int = 0  # within the next
    totals: Totals = field(default_factory=Totals)
    best_loss: float = math.inf  # on the validation data
    best_epoch: int = 0
    rehearsing: bool = False  # in the run that only measures the calibration
    joined: bool = False  # the samples that calibration withheld are back in
    record: dict[str, float] = field(default_factory=dict)  # of the last finished epoch
    extended_to: int = 0  # epochs, if the run turned out to need more than were planned
    stopped: bool = False  # by a callback


class Training:
    """One call of `fit` or `partial_fit`."""

    def __init__(
        self,
        predictor: Predictor,
        options: Options,
        recipe: Recipe,
        optimizer: Optimizer,
        data: Dataset,
        validation: Dataset | None,
        seed: int,
        shards: Shards,
    ) -> None:
        self.predictor, self.options, self.recipe, self.optimizer = predictor, options, recipe, optimizer
        self.data, self.validation, self.seed = data, validation, seed
        self.shards = shards
        self.at, self.best = Position(), dict[str, Array]()

        self.rows, self.withheld = np.arange(len(data)), None
        self.automatic = options.epochs == "auto"
        steps = self.shards.total("the steps", int(data.inputs.lengths.sum()))
        updates = len(self._batches())
        self.epochs = recipe.automatic_epochs(updates, max(steps, 1)) if options.epochs == "auto" else options.epochs
        self._planned_updates = updates * self.epochs
        self.calibration, self._first_weights = None, dict[str, Array]()
        if self.automatic and self.epochs > 1 and recipe.calibration:  # one epoch memorises nothing
            self.calibration = recipe.calibration(predictor, data, shards)
        if self.calibration and validation is None:
            self.rows, self.withheld = self.calibration.withhold(data, self._generator(1))
            if recipe.rehearses:
                self._plan_rehearsal()
        smoothing = recipe.label_smoothing if self.calibration else options.label_smoothing
        self.updater = Updater(predictor, optimizer, data, self._generator(0), shards, smoothing)

    def start(self, history: History, started: float, checkpoint: Checkpoint | None = None) -> None:
        """`started` is when `max_time` began to run, by time.monotonic."""
        self.history, self.checkpoint, self.began = history, checkpoint, time.monotonic()
        allowed = self.options.max_time or math.inf
        self.seconds = max(allowed - (self.began - started), allowed / 2)  # reading the data must not use it all up
        if checkpoint and checkpoint.saved:
            self._resume(checkpoint.saved[0]["run"], checkpoint.saved[1])
        else:
            self._save(force=True)  # so that a path that cannot be written shows at once

    def train(self, name: str, callbacks: Sequence[Callback]) -> None:
        at = self.at
        at.stopped = at.stopped and self._asked_to_stop(callbacks)
        if at.rehearsing:
            self._rehearse()
        with show_progress(self.options.verbose > 0 and self.shards.own == 0, name, self.epochs) as progress:
            while at.batch or not (at.stopped or self._exhausted()):
                by_its_end = self._done(at.epoch) * (1 + 1 / max(at.epoch, 1))
                if by_its_end > JOIN_AT + 1e-9 and not at.batch:
                    self._join_withheld()
                self._train_epoch(progress)
                self._end_epoch()
                progress.end_epoch(self._latest_record())
                at.stopped = self._asked_to_stop(callbacks)
                self._save(force=at.stopped or at.epoch == self.epochs)
        if not at.stopped and self._done(0) >= 1 and self.optimizer.steps < min(FEWEST_UPDATES, self._planned_updates):
            raise OutOfTimeError(
                f"max_time={self.options.max_time} ran out after {self.optimizer.steps} update(s), which is too few to "
                "learn from; allow more time"
            )
        self._finish()

    def _plan_rehearsal(self) -> None:
        """If the withheld samples would be missed, and there is no limit to the time."""
        assert self.withheld is not None
        is_costly = self.shards.all("rehearsing", len(self.withheld) > COSTLY_SHARE * len(self.data))
        self.at.rehearsing = is_costly and self.options.max_time is None
        self._first_weights = copy.deepcopy(self.predictor.trained_weights()) if self.at.rehearsing else {}

    def _rehearse(self) -> None:
        """A whole run without the withheld samples, to measure the calibration. Then all starts again, with them."""
        at = self.at
        while at.batch or not self._exhausted():
            self._train_epoch(Progress())
            at.epoch, at.batch, at.totals = at.epoch + 1, 0, Totals()
            self._save()
        self._join_withheld()
        self.predictor.assign(self._first_weights)
        for average in self.optimizer.averages().values():
            average[...] = 0
        at.epoch, at.rehearsing, self.optimizer.steps = 0, False, 0

    def _asked_to_stop(self, callbacks: Sequence[Callback]) -> bool:
        answers = [callback(self._latest_record()) for callback in callbacks]
        wishes = [answer is True or answer is np.True_ for answer in answers]  # not what `log.write` happens to return
        return any(self.shards.total("stopping", wishes))

    def _latest_record(self) -> dict[str, float]:
        return {"epoch": self.history.epochs, **self.at.record}

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed + self.shards.own, *purpose])

    def _done(self, epochs: float) -> float:
        """The share of the run that is over, by epochs or by the clock."""
        if self.options.max_time is None:
            return float(epochs / self.epochs)
        return float(
            max(epochs / self.epochs, *self.shards.gather("the time", (time.monotonic() - self.began) / self.seconds))
        )

    def _batches(self) -> list[Batch]:
        """This epoch's batches. They differ in size by at most one, so that none is a stray sample or two."""
        order, bptt = self._generator(2, self.at.epoch).permutation(self.rows), self.predictor.options.truncation
        count = -(-max(self.shards.gather("the shards' sizes", len(order))) // self.options.batch_size)
        parts = (order[len(order) * i // count : len(order) * (i + 1) // count] for i in range(count))
        batches = [batch for rows in parts for batch in windows(rows, self.data.targets.lengths, bptt)]
        return batches + [Batch(order[:0])] * (max(self.shards.gather("the batches", len(batches))) - len(batches))

    def _train_epoch(self, progress: Progress) -> None:
        batches, at = self._batches(), self.at
        step = 1 / len(batches) / self.epochs
        while at.batch < len(batches):
            done = self._done(at.epoch + at.batch / len(batches))
            if done >= 1 and at.batch:
                break
            self.optimizer.learning_rate = self.recipe.rate(self.options, done, step)
            self.updater.update(batches[at.batch], at.totals, at.epoch + 1)
            at.batch += 1
            progress.advance(done + step)
            if at.batch < len(batches):
                self._save()

    def _end_epoch(self) -> None:
        at = self.at
        record = at.record = at.totals.means() | {"learning_rate": self.optimizer.learning_rate}
        at.epoch, at.batch, at.totals = at.epoch + 1, 0, Totals()
        if self.validation is not None:
            record["validation_loss"] = loss = self.predictor.mean_loss(self.validation, self.shards)
            if loss < at.best_loss:
                at.best_loss, at.best_epoch, self.best = loss, at.epoch, copy.deepcopy(self.predictor.trained_weights())
        self.history.record(record)

    def _exhausted(self) -> bool:
        patience = max(3, self.epochs // 5)
        stalled = self.automatic and self.validation is not None and self.at.epoch - self.at.best_epoch >= patience
        return self.at.epoch > 0 and (stalled or self._done(self.at.epoch) >= 1)

    def _join_withheld(self) -> None:
        if self.calibration and self.withheld is not None and not self.at.joined:
            self.calibration.measure(self.data, self.withheld)
            self.rows, self.at.joined = np.arange(len(self.data)), True

    def _finish(self) -> None:
        self.predictor.assign(self.best)
        if self.calibration:
            self._join_withheld()
            if self.validation is not None:
                self.calibration.measure(self.validation, np.arange(len(self.validation)))
            self.calibration.apply()

    def _save(self, force: bool = False) -> None:
        """All else about a run follows from its seed and its data."""
        if not self.checkpoint or not (force or self.checkpoint.is_due(epoch_ended=self.at.batch == 0)):
            return
        generators, states = zip(
            *self.shards.gather("the run", (self.updater.rng.bit_generator.state, self.updater.carry.kept)), strict=True
        )
        groups = {"weights": self.predictor.trained_weights(), "best": self.best, "averages": self.optimizer.averages()}
        for rank, state in enumerate(states):
            groups[f"state {rank}"] = {name: np.ascontiguousarray(part) for name, part in state.items()}
        run = {
            "position": asdict(self.at),
            "steps": self.optimizer.steps,
            "seconds": time.monotonic() - self.began,
            "history": self.history,
            "generators": generators,
            "calibration": self.calibration and self.calibration.found,
        }
        self.checkpoint.write(
            run, {f"{group}/{name}": a for group, arrays in groups.items() for name, a in arrays.items()}
        )

    def _resume(self, run: dict[str, Any], arrays: dict[str, Array]) -> None:
        def group(prefix: str) -> dict[str, Array]:
            return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}

        self.at = Position(**run["position"] | {"totals": Totals(**run["position"]["totals"])})
        self.predictor.load_state_dict(self.predictor.weights | group("weights"))
        for name, array in self.optimizer.averages().items():
            array[...] = arrays[f"averages/{name}"]
        self.best, self.optimizer.steps, self.began = group("best"), run["steps"], self.began - run["seconds"]
        self.epochs = self.at.extended_to or self.epochs
        self.history.update(run["history"])
        self.updater.rng.bit_generator.state = run["generators"][self.shards.own]
        self.updater.carry.kept = group(f"state {self.shards.own}")
        if self.calibration:
            self.calibration.found = run["calibration"]
        if self.at.joined:
            self.rows = np.arange(len(self.data))
