"""Stacked layers on the core, as one node of PyTorch's autograd graph."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyrnn.native import Array, core, kernels_for
from pyrnn.torch.layouts import Packed, Padded
from pyrnn.torch.openmp import clear_cores

Layout = Padded | Packed
_RECORD = core.Dropout(0, 0, 0)  # asks for a tape; the modules leave dropout to PyTorch


class Stack(NamedTuple):
    """The sizes and options of some layers, in PyTorch's terms. `tensors` are x, h, c and the weights."""

    mode: str
    input_size: int
    hidden_size: int
    num_layers: int
    bidirectional: bool
    bias: bool
    proj_size: int

    def __call__(self, layout: Layout, x: Tensor, *rest: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """Returns y and the final h and c."""
        tensors = x, *rest
        if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
            # PyTorch keeps a copy of batch-first input, so scripts may go on to change it in place: x += rnn(x)[0].
            copied = isinstance(layout, Padded) and layout.batch_first
            return _Recorded.apply(self, layout, x.clone() if copied else x, *rest)
        return self.on_core(layout, tensors, record=False)[:3]

    def on_core(self, layout: Layout, tensors: Any, record: bool) -> tuple[Tensor, Tensor, Tensor | None, core.Tape]:
        x, (h, c, *weights) = tensors[0].numpy(force=True), map(_contiguous, tensors[1:])
        clear_cores(x.size // self.input_size * sum(w.size for w in weights))
        # Packed at every call, because an edit through `.data` or NumPy leaves no trace on a parameter.
        pack = kernels_for(x.dtype).Pack(_architecture(self, x.dtype), tuple(weights), record)
        y, h, c, tape = pack.run(
            layout.to_core(x),
            layout.lengths,
            h,
            c,
            layout.time,
            ids=None,
            outputs=True,
            dropout=_RECORD if record else None,
        )
        return _tensor(layout.from_core(y)), _tensor(h), _tensor(c), tape

    def on_pytorch(self, layout: Layout, tensors: Any) -> tuple[Tensor, ...]:
        x, h, c, *weights = tensors
        if h is None:
            rows = self.num_layers * (1 + self.bidirectional), len(layout.lengths)
            h, c = x.new_zeros(*rows, self.proj_size or self.hidden_size), x.new_zeros(*rows, self.hidden_size)
        shared = (h, c) if self.mode == "LSTM" else h, weights, self.bias, self.num_layers, 0.0, True
        function = getattr(torch, self.mode.lower())
        if isinstance(layout, Packed):
            return function(x, torch.from_numpy(layout.batch_sizes), *shared, self.bidirectional)
        return function(x, *shared, self.bidirectional, layout.batch_first)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stack: Stack, layout: Layout, *tensors: Tensor | None) -> tuple[Tensor | None, ...]:
        # The tape rides on a saved tensor, so that autograd frees it with the rest of the graph's buffers.
        carrier = torch.empty(0, device="cpu")
        y, h, c, carrier.tape = stack.on_core(layout, tensors, record=True)
        ctx.stack, ctx.layout = stack, layout
        ctx.save_for_backward(carrier, *tensors)
        ctx.set_materialize_grads(False)
        return y, h, c

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        carrier, *tensors = ctx.saved_tensors
        stack, layout, wanted = ctx.stack, ctx.layout, ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or not all(d is None or torch._C._has_storage(d) for d in given):
            return None, None, *_pytorch_gradients(stack, layout, tensors, wanted, given)
        # Hooks on saved tensors, such as checkpointing's, hand back another tensor, without the tape.
        tape = getattr(carrier, "tape", None) or stack.on_core(layout, tensors, record=True)[3]
        clear_cores(2 * int(layout.lengths.sum()) * sum(w.numel() for w in tensors[3:]))
        dy = None if given[0] is None else layout.to_core(given[0].numpy(force=True))
        d_weights, dx, dh, dc = tape.backward(
            dy, _contiguous(given[1]), _contiguous(given[2]), layout.time, dx=wanted[0], dstate=any(wanted[1:3])
        )
        gradients = layout.from_core(dx) if wanted[0] else None, dh, dc, *d_weights
        return None, None, *(_tensor(d) if want else None for d, want in zip(gradients, wanted, strict=True))


def _pytorch_gradients(stack: Stack, layout: Layout, tensors: Any, wanted: Any, given: Any) -> list[Tensor | None]:
    """Runs the layers again on PyTorch's code, for gradients that are batched or will be differentiated in turn."""
    with torch.enable_grad():
        # Fresh views keep the paths apart when one tensor is given twice, or was computed from another.
        tensors = [t if t is None else t.view_as(t) for t in tensors]
        pairs = [pair for pair in zip(stack.on_pytorch(layout, tensors), given, strict=False) if pair[1] is not None]
    if not pairs:
        return [None] * len(wanted)
    outputs, seeds = zip(*pairs, strict=True)
    sources = [t for t, want in zip(tensors, wanted, strict=True) if want]
    found = iter(torch.autograd.grad(outputs, sources, seeds, create_graph=torch.is_grad_enabled(), allow_unused=True))
    return [next(found) if want else None for want in wanted]


@lru_cache(maxsize=256)
def _architecture(stack: Stack, dtype: np.dtype[Any]) -> core.Architecture:
    cell, _, activation = stack.mode.lower().partition("_")
    return core.Architecture(
        core.Cell[cell],
        stack.input_size,
        stack.hidden_size,
        stack.num_layers,
        core.Directions["both" if stack.bidirectional else "forward"],
        stack.bias,
        core.Precision[dtype.name],
        activation=core.Activation[activation or "tanh"],
        projection=stack.proj_size,
    )


def _contiguous(tensor: Tensor | None) -> Any:
    return None if tensor is None else np.ascontiguousarray(tensor.numpy(force=True))


def _tensor(array: Array | None) -> Any:
    return None if array is None else torch.from_numpy(array)
