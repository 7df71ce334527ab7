"""`mamba_ssm.Mamba` for a CPU: PyTorch holds the weights, and `pyrnn.nn.Mamba` computes with them."""

import math
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyrnn import checks, nn
from pyrnn.nn.initializers import Blank
from pyrnn.torch.openmp import clear_cores


class Mamba(torch.nn.Module):
    """Takes the arguments, the `state_dict` and the calls of `mamba_ssm.Mamba`. Half precisions compute in float32.

    Args:
        d_model: The features of a step.
        d_state: The numbers in each channel's state.
        d_conv: The steps that the convolution reads.
        expand: There are this times `d_model` channels.
        dt_rank: The rank of the projection to dt; by default `d_model` / 16.
        dt_min: The least of the first values of dt, which are drawn on a log scale.
        dt_max: The greatest.
        dt_init: Whether that projection's first weights are "random" or "constant".
        dt_scale: A factor on those.
        dt_init_floor: No first dt is below this.
        conv_bias: Whether the convolution has a bias.
        bias: Whether the projections in and out do.
        use_fast_path: Has no effect.
        layer_idx: This layer's key in the cache of `inference_params`.
        device: Of the weights, which must be on the CPU when it is called.
        dtype: Of the weights.

    Example:
        >>> import torch
        >>> pyrnn.torch.Mamba(d_model=16)(torch.ones(2, 5, 16)).shape
        torch.Size([2, 5, 16])
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: float = 2,
        dt_rank: int | str = "auto",
        dt_min: float = 0.001,
        dt_max: float = 0.1,
        dt_init: str = "random",
        dt_scale: float = 1.0,
        dt_init_floor: float = 1e-4,
        conv_bias: bool = True,
        bias: bool = False,
        use_fast_path: bool = True,
        layer_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.d_model, self.d_state, self.d_conv, self.expand = d_model, d_state, d_conv, expand
        self.d_inner = inner = int(expand * d_model)
        self.dt_rank = math.ceil(d_model / 16) if dt_rank == "auto" else checks.integer("dt_rank", dt_rank)
        self.use_fast_path, self.layer_idx = use_fast_path, layer_idx
        place = {"device": device, "dtype": dtype}
        self.in_proj = torch.nn.Linear(d_model, 2 * inner, bias, **place)
        self.conv1d = torch.nn.Conv1d(inner, inner, d_conv, padding=d_conv - 1, groups=inner, bias=conv_bias, **place)
        self.x_proj = torch.nn.Linear(inner, self.dt_rank + 2 * d_state, bias=False, **place)
        self.dt_proj = torch.nn.Linear(self.dt_rank, inner, **place)
        self._start_dt(dt_min, dt_max, dt_init, dt_scale, dt_init_floor)
        self.A_log = torch.nn.Parameter(torch.arange(1.0, d_state + 1, device=device).log().repeat(inner, 1))
        self.D = torch.nn.Parameter(torch.ones(inner, device=device))
        self.out_proj = torch.nn.Linear(inner, d_model, bias, **place)
        # Training scripts that were written for mamba_ssm look for these marks.
        self.dt_proj.bias._no_reinit = self.A_log._no_weight_decay = self.D._no_weight_decay = True

    def forward(self, hidden_states: Tensor, inference_params: Any = None) -> Tensor:
        """From (batch, time, d_model) to the same. With `inference_params`, it keeps its states in their cache."""
        if inference_params is None:
            return self._run(hidden_states, None, None)[0]
        cache = inference_params.key_value_memory_dict
        if checks.integer("layer_idx", self.layer_idx, 0) not in cache:
            cache[self.layer_idx] = self.allocate_inference_cache(len(hidden_states), 0)
        if inference_params.seqlen_offset == 0:
            for state in cache[self.layer_idx]:
                state.zero_()
        return self.step(hidden_states, *cache[self.layer_idx])[0]

    def step(self, hidden_states: Tensor, conv_state: Tensor, ssm_state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Go on from the states, and update them in place. Returns the outputs and the two states.

        Args:
            hidden_states: (batch, time, d_model).
            conv_state: (batch, channels, d_conv). No output needs its oldest step, which is left alone.
            ssm_state: (batch, channels, d_state).

        Example:
            >>> import torch
            >>> mamba = pyrnn.torch.Mamba(d_model=16)
            >>> y, conv_state, ssm_state = mamba.step(torch.ones(2, 1, 16), *mamba.allocate_inference_cache(2, 100))
        """
        views = conv_state[..., 1:].mT, ssm_state.mT
        y, *states = self._run(hidden_states, *(view.detach().clone() for view in views))
        for view, state in zip(views, states, strict=True):
            view.detach().copy_(state.detach().reshape(view.shape))
        return y, conv_state, ssm_state

    def allocate_inference_cache(
        self, batch_size: int, max_seqlen: int, dtype: Any = None, **_: Any
    ) -> tuple[Tensor, Tensor]:
        """The two states of `step`, as zeros. Their size does not depend on `max_seqlen`.

        Example:
            >>> [tuple(state.shape) for state in pyrnn.torch.Mamba(d_model=16).allocate_inference_cache(2, 100)]
            [(2, 32, 4), (2, 32, 16)]
        """
        zeros = self.out_proj.weight.new_zeros
        return zeros(batch_size, self.d_inner, self.d_conv, dtype=dtype), zeros(
            batch_size, self.d_inner, self.d_state, dtype=dtype
        )

    @torch.no_grad()
    def _start_dt(self, least: float, most: float, how: str, scale: float, floor: float) -> None:
        weight, bias, bound = self.dt_proj.weight, self.dt_proj.bias, scale / math.sqrt(self.dt_rank)
        if checks.choice("dt_init", how, ["random", "constant"]) == "random":
            weight.uniform_(-bound, bound)
        else:
            weight.fill_(bound)
        dt = least * (most / least) ** torch.rand(self.d_inner, device=bias.device)
        bias.copy_(dt.clamp(min=floor).expm1().log())  # which softplus turns back

    @torch.compiler.disable
    def _run(self, x: Tensor, *state: Tensor | None) -> tuple[Tensor, ...]:
        if x.dim() != 3 or x.shape[-1] != self.d_model:
            raise ValueError(f"hidden_states must have shape (batch, time, {self.d_model}), got {tuple(x.shape)}")
        if x.device.type != "cpu":
            raise ValueError(f"pyrnn.torch.Mamba runs on the CPU, but hidden_states is on {x.device}")
        dtype = torch.promote_types(x.dtype, torch.float32)
        with nn.seeded(Blank()):
            block = nn.Mamba(
                self.d_model,
                self.d_state,
                self.d_conv,
                self.expand,
                dt_rank=self.dt_rank,
                conv_bias=self.conv1d.bias is not None,
                bias=self.in_proj.bias is not None,
                precision=str(dtype).removeprefix("torch."),
            )
        weights = [attrgetter(name)(self).to(dtype) for name in block.named_parameters()]
        first = [part if part is None else part.to(dtype) for part in state]
        y, *last = _Recorded.apply(block, torch.is_grad_enabled(), first, x.to(dtype), *weights)
        return y.to(x.dtype), *last


