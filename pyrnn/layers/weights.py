"""Named weights, and where their first values come from."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar, cast

import numpy as np

from pyrnn.checks import real_array, room_for
from pyrnn.layers.weight_files import read_weights
from pyrnn.native import Array, core
from pyrnn.storage import PathLike

Shape = tuple[int, ...]
T = TypeVar("T")


class Initializer:
    """Draws first weights. The draws are made in float32, so a seed gives the same start in every precision."""

    def __init__(self, rng: np.random.Generator, dtype: np.dtype[Any]) -> None:
        self.rng, self.dtype = rng, dtype

    def expect(self, count: int) -> None:
        """Refuses at once a number of weights that cannot fit."""
        room_for(count, self.dtype)

    def zeros(self, shape: Shape) -> Array:
        return np.zeros(shape, self.dtype)

    def uniform(self, shape: Shape, bound: float) -> Array:
        return ((self.rng.random(shape, np.float32) * 2 - 1) * bound).astype(self.dtype, copy=False)

    def normal(self, shape: Shape, deviation: float) -> Array:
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

    def __init__(self, dtype: np.dtype[Any], budget: float = math.inf) -> None:
        super().__init__(np.random.default_rng(), dtype)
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


class Weighted:
    """Something with named weights. The core reads a packed copy of them, which is dropped when they change."""

    weights: dict[str, Array]
    tables: frozenset[str] = frozenset()  # weights whose gradients come as (rows, values)
    _version = 0
    _derived: tuple[int, Any] = (-1, None)  # and the version that it was made from

    def weights_changed(self) -> None:
        """Call it once the new values are in place."""
        self._version += 1
        self._derived = (-1, None)

    def derived(self, make: Callable[[], T], serves: Callable[[T], bool] = lambda kept: True) -> T:
        """Something made from the weights, which is kept until they change.

        The version is read first: another thread may be changing the weights, and what is made meanwhile must not last.
        """
        version, (made_from, kept) = self._version, self._derived
        if made_from != version or not serves(kept):
            kept = make()
            self._derived = version, kept
        return cast(T, kept)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    @property
    def params(self) -> Mapping[str, Array]:
        """Live, read-only views of the weights."""
        return MappingProxyType({name: np.asarray(array.data.toreadonly()) for name, array in self.weights.items()})

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights."""
        return {name: array.copy() for name, array in self.weights.items()}

    def load_state_dict(self, state: Mapping[str, Any] | PathLike) -> None:
        """Replace all the weights, from a mapping or from a .safetensors, .npz or .json file.

        Names and shapes must match exactly, or nothing changes.
        """
        if isinstance(state, (str, os.PathLike)):
            state = read_weights(state)
        if isinstance(state, Mapping):
            state = self._own_names({name: _detached(value) for name, value in state.items()})
        arrays = matching_arrays(self.weights, state, "the state dict")
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise ValueError(f"the state dict's {name} holds values that are not finite in {array.dtype}")
        self.assign({name: array.copy() for name, array in arrays.items()})  # the source may be views of ourselves

    def _own_names(self, state: dict[str, Any]) -> dict[str, Any]:
        return state

    def assign(self, arrays: Mapping[str, Array]) -> None:
        weights = self.weights
        try:
            for name, array in arrays.items():
                weights[name][...] = array
        finally:
            self.weights_changed()


def _detached(value: Any) -> Any:
    """NumPy cannot read a PyTorch tensor that needs a gradient, is in bfloat16 or is on another device."""
    return value.detach().cpu().double() if hasattr(value, "detach") else value


def matching_arrays(weights: Mapping[str, Array], given: Any, what: str) -> dict[str, Array]:
    """`given`, as arrays with the names, order, shapes and type of `weights`."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must map names to arrays, got {type(given).__name__}")
    if given.keys() != weights.keys():
        missing, unused = [n for n in weights if n not in given], [n for n in given if n not in weights]
        raise ValueError(f"{what} does not match: missing {missing}, unexpected {unused}")
    arrays = {}
    for name, like in weights.items():
        array = arrays[name] = given[name]
        if type(array) is np.ndarray and (array.dtype, array.shape) == (like.dtype, like.shape) and array.flags.carray:
            continue  # as at every step of training, where the checks below would take longer than a small layer
        array = real_array(f"{what}'s {name}", array)
        if array.shape != like.shape:
            raise ValueError(f"{what}'s {name} must have shape {like.shape}, got {array.shape}")
        with np.errstate(over="ignore"):
            arrays[name] = np.require(array, like.dtype, ["C", "A"])
    return arrays
