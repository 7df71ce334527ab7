"""Encoded data, and how it is cut into batches. A batch's sequences lie end to end; nothing is ever padded."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyrnn.data import _loops
from pyrnn.native import Array

WHOLE = 2**62


class Batch(NamedTuple):
    """Steps [start, stop) of some samples. If `start` is above 0, it continues the batch before it."""

    rows: Array
    start: int = 0
    stop: int = WHOLE


class Column(Protocol):
    """A sequence for each sample. A single label or vector is a sequence of one step."""

    @property
    def lengths(self) -> Array: ...

    def take(self, batch: Batch) -> tuple[Array, Array]:
        """The batch's steps, and each row's length."""


@dataclass
class Ids:
    """Sequences of int32 ids."""

    ids: Array
    lengths: Array

    @cached_property
    def ends(self) -> Array:
        return _loops.ends_of(self.lengths)

    def take(self, batch: Batch) -> tuple[Array, Array]:
        return _loops.take_ids(self.ids, self.ends, *batch)


@dataclass
class Rows:
    """Sequences of the rows of one table, given by their places."""

    table: Array
    places: Ids

    @property
    def lengths(self) -> Array:
        return self.places.lengths

    def take(self, batch: Batch) -> tuple[Array, Array]:
        places, lengths = self.places.take(batch)
        return self.table.take(places, axis=0), lengths


@dataclass
class Dataset:
    inputs: Any  # a column for each input, as `pyrnn.inputs.Encoded`
    targets: Column
    weights: Array | None = None  # one a sample, with a mean of 1 over the targets
    mean_weight: float = 1.0  # of those that were given

    @property
    def evidence(self) -> float:
        """How many targets there are, if a weight of 2 counts as two."""
        return float(self.targets.lengths.sum() * self.mean_weight)

    def __len__(self) -> int:
        return len(self.targets.lengths)

    def step_weights(self, batch: Batch, lengths: Array) -> Array | None:
        return None if self.weights is None else np.repeat(self.weights[batch.rows], lengths)


def windows(rows: Array, lengths: Array, size: int | None) -> Iterator[Batch]:
    """The rows as one batch, or as consecutive windows of `size` steps."""
    if size is None:
        yield Batch(rows)
    else:
        for start in range(0, max(1, int(lengths[rows].max(initial=0))), size):
            yield Batch(rows, start, start + size)


def spans(lengths: Array, steps: int, samples: int = 4096) -> Iterator[Array]:
    """Consecutive rows, with about `steps` steps and at most `samples` rows at a time. There is always one span."""
    first = 0
    while True:
        last = _loops.span_end(lengths, first, steps, samples)
        yield np.arange(first, last)
        first = last
        if first == len(lengths):
            return


def even_pieces(lengths: Array, pieces: Array) -> Array:
    """The lengths that come of cutting each sequence into so many pieces, as near equal as they can be."""
    size, extra = (np.repeat(part, pieces) for part in np.divmod(lengths, pieces))
    return np.asarray(size + (places_within(pieces) < extra))


def places_within(lengths: Array) -> Array:
    """For sequences that lie end to end, each step's place in its own."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def locate(name: str, lengths: Array, index: int, rows: Array | None = None, start: int = 0) -> str:
    """Names the sample and step of entry `index` among sequences that lie end to end."""
    ends = np.cumsum(lengths)
    row = int(np.searchsorted(ends, index, side="right"))
    sample = f"{name}[{row if rows is None else rows[row]}]"
    return (
        sample if not start and (lengths == 1).all() else f"{sample}, step {start + index - ends[row] + lengths[row]}"
    )
