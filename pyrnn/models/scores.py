"""Accuracy, span F1 and R², with a weight a sample."""

import numpy as np

from pyrnn.data.batches import Batch, spans
from pyrnn.data.entities import Tagset
from pyrnn.data.tokens import Tokens
from pyrnn.heads import SKIP, Flags, Tags
from pyrnn.heads.flags import ListedFlags
from pyrnn.inputs.fields import Examples
from pyrnn.native import Array


def all_targets(examples: Examples) -> Array:
    return examples.targets.take(Batch(np.arange(len(examples))))[0]


def step_weights(examples: Examples, lengths: Array | int) -> Array:
    return np.repeat(np.ones(len(examples)) if examples.weights is None else examples.weights, lengths)


def accuracy(right: Array, weights: Array) -> float:
    if not weights.any():
        raise ValueError("y has no targets to score")
    return float(np.average(right, weights=weights))


def span_f1(head: Tags, decisions: Array, targets: Tokens, weights: Array) -> float:
    """An entity is right if its start, end and type are. Steps with no label are taken out of both sequences."""
    labelled = head.places(targets, unseen=head.size) != SKIP
    if not labelled.any():
        raise ValueError("y has no targets to score")
    lengths = np.diff(np.r_[0, np.cumsum(labelled)][targets.ends])
    tagset, weights = Tagset([*head.labels, *targets.types]), weights[labelled]  # y may have types that fit never saw
    true, found = (tagset.spans(tags[labelled], lengths) for tags in (targets.ids + head.size, decisions))
    starts, i, j = np.intersect1d(true.starts, found.starts, assume_unique=True, return_indices=True)
    right = starts[(true.ends[i] == found.ends[j]) & (true.types[i] == found.types[j])]
    return float(2 * weights[right].sum() / (weights[true.starts].sum() + weights[found.starts].sum() or 1))


def subset_accuracy(head: Flags, decisions: Array, examples: Examples) -> float:
    """The share of the rows with every label right. A label that fit never saw cannot be."""
    targets = examples.targets
    flags = head.validation_column(targets, np.dtype("float32"))
    right, scored, done = [], [], 0
    for rows in spans(flags.lengths, max(1, (1 << 20) // head.size)):
        true = flags.take(Batch(rows))[0]
        missing = np.isnan(true)
        right.append(((head.table(decisions[done : done + len(true)]) == true) | missing).all(axis=1))
        scored.append(~missing.all(axis=1))
        done += len(true)
    all_right = np.concatenate(right)
    if isinstance(flags, ListedFlags):
        all_right[np.repeat(np.arange(done), targets.lengths)[flags.places.ids == SKIP]] = False
    return accuracy(all_right, step_weights(examples, flags.lengths) * np.concatenate(scored))


def r_squared(predicted: Array, examples: Examples) -> float:
    """The mean over the outputs, as in scikit-learn. Missing targets are left out."""
    true = all_targets(examples).astype(float)
    weights = step_weights(examples, examples.targets.lengths)[:, None] * ~np.isnan(true)
    used = weights.any(axis=0)
    if not used.any():
        raise ValueError("y has no targets to score")
    true, predicted, weights = np.nan_to_num(true[:, used]), predicted.reshape(true.shape)[:, used], weights[:, used]
    error = (weights * (true - predicted) ** 2).sum(axis=0)
    spread = (weights * (true - np.average(true, axis=0, weights=weights)) ** 2).sum(axis=0)
    return float(np.mean(1 - np.divide(error, spread, out=(error > 0).astype(float), where=spread > 0)))
