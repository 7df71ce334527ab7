"""Lowers a trace for C: either one step of a stream, or all the steps of a window."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.export.calls import traced
from pyrnn.export.lowering import Lowering
from pyrnn.export.program import Slot, constant, scratch, state
from pyrnn.export.unfused import Cell, dense_of, rows_of_zeros
from pyrnn.native import Array

Step = Callable[..., Sequence[nn.Tensor]]


class CLowering(Lowering):
    """With a `window`, a buffer has room for so many steps, and each instruction runs over all before the next."""

    target = "C"

    def __init__(self, window: int | None) -> None:
        super().__init__()
        self.window, self._within_step = window, False

    def new(self, width: int, *sources: Slot) -> Slot:
        return scratch(width) if self._within_step else super().new(width, *sources)

    def taps(
        self, x: Slot, count: int, dilation: int = 1, stride: int = 1, ahead: int = 0, repeats_first: bool = False
    ) -> Slot:
        y, reach = scratch(count * x.width, x.stride * stride), (count - 1) * dilation
        if self.window:
            return self.add("window", y, x, dilation, stride, ahead - reach, int(repeats_first))
        return self.add("taps", y, x, state((reach + 1) * x.width), state(1), dilation, int(repeats_first))

    def one_pass(self, layer: Any, index: int, direction: int, x: Slot, y: Slot, states: list[Slot]) -> None:
        cell = Cell(layer, index, direction)

        def step(*inputs: nn.Tensor) -> list[nn.Tensor]:
            after = cell(*inputs)
            return [after[0], *after]

        self.each_step(step, [x, *states], [y, *states], cell.backwards)

    def each_step(self, step: Step, inputs: list[Slot], outputs: list[Slot], backwards: bool = False) -> None:
        """One loop around all that `step` does. Its results go to the outputs, where the next step may read them."""
        tensors = rows_of_zeros(*(slot.width for slot in inputs))
        calls, results = traced(step, *tensors)
        self.slots |= zip(tensors, inputs, strict=True)
        self.add("loop", None, inputs[0].stride, backwards)
        self._within_step = True
        self.lower(calls)
        self._within_step = False
        for slot, result in zip(outputs, results, strict=True):
            self.add("copy", slot, self.of(result))
        self.add("end", None)

    def marginals(self, crf: nn.CRF, logits: Slot) -> Slot:
        """Their logarithms, up to a constant. In a stream, each step is taken to be the last."""
        odds = np.exp(crf.moves())
        moves, starts, ends = odds[:-1, :-1], odds[-1, :-1], odds[:-1, -1]

        def arriving(first: Array, matrix: Array, backwards: bool) -> Slot:
            """The log-odds of the paths from one end into each tag."""
            dense, y = dense_of(matrix), self.new(logits.width, logits)

            def step(own: nn.Tensor, before: nn.Tensor) -> list[nn.Tensor]:
                scores = nn.log(before)
                return [scores, dense(nn.softmax(scores + own))]

            carried = self.add("begin", state(logits.width), constant(first))
            self.each_step(step, [logits, carried], [y, carried], backwards)
            return y

        after = arriving(ends, moves, backwards=True) if self.window else constant(crf.moves()[:-1, -1])
        so_far = self.mapped("elementwise", logits, arriving(starts, moves.T, backwards=False), "add")
        return self.mapped("elementwise", so_far, after, "add")

    def _reverse(self, x: nn.Tensor) -> Slot:
        return self.mapped("reverse", self.of(x))

    def _with_context(self, queries: nn.Tensor, keys: nn.Tensor, owners: None) -> Slot:
        query = self.of(queries)
        return self.joined([query, self.mapped("attend", query, self.of(keys))])

    def _slopes(self, x: nn.Tensor) -> Slot:
        return self.add("slopes", scratch(x.width), self.of(x))

    def _filterbank(self, bank: Any, x: nn.Tensor) -> Slot:
        return self.add("filter_bank", scratch(bank.outputs), self.of(x), constant(bank.table.data.T), bank.filters)

    def _in_segments(self, rows: nn.Tensor, length: int) -> Slot:
        self.window = -(-rows.width // length)
        padded = self.take(self.of(rows), np.maximum(np.arange(rows.width - self.window * length, rows.width), -1))
        return self.add("unstack", scratch(length, stride=1), padded)

    def _elementwise(self, name: str, operands: Sequence[nn.Tensor]) -> Slot:
        slots = [self.of(operand) for operand in operands]
        return self.add("elementwise", self.new(max(slot.width for slot in slots), *slots), *slots, name)

    def _reduce_runs(self, x: nn.Tensor, how: str, length: int) -> Slot:
        width = x.width if how == "cumsum" else x.width // length
        return self.add("reduce", self.new(width, self.of(x)), self.of(x), how, length)

    def _take(self, x: nn.Tensor, places: Array) -> Slot:
        return self.take(self.of(x), places)

    def _look_up(self, x: nn.Tensor, places: nn.Tensor) -> Slot:
        return self.mapped("look_up", self.of(places), self.of(x))
