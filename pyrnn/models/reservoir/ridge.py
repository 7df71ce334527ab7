"""Ridge regression, with the penalty under which each sample is best predicted from all the others."""

from typing import NamedTuple

import numpy as np

from pyrnn.native import Array, core, kernels_for

# Relative to a row's mean squared norm. The smallest is still far above the rounding of a float32 product.
PENALTIES = np.geomspace(1e-3, 1e3, 13)


class Ridge(NamedTuple):
    weight: Array  # (outputs, features)
    bias: Array
    left_out: Array  # (samples, outputs): what a fit without that sample would predict for it


def fit_ridge(features: Array, targets: Array, weights: Array, groups: Array | None = None) -> Ridge:
    """Takes (samples, features), (samples, outputs) and each sample's weight. The bias has no penalty.

    Samples with the same number in `groups` are left out together.
    """
    shares = weights / weights.sum()
    roots, centre, mean = np.sqrt(shares)[:, None], shares.astype(features.dtype) @ features, shares @ targets
    rows, wanted = features - centre, (targets - mean) * roots
    rows *= roots.astype(rows.dtype)
    strengths, directions = _spectrum(rows)
    along, squares = directions.T @ wanted, directions**2
    typical = strengths.sum() / len(rows) or 1.0

    members = [] if groups is None else [np.flatnonzero(groups == group) for group in np.unique(groups)]

    def misses(penalty: float) -> Array:
        """Of the fits that leave each sample out. They follow from the one fit's, by way of its hat matrix."""
        kept = strengths / (strengths + penalty)
        missed = wanted - directions @ (kept[:, None] * along)
        if groups is None:
            return np.asarray(missed / np.maximum(1 - squares @ kept - shares, 1e-12)[:, None])
        for group in members:
            hat = directions[group] * kept @ directions[group].T + roots[group] * roots[group].T
            missed[group] = np.linalg.solve((1 + 1e-12) * np.eye(len(group)) - hat, missed[group])
        return np.asarray(missed)

    penalty = min(PENALTIES * typical, key=lambda penalty: np.square(misses(penalty)).sum())
    left_out = targets - misses(penalty) / np.where(roots > 0, roots, 1)
    by_sample = directions @ (along / (strengths + penalty)[:, None])
    weight = by_sample.T.astype(rows.dtype) @ rows
    return Ridge(weight, mean - weight.astype(float) @ centre, left_out)


def principal_rows(rows: Array, count: int) -> Array:
    """So many rows, the largest first, whose Gram matrix of columns is nearest to that of `rows`."""
    directions = _spectrum(rows)[1][:, : -count - 1 : -1]
    return np.pad(directions.T.astype(rows.dtype) @ rows, [(0, count - directions.shape[1]), (0, 0)])


def _spectrum(rows: Array) -> tuple[Array, Array]:
    """The eigenvalues of rows rows^T that are not zero, and their vectors; by way of the smaller Gram matrix."""
    is_wide = rows.shape[1] >= len(rows)
    strengths, vectors = np.linalg.eigh(_gram(rows if is_wide else rows.T.astype(float, order="C")))
    real = strengths > 1e-12 * strengths[-1]
    strengths, vectors = strengths[real], vectors[:, real]
    if not is_wide:
        vectors = rows @ vectors / np.sqrt(strengths)
    return strengths, vectors


def _gram(rows: Array) -> Array:
    """The lower triangle of rows rows^T, which is all that `eigh` reads."""
    block, gram = 128, np.zeros((len(rows), len(rows)))
    for first in range(0, len(rows), block):
        columns = slice(first, first + block)
        pack = kernels_for(rows.dtype).Linear(rows[columns], None, False, core.Precision[rows.dtype.name])
        gram[first:, columns] = pack.forward(rows[first:], False)
    return gram
