"""Training under cell="reservoir", and under cell="auto", which uses a reservoir as far as the data shows it to help.

A reservoir is first tried on a few hundred samples, each predicted from the others. If it learns nothing, the network
trains as usual. If it leaves too few mistakes for a network to prove better, it is the model. Otherwise the network
trains, and the samples that sit out most of its run say how to share the answer between the two.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Batch, Dataset
from pyrnn.data.shards import Shards
from pyrnn.heads import Classes, Numbers
from pyrnn.models.reservoir.networks import Reservoir
from pyrnn.models.reservoir.readout import Readout, ReadoutFitter, Samples, as_numbers, summed_loss, usable
from pyrnn.models.reservoir.ridge import fit_ridge
from pyrnn.native import Array
from pyrnn.nn.initializers import Blank
from pyrnn.options import BOTH
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import row_weights
from pyrnn.training.holdout import hold_out
from pyrnn.training.loop import Callback, Training
from pyrnn.training.quantile_calibration import QuantileCalibration
from pyrnn.training.updates import Totals

FEWEST_SAMPLES, FEWEST_STEPS = 10, 12  # with fewer there is nothing to judge by, or nothing to filter
MOST_CHANNELS = 512  # random mixes of more would miss those that matter
TRIAL_SAMPLES = 768  # which take a small part of the time of the shortest training
TRIAL_STEPS_A_SECOND = 200_000  # of max_time: about a tenth of what a core can filter
MOST_SAMPLES = 8192  # of a reservoir that was not asked for; more add time, and little else
JUDGES = 512  # samples that decide the reservoir's share
SHARES = np.linspace(0, 1, 11)
PRICE = 2.0  # nats that a share must gain on those samples, since a few can look well predicted by luck
LEARNED = 0.05  # the share of the targets' variance that a reservoir must explain to be worth a second look

Assemble = Callable[[str], Predictor]  # a predictor for the same data, with this cell and no weights yet


def suits_a_reservoir(predictor: Predictor, data: Dataset, shards: Shards) -> bool:
    """Whether cell="auto" should try one."""
    inputs, lengths = predictor.inputs, data.inputs.lengths
    if callable(predictor.options.loss) or not Reservoir.can_read(inputs):
        return False
    is_plain = not inputs.image_names and sum(inputs.sizes().values()) <= MOST_CHANNELS
    count, long_enough = shards.total("the series", np.array([len(lengths), (lengths >= FEWEST_STEPS).sum()]))
    return bool(is_plain and long_enough >= max(FEWEST_SAMPLES, count / 2))


class ReservoirTraining(Training):
    """Fits the head of a reservoir, in one pass that counts as an epoch."""

    def train(self, name: str, callbacks: Sequence[Callback]) -> None:
        rng = self._generator(3)
        rows, fitter = rng.permutation(len(self.data)), self._new_fitter(rng)
        readout = fitter.fit(rows, self._is_late)
        self.predictor.assign(fitter.lone_weights(readout))
        self._count_as_an_epoch(readout, rows)
        self._asked_to_stop(callbacks)

    def _new_fitter(self, rng: np.random.Generator) -> ReadoutFitter:
        with nn.seeded(Blank()):
            reservoir = Reservoir(self.options, self.predictor.inputs)
        return ReadoutFitter(reservoir, self.predictor, self.data, self.shards, rng)

    def _is_late(self) -> bool:
        return self._done(0) > 0.5  # of max_time, so there may be none for as much again

    def _count_as_an_epoch(self, readout: Readout, rows: Array) -> None:
        rows = rows[: len(readout.left_out)]
        targets = self.data.targets.take(Batch(rows))[0]
        weights = np.ones(len(rows), self.predictor.dtype)
        loss = self.shards.total("the loss", summed_loss(self.predictor.head, readout.left_out, targets, weights))
        self.at.totals = Totals(loss, self.shards.total("the targets", self.predictor.head.count(targets)))
        self.optimizer.learning_rate = 0.0
        self._end_epoch()


class AutoTraining(ReservoirTraining):
    """It starts with the predictor of a trained network, and may end with another."""

    def __init__(self, *arguments: Any, assemble: Assemble) -> None:
        super().__init__(*arguments)
        self._assemble, rng = assemble, self._generator(3)
        self._fitter = self._new_fitter(rng)
        # Without calibration, samples sit out only to judge the reservoir.
        self._only_judges = self.calibration is None
        calibration = self.calibration or QuantileCalibration(self.predictor, self.shards)
        rows, withheld = self.rows, self.withheld
        if self._only_judges and self.validation is None:
            rows, withheld = self._withhold(self._generator(1))
            rows = np.resize(rows, len(self.data))  # so that an epoch has as many updates as without them
        judges = np.arange(len(self.validation)) if self.validation is not None else withheld
        assert judges is not None
        self._judges = rng.permutation(judges)[: JUDGES // self.shards.count + 1]
        # The judges come first, so that each fit of the reservoir leaves them out in turn.
        first = self._judges if self.validation is None else self._judges[:0]
        self._order = np.r_[first, rng.permutation(np.setdiff1d(np.arange(len(self.data)), first))]

        self._tried = self._order[: self._trial_size()]
        self._judges = self._judges[: len(self._tried)]
        samples = self._fitter.samples(self._tried)
        trial = self._fitter.fit_part(samples)
        self._readout = trial._replace(left_out=trial.left_out[samples.own])
        verdict = self._has_learned(trial, samples), self._suffices(trial, samples)
        self._is_promising, self._is_enough = self.shards.first("the reservoir's trial", verdict)
        if self._is_promising:
            self.rows, self.withheld, self.calibration = rows, withheld, calibration
            if self._only_judges and self.validation is None:
                self._plan_rehearsal()

    def train(self, name: str, callbacks: Sequence[Callback]) -> None:
        is_watched = (
            self.shards.total("the callbacks", len(callbacks)) or self.checkpoint or self.validation is not None
        )
        if self._is_enough and not is_watched:
            self._fit_on_more()
            self._count_as_an_epoch(self._readout, self._tried)
            self._adopt(share=1.0)
            return
        Training.train(self, name, callbacks)
        if not self._is_promising or self.at.stopped:  # a callback that stops wants the network that it saw
            return
        if self.validation is not None:
            self._hear_the_network()
        if (share := self._best_share()) and self._fit_on_more():
            share = self._best_share()
        if share:
            self._adopt(share)

    def _withhold(self, rng: np.random.Generator) -> tuple[Array, Array]:
        if (groups := self._fitter.groups) is None:
            return hold_out(len(self.data), min(0.2, JUDGES / len(self.data)), None, rng)
        is_aside = np.isin(groups, rng.permutation(np.unique(groups))[::5])
        return np.flatnonzero(~is_aside), np.flatnonzero(is_aside)

    def _trial_size(self) -> int:
        steps = (self.options.max_time or math.inf) * TRIAL_STEPS_A_SECOND
        affordable = np.searchsorted(np.cumsum(self.data.inputs.lengths[self._order]), steps)
        return int(np.clip(affordable, 8, max(TRIAL_SAMPLES // self.shards.count, 8)))

    def _has_learned(self, trial: Readout, samples: Samples) -> bool:
        wanted, weights = as_numbers(self.predictor.head, samples.targets), usable(samples)
        wanted = wanted - np.average(wanted, axis=0, weights=weights)
        outputs = trial.left_out[:, : wanted.shape[1]]
        outputs = outputs - np.average(outputs, axis=0, weights=weights)
        agreement, *sizes = (
            weights @ (a * b).sum(axis=1) for a, b in [(wanted, outputs), (wanted,) * 2, (outputs,) * 2]
        )
        return bool(agreement > math.sqrt(LEARNED * sizes[0] * sizes[1]))

    def _suffices(self, trial: Readout, samples: Samples) -> bool:
        """Whether the mistakes are so few that a network could not show itself better on a quarter of the samples."""
        head, labels, weights = self.predictor.head, samples.targets, usable(samples)
        if not isinstance(head, Classes) or (labels < 0).any() or not self._has_learned(trial, samples):
            return False
        is_wrong, count = trial.left_out.argmax(axis=1) != labels, self.shards.total("the samples", len(self.data))
        by_class, mistakes = np.bincount(labels, minlength=head.size), is_wrong.sum()
        are_few = count == len(labels) and mistakes <= min(15 + 0.03 * count, 30)
        beats_guessing = weights @ is_wrong <= 2 / 3 * (weights.sum() - np.bincount(labels, weights).max())
        is_rare = (by_class > 1) & (by_class < by_class.mean() / 2)
        finds_rare_classes = (np.bincount(labels, is_wrong, head.size) <= by_class / 2)[is_rare].all()
        # Filters sum over all the steps, so a label that one end gives away is a trained network's to learn.
        by_ends = fit_ridge(self._fitter.ends(self._tried), as_numbers(head, labels), weights, samples.groups).left_out
        beats_the_ends = mistakes <= (by_ends.argmax(axis=1) != labels).sum()
        return bool(are_few and beats_guessing and finds_rare_classes and beats_the_ends)

    def _fit_on_more(self) -> bool:
        """Returns whether there were more samples than the trial had, and time for them."""
        rows = self._order[: MOST_SAMPLES // self.shards.count]
        if self.shards.all("the reservoir's samples", len(rows) == len(self._tried)) or self._is_late():
            return False
        self._readout, self._tried = self._fitter.fit(rows, self._is_late), rows
        return True

    def _end_epoch(self) -> None:
        """Once the network is beyond the reservoir's help, it has more use for the judges as training data."""
        if self._is_promising and self._only_judges and self.withheld is not None and not self.at.joined:
            self._hear_the_network()
            if not self._best_share():
                self._join_withheld()
        super()._end_epoch()

    def _join_withheld(self) -> None:
        had_joined = self.at.joined
        super()._join_withheld()
        if self._is_promising and self.calibration and self.at.joined and not had_joined:
            dense = self.predictor.dense
            uncalibrated = copy.deepcopy(dense.weights)
            self.calibration.apply()
            self._hear_the_network()
            dense.assign(uncalibrated)

    def _hear_the_network(self) -> None:
        """Keeps its outputs for the judges with what calibration found, where a checkpoint saves them."""
        assert self.calibration is not None
        inputs, predictor = (self.data if self.validation is None else self.validation).inputs, self.predictor
        outputs = np.concatenate([predictor.read_out(rows) for _, rows in predictor.features(inputs, self._judges)])
        self.calibration.found["outputs"] = self.shards.gather("the judges' outputs", outputs.tolist())

    def _best_share(self) -> float:
        assert self.calibration is not None
        data, head, readout = (
            self.data if self.validation is None else self.validation,
            self.predictor.head,
            self._readout,
        )
        of_network = np.reshape(self.calibration.found["outputs"][self.shards.own], (-1, head.size))
        if self.validation is None:
            of_reservoir = readout.left_out[: len(self._judges)]
        else:
            of_reservoir = self._fitter.features(data, self._judges) @ readout.weight.T + readout.bias
        targets, lengths = data.targets.take(Batch(self._judges))
        weights = row_weights(self.predictor, data, Batch(self._judges), targets, lengths)
        blends = (of_network + share * (of_reservoir - of_network) for share in SHARES)
        losses = self.shards.total("the shares", np.array([summed_loss(head, b, targets, weights) for b in blends]))
        if isinstance(head, Numbers):  # half of the nats that normal errors would give, since real ones have tails
            losses = self.shards.total("the judges", len(targets)) / 4 * np.log(losses + 1e-30)
        expected = float(self._is_enough)
        return float(SHARES[np.argmin(losses + PRICE * (expected != SHARES))])

    def _adopt(self, share: float) -> None:
        weights = self._fitter.lone_weights(self._readout) if share == 1 else self._blended_weights(share)
        self.predictor = self._assemble("reservoir" if share == 1 else BOTH)
        self.predictor.assign(weights)

    def _blended_weights(self, share: float) -> dict[str, Array]:
        trained, readout = self.predictor.weights, self._readout
        fixed = {f"reservoir.{name}": array for name, array in self._fitter.reservoir.weights.items()}
        head = {
            "head.weight": np.hstack([(1 - share) * trained["head.weight"], share * readout.weight]),
            "head.bias": (1 - share) * trained["head.bias"] + share * readout.bias,
        }
        return self.shards.first("the blend", trained | fixed | head)
