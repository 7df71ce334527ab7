"""`torch.nn`'s recurrent modules with another `forward`. A call that does not suit the core goes to the original."""

import warnings
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence

from pyrnn.torch.layouts import Packed, Padded
from pyrnn.torch.stack import Layout, Stack


class _OnCore(nn.RNNBase):
    def forward(self, input: Any, hx: Any = None) -> Any:
        if isinstance(input, fx.Proxy):
            return self._as_graph_node(input, hx)
        if not (self._repays_packing(input) and _eager() and self._fits_core(input, hx)):
            return super().forward(input, hx)
        if isinstance(input, PackedSequence):
            hx = hx if hx is None else self.permute_hidden(hx, input.sorted_indices)
            y, final = self._run(Packed(input.batch_sizes.numpy()), input.data, hx)
            return PackedSequence(y, *input[1:]), self.permute_hidden(final, input.unsorted_indices)
        if input.dim() == 3:
            return self._run(Padded(input.shape, self.batch_first), input, hx)
        y, final = self._run(Padded((1, len(input)), True), input[None], _each(lambda part: part[:, None], hx))
        return y[0], _each(lambda part: part[:, 0], final)

    def __prepare_scriptable__(self) -> nn.RNNBase:
        """TorchScript cannot call the core, so it gets the original class around the same parameters."""
        kind = next((theirs for theirs, ours in _REPLACEMENTS.items() if type(self) is ours), None)
        if kind is None:
            raise TypeError(f"TorchScript would lose what the subclass {type(self).__name__} adds; use torch.jit.trace")
        original = object.__new__(kind)
        vars(original).update(vars(self))
        return original

    def _as_graph_node(self, input: Any, hx: Any) -> Any:
        """torch.fx keeps torch.nn's own modules whole, and traces into all others."""
        if type(self) not in _REPLACEMENTS.values() or self._forward_hooks or self._forward_pre_hooks:
            raise TypeError("torch.fx would run this module's subclass or hooks twice; trace first, then accelerate")
        return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input, hx), {})

    def _repays_packing(self, input: Any) -> bool:
        """Whether the call has enough steps to make up for packing the weights. benchmarks.accelerate checks this."""
        if isinstance(input, PackedSequence):
            steps = len(input.batch_sizes)
        elif len(shape := input.shape) not in (2, 3):
            return False
        elif self.mode == "LSTM" and input.dtype == torch.float32 and not self.proj_size and _has_onednn():
            return True  # PyTorch would pack them too
        else:
            steps = shape[-2 if self.batch_first else 0]
        return steps >= 4 and (steps >= 16 or 32 * steps >= max(self.input_size, self.hidden_size))

    def _fits_core(self, input: Any, hx: Any) -> bool:
        """Whether all is plain CPU data of the right shapes. If a shape is wrong, PyTorch will say so."""
        self._update_flat_weights()
        packed = isinstance(input, PackedSequence)
        x = input.data if packed else input
        state = [] if hx is None else hx if self.mode == "LSTM" and isinstance(hx, (tuple, list)) else [hx]
        if x.dtype not in (torch.float32, torch.float64) or not all(
            type(t) in (Tensor, nn.Parameter) and t.is_cpu and t.dtype == x.dtype and t.layout == torch.strided
            for t in (x, *state, *self._flat_weights)
        ):
            return False
        if x.shape[-1] != self.input_size or not x.numel():
            return False
        if packed:
            sizes = input.batch_sizes.tolist()
            if x.shape[:-1] != (sum(sizes),) or sizes != sorted(sizes, reverse=True):
                return False
        batch = sizes[:1] if packed else [x.shape[0 if self.batch_first else 1]] if x.dim() == 3 else []
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + (self.mode == "LSTM")]
        passes = self.num_layers * (1 + self.bidirectional)
        return hx is None or [part.shape for part in state] == [(passes, *batch, width) for width in widths]

    def _run(self, layout: Layout, x: Tensor, hx: Any) -> tuple[Tensor, Any]:
        state = hx if self.mode == "LSTM" and hx is not None else (hx, None)
        options = self.hidden_size, self.num_layers, bool(self.bidirectional), self.bias, self.proj_size
        stack = Stack(self.mode, self.input_size, *options)
        if self.training and self.dropout and self.num_layers > 1:
            y, h, c = self._run_with_dropout(stack, layout, x, state)
        else:
            y, h, c = stack(layout, x, *state, *self._flat_weights)
        return y, h if c is None else (h, c)

    def _run_with_dropout(self, stack: Stack, layout: Layout, x: Tensor, state: Any) -> tuple[Any, Any, Any]:
        """A layer at a time, with PyTorch's dropout on PyTorch's layout, so that a seed gives torch.nn's masks."""
        directions, count, finals = 1 + stack.bidirectional, len(self._flat_weights) // self.num_layers, []
        for i in range(self.num_layers):
            if i and isinstance(layout, Padded) and layout.batch_first:
                x = torch.dropout(x.transpose(0, 1), self.dropout, True).transpose(0, 1)
            elif i:
                x = torch.dropout(x, self.dropout, True)
            own = [part if part is None else part[i * directions : (i + 1) * directions] for part in state]
            layer = stack._replace(input_size=x.shape[-1], num_layers=1)
            x, *final = layer(layout, x, *own, *self._flat_weights[i * count : (i + 1) * count])
            finals.append(final)
        h, c = (None if parts[0] is None else torch.cat(parts) for parts in zip(*finals, strict=True))
        return x, h, c


