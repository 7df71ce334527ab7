"""Where a module's first weights come from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, core

Shape = tuple[int, ...]
_shared: ContextVar[Initializer | None] = ContextVar("initializer", default=None)


class Initializer:
    """Draws first weights. The draws are made in float32, so a seed gives the same start in every precision."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.dtype: np.dtype[Any] = np.dtype("float32")  # of the module that is being built

    def expect(self, count: int) -> None:
        """Refuses at once a number of weights that cannot fit."""
        checks.room_for(count, self.dtype)

    def zeros(self, shape: Shape) -> Array:
        return np.zeros(shape, self.dtype)

    def uniform(self, shape: Shape, bound: float) -> Array:
        return ((self.rng.random(shape, np.float32) * 2 - 1) * bound).astype(self.dtype, copy=False)

    def normal(self, shape: Shape, deviation: float) -> Array:
        if not deviation:
            return self.zeros(shape)
        return (self.rng.standard_normal(shape, np.float32) * deviation).astype(self.dtype, copy=False)

    def orthogonal(self, shape: Shape, blocks: int) -> Array:
        """`blocks` matrices with orthonormal columns, one above the other."""
        result = self.zeros(shape)
        for block in result.reshape(blocks, -1, shape[1]):
            rows = self.rng.standard_normal(block.shape[::-1], np.float32).astype(float)
            core.orthonormalize(rows)
            block[...] = rows if len(rows) == len(block) else rows.T
        return result


class Blank(Initializer):
    """Leaves the weights at zero, for values that are about to be loaded. It hands out at most `budget` of them."""

    def __init__(self, budget: float = math.inf) -> None:
        super().__init__(np.random.default_rng())
        self.budget = budget

    def expect(self, count: int) -> None:
        if count > self.budget:
            raise ValueError("the sizes call for more weights than there are")

    def zeros(self, shape: Shape) -> Array:
        self.expect(math.prod(shape))
        self.budget -= math.prod(shape)
        return super().zeros(shape)

    def uniform(self, shape: Shape, bound: float) -> Array:
        return self.zeros(shape)

    def normal(self, shape: Shape, deviation: float) -> Array:
        return self.zeros(shape)

    def orthogonal(self, shape: Shape, blocks: int) -> Array:
        return self.zeros(shape)


@contextmanager
def seeded(random_state: Any) -> Iterator[None]:
    """Seeds all modules that are built within `with`, but those that have a `random_state` of their own.

    Args:
        random_state: An integer, or a NumPy generator.

    Example:
        >>> with nn.seeded(0):
        ...     net = nn.Sequential(nn.Dense(3, 8), nn.relu, nn.Dense(8, 1))
    """
    token = _shared.set(initializer_for(random_state, np.dtype("float32")))
    try:
        yield
    finally:
        _shared.reset(token)


def initializer_for(random_state: Any, dtype: np.dtype[Any]) -> Initializer:
    given = _shared.get() if random_state is None else random_state
    initializer = given if isinstance(given, Initializer) else Initializer(checks.generator(given))
    initializer.dtype = dtype
    return initializer
