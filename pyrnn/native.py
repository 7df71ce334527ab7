"""The way into the compiled core, which is built once for each float type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrnn import _pyrnn_core as core

__all__ = ["FLOAT_TYPES", "Array", "core", "kernels_for", "split"]

Array = NDArray[Any]

# Each precision's type for weights, states and sums. The narrow ones differ only inside the core's products.
FLOAT_TYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype("float64" if name == "float64" else "float32") for name in core.Precision.__members__
}


def kernels_for(dtype: np.dtype[Any]) -> core.Kernels:
    return core.float32 if dtype.itemsize == 4 else core.float64


def split(rows: Array, lengths: Array) -> list[Array]:
    """Views of sequences that lie end to end, as the core holds them."""
    ends = np.cumsum(lengths).tolist()
    return [rows[end - length : end] for end, length in zip(ends, lengths.tolist(), strict=True)]
