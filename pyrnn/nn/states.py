"""The first and last states of whatever recurs: a tensor with a row for each sample."""

from typing import Any

import numpy as np

from pyrnn.native import Array
from pyrnn.nn import carry
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.tensors import Tensor, numbers, repeat

ZEROS = Tensor(np.zeros((0, 0)))  # stands among a node's inputs for a state that was not given


class NeedsSingleSteps(LookAheadError):
    """A stream was given a block, but its network reads a state that the core gives only for the block's end."""


class _StateInBlock(Tensor):
    def __init__(self, lengths: Array, size: int, dtype: np.dtype[Any]) -> None:
        self.lengths, self.shape, self.shared, self._dtype = lengths, (size,), False, dtype

    @property
    def values(self) -> Array:  # type: ignore[override]
        raise NeedsSingleSteps.of("a layer's last state", "use its outputs")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype


def state_rows(given: Any, user: str, samples: int, width: int, dtype: np.dtype[Any], fix: str) -> Tensor:
    """One part of a first state, checked. `fix` follows the shape in an error."""
    part = numbers(given, f"the state of {user}", dtype)
    part = repeat(part, Tensor(np.empty((samples, 0)))) if part.shared else part
    if type(part.lengths) is carry.Prefixes:
        raise LookAheadError.of("a first state that comes from a whole sequence", "leave it out")
    if part.lengths is not None or len(part) != samples or part.width != width:
        raise NetworkError(f"the state of {user} must be {samples} rows, shape ({width},), got {part.describe()}{fix}")
    return part


def recalled(carried: carry.Carry, key: str, given: Tensor) -> Tensor:
    """What the last piece left, or else the given first state."""
    kept = carried.recall(key, None if given is ZEROS else given.values)
    return given if kept is None else Tensor(kept)


def states_so_far(last: list[Tensor], h_by_step: Tensor | None, lengths: Array) -> list[Tensor]:
    """A sequence that comes in pieces has no last state yet, so each step has its own."""
    prefixes = lengths.view(carry.Prefixes)
    if len(last[0]) == lengths.sum() and lengths.all():
        return [Tensor(part.values, prefixes) for part in last]
    states: list[Tensor] = [_StateInBlock(prefixes, part.width, part.dtype) for part in last]
    return states if h_by_step is None else [Tensor(h_by_step.values, prefixes), *states[1:]]
