"""The Mamba block."""

import math
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.channel_filter import ChannelFilter
from pyrnn.nn.dense import Dense
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import PackCache, Parameter
from pyrnn.nn.shaping import split
from pyrnn.nn.states import ZEROS, recalled, state_rows, states_so_far
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features, steps_of
from pyrnn.nn.trace import operation

SHORTEST_DT, LONGEST_DT = 1e-3, 1e-1  # at the start, so that the channels remember from ten steps to a thousand


class Mamba(Module):
    """The selective state-space block of Gu and Dao (2023), with the weights and names of `mamba_ssm.Mamba`::

        v, gate = in_proj(x)
        u = silu(conv1d(v))
        step, B, C = x_proj(u)
        dt = softplus(dt_proj(step))
        h' = exp(-dt * exp(A_log)) * h + dt * B * u
        y = out_proj((sum of C * h' + D * u) * silu(gate))

    It takes sequences of shape (d_model,), and a first state if there is one, and gives `(y, state)`. A state is a pair
    of tensors with a row for each sample: the last `d_conv - 1` steps of v, and h as `d_state` runs of all channels.
    The backward pass finds h again, so training never holds it for every step.

    Args:
        d_model: The features of a step, in and out.
        d_state: The numbers in h for each channel.
        d_conv: The steps that the convolution reads.
        expand: There are this times `d_model` channels.
        dt_rank: The size of `step`; by default `d_model` / 16.
        conv_bias: Whether the convolution has a bias.
        bias: Whether `in_proj` and `out_proj` do.
        precision: "float32", "float64", or for the products "bfloat16" or "int8".
        random_state: Seeds the first weights.

    Example:
        >>> y, state = nn.Mamba(8)(nn.sequences([np.ones((5, 8)), np.ones((2, 8))]))
        >>> y
        Tensor(2 sequences of 2 to 5 steps, shape (8,))
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: float = 2,
        *,
        dt_rank: int | str = "auto",
        conv_bias: bool = True,
        bias: bool = False,
        precision: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.d_model, self.d_state = checks.integer("d_model", d_model), checks.integer("d_state", d_state)
        self.d_conv, self.expand = checks.integer("d_conv", d_conv), expand
        self.d_inner = inner = checks.integer("expand * d_model", int(checks.number("expand", expand) * self.d_model))
        self._rank = math.ceil(self.d_model / 16) if dt_rank == "auto" else checks.integer("dt_rank", dt_rank)
        start = initializer_for(random_state, FLOAT_TYPES[checks.choice("precision", precision, FLOAT_TYPES)])
        start.expect(inner * (3 * self.d_model + 3 * self.d_state + 2 * self._rank + self.d_conv))
        shared: dict[str, Any] = {"precision": precision, "random_state": start}

        self.A_log = Parameter(start.zeros((inner, self.d_state)), decays=False)
        self.A_log.data[:] = np.log(np.arange(1, self.d_state + 1), dtype=np.float32)
        self.D = Parameter(start.zeros((inner,)) + 1, decays=False)
        self.in_proj = Dense(self.d_model, 2 * inner, bias, **shared)
        self.conv1d = ChannelFilter(inner, self.d_conv, checks.flag("conv_bias", conv_bias), **shared)
        self.x_proj = Dense(inner, self._rank + 2 * self.d_state, bias=False, **shared)
        self.dt_proj = Dense(self._rank, inner, **shared)
        dt = np.geomspace(SHORTEST_DT, LONGEST_DT, inner)
        self.dt_proj.bias = Parameter(np.log(np.expm1(dt)).astype(np.float32).astype(start.dtype), decays=False)
        self.out_proj = Dense(inner, self.d_model, bias, **shared)
        self._rates: PackCache[Array] = PackCache()

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        x = features(x, "Mamba", self.d_model, self.D.dtype)
        steps_of(x, "Mamba")
        if len(x.shape) > 1:
            raise NetworkError(
                f"Mamba takes steps of shape ({self.d_model},), got {x.describe()}; use nn.flatten first"
            )
        earlier, h = (ZEROS, ZEROS) if state is None else self._first_state(state, len(x))
        v, gate = split(self.in_proj(x), [self.d_inner] * 2)
        u, earlier = self.conv1d(v, earlier)
        step, b, c = split(self.x_proj(u), [self._rank, self.d_state, self.d_state])
        y, h = self._scan((u, self.dt_proj(step), gate, b, c), h)
        return self.out_proj(y), (earlier, h)

    def decay_rates(self) -> Array:
        """-exp(A_log), as (d_state, channels)."""
        return self._rates.get(self.A_log.version, False, lambda _: np.ascontiguousarray(-np.exp(self.A_log.data.T)))

    @operation
    def _scan(self, steps: tuple[Tensor, ...], state: Tensor) -> tuple[Tensor, Tensor]:
        """`steps` is u, dt before its softplus, the gate, B and C."""
        lengths, kernels, rates = steps_of(steps[0], "Mamba"), kernels_for(self.D.dtype), self.decay_rates()
        if (carried := carry.active.get()) is not None:
            key = carried.key(self, "h")
            state = recalled(carried, key, state)
        first = None if state is ZEROS else state.values
        operands = tuple([part.values for part in steps]), lengths, rates, self.D.data.copy(), first
        outputs, latest = kernels.selective_scan(*operands)
        y, last = Tensor(outputs, lengths), Tensor(latest)

        def backward(dy: Array | None, d_last: Array | None) -> tuple[Array, ...]:
            dy = np.zeros_like(outputs) if dy is None else dy
            *d_sources, d_rates, d_skip = kernels.selective_scan_backward(*operands, dy, d_last)
            return *d_sources, np.ascontiguousarray((d_rates * rates).T), d_skip

        sources = *steps, state, self.A_log, self.D
        if tape := recording(*sources):
            tape.record(backward, sources, y, last)
        if carried is not None:
            carried.keep(key, latest)
            (last,) = states_so_far([last], None, lengths)
        return y, last

    def _first_state(self, state: Any, samples: int) -> list[Tensor]:
        if not isinstance(state, (tuple, list)) or len(state) != 2:
            raise NetworkError(f"the state of Mamba is a pair of tensors, got {type(state).__name__}")
        sizes, fix = (self.conv1d.state_size, self.d_state * self.d_inner), "; pass one that this block has returned"
        return [
            state_rows(part, "Mamba", samples, size, self.D.dtype, fix) for part, size in zip(state, sizes, strict=True)
        ]
