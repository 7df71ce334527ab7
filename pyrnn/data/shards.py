"""The one seam to MPI. Whatever learns a statistic takes the shards that the data is spread over, and asks them."""

import operator
from functools import reduce

from pyrnn.native import Array


class Shards:
    """Here there is one, which holds all the data. `training/mpi.py` has the kind with several.

    All shards must make the same calls in the same order. A call's `topic` is for the message if they do not.
    """

    count = 1
    own = 0  # this process's number

    def gather[T](self, topic: str, value: T) -> list[T]:
        """Each shard's value, in order."""
        return [value]

    def sum_in_place(self, array: Array) -> None:
        """Call it straight after a `gather`, with nothing between them that can fail."""

    def total[T](self, topic: str, value: T) -> T:
        return reduce(operator.add, self.gather(topic, value))

    def first[T](self, topic: str, value: T) -> T:
        return self.gather(topic, value)[0]

    def all(self, topic: str, holds: object) -> bool:
        return all(self.gather(topic, bool(holds)))

    def same[T](self, topic: str, value: T) -> T:
        """A value that must not differ between the shards."""
        values = self.gather(topic, value)
        if any(other != value for other in values):
            raise ValueError(f"the ranks disagree on {topic}: {values!r:.1000}")
        return value


ALONE = Shards()
