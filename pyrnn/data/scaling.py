"""Brings numbers to a size that a network can learn from, and back."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data import _loops, images
from pyrnn.data.batches import Batch, Column, Ids, Rows
from pyrnn.data.outliers import flattened_features
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Vocabulary
from pyrnn.data.values import Summary, Values
from pyrnn.native import Array

LINEAR_REACH = 4.0  # deviations; beyond them a close-up grows only as the logarithm
HELD_NUMBERS = 1 << 20  # beyond them, batches are large enough that scaling each again costs little
MOST_CATEGORIES = 256  # of a column, since each takes a feature; rarer ones are read like one never seen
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
    indicates: bool = False  # a missing value is shown as the mean, and a flag for each feature says so
    categories: list[list[Any]] = field(default_factory=list)  # each a feature's number, and the texts that get a flag
    is_image: bool = False  # each channel has one scale, and a row's numbers are put in (height, width, channels) order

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
        checks.flag("indicates", self.indicates)
        for feature, known in self.categories:
            checks.integer("a category's feature", feature, 0, len(self.columns or ()) - 1)
            Vocabulary(known)
        if checks.flag("is_image", self.is_image) and (not images.image_shape(self.shape) or self.size != self.width):
            raise ValueError(f"rows of shape {self.shape} are not plain images")

    @classmethod
    def learn(
        cls,
        values: Values,
        shards: Shards,
        targets: bool = False,
        indicates: bool = False,
        *,
        finds_images: bool = False,
        robust: bool = False,
    ) -> Scaler:
        """`robust` scales targets by their usual values, however many outliers there are."""
        shards.same(f"the features of {values.name}", (values.shape, values.columns, list(values.categories)))
        summary = shards.total("the scales", values.summary(gaps=targets or indicates))
        if not summary.count.any():
            raise ValueError(f"{values.name} has no values to learn from")
        saw_sequences = any(shards.gather("the lengths", bool((values.lengths > 1).any())))
        if finds_images and not indicates and images.holds_images(values, summary, shards):
            mean, scale = images.channel_scales(values.shape, summary)
            return cls(mean.tolist(), scale.tolist(), list(values.shape), None, [], saw_sequences, is_image=True)
        mean, scale = summary.mean.copy(), np.sqrt(summary.squares / np.maximum(summary.count, 1))
        scale[list(values.categories)] = 0
        constant = ~(scale > 1e-14 * np.abs(mean)) | (summary.low == summary.high)
        # A later change in a constant input must come out small, whatever its unit.
        largest = 1.0 if targets else max(scale.max(), 1.0)
        pixels = _pixel_scales(summary, scale) if not (targets or constant.all()) else np.zeros_like(scale)
        flattened = flattened_features(values, np.where(constant | (pixels > 0), 0, scale), shards)
        scale = np.where(pixels > 0, pixels, np.where(constant, np.maximum(np.abs(mean), largest), scale))
        if targets:
            for usual in flattened:
                if robust or usual.distinct_outliers <= FEW_SENTINELS:
                    mean[usual.feature], scale[usual.feature] = usual.mean, usual.deviation
        closeups = [] if targets else [[usual.feature, usual.mean, usual.deviation] for usual in flattened]
        categories = [[feature, _usual_categories(values, feature, shards)] for feature in values.categories]
        return cls(
            mean.tolist(),
            scale.tolist(),
            list(values.shape),
            values.columns,
            closeups,
            saw_sequences,
            indicates,
            categories,
        )

    @property
    def size(self) -> int:
        """How many numbers a step becomes."""
        flags = self.indicates * self.width + sum(len(known) for _, known in self.categories)
        return self.width + len(self.closeups) + flags

    @property
    def row_shape(self) -> tuple[int, ...]:
        """Of the numbers that a step becomes. Only an image or another table keeps its axes."""
        if self.is_image:
            return self.pixel_order.shape
        return tuple(self.shape) if len(self.shape) > 1 and self.size == self.width else (self.size,)

    @cached_property
    def pixel_order(self) -> Array:
        return images.pixel_order(self.shape)

    @property
    def moves_channels(self) -> bool:
        return self.is_image and images.has_channels_first(self.shape)

    @property
    def category_columns(self) -> list[str]:
        return [(self.columns or [])[feature] for feature, _ in self.categories]

    @property
    def factors(self) -> Array:
        """What multiplies each centred feature. A category's own number means nothing."""
        factors = 1 / np.array(self.scale)
        factors[[feature for feature, _ in self.categories]] = 0
        return factors

    @property
    def width(self) -> int:
        return len(self.mean)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return np.array(self.mean), np.array(self.scale), self.factors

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
        if self.categories and not values.categories and values.lengths.any():
            raise ValueError(f"{values.name} must be data frames as in fit, since {self.category_columns} hold text")
        return Scaled(values, self, dtype, gaps or self.indicates)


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
        if self.scaler.moves_channels:
            scaled = scaled.take(self.scaler.pixel_order.ravel(), axis=1)
        more = [self.scaler.close_up(raw)] if self.scaler.closeups else []
        if self.scaler.indicates:
            more.append(np.isnan(scaled))
            scaled[more[-1]] = 0
        for (feature, _), flags in zip(self.scaler.categories, self._category_flags, strict=True):
            more.append(flags[np.nan_to_num(raw[:, feature], nan=-1).astype(int)])
        return np.concatenate([scaled, *more], axis=1, dtype=self.dtype) if more else scaled, lengths

    def raw(self, batch: Batch) -> Array:
        """The numbers as they came, once they are checked. A text is its place among the known ones, or -1."""
        self.take(batch)
        raw = self.values.take(batch)[0].astype(float)
        for (feature, _), flags in zip(self.scaler.categories, self._category_flags, strict=True):
            places = np.where(flags.any(axis=1), flags.argmax(axis=1), -1)
            is_given = ~np.isnan(raw[:, feature])
            raw[is_given, feature] = places[raw[is_given, feature].astype(int)]
        return raw

    def for_many_passes(self) -> Column:
        """Scaled once and for all, if that takes little memory."""
        steps = int(self.lengths.sum())
        if steps * self.scaler.size > HELD_NUMBERS:
            return self
        return Rows(
            self.take(Batch(np.arange(len(self.lengths))))[0], Ids(np.arange(steps, dtype=np.int32), self.lengths)
        )

    @cached_property
    def _category_flags(self) -> list[Array]:
        """For each text that these values hold, and last for none, a flag for each known one."""
        return [
            np.array([*self.values.categories.get(feature, ()), None], object)[:, None] == np.array(known, object)
            for feature, known in self.scaler.categories
        ]


def _usual_categories(values: Values, feature: int, shards: Shards) -> list[str]:
    texts, counts = values.categories[feature], Counter[str]()
    for batch in values.blocks():
        places = values.take(batch)[0][:, feature]
        for place, count in zip(*np.unique(places[places == places].astype(int), return_counts=True), strict=True):
            counts[texts[place]] += int(count)
    return [text for text, _ in shards.total("the categories", counts).most_common(MOST_CATEGORIES)]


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
