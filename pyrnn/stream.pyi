from typing import Any

import numpy as np

from pyrnn.native import Array, core

class Stream:
    """Steps a layer as its input arrives. Any chunking gives the bits of a whole-sequence call.

    A layer's `stream` method makes one. It keeps the weights that it was made with. With a `batch_size`, arrays have a
    first axis of that many sequences. Use each stream on one thread at a time.

    Example:
        >>> pyrnn.GRU(3, 8).stream(batch_size=2).step(np.ones((2, 3))).shape
        (2, 8)
    """

    input_size: int
    output_size: int
    batch_size: int | None
    dtype: np.dtype[Any]
    def __init__(self, pack: core.Pack, batch_size: int | None = None) -> None: ...
    def step(self, x: Any, out: Array | None = None) -> Array:
        """Takes one step, and returns its output, of shape (output_size,).

        Args:
            x: (input_size,).
            out: An array to write the output to. With it, and an `x` of the stream's own type, nothing is allocated.

        Example:
            >>> out = np.empty(8, np.float32)
            >>> pyrnn.GRU(3, 8).stream().step(np.ones(3, np.float32), out=out) is out
            True
        """
    def run(self, block: Any, out: Array | None = None) -> Array:
        """Takes several steps, and returns their outputs, of shape (steps, output_size).

        Args:
            block: (steps, input_size).
            out: An array to write the outputs to.

        Example:
            >>> pyrnn.GRU(3, 8).stream().run(np.ones((5, 3))).shape
            (5, 8)
        """
    def reset(self, rows: Any = None) -> None:
        """Zeroes the state.

        Args:
            rows: The sequences to start afresh: an index, a list of them, or a mask. By default all.

        Example:
            >>> stream = pyrnn.GRU(3, 8).stream(batch_size=2)
            >>> y = stream.step(np.ones((2, 3)))
            >>> stream.reset(0)
            >>> stream.state[0].any(axis=1).tolist()
            [False, True]
        """
    @property
    def state(self) -> Any:
        """A copy of `h`, or of `(h, c)`, in the form that the layer takes and gives. Assign to it to restore one."""
    @state.setter
    def state(self, state: Any) -> None: ...
    def copy(self) -> Stream:
        """Another stream over the same weights, in the same state.

        Example:
            >>> stream = pyrnn.GRU(3, 8).stream()
            >>> np.array_equal(stream.copy().step(np.ones(3)), stream.step(np.ones(3)))
            True
        """