class _Recorded(torch.autograd.Function):
    """The block is one node of PyTorch's graph, with a tape of its own inside."""

    @staticmethod
    def forward(ctx: Any, block: nn.Mamba, records: bool, first: list[Any], x: Tensor, *weights: Tensor) -> Any:
        wanted = [records and is_needed for is_needed in ctx.needs_input_grad[3:]]
        ctx.run = partial(_on_tape, block, first, wanted)
        # The tape rides on a saved tensor, so that autograd frees it with the rest of the graph's buffers.
        carrier = torch.empty(0, device="cpu")
        carrier.recording = _, _, (y, last) = ctx.run(x, *weights)
        ctx.save_for_backward(carrier, x, *weights)
        states = [torch.from_numpy(part.values) for part in last]
        ctx.mark_non_differentiable(*states)
        return torch.from_numpy(y.values.reshape(x.shape)), *states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        carrier, *given = ctx.saved_tensors
        # Hooks on saved tensors, such as checkpointing's, hand back another tensor, without the tape.
        tape, sources, (y, _last) = getattr(carrier, "recording", None) or ctx.run(*given)
        clear_cores(2 * len(y.values) * sum(weight.numel() for weight in given[1:]))
        found = tape.backward({y: _rows(dy, *y.values.shape)}, keep=sources[:1])
        gradients = [
            torch.from_numpy(np.ascontiguousarray(found[source])).reshape(like.shape) if source in found else None
            for source, like in zip(sources, given, strict=True)
        ]
        return None, None, None, *gradients


def _on_tape(block: nn.Mamba, first: list[Any], wanted: list[bool], x: Tensor, *weights: Tensor) -> tuple[Any, ...]:
    """The tape, the tensors that stand there for x and the weights, and the block's results."""
    batch, time, width = x.shape
    clear_cores(batch * time * sum(weight.numel() for weight in weights))
    steps, parameters = (
        nn.Tensor(_rows(x, batch * time, width), np.full(batch, time, np.int64)),
        block.named_parameters().values(),
    )
    for parameter, weight in zip(parameters, weights, strict=True):
        parameter.data = np.ascontiguousarray(weight.numpy(force=True))
    for source, is_wanted in zip([steps, *parameters], wanted, strict=True):
        source.tracked = is_wanted
    state = None if first[0] is None else [nn.Tensor(_rows(part, batch, part.shape[1:].numel())) for part in first]
    with nn.Tape() as tape:
        return tape, [steps, *parameters], block(steps, state)


def _rows(tensor: Tensor, count: int, width: int) -> Any:
    return np.ascontiguousarray(tensor.numpy(force=True)).reshape(count, width)
