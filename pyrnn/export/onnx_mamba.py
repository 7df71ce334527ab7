"""ONNX nodes for Mamba's filter and its selective scan."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrnn import nn
from pyrnn.export.onnx_graph import Graph

if TYPE_CHECKING:
    from pyrnn.export.onnx_operations import Translation, Value


def channel_filter(translation: Translation, filters: Any, x: nn.Tensor, state: nn.Tensor) -> tuple[Value, Value]:
    op, (steps, last) = translation.graph.op, translation.after_earlier_steps(x, filters.kernel_size - 1, state)
    sums = op("Conv", op("Transpose", steps, perm=[0, 2, 1]), filters.weight.data, filters.taps()[-1], group=x.width)
    return translation.of(x)._replace(name=op("Transpose", _silu(translation.graph, sums), perm=[0, 2, 1])), last


def scan(
    translation: Translation, mamba: nn.Mamba, steps: tuple[nn.Tensor, ...], state: nn.Tensor
) -> tuple[Value, Value]:
    graph, op, rates = translation.graph, translation.graph.op, mamba.decay_rates()
    u, step, gate, b, c = map(translation.of, steps)

    def advance(body: Graph, h: str, dt: str, drive: str, b: str, c: str) -> list[str]:
        decayed = body.op("Mul", body.op("Exp", body.op("Mul", dt, rates)), h)
        h = body.op("Add", decayed, body.op("Mul", b, drive))
        return [body.op("ReduceSum", body.op("Mul", c, h), [1], keepdims=0), h]

    def real(name: str) -> str:
        """With dt and the drive at 0, padding leaves the state as it is."""
        return translation.padded_with(u._replace(name=name), np.float32(0))

    dt = op("Softplus", step.name)
    by_channel = [op("Unsqueeze", real(part), [2]) for part in (dt, op("Mul", dt, u.name))]
    by_state = [op("Unsqueeze", real(part.name), [3]) for part in (b, c)]
    first = translation.first_state(state, rates.size, u)
    sums, h = graph.recurrence(advance, [op("Reshape", first, [0, *rates.shape])], [*by_channel, *by_state])
    y = op("Mul", op("Add", sums, op("Mul", u.name, mamba.D.data)), _silu(graph, gate.name))
    return u._replace(name=y), translation.last_state(first, op("Flatten", h))


def _silu(graph: Graph, x: str) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", x))


TRANSLATIONS: dict[str, Callable[..., Any]] = {"ChannelFilter.forward": channel_filter, "Mamba._scan": scan}
