"""What every reader of a trace starts from: the calls that a result needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from pyrnn import nn
from pyrnn.native import Array
from pyrnn.nn.tape import untaped
from pyrnn.nn.trace import Call, tracing

PUBLIC_NAMES = {
    "custom": "custom_op",
    "total": "nn.sum or nn.mean",
    "with_context": "nn.attend",
    "unmasked_steps": "a Keras mask",
}


class NotExportable(ValueError):
    """The network does something that a reader has no words for."""


def refuse(operation: str, target: str) -> NoReturn:
    raise NotExportable(f"{PUBLIC_NAMES.get(operation, operation)} cannot be exported to {target}")


def traced(function: Callable[..., Any], *inputs: Any) -> tuple[list[Call], Any]:
    """The calls that lead to the function's result, and that result."""
    calls: list[Call] = []
    with untaped(), tracing(calls), np.errstate(all="ignore"):  # the inputs are made up
        result = function(*inputs)
    needed, kept = set(tensors_in(result)), []
    for call in reversed(calls):
        if not needed.isdisjoint(tensors_in(call.result)):
            needed.update(tensors_in(list(call.arguments.values())))
            kept.append(call)
    return kept[::-1], result


def method_name(call: Call) -> str:
    """Such as "pool" for that function, "dense" for `Dense.forward`, and "mamba_scan" for `Mamba._scan`."""
    return call.name.removesuffix(".forward").replace(".", "").lower()


def flat(nested: Any) -> list[Any]:
    if type(nested) in (tuple, list):
        return [item for part in nested for item in flat(part)]
    return [nested]


def tensors_in(nested: Any) -> Iterator[nn.Tensor]:
    return (item for item in flat(nested) if isinstance(item, nn.Tensor))


def own_values(tensor: nn.Tensor, target: str) -> Array:
    """Those of a tensor that no call made, which must be the same for all samples."""
    if not tensor.shared:
        raise NotExportable(f"forward makes {tensor!r} from arrays of its own, which cannot be exported to {target}")
    return np.asarray(tensor.values[0])


def sliced_places(x: nn.Tensor, picked: slice) -> Array:
    """Where a slice of the last axis lies in a flat row."""
    return np.arange(x.width).reshape(x.shape)[..., picked].ravel()


def joined_places(parts: Sequence[nn.Tensor]) -> Array:
    """The order that turns flat rows, side by side, into their join along the last axis."""
    starts = np.cumsum([0, *(part.width for part in parts)])
    places = [
        start + np.arange(part.width).reshape(part.shape or 1) for start, part in zip(starts, parts, strict=False)
    ]
    return np.concatenate(places, axis=-1).ravel()
