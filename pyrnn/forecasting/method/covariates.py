"""Turns covariates and calendar features into numbers that a regression and a network can read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyrnn.export.arrays import rows_at
from pyrnn.forecasting.data.dates import CYCLES
from pyrnn.forecasting.data.roles import Roles
from pyrnn.forecasting.data.sentinels import USUAL_CODES, real_range
from pyrnn.forecasting.lanes import bridge_gaps
from pyrnn.native import Array

FARTHEST = 6.0  # deviations that a network is shown; it has no idea what lies beyond


@dataclass
class Covariates:
    """The columns of a cut: the calendar's cycles, the known covariates, and the past ones. The fields are plain."""

    sizes: list[int]  # each column's number of categories, or 0 if it holds numbers
    means: list[float]
    scales: list[float]
    codes: list[list[float]]  # each column's sentinels
    varying: list[int]  # the covariates that change within a series
    cycle_count: int
    known_count: int

    @classmethod
    def learn(cls, roles: Roles, cycles: list[str], arrays: list[Array]) -> Covariates:
        """`arrays` are the covariates of some series."""
        sizes = [CYCLES[name].size for name in cycles]
        sizes += [max(1, len(roles.categories[c])) if c in roles.categories else 0 for c in roles.covariates]
        count = len(sizes)
        learned = cls(sizes, [0.0] * count, [1.0] * count, [[] for _ in sizes], [], len(cycles), len(roles.known))
        for i, column in enumerate(range(len(cycles), count)):
            if any(np.fmin.reduce(array[:, i]) < np.fmax.reduce(array[:, i]) for array in arrays):
                learned.varying.append(column)
            values = np.concatenate([array[:, i] for array in arrays])
            if not sizes[column] and not np.isnan(values).all():
                # Other far values, such as a rare promotion's, are the very signal.
                learned.codes[column] = [code for code in real_range(values[:, None])[1] if code in USUAL_CODES]
                values = values[~np.isnan(values) & ~np.isin(values, learned.codes[column])]
                learned.means[column] = float(values.mean())
                learned.scales[column] = float(values.std() if np.ptp(values) else max(abs(values[0]), 1))
        return learned

    @property
    def cycles(self) -> range:
        return range(self.cycle_count)

    @property
    def known(self) -> range:
        return range(self.cycle_count, self.cycle_count + self.known_count)

    @property
    def past(self) -> range:
        return range(self.known.stop, len(self.sizes))

    def width(self, columns: Sequence[int]) -> int:
        return sum(self.sizes[column] or 1 for column in columns)

    def scaled(self, raw: Array, window: int) -> Array:
        """(columns, rows, steps) without gaps. A missing category is -1, and so is all that is not known yet."""
        columns = [np.empty((0, *raw.shape[:2]), np.float32)]
        for column, size in enumerate(self.sizes):
            values = raw[:, : window if column in self.past else None, column]
            values = np.fmax(values, -1) if size else self._standardized(values, column)
            unknown = np.full((len(raw), raw.shape[1] - values.shape[1]), -1)
            columns.append(np.concatenate([values, unknown], axis=1, dtype=np.float32)[None])
        return np.concatenate(columns)

    def _standardized(self, values: Array, column: int) -> Array:
        values = np.where(np.isin(values, self.codes[column]), np.nan, values) if self.codes[column] else values
        standard = bridge_gaps((values - self.means[column]) / self.scales[column])
        return np.where(np.isnan(standard), 0, standard)

    def expanded(self, scaled: Array, columns: Sequence[int]) -> Array:
        """From (all columns, ...) to (..., width), with a flag for each category."""
        parts: list[Array] = [np.empty((*scaled.shape[1:], 0), np.float32)]
        for column in columns:
            values, size = scaled[column, ..., None], self.sizes[column]
            parts.append(values == np.arange(size, dtype=np.float32) if size else values)
        return np.concatenate(parts, axis=-1)

    def shown(self, scaled: Array, columns: Sequence[int]) -> Array:
        """The same for a network."""
        return np.clip(self.expanded(scaled, columns), -FARTHEST, FARTHEST)

    def effect(self, scaled: Array, weights: Array, features: Array) -> Array:
        """(rows, steps): the expanded cycles and known columns, times the `weights` of each row's target."""
        total, first = np.zeros(scaled.shape[1:]), 0
        for column in range(self.known.stop):
            size = self.sizes[column]
            own = weights[:, first : first + (size or 1)]
            first += size or 1
            if own.any() and size:
                places = scaled[column].astype(np.intp)
                total += np.take_along_axis(rows_at(np.c_[own, np.zeros(len(own))], features), places, axis=1)
            elif own.any():
                total += rows_at(own, features) * scaled[column]
        return total
