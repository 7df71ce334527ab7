"""The way into the compiled core, which is built once for each float type."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrnn import _pyrnn_core as core

__all__ = ["FLOAT_TYPES", "Array", "core", "kernels_for"]

Array = NDArray[Any]

FLOAT_TYPES: dict[str, np.dtype[Any]] = {"float32": np.dtype("float32"), "float64": np.dtype("float64")}


def kernels_for(dtype: np.dtype[Any]) -> core.Kernels:
    return core.float32 if dtype.itemsize == 4 else core.float64
