"""Convolution over time."""

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.dense import Linear
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features, steps_of
from pyrnn.nn.trace import operation


class Conv1d(Linear):
    """A convolution over each sequence's steps, from shape (inputs,) to (outputs,).

    Each sequence is padded with zeros of its own, so that T steps give ceil(T / stride). For an odd kernel that is
    PyTorch's `padding=dilation * (kernel_size // 2)`; an even one has its extra zero at the end.

    Args:
        inputs: The features of a step.
        outputs: The number of filters.
        kernel_size: How many steps a filter reads.
        stride: The steps from one output to the next.
        dilation: The steps from one that a filter reads to the next.
        causal: Puts all the padding in front, so that no output reads a later step. With stride 1 it then streams.
        bias: Whether each filter has a bias.
        precision: "float32", "float64", "bfloat16" or "int8".
        random_state: Seeds the first weights.

    Attributes:
        weight: (outputs, inputs, kernel_size).
        bias: (outputs,), or None.

    Example:
        >>> nn.Conv1d(3, 8, kernel_size=5, stride=2)(nn.sequences([np.ones((9, 3)), np.ones((2, 3))]))
        Tensor(2 sequences of 1 to 5 steps, shape (8,))
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: int,
        stride: int = 1,
        dilation: int = 1,
        causal: bool = False,
        *,
        bias: bool = True,
        precision: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.inputs, self.outputs = checks.integer("inputs", inputs), checks.integer("outputs", outputs)
        self.kernel_size = checks.integer("kernel_size", kernel_size)
        self.stride, self.dilation = checks.integer("stride", stride), checks.integer("dilation", dilation)
        self.causal = checks.flag("causal", causal)
        checks.integer("the steps that a filter spans", self.reach + 1)
        shape = self.outputs, self.inputs, self.kernel_size
        self._start(shape, self.inputs * self.kernel_size, bias, precision, random_state)

    @property
    def reach(self) -> int:
        """The steps from a filter's first tap to its last."""
        return self.dilation * (self.kernel_size - 1)

    @property
    def padding(self) -> int:
        """The zeros in front of a sequence."""
        return self.reach if self.causal else self.reach // 2

    @operation
    def forward(self, x: Tensor) -> Tensor:
        x = features(x, "Conv1d", self.inputs, self.weight.dtype)
        lengths, kernels = steps_of(x, "Conv1d"), kernels_for(x.dtype)
        if len(x.shape) > 1:
            raise NetworkError(
                f"Conv1d takes steps of shape ({self.inputs},), got {x.describe()}; use nn.flatten first"
            )
        output_lengths = lengths if self.stride == 1 else -(-lengths // self.stride)
        if (carried := carry.active.get()) is not None and (self.reach or self.stride > 1):
            table, taps = self._after_earlier_steps(x, lengths, carried)
        else:
            table = x.values
            taps = kernels.tapped_rows(
                lengths, output_lengths, self.kernel_size, self.stride, self.dilation, -self.padding
            )
        windows = Tensor(kernels.embed(table, taps).reshape(-1, self.kernel_size * self.inputs), output_lengths)

        def backward(d_windows: Array) -> tuple[Array]:
            return (kernels.embed_backward(taps, d_windows.reshape(-1, self.inputs), len(table))[: len(x.values)],)

        if tape := recording(x):
            tape.record(backward, (x,), windows)
        return self._multiply(windows, windows.values, (self.outputs,))

    def _after_earlier_steps(self, x: Tensor, lengths: Array, carried: carry.Carry) -> tuple[Array, Array]:
        """A table of x's steps and then the last ones before them, and the row of it that each tap reads."""
        if not self.causal or self.stride > 1:
            raise LookAheadError.of("a convolution that is centred or strided", "use causal=True and stride=1")
        key, kernels = carried.key(self, "steps"), kernels_for(x.dtype)
        earlier = carried.recall(key)
        earlier = np.zeros((len(x), self.reach * self.inputs), x.dtype) if earlier is None else earlier
        table = np.concatenate([x.values, earlier.reshape(-1, self.inputs)])
        rows = np.arange(len(table), dtype=np.int32)
        starts = np.repeat(np.cumsum(lengths) - lengths, self.reach)
        in_order = np.insert(rows[: len(x.values)], starts, rows[len(x.values) :])
        latest = np.cumsum(lengths + self.reach)[:, None] + np.arange(-self.reach, 0)
        carried.keep(key, table[in_order[latest]].reshape(earlier.shape))
        return table, in_order[
            kernels.tapped_rows(lengths + self.reach, lengths, self.kernel_size, 1, self.dilation, 0)
        ]

    def _matrix(self) -> Array:
        return kernels_for(self.weight.dtype).transpose_each(self.weight.data).reshape(self.outputs, -1)

    def _weight_gradient(self, d_matrix: Array) -> Array:
        return kernels_for(d_matrix.dtype).transpose_each(d_matrix.reshape(self.outputs, self.kernel_size, self.inputs))
