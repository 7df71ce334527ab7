"""Connectionist temporal classification: a loss for labels that are not aligned with the steps."""

from typing import Any

import numpy as np

from pyrnn.native import Array, kernels_for
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.losses import with_gradients
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Ids, Tensor, numbers, sequences, steps_of

BLANK = 0


def ctc(logits: Tensor, targets: Any) -> Tensor:
    """The mean over the samples of -log P(target), where P sums over all of the target's alignments with the steps.

    An alignment has a class at each step, and spells what is left once repeats are merged and blanks are dropped. This
    is PyTorch's `ctc_loss` of `log_softmax(logits)` with `reduction="sum"`, divided by the number of samples.

    Args:
        logits: Sequences of shape (classes,), before any softmax. Class 0 is the blank.
        targets: For each sample, a sequence of class numbers from 1 up. It may be empty.

    Raises:
        ValueError: If a target needs more steps than its sample has: one a label, and one between repeated labels.

    Example:
        >>> round(float(nn.ctc(nn.sequences([np.zeros((2, 2))]), [[1]])), 3)  # 3 of the 4 alignments spell it
        0.288
    """
    lengths = steps_of(numbers(logits, "ctc"), "ctc")
    try:
        given = sequences(targets)
    except (TypeError, ValueError) as error:
        raise NetworkError(f"ctc takes a sequence of class numbers for each sample: {error}") from None
    are_labels = isinstance(given, Ids) or not given.values.size
    if len(logits.shape) != 1 or not are_labels or given.lengths is None or len(given) != len(logits):
        raise NetworkError(
            f"ctc takes logits of shape (classes,) and a sequence of integers for each sample, got {logits.describe()} "
            f"and {given.describe()}"
        )
    labels = given.values.astype(np.int32).ravel()
    if (wrong := (labels <= BLANK) | (labels >= logits.width)).any():
        sample = np.searchsorted(np.cumsum(given.lengths), wrong.argmax(), side="right")
        raise NetworkError(
            f"ctc got the class {labels[wrong][0]} in target {sample}, but labels must be from 1 to "
            f"{logits.width - 1}; 0 is the blank, and targets take no padding"
        )
    loss, losses = weighted_ctc(logits, labels, given.lengths, np.full(len(logits), 1 / max(len(logits), 1)))
    if np.isinf(losses).any() and (too_long := (needed := steps_needed(labels, given.lengths)) > lengths).any():
        i = int(too_long.argmax())
        raise NetworkError(
            f"ctc cannot fit target {i} into its {lengths[i]} steps: its {given.lengths[i]} labels need {needed[i]}, "
            "with a blank between repeats; use a smaller stride, or drop the sample"
        )
    return loss


def weighted_ctc(logits: Tensor, labels: Array, label_lengths: Array, weights: Array) -> tuple[Tensor, Array]:
    """The weighted sum of the samples' losses; and each one's own, which is infinite if its labels cannot fit."""
    gradient, lengths = logits.values.copy(), steps_of(logits, "ctc")
    scales = weights.astype(logits.dtype) if recording(logits) else None
    losses = kernels_for(logits.dtype).ctc(gradient, lengths, labels, label_lengths, scales)
    return with_gradients(float((losses * weights).sum()), logits.dtype, (logits,), (gradient,)), losses


def steps_needed(labels: Array, lengths: Array) -> Array:
    """For label sequences that lie end to end, the length of each one's shortest alignment."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    is_repeat = (labels[1:] == labels[:-1]) & (owners[1:] == owners[:-1])
    return np.asarray(lengths + np.bincount(owners[1:][is_repeat], minlength=len(lengths)))
