"""A user's own loss function in place of a head's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.heads.base import Head, Loss, Targets
from pyrnn.native import Array, split
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.pooling import number
from pyrnn.nn.tape import recording, untaped
from pyrnn.nn.tensors import take_rows


def custom_loss(function: Callable[..., Any], head: Head, outputs: nn.Tensor, targets: Targets) -> Loss:
    """The function gives a mean over the targets, and never sees a missing one. Weights scale each row's gradient."""
    values, count = targets.values, head.count(targets.values)
    if not count:
        return Loss(number(0.0, outputs.dtype), 0.0, 0)
    known = values >= 0 if values.ndim == 1 else values == values
    weights = head.row_weights(values, targets.weights)
    factors = None if weights is None else weights[:, None]
    if values.ndim > 1 and not known.all():  # a missing number beside known ones is taken as met
        values, factors = np.where(known, values, outputs.values), known * (1 if factors is None else factors)
    outputs = outputs if factors is None else _with_scaled_gradient(outputs, factors.astype(outputs.dtype))
    counts = known if known.ndim == 1 else known.sum(axis=1)
    mean = _loss_of_rows(function, outputs, values, counts > 0)
    if weights is None:
        return Loss(mean, float(mean) * count, count)
    with untaped():  # the weighted sum, from the mean of the rows of each weight
        groups = [(float(weight), (weights == weight) & (counts > 0)) for weight in np.unique(weights[counts > 0])]
        total = sum(
            weight * counts[rows].sum() * float(_loss_of_rows(function, outputs, values, rows))
            for weight, rows in groups
        )
    return Loss(mean, float(total), count)


def _loss_of_rows(function: Callable[..., Any], outputs: nn.Tensor, values: Array, picked: Array) -> nn.Tensor:
    if not picked.all():
        lengths = outputs.lengths
        if lengths is not None:
            lengths = np.diff(np.r_[0, np.cumsum(picked)][np.r_[0, np.cumsum(lengths)]])
        outputs, values = take_rows(outputs, np.flatnonzero(picked).astype(np.int32)[:, None], lengths), values[picked]
    return called_loss(function, outputs, values if outputs.lengths is None else split(values, outputs.lengths))


def called_loss(function: Callable[..., Any], outputs: nn.Tensor, targets: Any) -> nn.Tensor:
    loss = function(outputs, targets)
    if not (isinstance(loss, nn.Tensor) and loss.is_number and (loss.tracked or not recording(outputs))):
        raise NetworkError(
            f"loss must return a tensor of one number that it computes from the outputs, {outputs.describe()}; got "
            f"{loss!r:.80}; use nn's functions, and end with nn.mean"
        )
    return loss


def _with_scaled_gradient(x: nn.Tensor, factors: Array) -> nn.Tensor:
    y = x.like(x.values)
    if tape := recording(x):
        tape.record(lambda dy: (dy * factors,), (x,), y)
    return y
