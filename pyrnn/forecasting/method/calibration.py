"""Some of the latest windows sit out most of the run. They say how far to trust the networks over the regression,
and how wide the intervals must be."""

from __future__ import annotations

import numpy as np

from pyrnn.data.batches import Dataset
from pyrnn.data.shards import Shards
from pyrnn.forecasting.method.head import WEIGHT_COLUMNS
from pyrnn.forecasting.method.network import EnsemblePredictor, summed_loss
from pyrnn.forecasting.windows import Windows
from pyrnn.inputs import UNNAMED
from pyrnn.native import Array
from pyrnn.nn.tape import untaped
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import Calibration

LATEST = 0.15  # of a series; more would leave a short one too little
ENOUGH_LANES = 100  # whose latest windows sit out; the others' are the most valuable of all to train on
MOST_OUTPUTS = 1 << 19  # that are measured, to bound the time
TRUSTS = np.linspace(1, 0, 21)
STRETCHES = np.geomspace(0.6, 3, 81)  # intervals fitted to training data are far more often too narrow


def calibrate_forecasts(predictor: Predictor, data: Dataset, shards: Shards) -> Calibration | None:
    return ForecastCalibration(predictor, predictor.dense) if isinstance(predictor, EnsemblePredictor) else None


class ForecastCalibration(Calibration):
    predictor: EnsemblePredictor

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        windows: Windows = data.inputs.leading.batches.windows
        lanes = len(windows.lanes.series) * windows.lanes.width
        return windows.split_latest(LATEST, every=min(max(1, lanes // ENOUGH_LANES), 5))

    def measure(self, data: Dataset, rows: Array) -> None:
        head = self.predictor.head
        if not len(rows):
            return
        independent = data.inputs.leading.batches.windows.independent(rows)
        outputs, targets = self._outputs(data, rows[:: 1 + len(rows) * head.size // MOST_OUTPUTS])
        start = self.predictor.starting_bias().reshape(-1, outputs.shape[2])
        losses = np.array([summed_loss(trust * outputs[:, None, :, :1], targets, [])[0] for trust in TRUSTS])
        # Full trust must gain two independent windows' worth of loss, as luck can give; and at most a tenth of it.
        price = losses[-1] * min(0.1, 2 / independent)
        # The root, because the regression has seen these windows, and the networks have yet to.
        trust = self.found["trust"] = float(np.sqrt(TRUSTS[np.argmin(losses + price * np.sqrt(TRUSTS))]))
        if head.quantiles:
            self.found["stretch"] = self._stretch(start + trust * (outputs - start), targets, independent)

    def apply(self) -> None:
        trust, outputs = self.found["trust"], 1 + len(self.predictor.head.quantiles)
        starts = {"weight": 0, "bias": self.predictor.starting_bias()}
        for member in self.predictor.network.members:
            for name, weights in member.head.weights.items():
                blend = (trust * weights + (1 - trust) * starts[name]).reshape(len(weights) // outputs, outputs, -1)
                stretched = _stretched(blend, self.found.get("stretch", 1.0))
                member.head.assign({name: stretched.reshape(weights.shape)})

    def _outputs(self, data: Dataset, rows: Array) -> tuple[Array, Array]:
        parts = []
        for batch in self.predictor.batches(data.inputs.lengths, rows):
            with untaped():
                parts.append((self.predictor.outputs(data.inputs.tensors(batch)[UNNAMED]), data.targets.take(batch)[0]))
        outputs, targets = map(np.concatenate, zip(*parts, strict=True))
        return outputs, targets

    def _stretch(self, outputs: Array, targets: Array, independent: float) -> float:
        """The factor under which as many values lie outside the quantiles as should. Counts of 0 tie with their
        quantiles, so intermittent windows say nothing about that."""
        levels, true = np.array(self.predictor.head.quantiles), targets[:, :-WEIGHT_COLUMNS]
        counted = ~np.isnan(true) & ((targets[:, -1:] == 0) | (self.predictor.head.error == "mse"))
        if not counted.any() or (levels == 0.5).all():
            return 1.0
        outputs, true = outputs[counted], true[counted, None]
        outwards = np.sign(levels - 0.5) / np.sqrt(levels * (1 - levels))
        excess = [((true <= _stretched(outputs, f)[:, 1:]).mean(axis=0) - levels) @ outwards for f in STRETCHES]
        best = STRETCHES[np.lexsort((np.abs(np.log(STRETCHES)), np.abs(excess)))[0]]
        # A few windows may be calm by luck, which is no reason to narrow the intervals.
        return float(best ** (independent / (independent + 20)) if best < 1 else best)


def _stretched(by_output: Array, factor: float) -> Array:
    """Moves each quantile, along the second axis, away from the point forecast."""
    return np.asarray(by_output[:, :1] + factor * (by_output - by_output[:, :1]))
