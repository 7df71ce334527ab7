"""The short convolution in front of a Mamba's scan, or a minGRU."""

from typing import Any

import numpy as np

from pyrnn.native import FLOAT_TYPES, Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import PackCache, Parameter
from pyrnn.nn.states import ZEROS, recalled, states_so_far
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, steps_of
from pyrnn.nn.trace import operation


class ChannelFilter(Module):
    """A causal convolution of each channel by itself, and then silu. Its state is the last `kernel_size - 1` steps."""

    def __init__(self, channels: int, kernel_size: int, bias: bool, precision: str, random_state: Any = None) -> None:
        self.channels, self.kernel_size = channels, kernel_size
        start = initializer_for(random_state, FLOAT_TYPES[precision])
        self.weight = Parameter(start.uniform((channels, 1, kernel_size), kernel_size**-0.5))
        self.bias = Parameter(start.zeros((channels,))) if bias else None
        self._taps: PackCache[Array] = PackCache()

    @property
    def state_size(self) -> int:
        return (self.kernel_size - 1) * self.channels

    def taps(self) -> Array:
        """(kernel_size + 1, channels): a row for each step that it reads, and then the bias."""
        bias = np.zeros(self.channels, self.weight.dtype) if self.bias is None else self.bias.data
        versions = self.weight.version, self.bias is not None and self.bias.version
        return self._taps.get(
            versions, False, lambda _: np.ascontiguousarray(np.vstack([self.weight.data[:, 0].T, bias]))
        )

    @operation
    def forward(self, x: Tensor, state: Tensor = ZEROS) -> tuple[Tensor, Tensor]:
        lengths, kernels = steps_of(x, "Mamba"), kernels_for(x.dtype)
        if (carried := carry.active.get()) is not None:
            key = carried.key(self, "steps")
            state = recalled(carried, key, state)
        earlier = np.zeros((len(x), self.state_size), x.dtype) if state is ZEROS else state.values
        operands = x.values, lengths, self.taps(), earlier
        steps, latest = kernels.filter_channels(*operands)
        y, last = Tensor(steps, lengths), Tensor(latest)

        def backward(dy: Array | None, d_last: Array | None) -> tuple[Array, ...]:
            dy = np.zeros_like(steps) if dy is None else dy
            dx, d_state, d_taps = kernels.filter_channels_backward(*operands, dy, d_last)
            return dx, d_state, np.ascontiguousarray(d_taps[:-1].T)[:, None], d_taps[-1]

        sources = (x, state, self.weight) if self.bias is None else (x, state, self.weight, self.bias)
        if tape := recording(*sources):
            tape.record(backward, sources, y, last)
        if carried is not None:
            carried.keep(key, latest)
            (last,) = states_so_far([last], None, lengths)
        return y, last
