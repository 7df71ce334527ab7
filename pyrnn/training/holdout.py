"""Sets samples aside from training, so that every class stays in it."""

import numpy as np

from pyrnn.data.batches import Batch, Ids
from pyrnn.native import Array


def hold_out(count: int, share: float, labels: Ids | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows that stay, and about `share` of them that are set aside; stratified, if there is a label a sample."""
    order = rng.permutation(count)
    if labels is not None and (labels.lengths == 1).all():
        order = order[np.argsort(labels.ids[order], kind="stable")]
    wanted = min(max(1, round(share * count)), count - 1)
    aside = np.zeros(count, bool)
    aside[order[((np.arange(wanted) + rng.random()) * count / max(wanted, 1)).astype(int)]] = True
    if labels is not None:
        rows = np.flatnonzero(aside)
        ids, lengths = labels.take(Batch(rows))
        found, first, counts = np.unique(ids, return_index=True, return_counts=True)
        nowhere_else = (found >= 0) & (counts == np.bincount(labels.ids + 1)[found + 1])  # -1 is a missing label
        aside[np.repeat(rows, lengths)[first[nowhere_else]]] = False
    return np.flatnonzero(~aside), np.flatnonzero(aside)
