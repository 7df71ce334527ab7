"""Brings numbers to a size that a network can learn from, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks, ranks
from pyrnn.data import _loops
from pyrnn.data.batches import Batch
from pyrnn.data.outliers import flattened_features
from pyrnn.data.values import Summary, Values
from pyrnn.native import Array

LINEAR_REACH = 4.0  # deviations; beyond them a close-up grows only as the logarithm
FEW_SENTINELS = 3  # distinct values; more than these are a tail of real targets, which the outputs must reach


@dataclass
class Scaler:
    """Brings each feature to mean 0 and deviation 1. The fields are plain lists, as they are saved.

    Outliers can flatten a feature's other values, and nothing says whether they are faults or the very signal. So such
    a feature is shown twice: as it is, and after all the features, in a close-up that is scaled by its usual values.
    """

    mean: list[float]
    scale: list[float]
    shape: list[int]
    columns: list[str] | None
    closeups: list[list[float]] = field(default_factory=list)  # each a feature's number, usual mean and usual deviation
    saw_sequences: bool = False  # some training sample had more than one step

    def __post_init__(self) -> None:
        numbers = np.array([self.mean, self.scale], float)
        self.shape = [checks.integer("a step's size", size) for size in self.shape]
        if numbers.shape != (2, math.prod(self.shape)) or not np.isfinite(numbers).all() or (numbers[1] <= 0).any():
            raise ValueError("each feature needs a finite mean and a scale above 0")
        self.mean, self.scale = numbers.tolist()
        for feature, mean, scale in self.closeups:
            checks.integer("a close-up's feature", feature, 0, self.width - 1)
            checks.number("a close-up's mean", mean, "(-inf, inf)")
            checks.number("a close-up's scale", scale, "(0, inf)")

    @classmethod
    def learn(cls, values: Values, targets: bool = False) -> Scaler:
        ranks.same(f"the features of {values.name}", (values.shape, values.columns))
        summary = ranks.total("the scales", values.summary(gaps=targets))
        if not summary.count.any():
            raise ValueError(f"{values.name} has no values to learn from")
        mean, scale = summary.mean.copy(), np.sqrt(summary.squares / np.maximum(summary.count, 1))
        constant = ~(scale > 1e-14 * np.abs(mean)) | (summary.low == summary.high)
        # A later change in a constant input must come out small, whatever its unit.
        largest = 1.0 if targets else max(scale.max(), 1.0)
        pixels = _pixel_scales(summary, scale) if not (targets or constant.all()) else np.zeros_like(scale)
        flattened = flattened_features(values, np.where(constant | (pixels > 0), 0, scale))
        scale = np.where(pixels > 0, pixels, np.where(constant, np.maximum(np.abs(mean), largest), scale))
        if targets:
            for usual in flattened:
                if usual.distinct_outliers <= FEW_SENTINELS:
                    mean[usual.feature], scale[usual.feature] = usual.mean, usual.deviation
        closeups = [] if targets else [[usual.feature, usual.mean, usual.deviation] for usual in flattened]
        saw_sequences = any(ranks.gather("the lengths", bool((values.lengths > 1).any())))
        return cls(mean.tolist(), scale.tolist(), list(values.shape), values.columns, closeups, saw_sequences)

    @property
    def size(self) -> int:
        """How many numbers a step becomes."""
        return self.width + len(self.closeups)

    @property
    def width(self) -> int:
        return len(self.mean)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return np.array(self.mean), np.array(self.scale), 1 / np.array(self.scale)

    def standardize(self, raw: Array, out: Array) -> bool:
        """Returns whether all of `out` is finite."""
        return _loops.standardize(raw, self._arrays[0], self._arrays[2], out)

    def close_up(self, raw: Array) -> Array:
        features, mean, scale = np.array(self.closeups).T
        with np.errstate(over="ignore"):
            scaled = np.nan_to_num((raw[:, features.astype(int)] - mean) / scale)
        within = np.clip(scaled, -LINEAR_REACH, LINEAR_REACH)
        return np.asarray(within + np.sign(scaled) * np.log1p(np.abs(scaled - within)))

    def restore(self, scaled: Array) -> Array:
        """Rows in the caller's units and shape, in float64."""
        restored: Array = scaled * self._arrays[1] + self._arrays[0]
        return restored.reshape(-1, *self.shape)

    def column(self, values: Values, dtype: np.dtype[Any], gaps: bool = False) -> Scaled:
        if not values.lengths.any():
            values = replace(values, shape=tuple(self.shape))
        if values.width != self.width or (len(values.shape) == len(self.shape) and list(values.shape) != self.shape):
            raise ValueError(
                f"each step of {values.name} must have {self.width} feature(s) in shape {tuple(self.shape)} as in fit, "
                f"got shape {values.shape}; for one sample write [sample]"
            )
        return Scaled(values, self, dtype, gaps)


@dataclass
class Scaled:
    """A column that scales its values as they are taken."""

    values: Values
    scaler: Scaler
    dtype: np.dtype[Any]
    gaps: bool

    @property
    def lengths(self) -> Array:
        return self.values.lengths

    def take(self, batch: Batch) -> tuple[Array, Array]:
        raw, lengths = self.values.take(batch)
        scaled = np.empty(raw.shape, self.dtype)
        if not self.scaler.standardize(raw, scaled):
            self.values.check(batch, scaled, self.gaps)
        if self.scaler.closeups:
            scaled = np.concatenate([scaled, self.scaler.close_up(raw)], axis=1, dtype=self.dtype)
        return scaled, lengths


def _pixel_scales(summary: Summary, deviations: Array) -> Array:
    """If many features span one range, as pixels do, they share one scale. The others get 0.

    A feature that nearly always rests at the bottom of that range may be a pixel at the border, which a scale of its
    own would blow up. It may also be a flag, which the shared one would flatten, so it keeps a size that can be seen.
    """
    low, ranges = summary.low, summary.high - summary.low
    bottom, top = low == low.min(), summary.high.max()
    full = bottom & (summary.high >= top - 0.02 * (top - low.min()))
    resting = bottom & (summary.mean - low <= 0.1 * ranges)
    if len(full) < 32 or full.mean() < 0.25:
        return np.zeros_like(deviations)
    shared = np.sqrt(np.mean(deviations[full | resting] ** 2))
    visible = np.where(ranges > 0, np.minimum(shared, ranges / LINEAR_REACH), shared)
    return np.where(full, shared, np.where(resting, visible, 0))
