"""Sequences of numbers, and their scaling. They are read a batch at a time, so a memory map is never loaded whole."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks, ranks
from pyrnn.data import _loops
from pyrnn.data.batches import WHOLE, Batch, locate, spans, windows
from pyrnn.native import Array

_BLOCK = 1 << 18  # numbers that are summarised at a time
_DIRECT = tuple(map(np.dtype, ("float32", "float64", "uint8")))  # the types that the Cython loops read


@dataclass
class Values:
    """The caller's own arrays: one of (samples, steps, ...), or a list of (steps, ...)."""

    arrays: Array | list[Array]
    lengths: Array
    shape: tuple[int, ...]  # of a step
    name: str  # of the argument, for messages
    columns: list[str] | None = None  # if it came in data frames
    rows: Array | None = None  # the samples of `arrays` that are in this set, if not all
    _summary: Summary | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def subset(self, rows: Array) -> Values:
        return replace(self, lengths=self.lengths[rows], rows=self._original(rows))

    def take(self, batch: Batch) -> tuple[Array, Array]:
        rows, lengths, steps = self._original(batch.rows), self.lengths[batch.rows], slice(batch.start, batch.stop)
        if batch.stop != WHOLE:
            lengths = np.maximum(np.minimum(lengths, batch.stop) - batch.start, 0)
        if isinstance(self.arrays, list):
            parts = [self.arrays[row] for row in rows.tolist()]
            parts = parts if batch.stop == WHOLE else [part[steps] for part in parts]
            taken = np.concatenate(parts) if parts else np.empty(0)
        elif len(rows) and rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all():
            taken = self.arrays[rows[0] : rows[-1] + 1, steps]  # a view
        else:
            taken = self.arrays[rows, steps]
        taken = np.ascontiguousarray(taken, taken.dtype if taken.dtype in _DIRECT else float)
        return (taken if taken.flags.aligned else taken.copy()).reshape(-1, self.width), lengths

    def blocks(self) -> Iterator[Batch]:
        """All the data, in batches that fit the cache."""
        steps = max(1, _BLOCK // self.width)
        for rows in spans(self.lengths, steps, samples=_BLOCK):
            yield from windows(rows, self.lengths, steps if self.lengths[rows].max(initial=0) > steps else None)

    def check(self, batch: Batch, derived: Array, gaps: bool) -> None:
        """Raises if `derived`, an array shaped like the batch, holds an infinity, or a NaN where no `gaps` may be."""
        if not np.isinf(derived).any() if gaps else np.isfinite(derived).all():
            return
        raw, lengths = self.take(batch)
        step, feature = np.argwhere(np.isinf(derived) if gaps else ~np.isfinite(derived))[0]
        place = locate(self.name, lengths, step, self._original(batch.rows), batch.start)
        label = repr(self.columns[feature]) if self.columns and len(self.columns) == self.width else feature
        value = raw[step, feature]
        problem = "too far from the training data to compute with" if np.isfinite(value) else "not finite"
        raise ValueError(f"{place}, feature {label} is {value}, which is {problem}; fill it in or drop it")

    def summary(self, gaps: bool = False) -> Summary:
        """Reads all the values, once. Raises if any is infinite, or NaN where no `gaps` may be."""
        if self._summary is None:
            self._summary = Summary.of(self, gaps)
        return self._summary

    def _original(self, rows: Array) -> Array:
        return rows if self.rows is None else self.rows[rows]


@dataclass
class Summary:
    """Each feature's count, mean, sum of squared deviations, minimum and maximum."""

    count: Array
    mean: Array
    squares: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, values: Values, gaps: bool) -> Summary:
        total = cls(*_loops.moments(np.empty((0, values.width))))
        for batch in values.blocks():
            raw, _ = values.take(batch)
            part = cls(*_loops.moments(raw))
            if part.count.min() < len(raw) or not np.isfinite(part.mean).all():
                values.check(batch, raw, gaps)
            total += part
        if not np.isfinite(total.squares).all():
            raise ValueError(f"{values.name} holds numbers too large to scale (above 1e150); divide or clip them")
        return total

    def __add__(self, other: Summary) -> Summary:
        count = self.count + other.count
        with np.errstate(over="ignore", invalid="ignore"):
            shift, share = other.mean - self.mean, other.count / np.maximum(count, 1)
            squares = self.squares + other.squares + shift * self.count * share * shift
            return Summary(
                count,
                self.mean + shift * share,
                squares,
                np.minimum(self.low, other.low),
                np.maximum(self.high, other.high),
            )


@dataclass
class Scaler:
    """Brings each feature to mean 0 and deviation 1. The fields are plain lists, as they are saved."""

    mean: list[float]
    scale: list[float]
    shape: list[int]
    columns: list[str] | None

    def __post_init__(self) -> None:
        numbers = np.array([self.mean, self.scale], float)
        self.shape = [checks.integer("a step's size", size) for size in self.shape]
        if numbers.shape != (2, math.prod(self.shape)) or not np.isfinite(numbers).all() or (numbers[1] <= 0).any():
            raise ValueError("each feature needs a finite mean and a scale above 0")
        self.mean, self.scale = numbers.tolist()

    @classmethod
    def learn(cls, values: Values, targets: bool = False) -> Scaler:
        ranks.same(f"the features of {values.name}", (values.shape, values.columns))
        s = ranks.total("the scales", values.summary(gaps=targets))
        if not s.count.any():
            raise ValueError(f"{values.name} has no values to learn from")
        scale = np.sqrt(s.squares / np.maximum(s.count, 1))
        constant = ~(scale > 1e-14 * np.abs(s.mean)) | (s.low == s.high)
        pixels = np.zeros_like(constant) if targets or constant.all() else _pixels(s)
        largest = 1.0 if targets else max(scale.max(), 1.0)
        scale = np.where(pixels, np.sqrt(np.mean(scale[pixels] ** 2)) if pixels.any() else 0, scale)
        # A later change in a constant input must come out small, whatever its unit.
        scale = np.where(constant & ~pixels, np.maximum(np.abs(s.mean), largest), scale)
        return cls(s.mean.tolist(), scale.tolist(), list(values.shape), values.columns)

    @property
    def width(self) -> int:
        return len(self.mean)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return np.array(self.mean), np.array(self.scale), 1 / np.array(self.scale)

    def standardize(self, raw: Array, out: Array) -> bool:
        """Returns whether all of `out` is finite."""
        return _loops.standardize(raw, self._arrays[0], self._arrays[2], out)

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
        return scaled, lengths


def _pixels(s: Summary) -> Array:
    """The features that should share one scale, if many span the same range, as pixels do: those that span it, and
    those that nearly always rest at its bottom, which a scale of their own would blow up."""
    bottom, top = s.low == s.low.min(), s.high.max()
    full = bottom & (s.high >= top - 0.02 * (top - s.low.min()))
    resting = bottom & (s.mean - s.low <= 0.1 * (s.high - s.low))
    return np.asarray((full | resting) & (len(full) >= 32 and full.mean() >= 0.25))
