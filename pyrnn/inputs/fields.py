"""X once it is read: a field for each input, with the same samples in each."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyrnn.data.batches import even_pieces
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.native import Array

UNNAMED = ""  # the name of an input that is all of X
KINDS = "tokens", "values", "vector", "category"
SEQUENCES = "tokens", "values"  # the other kinds come once for each sample


@dataclass
class Fields:
    """The first field leads: it is a sequence if any is, and for a tagger it is the one that the targets align with."""

    raw: dict[str, Tokens | Values]
    kinds: dict[str, str]
    table: dict[str, Any] = field(default_factory=dict)  # the "count" and "names" of X's columns, if it has any

    def __post_init__(self) -> None:
        (first, leading), *others = self.raw.items()
        for name, other in others:
            if len(other) != len(leading):
                raise ValueError(f"X[{first!r}] has {len(leading)} samples, but X[{name!r}] has {len(other)}")

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def leading(self) -> Tokens | Values:
        return next(iter(self.raw.values()))

    @property
    def lengths(self) -> Array:
        return self.leading.lengths

    def sequences(self) -> list[str]:
        return [name for name in self.raw if self.kinds[name] in SEQUENCES]

    def aligned_with(self, lengths: Array) -> list[str]:
        return [name for name in self.sequences() if np.array_equal(self.raw[name].lengths, lengths)]

    def led_by(self, name: str) -> Fields:
        return replace(self, raw={name: self.raw[name]} | self.raw)

    def with_leading(self, leading: Tokens | Values) -> Fields:
        return replace(self, raw=self.raw | {next(iter(self.raw)): leading})

    def subset(self, rows: Array) -> Fields:
        return replace(self, raw={name: raw.subset(rows) for name, raw in self.raw.items()})

    def cut(self, lengths: Array, pieces: Array) -> Fields:
        """The leading sequences, and those aligned with them, as so many pieces each. All else repeats."""
        aligned, rows = self.aligned_with(self.lengths), np.repeat(np.arange(len(self)), pieces)
        raw = {
            name: raw.cut(lengths, pieces) if name in aligned else raw.subset(rows) for name, raw in self.raw.items()
        }
        return replace(self, raw=raw)


@dataclass
class Examples:
    inputs: Fields
    targets: Tokens | Values
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def subset(self, rows: Array) -> Examples:
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.inputs.subset(rows), self.targets.subset(rows), weights)

    def cut(self, longest: int, piece: int) -> Examples:
        """For a target at each step: a sequence of more than `longest` steps becomes samples of about `piece`."""
        lengths = self.inputs.lengths
        if lengths.max() <= longest:
            return self
        pieces = np.where(lengths > longest, lengths // piece, 1)
        lengths = even_pieces(lengths, pieces)
        weights = None if self.weights is None else np.repeat(self.weights, pieces)
        return Examples(self.inputs.cut(lengths, pieces), self.targets.cut(lengths, pieces), weights)


def label_of(name: str) -> str:
    """An input, as messages call it."""
    return "X" if name == UNNAMED else f"X[{name!r}]"
