"""Layers from PyTorch."""

from typing import Any

from pyrnn.interop.conversion import layer_from, refuse
from pyrnn.nn.recurrent import Layer
from pyrnn.optional import require


def from_torch(module: Any) -> Layer:
    """A layer with a copy of the weights of a `torch.nn.RNN`, `GRU` or `LSTM`, or of one of their cells.

    Args:
        module: It must have no `forward` of its own, and no forward hooks.

    Returns:
        An `RNN`, `GRU` or `LSTM`, which takes (batch, time, features) whatever the module's `batch_first`.

    Example:
        >>> import torch
        >>> y, h = pyrnn.from_torch(torch.nn.GRU(3, 8))(np.ones((2, 5, 3)))
        >>> y.shape, h.shape
        ((2, 5, 8), (1, 2, 8))
    """
    torch, drop_ins = require("torch"), require("pyrnn.torch")
    known = [getattr(torch.nn, name + end) for name in ("RNN", "GRU", "LSTM") for end in ("", "Cell")]
    kind = next((kind for kind in known if isinstance(module, kind)), None)
    if kind is None:
        parts = module.named_modules() if isinstance(module, torch.nn.Module) else ()
        inside = [name for name, part in parts if isinstance(part, tuple(known))]
        raise TypeError(
            f"from_torch takes a torch.nn.RNN, GRU or LSTM, or one of their cells, got {type(module)}"
            + (f"; pass one of its parts {inside}" if inside else "")
        )
    problems = []
    plain = kind.forward, getattr(drop_ins, kind.__name__, kind).forward
    if getattr(module.forward, "__func__", None) not in plain:
        problems.append("it has a forward of its own")
    if module._forward_pre_hooks or module._forward_hooks:
        problems.append("it has forward hooks, such as pruning's or weight_norm's; remove them first")

    cell = kind.__name__.removesuffix("Cell").lower()
    options = {"activation": module.nonlinearity} if cell == "rnn" else {}
    if isinstance(module, torch.nn.RNNBase):
        names = {name: name for name in module._flat_weights_names}
        options |= {"num_layers": module.num_layers, "dropout": module.dropout}
        options |= {"proj_size": module.proj_size} if cell == "lstm" else {}
    else:
        names = {f"{name}_l0": name for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 2 + 2 * module.bias]}
    tensors = {ours: getattr(module, theirs) for ours, theirs in names.items()}
    problems += [f"its weights are {t.dtype}" for t in tensors.values() if not t.is_floating_point()]
    problems += ["its weights are on the meta device" for t in tensors.values() if t.is_meta]
    refuse(f"this {type(module).__name__}", problems)
    arrays = {name: (t if t.dtype == torch.float64 else t.float()).numpy(force=True) for name, t in tensors.items()}
    return layer_from(cell, arrays, **options)
