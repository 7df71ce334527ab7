"""From the calls of a trace to a program's instructions, for all that a stream can do one step at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyrnn import nn
from pyrnn.export.calls import flat, joined_places, method_name, own_values, refuse, sliced_places
from pyrnn.export.program import Program, Slot, constant, scratch, state
from pyrnn.native import Array, core
from pyrnn.nn.images import image_shape
from pyrnn.nn.states import ZEROS
from pyrnn.nn.tensors import operand
from pyrnn.nn.trace import Call


class Lowering:
    """A method for each operation, named as the operation is. It takes the same arguments, and gives slots.

    A subclass says how to run what reads across steps: `taps`, `one_pass`, and any that look ahead.
    """

    target: str  # for errors

    def __init__(self) -> None:
        self.program = Program()
        self.slots: dict[nn.Tensor, Slot | None] = {}
        self.ids: dict[nn.Tensor, tuple[range, int]] = {}  # the raw columns that hold them, and their stride
        self.add = self.program.add

    def lower(self, calls: list[Call]) -> None:
        for call in calls:
            method = getattr(self, f"_{method_name(call)}", None) or refuse(call.name, self.target)
            self.slots |= zip(flat(call.result), flat(method(*call.arguments.values())), strict=True)

    def of(self, tensor: nn.Tensor) -> Slot:
        if tensor not in self.slots:
            self.slots[tensor] = constant(own_values(tensor, self.target))
        return self.slots[tensor] or refuse("the last state of a Mamba", self.target)

    def new(self, width: int, *sources: Slot) -> Slot:
        """With a row for each step if any of the sources has one."""
        return scratch(width, max((source.stride for source in sources), default=0))

    def mapped(self, instruction: str, x: Slot, *more: Any) -> Slot:
        return self.add(instruction, self.new(x.width, x), x, *more)

    def take(self, x: Slot, places: Array) -> Slot:
        """A place of -1 gives a zero."""
        places = np.ravel(places)
        if len(places) and places[0] >= 0 and (np.diff(places) == 1).all():
            return x.part(int(places[0]), len(places))
        return self.add("take", self.new(len(places), x), x, places.astype(np.int32))

    def joined(self, parts: Sequence[Slot]) -> Slot:
        parts = [part for part in parts if part.width]
        if len(parts) == 1:
            return parts[0]
        y, start = self.new(sum(part.width for part in parts), *parts), 0
        for part in parts:
            self.add("copy", y.part(start, part.width), part)
            start += part.width
        return y

    def multiplied(self, module: Any, x: Slot) -> Slot:
        """By a `Linear` module's matrix, once for each run of x that is as long as its rows."""
        outputs, depth = len(module.weight.data), module.weight.data[0].size
        return self.add("dense", self.new(x.width // depth * outputs, x), x, module)

    def largest(self, x: Slot, places: Array) -> Slot:
        """Over the last axis of the places."""
        return self.add("maximum", self.new(places[..., 0].size, x), self.take(x, places))

    def taps(
        self, x: Slot, count: int, dilation: int = 1, stride: int = 1, ahead: int = 0, repeats_first: bool = False
    ) -> Slot:
        """For every `stride`-th step, `count` steps side by side, of which the last is `ahead` of that one."""
        raise NotImplementedError

    def one_pass(self, layer: Any, index: int, direction: int, x: Slot, y: Slot, states: list[Slot]) -> None:
        raise NotImplementedError

    def _cast(self, x: nn.Tensor, _: Any) -> Slot:
        return self.of(x)

    _reshape = _cast

    def _apply(self, function: core.Function, x: nn.Tensor) -> Slot:
        return self.mapped("apply", self.of(x), function)

    def _softmax_of_rows(self, x: nn.Tensor) -> Slot:
        return self.mapped("softmax", self.of(x), x.width // x.shape[-1] if x.shape else 1)

    def _combine(self, operator: core.Operator, left: Any, right: Any) -> Slot:
        beside = left if isinstance(left, nn.Tensor) else right
        a, b = self.of(operand(left, beside)), self.of(operand(right, beside))
        return self.add("combine", self.new(max(a.width, b.width), a, b), a, b, operator)

    def _columns(self, x: nn.Tensor, picked: slice) -> Slot:
        return self.take(self.of(x), sliced_places(x, picked))

    def _split(self, x: nn.Tensor, widths: Sequence[int]) -> list[Slot]:
        return [self.of(x).part(sum(widths[:i]), width) for i, width in enumerate(widths)]

    def _concat(self, parts: Sequence[nn.Tensor]) -> Slot:
        return self.take(self.joined([self.of(part) for part in parts]), joined_places(parts))

    def _pool(self, x: nn.Tensor, how: str) -> Slot:
        steps = self.of(x)
        if how == "last":
            return self.add("copy", scratch(steps.width), steps)
        return self.add("pool", state(steps.width), steps, core.Pooling[how])

    def _dense(self, dense: nn.Dense, x: nn.Tensor) -> Slot:
        y = self.multiplied(dense, self.of(x))
        return self.add("apply", y, y, core.Function.tanh) if dense.tanh else y

    def _embedding(self, embedding: nn.Embedding, ids: nn.Tensor) -> Slot:
        columns, stride = self.ids.get(ids) or refuse("an Embedding of ids that forward makes", self.target)
        y = scratch(embedding.width, stride)
        return self.add("embed", y, embedding.weight.data, columns.start, len(columns), float(embedding.balanced))

    def _layernorm(self, norm: nn.LayerNorm, x: nn.Tensor) -> Slot:
        return self.mapped("normalize", self.of(x), constant(norm.weight.data), constant(norm.bias.data), norm.epsilon)

    def _conv1d(self, conv: nn.Conv1d, x: nn.Tensor) -> Slot:
        taps = self.taps(self.of(x), conv.kernel_size, conv.dilation, conv.stride, ahead=conv.reach - conv.padding)
        return self.multiplied(conv, taps)

    def _frameconvolution(self, conv: Any, x: nn.Tensor) -> Slot:
        (frames, bands), stride = conv.kernel, conv.stride
        taps = self.taps(self.of(x), frames, stride=stride.frames, ahead=frames - 1 + conv.first_frame)
        places = np.arange(taps.width).reshape(frames, conv.bands, conv.inputs)
        padded = np.pad(places, [(0, 0), (bands // 2, bands // 2), (0, 0)], constant_values=-1)
        patches = sliding_window_view(padded, bands, axis=1)[:, :: stride.bands].transpose(1, 0, 3, 2)
        return self.mapped("apply", self.multiplied(conv, self.take(taps, patches)), core.Function.relu)

    def _conv2d(self, conv: nn.Conv2d, x: nn.Tensor) -> Slot:
        side, places = conv.kernel_size, np.arange(x.width).reshape(image_shape(x, "Conv2d"))
        padded = np.pad(places, [((side - 1) // 2, side // 2)] * 2 + [(0, 0)], constant_values=-1)
        patches = sliding_window_view(padded, (side, side), axis=(0, 1)).transpose(0, 1, 3, 4, 2)
        return self.multiplied(conv, self.take(self.of(x), patches))

    def _max_pool2d(self, x: nn.Tensor, side: int) -> Slot:
        places = np.arange(x.width).reshape(image_shape(x, "max_pool2d"))
        squares = sliding_window_view(places, (side, side), axis=(0, 1))[::side, ::side]
        return self.largest(self.of(x), squares.reshape(-1, side * side))

    def _max_over_places(self, x: nn.Tensor, channels: int) -> Slot:
        return self.largest(self.of(x), np.arange(x.width).reshape(-1, channels).T)

    def _with_changes(self, frames: nn.Tensor, channels: int) -> Slot:
        now = self.of(frames)
        before = self.taps(now, 2, repeats_first=True).part(0, now.width)
        changes = self.mapped("combine", now, before, core.Operator.subtract)
        return self.take(self.joined([now, changes]), np.arange(2 * now.width).reshape(2, -1, channels).swapaxes(0, 1))

    def _channelfilter(self, filters: Any, x: nn.Tensor, first: nn.Tensor) -> tuple[Slot, None]:
        if first is not ZEROS:
            refuse("a Mamba with a first state", self.target)
        taps = self.taps(self.of(x), filters.kernel_size)
        return self.add("filter", self.new(x.width, taps), taps, constant(filters.taps())), None

    def _mamba_scan(self, mamba: nn.Mamba, steps: Sequence[nn.Tensor], first: nn.Tensor) -> tuple[Slot, None]:
        parts, rates = [self.of(part) for part in steps], constant(mamba.decay_rates())
        y = self.new(parts[0].width, *parts)
        return self.add("scan", y, parts, state(rates.width), rates, constant(mamba.D.data)), None

    def _recur(self, layer: Any, x: nn.Tensor, first: Any, outputs: bool) -> tuple[Slot, list[Slot]]:
        sizes, y = layer.state_sizes, self.of(x)
        firsts = [] if first is None else [self.of(part) for part in flat(first)]
        lasts = [scratch(layer.num_layers * layer.directions * size) for size in sizes]
        for index in range(layer.num_layers):
            below, y = y, self.new(layer.output_size, y)
            for direction in range(layer.directions):
                place, states = index * layer.directions + direction, [state(size) for size in sizes]
                for own, given in zip(states, firsts, strict=False):
                    self.add("begin", own, given.part(place * own.width, own.width))
                self.one_pass(layer, index, direction, below, y.part(direction * sizes[0], sizes[0]), states)
                for own, last in zip(states, lasts, strict=True):
                    self.add("copy", last.part(place * own.width, own.width), own)
        return y, lasts
