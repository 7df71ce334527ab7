"""The one seam to MPI. Whatever learns a statistic takes the shards that the data is spread over, and asks them."""

from __future__ import annotations

import operator
from functools import reduce
from typing import TypeVar

from pyrnn.native import Array

T = TypeVar("T")


class Shards:
    """Here there is one, which holds all the data. `training/mpi.py` has the kind with several.

    All shards must make the same calls in the same order. A call's `topic` is for the message if they do not.
    """

    count = 1
    own = 0  # this process's number

    def gather(self, topic: str, value: T) -> list[T]:
        """Each shard's value, in order."""
        return [value]

    def sum_in_place(self, array: Array) -> None:
        """Call it straight after a `gather`, with nothing between them that can fail."""

    def total(self, topic: str, value: T) -> T:
        return reduce(operator.add, self.gather(topic, value))

    def first(self, topic: str, value: T) -> T:
        return self.gather(topic, value)[0]

    def all(self, topic: str, holds: object) -> bool:
        return all(self.gather(topic, bool(holds)))

    def same(self, topic: str, value: T) -> T:
        """A value that must not differ between the shards."""
        values = self.gather(topic, value)
        if any(other != value for other in values):
            raise ValueError(f"the ranks disagree on {topic}: {values!r:.1000}")
        return value


ALONE = Shards()
