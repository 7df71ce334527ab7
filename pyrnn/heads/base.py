"""What every head has."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Column
from pyrnn.native import Array, kernels_for
from pyrnn.nn.losses import dense_loss

SKIP = -1  # the id of a missing target


class Targets(NamedTuple):
    """A batch's, with its sequences end to end."""

    values: Array  # ids, or rows of numbers
    lengths: Array
    weights: Array | None = None  # one for each id or row
    # False for a window, as under bptt, whose first or last step may lie in the middle of a sequence.
    has_start: bool = True
    has_end: bool = True
    smoothing: float = 0.0  # the share of a class's probability that the gradient spreads over all classes


class Loss(NamedTuple):
    mean: nn.Tensor  # what gradients are taken of
    total: float
    targets: int  # how many were real


@dataclass
class Head:
    """It holds only what a model file describes, so copies of a model share it. Its weights are in its `new_layer`.

    `decide` and `probabilities` take each row alone. A head that needs whole sequences overrides `loss`, whose
    features and targets have their lengths, and predicts from `Predictor.whole_outputs`.
    """

    kind: ClassVar[str]  # its name in saved models
    # For a model that writes: the shortest and longest training target, and the mean steps written for each step read.
    extent: list[float] | None = field(default=None, kw_only=True)

    @property
    def size(self) -> int:
        """The number of outputs."""
        raise NotImplementedError

    def new_layer(self, features: int, precision: str) -> nn.Dense:
        """From the features to the outputs. A subclass of `Dense` may hold more weights, which train and are saved."""
        return nn.Dense(features, self.size, precision=precision)

    def column(self, targets: Any, dtype: np.dtype[Any]) -> Column:
        raise NotImplementedError

    def validation_column(self, targets: Any, dtype: np.dtype[Any]) -> Column:
        """It skips labels that training lacks."""
        return self.column(targets, dtype)

    def count(self, targets: Array) -> int:
        """How many targets are real, not missing."""
        return int(np.count_nonzero(targets >= 0 if targets.ndim == 1 else targets == targets))

    def loss(self, dense: nn.Dense, features: nn.Tensor, targets: Targets) -> Loss:
        values, count = targets.values, self.count(targets.values)
        weights, scale = self.row_weights(values, targets.weights), 1 / max(count, 1)

        def loss_of(outputs: Array, rows: slice) -> float:
            own = None if weights is None else weights[rows].astype(outputs.dtype, copy=False)
            if targets.smoothing and values.ndim == 1:
                kernels = kernels_for(outputs.dtype)
                return kernels.softmax_cross_entropy(outputs, values[rows], own, scale, targets.smoothing)
            return self.loss_in_place(outputs, values[rows], own, scale)

        return Loss(*dense_loss(dense, features, loss_of, scale), count)

    def row_weights(self, targets: Array, sample_weights: Array | None) -> Array | None:
        return sample_weights

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        """Returns the summed loss, here cross-entropy, and replaces `outputs` by `scale` times its gradient."""
        return kernels_for(outputs.dtype).softmax_cross_entropy(outputs, targets, weights, scale)

    def decide(self, outputs: Array) -> Array:
        """The prediction for each row of outputs, in a compact form that `restore` takes."""
        return outputs.argmax(axis=1).astype(np.int32)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        """Predictions in the caller's terms: an array with a row each, or with `lengths`, a list of sequences."""
        raise NotImplementedError

    def probabilities(self, outputs: Array) -> Array:
        kernels_for(outputs.dtype).log_softmax(outputs)
        probabilities = np.exp(outputs, dtype=float)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        return cls(**fields)
