"""Shards on the ranks of an MPI run. No other file knows of MPI.

Every exchange starts with the same collective call. So a rank that fails can always answer the others' next one with
its error, wherever they are, and none is left waiting.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyrnn.data.shards import ALONE, Shards
from pyrnn.native import Array

_FAILED = "an error"
_KEPT_KINDS = FloatingPointError, ValueError, TypeError  # any other reaches the other ranks as a RuntimeError


class Ranks(Shards):
    def __init__(self, comm: Any) -> None:
        self._comm, self.count, self.own = comm, comm.Get_size(), comm.Get_rank()
        self._all_know_of_failure = False

    def gather[T](self, topic: str, value: T) -> list[T]:
        topics, values = zip(*self._comm.allgather((topic, value)), strict=True)
        if set(topics) == {topic}:
            return list(values)
        self._all_know_of_failure = True
        if _FAILED in topics:
            raise values[topics.index(_FAILED)]
        raise ValueError(f"the ranks were given different kinds of data or arguments: they came to agree on {topics}")

    def sum_in_place(self, array: Array) -> None:
        from mpi4py import MPI

        self._comm.Allreduce(MPI.IN_PLACE, array)

    def report(self, error: BaseException) -> None:
        if not self._all_know_of_failure:
            kind = next((kind for kind in _KEPT_KINDS if isinstance(error, kind)), RuntimeError)
            self._comm.allgather((_FAILED, kind(f"rank {self.own} failed with {type(error).__name__}: {error}")))


@contextmanager
def shards_of(comm: Any) -> Iterator[Shards]:
    """The ranks of an mpi4py communicator; with None, this process alone. An error within raises on all of them."""
    if comm is not None and not hasattr(comm, "allgather"):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD; got {type(comm).__name__}")
    if comm is None or comm.Get_size() == 1:
        yield ALONE
        return
    ranks = Ranks(comm)
    try:
        yield ranks
        ranks.gather("the end of fit", None)
    except BaseException as error:
        ranks.report(error)
        raise
