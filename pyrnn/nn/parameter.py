"""Weights, and the core's packed copies of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array
from pyrnn.nn._batch_loops import mark_changed
from pyrnn.nn.tensors import FLOATS, Tensor


class Parameter(Tensor):
    """Weights that a module trains. In arithmetic they act as a tensor that is the same for all samples.

    Args:
        array: The first values, which are copied.
        decays: Whether an optimiser's weight decay applies.

    Example:
        >>> class Scale(nn.Module):
        ...     def __init__(self, width):
        ...         self.gain = nn.Parameter(np.ones(width, "float32"), decays=False)
        ...
        ...     def forward(self, x):
        ...         return x * self.gain
        >>> list(Scale(3).state_dict())
        ['gain']
    """

    tracked = True  # until it is frozen
    version: int  # differs from all earlier ones once the weights have changed
    by_rows = False  # an optimiser updates only the rows that were used

    def __init__(self, array: Any, *, decays: bool = True) -> None:
        given = checks.real_array("a parameter", array)
        self.data: Array = np.array(given, given.dtype if given.dtype in FLOATS else FLOATS[0], order="C")
        self.lengths, self.shape, self.shared, self.decays = None, self.data.shape, True, decays
        self.changed()

    @property
    def values(self) -> Array:  # type: ignore[override]
        return self.data.reshape(1, -1).copy()  # a tensor's values never change, but the weights do

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def changed(self) -> None:
        """Call it once new values are in place."""
        mark_changed((self,))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.changed()  # another process's version could come up again in this one, and keep a stale pack in use

    def convert(self, dtype: np.dtype[Any]) -> None:
        if dtype != self.dtype:
            self.data = self.data.astype(dtype)
            self.changed()


class PackCache[PackT]:
    """Keeps what was made from some weights until they change. A copy or a pickle starts empty."""

    def __init__(self) -> None:
        self._kept: tuple[Any, bool, Any] = (None, False, None)

    def get(self, versions: object, trainable: bool, make: Callable[[bool], PackT]) -> PackT:
        """The versions are read before the weights, so what is made while another thread changes them does not last."""
        made_from, can_train, pack = self._kept
        if made_from != versions or (trainable and not can_train):
            pack = make(trainable)
            self._kept = versions, trainable, pack
        return pack

    def __reduce__(self) -> Any:
        return PackCache, ()
