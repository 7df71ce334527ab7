"""Between PyTorch's layouts of a batch and the core's.

NumPy does the moving: a PyTorch operation would wake the OpenMP workers, which then spin on the cores that ours need.
"""

from __future__ import annotations

import numpy as np

from pyrnn.layers.forms import END_TO_END, readable
from pyrnn.native import Array


class Padded:
    """Sequences of one length: (T, B, features), or (B, T, features) if `batch_first`. They are read in place."""

    batch_sizes = None

    def __init__(self, shape: tuple[int, ...], batch_first: bool) -> None:
        batch, self.time = shape[:2] if batch_first else shape[1::-1]
        self.lengths, self.batch_first = np.full(batch, self.time, np.int64), batch_first

    def to_core(self, steps: Array) -> Array:
        return readable("input", steps if self.batch_first else steps.swapaxes(0, 1), steps.dtype)

    def from_core(self, steps: Array) -> Array:
        # PyTorch's time-major output is contiguous, and scripts call `view` on it.
        return steps if self.batch_first else np.ascontiguousarray(steps.swapaxes(0, 1))


class Packed:
    """A PackedSequence's data, which lies step by step. The core's lies sequence by sequence."""

    time = END_TO_END

    def __init__(self, batch_sizes: Array) -> None:
        self.batch_sizes = batch_sizes
        live = np.arange(batch_sizes[0])[:, None] < batch_sizes
        self.lengths = live.sum(axis=1, dtype=np.int64)
        sequence, step = live.nonzero()
        self._rows = (batch_sizes.cumsum() - batch_sizes)[step] + sequence
        self._places = np.empty_like(self._rows)
        self._places[self._rows] = np.arange(len(self._rows))

    def to_core(self, steps: Array) -> Array:
        return steps.take(self._rows, axis=0)

    def from_core(self, steps: Array) -> Array:
        return steps.take(self._places, axis=0)
