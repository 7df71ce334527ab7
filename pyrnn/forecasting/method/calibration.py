"""Some of the latest windows sit out most of the run. They say how far to trust the networks over the regression,
how much of the smoothed forecast to blend in, and how wide the intervals must be."""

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
USUAL_TRUST = 0.7  # near the best on most real series, of which a few windows tell little
HIGHEST_PRICE = 0.1  # of the regression's loss; a larger gain is believed, however few windows show it
SHARES = np.linspace(0, 0.5, 11)  # of the smoothed forecast
FLATTERY = 0.06  # of their errors; networks look about so much too good on dates that they saw in other lanes
STRETCHES = np.geomspace(0.6, 3, 81)  # intervals fitted to training data are far more often too narrow


def calibrate_forecasts(predictor: Predictor, data: Dataset, shards: Shards) -> Calibration | None:
    return ForecastCalibration(predictor, predictor.dense) if isinstance(predictor, EnsemblePredictor) else None


class ForecastCalibration(Calibration):
    predictor: EnsemblePredictor

    def withhold(self, data: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        windows: Windows = data.inputs.leading.batches.windows
        return windows.split_latest(LATEST, every=_every_lane(windows))

    def measure(self, data: Dataset, rows: Array) -> None:
        head = self.predictor.head
        if not len(rows):
            return
        windows: Windows = data.inputs.leading.batches.windows
        independent = windows.independent(rows)
        outputs, smoothed, targets = self._outputs(data, rows[:: 1 + len(rows) * head.size // MOST_OUTPUTS])
        # Luck can give two independent windows' worth of loss, so that is the price of leaving the usual choice.
        price = _point_loss(0 * outputs, targets) * min(HIGHEST_PRICE, 2 / independent)
        losses = np.array([_point_loss(trust * outputs, targets) for trust in TRUSTS])
        trust = self.found["trust"] = float(TRUSTS[np.argmin(losses + price * (TRUSTS - USUAL_TRUST) ** 2)])
        start = self.predictor.starting_bias().reshape(-1, outputs.shape[2])
        outputs = start + trust * (outputs - start)

        shifts = smoothed[:, :, None] - outputs[:, :, :1]
        losses = np.array([_point_loss(outputs + share * shifts, targets) for share in SHARES])
        flattery = FLATTERY if _every_lane(windows) > 1 else 0.0
        share = float(SHARES[np.argmin(losses + (price - flattery * losses[0]) * SHARES)])
        self.found["smoothing_share"] = share
        if head.quantiles:
            self.found["stretch"] = (1 + flattery) * self._stretch(outputs + share * shifts, targets, independent)

    def apply(self) -> None:
        trust, outputs = self.found["trust"], 1 + len(self.predictor.head.quantiles)
        self.predictor.head.smoothing_share = self.found.get("smoothing_share", 0.0)
        starts = {"weight": 0, "bias": self.predictor.starting_bias()}
        for member in self.predictor.network.members:
            for name, weights in member.head.weights.items():
                blend = (trust * weights + (1 - trust) * starts[name]).reshape(len(weights) // outputs, outputs, -1)
                stretched = _stretched(blend, self.found.get("stretch", 1.0))
                member.head.assign({name: stretched.reshape(weights.shape)})

    def _outputs(self, data: Dataset, rows: Array) -> tuple[Array, Array, Array]:
        """The networks' corrections, those of the smoothed forecast, and the targets."""
        predictor, windows, parts = self.predictor, data.inputs.leading.batches.windows, []
        for batch in predictor.batches(data.inputs.lengths, rows):
            with untaped():
                outputs = predictor.outputs(data.inputs.tensors(batch)[UNNAMED].values)
            smoothed = predictor.head.smoothed_corrections(windows.cut(batch.rows))
            parts.append((outputs, smoothed, data.targets.take(batch)[0]))
        outputs, smoothed, targets = map(np.concatenate, zip(*parts, strict=True))
        return outputs, smoothed, targets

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


def _every_lane(windows: Windows) -> int:
    """One lane in so many has its latest windows sit out."""
    lanes = len(windows.lanes.series) * windows.lanes.width
    return min(max(1, lanes // ENOUGH_LANES), 5)


def _point_loss(outputs: Array, targets: Array) -> float:
    return summed_loss(outputs[:, None, :, :1], targets, [])[0]


def _stretched(by_output: Array, factor: float) -> Array:
    """Moves each quantile, along the second axis, away from the point forecast."""
    return np.asarray(by_output[:, :1] + factor * (by_output - by_output[:, :1]))
