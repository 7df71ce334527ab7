"""Sequences of numbers. They are read a batch at a time, so a memory map is never loaded whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyrnn.data import _loops
from pyrnn.data.batches import WHOLE, Batch, locate, spans, windows
from pyrnn.native import Array

INDICATE = ", or fit with missing='indicate', which tells the model what is missing"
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
    categories: dict[int, list[Any]] = field(default_factory=dict)  # features whose numbers are places among texts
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

    def sample(self, steps: int) -> Array:
        """About so many steps, in short runs from all over the data, as a (steps, features) array."""
        ends = np.cumsum(self.lengths)
        if ends[-1] <= steps:
            return self.take(Batch(np.arange(len(self))))[0].astype(float)
        run = max(1, min(16, steps // 256))
        places = np.sort(np.random.default_rng(0).integers(ends[-1], size=steps // run))
        rows = np.searchsorted(ends, places, side="right")
        starts = (places - ends[rows] + self.lengths[rows]).tolist()
        runs = [self.arrays[row][start : start + run] for row, start in zip(self._original(rows), starts, strict=True)]
        return np.concatenate(runs, dtype=float).reshape(-1, self.width)

    def cut(self, lengths: Array, pieces: Array) -> Values:
        """Each sequence as so many `pieces`, whose `lengths` add up to its own. Nothing is copied."""
        rows = self._original(np.repeat(np.arange(len(self)), pieces))
        stops = np.cumsum(lengths) - np.repeat(np.cumsum(self.lengths) - self.lengths, pieces)
        views = [self.arrays[row][stop - length : stop] for row, stop, length in zip(rows, stops, lengths, strict=True)]
        return replace(self, arrays=views, lengths=lengths, rows=None)

    def check(self, batch: Batch, derived: Array, gaps: bool) -> None:
        """Raises if `derived`, an array shaped like the batch, holds an infinity, or a NaN where no `gaps` may be."""
        if not np.isinf(derived).any() if gaps else np.isfinite(derived).all():
            return
        raw, lengths = self.take(batch)
        step, feature = np.argwhere(np.isinf(derived) if gaps else ~np.isfinite(derived))[0]
        place = locate(self.name, lengths, int(step), self._original(batch.rows), batch.start)
        label = repr(self.columns[feature]) if self.columns and len(self.columns) == self.width else feature
        value = raw[step, feature]
        problem = (
            "too far from the training data to compute with" if np.isfinite(value) else "not finite (NaN or infinite)"
        )
        hint = INDICATE if np.isnan(value) and self.name.startswith("X") else ""
        raise ValueError(f"{place}, feature {label} is {value}, which is {problem}; fill it in or drop it{hint}")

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
