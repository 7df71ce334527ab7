"""From raw sequences to padded, time-major batches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

UNKNOWN, BEGIN, STOP, RESERVED = range(4)  # ids below RESERVED are not tokens
NO_TARGET = -100  # what cross_entropy ignores


class Sequences:
    """Sequences laid end to end."""

    def __init__(self, steps: Tensor, lengths: Iterable[int]) -> None:
        self.steps, self.lengths = steps, torch.tensor(list(lengths))
        self.starts = self.lengths.cumsum(0) - self.lengths

    def padded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """(T, B, ...) steps, with each sequence's last repeated as padding, and the lengths."""
        lengths = self.lengths[rows]
        places = self.starts[rows] + torch.arange(int(lengths.max()))[:, None].minimum(lengths - 1)
        return self.steps.index_select(0, places.flatten()).unflatten(0, places.shape), lengths

    def targets(self, rows: Tensor) -> Tensor:
        ids, lengths = self.padded(rows)
        return ids.masked_fill_(padding(lengths), NO_TARGET)


def padding(lengths: Tensor) -> Tensor:
    """(T, B): true past each sequence's end."""
    return torch.arange(int(lengths.max()))[:, None] >= lengths


class Lexicon:
    def __init__(self, sequences: Sequence[Any]) -> None:
        counts = Counter(chain.from_iterable(sequences))
        self.ids = {token: place for place, token in enumerate(counts, RESERVED)}
        self.tokens = np.array([""] * RESERVED + list(counts), dtype=object)
        self.seen_once = torch.tensor([0] * RESERVED + list(counts.values())) == 1
        self.size = len(self.tokens)

    def __call__(self, sequences: Sequence[Any]) -> Sequences:
        ids = np.fromiter(map(self.ids.get, chain.from_iterable(sequences), repeat(UNKNOWN)), np.int64)
        return Sequences(torch.from_numpy(ids), map(len, sequences))

    def spell(self, ids: Tensor, lengths: Tensor) -> list[list[str]]:
        """The tokens of a (T, B) batch."""
        rows = self.tokens[ids.numpy().T].tolist()
        return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]


class Standardizer:
    """Scales each feature of float sequences."""

    def __init__(self, sequences: Sequence[Any]) -> None:
        self.spread, self.centre = torch.std_mean(torch.from_numpy(np.concatenate(sequences)), dim=0)
        self.size = len(self.centre)

    def __call__(self, sequences: Sequence[Any]) -> Sequences:
        steps = torch.from_numpy(np.concatenate(sequences))
        return Sequences((steps - self.centre) / (self.spread + 1e-8), map(len, sequences))


def shuffled_batches(lengths: Tensor, size: int) -> Iterator[Tensor]:
    """Rows are sorted by length within random groups: little padding, and yet new batches in each epoch."""
    batches_a_group = min(len(lengths) // (3 * size) + 1, 50)
    groups = torch.randperm(len(lengths)).split(size * batches_a_group)
    batches = [rows for group in groups for rows in group[lengths[group].argsort(stable=True)].split(size)]
    return (batches[place] for place in torch.randperm(len(batches)).tolist())
