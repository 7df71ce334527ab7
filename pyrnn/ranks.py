"""How the ranks of an MPI run agree. Code that learns a statistic asks here; outside such a run there is one rank.

Every exchange starts with the same collective call. So a rank that fails can always answer the others' next one with
its error, wherever they are, and none is left waiting.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, TypeVar

from pyrnn.native import Array

T = TypeVar("T")
_comm: ContextVar[Any] = ContextVar("comm", default=None)
_FAILED = "an error"


@contextmanager
def spanning(comm: Any) -> Iterator[None]:
    """Within this, exchanges span the ranks of an mpi4py communicator; with None, this process alone."""
    if comm is not None and not hasattr(comm, "allgather"):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD; got {type(comm).__name__}")
    token = _comm.set(comm if comm is not None and comm.Get_size() > 1 else None)
    try:
        yield
        gather("the end of fit", None)
    except BaseException as error:
        if _comm.get() is not None:  # otherwise the others have been told, or there are none
            kind = next((k for k in (FloatingPointError, ValueError, TypeError) if isinstance(error, k)), RuntimeError)
            comm.allgather((_FAILED, kind(f"rank {comm.Get_rank()} failed with {type(error).__name__}: {error}")))
        raise
    finally:
        _comm.reset(token)


def several() -> bool:
    return _comm.get() is not None


def own() -> int:
    return int(_comm.get().Get_rank()) if several() else 0


def gather(topic: str, value: T) -> list[T]:
    """Each rank's value, in order."""
    comm = _comm.get()
    if comm is None:
        return [value]
    topics, values = zip(*comm.allgather((topic, value)), strict=True)
    if set(topics) == {topic}:
        return list(values)
    _comm.set(None)
    if _FAILED in topics:
        raise values[topics.index(_FAILED)]
    raise ValueError(f"the ranks were given different kinds of data or arguments: they came to agree on {topics}")


def total(topic: str, value: T) -> T:
    return reduce(operator.add, gather(topic, value))


def same(topic: str, value: T) -> T:
    """A value that must not differ between the ranks."""
    values = gather(topic, value)
    if any(other != value for other in values):
        raise ValueError(f"the ranks disagree on {topic}: {values!r:.1000}")
    return value


def sum_in_place(array: Array) -> None:
    """Call it straight after a `gather`, with nothing between them that can fail."""
    from mpi4py import MPI

    _comm.get().Allreduce(MPI.IN_PLACE, array)