class RNN(_OnCore, nn.RNN):
    """`torch.nn.RNN` on pyrnn's core, with the same arguments, weights and results.

    It takes (time, batch, input_size), or (batch, time, input_size) with `batch_first`, or a `PackedSequence`; and
    optionally a first state. It returns the outputs in the same form, and the last state `h`.

    Example:
        >>> import torch
        >>> y, h = pyrnn.torch.RNN(input_size=3, hidden_size=8)(torch.ones(20, 2, 3))
        >>> tuple(y.shape), tuple(h.shape)
        ((20, 2, 8), (1, 2, 8))
    """


class GRU(_OnCore, nn.GRU):
    """`torch.nn.GRU` on pyrnn's core, with the same arguments, weights and results.

    It takes (time, batch, input_size), or (batch, time, input_size) with `batch_first`, or a `PackedSequence`; and
    optionally a first state. It returns the outputs in the same form, and the last state `h`.

    Example:
        >>> import torch
        >>> y, h = pyrnn.torch.GRU(input_size=3, hidden_size=8)(torch.ones(20, 2, 3))
        >>> tuple(y.shape), tuple(h.shape)
        ((20, 2, 8), (1, 2, 8))
    """


class LSTM(_OnCore, nn.LSTM):
    """`torch.nn.LSTM` on pyrnn's core, with the same arguments, weights and results.

    It takes (time, batch, input_size), or (batch, time, input_size) with `batch_first`, or a `PackedSequence`; and
    optionally a first state. It returns the outputs in the same form, and the last state `(h, c)`.

    Example:
        >>> import torch
        >>> y, (h, c) = pyrnn.torch.LSTM(input_size=3, hidden_size=8)(torch.ones(20, 2, 3))
        >>> tuple(y.shape), tuple(h.shape)
        ((20, 2, 8), (1, 2, 8))
    """


_REPLACEMENTS = {nn.RNN: RNN, nn.GRU: GRU, nn.LSTM: LSTM}


def accelerate[ModuleT: nn.Module](module: ModuleT) -> ModuleT:
    """Moves every `torch.nn.RNN`, `GRU` and `LSTM` in `module` onto pyrnn's core, in place, and returns `module`.

    Only their class changes, so parameters, hooks, optimisers and other references to them stay valid.

    Args:
        module: Any `torch.nn.Module`. A subclass of a recurrent module is left as it is, with a warning.

    Example:
        >>> import torch
        >>> model = torch.nn.ModuleDict({"rnn": torch.nn.GRU(3, 8), "head": torch.nn.Linear(8, 2)})
        >>> type(pyrnn.torch.accelerate(model)["rnn"]) is pyrnn.torch.GRU
        True
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, got {type(module).__name__}")
    for name, part in module.named_modules():
        if type(part) in _REPLACEMENTS:
            part.__class__ = _REPLACEMENTS[type(part)]
        elif isinstance(part, nn.RNNBase) and not isinstance(part, _OnCore):
            warnings.warn(
                f"{name or 'the module'} stays on PyTorch, because {type(part).__name__} is a subclass; derive it from "
                "pyrnn.torch's class instead, or call accelerate before adding a parametrization",
                stacklevel=2,
            )
    if not any(isinstance(part, nn.RNNBase) for part in module.modules()):
        warnings.warn("nothing to accelerate: the module holds no RNN, GRU or LSTM, or is scripted", stacklevel=2)
    return module


def _has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def _eager() -> bool:
    """False while PyTorch traces, compiles, casts or transforms operations: it would not see the core's."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    )


def _each(function: Any, state: Any) -> Any:
    if state is None:
        return None
    return function(state) if isinstance(state, Tensor) else tuple(map(function, state))
