"""The C statement for each instruction. Each calls a function of parts.c.in, where "@" stands for the model's name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrnn.data.scaling import LINEAR_REACH
from pyrnn.export.c_memory import Memory
from pyrnn.export.ends import Reading
from pyrnn.export.program import Instruction, Slot, Space
from pyrnn.native import Array, core

BLOCK = 8  # outputs whose weights are interleaved, as `dense` reads them
EXPRESSIONS = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "maximum": "a > b ? a : b",
    "minimum": "a < b ? a : b",
    "greater": "a > b ? 1.0f : 0.0f",
    "equal": "a == b ? 1.0f : 0.0f",
    "power": "powf(a, b)",
    "where": "a != 0.0f ? b : c",
    "relu": "a < 0.0f ? 0.0f : a",
    "tanh": "@tanh(a)",
    "sigmoid": "0.5f + 0.5f * @tanh(0.5f * a)",
    "silu": "a / (1.0f + expf(-a))",
    "exp": "expf(a)",
    "log": "logf(a)",
    "abs": "fabsf(a)",
}
READINGS = {
    Reading.SCALED: "centred * scale",
    Reading.FILLED: "isnan(centred) ? 0.0f : centred * scale",
    Reading.CLOSE_UP: f"isnan(centred) ? 0.0f : @close_up(centred / scale, {LINEAR_REACH}f)",
    Reading.MISSING: "isnan(centred) ? scale : 0.0f",
    Reading.CATEGORY: "centred == 0.0f ? scale : 0.0f",
}


class Statements:
    """A method for each instruction. `array` names a constant array, and `variant` a function made from a template."""

    def __init__(self, memory: Memory, array: Callable[[Array], str], variant: Callable[..., str]) -> None:
        self.memory, self.array, self.variant = memory, array, variant
        self.total_count = 0  # of the pooled sums and their counts

    def of(self, instructions: list[Instruction]) -> list[str]:
        lines, is_within_loop = [], False
        for each in instructions:
            if each.name in ("loop", "end"):
                is_within_loop = each.name == "loop"
                lines.append(f"{self._for_steps(*each.arguments)}{{" if is_within_loop else "}")
                continue
            slots = () if each.y is None else (each.y,)
            statement = getattr(self, f"_{each.name}")(*slots, *each.arguments)
            lines.append("  " + statement if is_within_loop else self._for_steps(_stride_of(each)) + statement)
        return lines

    def at(self, slot: Slot) -> str:
        """Its numbers at step t."""
        return self.first(slot) + (f" + t * {slot.buffer.width}" if self.memory.window and slot.stride else "")

    def first(self, slot: Slot) -> str:
        if slot.buffer.space is Space.CONSTANTS:
            return self.array(np.asarray(slot.buffer.values, np.float32)) + f" + {slot.start}" * bool(slot.start)
        return f"m + {self.memory.offsets[slot.buffer] + slot.start}"

    def sequence(self, slot: Slot) -> str:
        """Its first step, the distance to the next, and their number."""
        return f"{self.first(slot)}, {slot.buffer.width}, {_length(slot.stride)}"

    def _for_steps(self, stride: int, backwards: bool = False) -> str:
        if not self.memory.window:
            return f"if (state->phase % {stride} == 0) " if stride > 1 else ""
        if backwards:
            return f"for (int t = {_length(stride)} - 1; t >= 0; --t) "
        return f"for (int t = 0; t < {_length(stride)}; ++t) " if stride else ""

    def _raw(self, y: Slot) -> str:
        return "input + t * @INPUTS" if self.memory.window and y.stride else "input"

    def _read(self, y: Slot, how: Reading, sources: Array) -> str:
        columns, means, scales = sources.T
        table = np.column_stack([columns, means, means - means.astype(np.float32), scales]).astype(np.float32)
        function = self.variant("read", how.name.lower(), expression=READINGS[how])
        return f"{function}({self.at(y)}, {self._raw(y)}, {self.array(table)}, {y.width});"

    def _embed(self, y: Slot, table: Array, first: int, count: int, gain: float) -> str:
        rows = f"{self.array(table.astype(np.float32))}, {len(table)}, {y.width}"
        return f"@embed({self.at(y)}, {self._raw(y)} + {first}, {count}, {rows}, {gain}f);"

    def _fetch(self, y: Slot, pointer: str, pitch: int) -> str:
        return f"@copy_rows({self.at(y)}, 1, {pointer}, {pitch}, {y.width}, 1);"

    def _deliver(self, x: Slot, pointer: str, pitch: int, rows: int, width: int) -> str:
        return f"@copy_rows({pointer}, {pitch}, {self.at(x)}, {width}, {rows}, {width});"

    def _restore(self, x: Slot, scales: Array, offsets: Array) -> str:
        output = "output + t * @OUTPUTS" if self.memory.window and x.stride else "output"
        if (scales == 1).all() and not offsets.any():
            return f"if (output) @copy({output}, {self.at(x)}, {x.width});"
        units = self.array(np.c_[scales, offsets].astype(np.float32))
        return f"if (output) @restore({output}, {self.at(x)}, {units}, {x.width});"

    def _copy(self, y: Slot, x: Slot) -> str:
        return f"@copy({self.at(y)}, {self.at(x)}, {y.width});"

    def _begin(self, y: Slot, x: Slot) -> str:
        return "if (!state->started) " + self._copy(y, x)

    def _unstack(self, y: Slot, x: Slot) -> str:
        return f"@copy({self.at(y)}, {self.at(x)} + t * {y.width}, {y.width});"

    def _reverse(self, y: Slot, x: Slot) -> str:
        return f"@copy({self.at(y)}, {self.first(x)} + ({_length(x.stride)} - 1 - t) * {x.buffer.width}, {y.width});"

    def _take(self, y: Slot, x: Slot, places: Array) -> str:
        kind, dtype = ("short", np.int16) if x.width < 2**15 else ("long", np.int32)
        function = self.variant("take", kind, type=kind)
        return f"{function}({self.at(y)}, {self.at(x)}, {self.array(places.astype(dtype))}, {y.width});"

    def _look_up(self, y: Slot, places: Slot, x: Slot) -> str:
        return f"@look_up({self.at(y)}, {self.at(x)}, {x.width}, {self.at(places)}, {y.width});"

    def _dense(self, y: Slot, x: Slot, module: Any) -> str:
        matrix = np.asarray(module._matrix(), np.float32)
        (outputs, inputs), scales = matrix.shape, "0"
        if is_int8 := module.precision == "int8":
            units = np.maximum(np.abs(matrix).max(axis=1), np.finfo(np.float32).tiny) / np.float32(127)
            matrix, scales = np.rint(matrix / units[:, None]).astype(np.int8), self.array(units)
        whole = outputs // BLOCK * BLOCK
        blocks = matrix[:whole].reshape(-1, BLOCK, inputs).swapaxes(1, 2)
        weights = self.array(np.concatenate([blocks.ravel(), matrix[whole:].ravel()]))
        bias = "0" if module.bias is None else self.array(module.bias.data.astype(np.float32))
        function = self.variant("dense", "int8" if is_int8 else "float", type="signed char" if is_int8 else "float")
        sizes = f"{outputs}, {inputs}, {x.width // inputs}"
        return f"{function}({self.at(y)}, {self.at(x)}, {weights}, {scales}, {bias}, {sizes});"

    def _elementwise(self, y: Slot, *operands_and_name: Any) -> str:
        *operands, name = operands_and_name
        if any(operand.width < y.width for operand in operands):
            function = self.variant(f"broadcast{len(operands)}", name, expression=EXPRESSIONS[name])
            arguments = [f"{self.at(operand)}, {int(operand.width == y.width)}" for operand in operands]
        else:
            function = self.variant(f"map{len(operands)}", name, expression=EXPRESSIONS[name])
            arguments = [self.at(operand) for operand in operands]
        return f"{function}({self.at(y)}, {', '.join(arguments)}, {y.width});"

    def _apply(self, y: Slot, x: Slot, function: core.Function) -> str:
        return self._elementwise(y, x, function.name)

    def _combine(self, y: Slot, a: Slot, b: Slot, operator: core.Operator) -> str:
        return self._elementwise(y, a, b, operator.name)

    def _reduce(self, y: Slot, x: Slot, how: str, length: int) -> str:
        return f"@{how}({self.at(y)}, {self.at(x)}, {x.width // length}, {length});"

    def _maximum(self, y: Slot, x: Slot) -> str:
        return self._reduce(y, x, "max", x.width // y.width)

    def _softmax(self, y: Slot, x: Slot, lines: int) -> str:
        return self._reduce(y, x, "softmax", x.width // lines)

    def _sort(self, y: Slot, x: Slot, lines: int) -> str:
        return self._reduce(y, x, "sort", x.width // lines)

    def _normalize(self, y: Slot, x: Slot, gain: Slot, bias: Slot, epsilon: float) -> str:
        sizes = f"{x.width // gain.width}, {gain.width}"
        return f"@normalize({self.at(y)}, {self.at(x)}, {self.at(gain)}, {self.at(bias)}, {sizes}, {epsilon:e}f);"

    def _taps(self, y: Slot, x: Slot, ring: Slot, place: Slot, dilation: int, repeats_first: int) -> str:
        sizes = f"{x.width}, {ring.width // x.width}, {dilation}, {'!state->started' if repeats_first else 0}"
        return f"@taps({self.at(y)}, {self.at(x)}, {self.at(ring)}, {self.at(place)}, {sizes});"

    def _window(self, y: Slot, x: Slot, dilation: int, stride: int, first: int, repeats_first: int) -> str:
        taps = f"t * {stride} + {first}, {y.width // x.width}, {dilation}, {repeats_first}"
        return f"@window({self.at(y)}, {self.sequence(x)}, {x.width}, {taps});"

    def _filter(self, y: Slot, taps: Slot, weights: Slot) -> str:
        return f"@filter({self.at(y)}, {self.at(taps)}, {self.at(weights)}, {taps.width // y.width}, {y.width});"

    def _scan(self, y: Slot, steps: list[Slot], h: Slot, rates: Slot, skip: Slot) -> str:
        return f"@scan({', '.join(map(self.at, [y, *steps, h, rates, skip]))}, {h.width // y.width}, {y.width});"

    def _pool(self, y: Slot, x: Slot, kind: core.Pooling) -> str:
        if kind is core.Pooling.max:
            is_first = "t == 0" if self.memory.window else "!state->started"
            return f"@pool_max({self.at(y)}, {self.at(x)}, {y.width}, {is_first});"
        totals, self.total_count = f"state->totals + {self.total_count}", self.total_count + 1 + y.width
        divisor = {"mean": "totals[n]", "sum": "1.0", "sqrtn": "sqrt(totals[n])"}[kind.name]
        return f"{self.variant('pool', kind.name, divisor=divisor)}({self.at(y)}, {self.at(x)}, {totals}, {y.width});"

    def _attend(self, y: Slot, query: Slot, keys: Slot) -> str:
        return f"@attend({self.at(y)}, {self.at(query)}, {self.sequence(keys)}, {y.width});"

    def _slopes(self, y: Slot, x: Slot) -> str:
        return f"@slopes({self.at(y)}, {self.sequence(x)}, {x.width});"

    def _filter_bank(self, y: Slot, x: Slot, table: Slot, filters: int) -> str:
        return f"@filter_bank({self.at(y)}, {self.sequence(x)}, {x.width}, {self.at(table)}, {filters});"


def _length(stride: int) -> str:
    return "steps" if stride == 1 else f"(steps + {stride - 1}) / {stride}"


def _stride_of(instruction: Instruction) -> int:
    """That of the steps that it runs for."""
    if instruction.name in ("attend", "slopes", "filter_bank", "window"):  # they read whole sequences
        return instruction.slots[0].stride
    if instruction.name == "taps":  # it must see every step
        return instruction.slots[1].stride
    return max(slot.stride for slot in instruction.slots)
