"""The head for any number of labels at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn.data import _loops
from pyrnn.data.batches import Batch, Column, Ids, locate
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.heads.base import SKIP
from pyrnn.heads.classes import Classes, Labelled, sorted_labels
from pyrnn.native import Array, core, kernels_for, split


@dataclass
class ListedFlags:
    """Each sample's labels. They become a row of 0 and 1 only when their batch is taken."""

    places: Ids
    size: int
    dtype: np.dtype[Any]

    @cached_property
    def lengths(self) -> Array:
        return np.ones_like(self.places.lengths)

    def take(self, batch: Batch) -> tuple[Array, Array]:
        places, counts = self.places.take(batch)
        flags = np.zeros((len(counts), self.size), self.dtype)
        flags[np.repeat(np.arange(len(counts)), counts)[places != SKIP], places[places != SKIP]] = 1
        return flags, self.lengths[batch.rows]


@dataclass
class Flags(Labelled):
    """Any number of labels at once, each with a sigmoid of its own."""

    kind = "flags"
    listed: bool  # y gave each sample's labels, not a row of 0 and 1
    columns: list[str] | None = None

    @classmethod
    def learn(cls, targets: Tokens | Values, labels: list[Any] | None, shards: Shards) -> Flags:
        if isinstance(targets, Tokens):
            return cls(sorted_labels(shards.total("the classes", targets.types if labels is None else labels)), True)
        shards.same("the columns of y", (targets.shape, targets.columns))
        named = targets.columns if targets.columns and len(targets.columns) == targets.width else None
        return cls(list(named or range(targets.width)), False, targets.columns)

    def listed_column(self, targets: Tokens, dtype: np.dtype[Any], unseen: int | None) -> ListedFlags:
        return ListedFlags(Ids(Classes(self.labels).places(targets, unseen), targets.lengths), self.size, dtype)

    def column(self, targets: Tokens | Values, dtype: np.dtype[Any]) -> Column:
        if isinstance(targets, Tokens):
            return self.listed_column(targets, dtype, unseen=None)
        for batch in targets.blocks():
            raw, lengths = targets.take(batch)
            if len(wrong := np.argwhere((raw != 0) & (raw != 1) & (raw == raw))):
                place = locate(targets.name, lengths, int(wrong[0, 0]), batch.rows, batch.start)
                raise ValueError(f"{place} holds {raw[tuple(wrong[0])]}, but multilabel targets must be 0 or 1")
        return Scaler([0.0] * self.size, [1.0] * self.size, [self.size], None).column(targets, dtype, gaps=True)

    def validation_column(self, targets: Tokens | Values, dtype: np.dtype[Any]) -> Column:
        return self.listed_column(targets, dtype, SKIP) if isinstance(targets, Tokens) else self.column(targets, dtype)

    def loss_in_place(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        return kernels_for(outputs.dtype).pointwise_loss(
            core.Loss.sigmoid_cross_entropy, outputs, targets, None, weights, scale
        )

    def decide(self, outputs: Array) -> Array:
        return np.packbits(outputs > 0, axis=1)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if self.listed:
            rows, octets = decisions.nonzero()
            found, bits = np.unpackbits(decisions[rows, octets][:, None], axis=1).nonzero()
            places = (8 * octets[found] + bits).astype(np.int32)
            return _loops.restore_tokens(self.labels, places, np.bincount(rows[found], minlength=len(decisions)))
        table = self.table(decisions)
        return table if lengths is None else split(table, lengths)

    def table(self, decisions: Array) -> Array:
        return np.unpackbits(decisions, axis=1, count=self.size).view(np.int8)

    def probabilities(self, outputs: Array) -> Array:
        return np.exp(-np.logaddexp(0, -outputs.astype(float)))
