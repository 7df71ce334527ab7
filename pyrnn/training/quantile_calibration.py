"""Calibration for a regression."""

import numpy as np

from pyrnn.data.batches import Dataset
from pyrnn.data.shards import Shards
from pyrnn.heads import Numbers
from pyrnn.native import Array
from pyrnn.predictor import Predictor
from pyrnn.training.calibration import Calibration


class QuantileCalibration(Calibration):
    """Moves each quantile until its share of the samples that sat out lies below it. Point estimates stay as they are.

    Dropout in training makes the quantiles too wide, and memorising makes them too narrow.
    """

    def __init__(self, predictor: Predictor, shards: Shards) -> None:
        super().__init__(predictor, predictor.dense, shards)
        self.found = {"offsets": [0.0] * predictor.head.size}

    def measure(self, data: Dataset, rows: Array) -> None:
        assert isinstance(self.predictor.head, Numbers)
        parts = self.shards.gather("the quantiles", self.predictions(data, rows))
        outputs, _, targets, weights = map(np.concatenate, zip(*parts, strict=True))
        self.found["offsets"] = self.predictor.head.offsets(targets, outputs, weights).tolist()

    def apply(self) -> None:
        dense = self.predictor.dense
        dense.assign({"bias": dense.weights["bias"] + self.found["offsets"]})
