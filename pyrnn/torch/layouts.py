"""Between PyTorch's layouts of a batch and the core's.

The core moves the rows, into recycled memory. A PyTorch operation would wake the OpenMP workers, which then spin on
the cores that ours need.
"""

import numpy as np

from pyrnn.native import Array, kernels_for
from pyrnn.nn.recurrent.forms import END_TO_END, readable


class Padded:
    """Sequences of one length: (T, B, features), or (B, T, features) if `batch_first`. They are read in place."""

    batch_sizes = None

    def __init__(self, shape: tuple[int, ...], batch_first: bool) -> None:
        batch, self.time = shape[:2] if batch_first else shape[1::-1]
        self.lengths, self.batch_first = np.full(batch, self.time, np.int64), batch_first

    def to_core(self, steps: Array) -> Array:
        return readable("input", steps if self.batch_first else steps.swapaxes(0, 1), steps.dtype)

    def from_core(self, steps: Array) -> Array:
        """Time-major in memory even if `batch_first`, as PyTorch's results are.

        Scripts call `view` on them, and a later dropout draws its mask in the order of memory.
        """
        batch, time, width = steps.shape
        if batch > 1 and time > 1:
            steps = _take(steps.reshape(-1, width), np.arange(batch * time).reshape(batch, time).T)
        steps = steps.reshape(time, batch, width)
        return steps.swapaxes(0, 1) if self.batch_first else steps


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
        return _take(steps, self._rows)

    def from_core(self, steps: Array) -> Array:
        return _take(steps, self._places)


def _take(table: Array, rows: Array) -> Array:
    ids = np.ascontiguousarray(rows, np.int32).reshape(-1, 1)
    return kernels_for(table.dtype).embed(np.ascontiguousarray(table), ids)
