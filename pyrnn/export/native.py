"""A model's step as a program of the core, which streams and the writing of tokens run."""

from contextlib import suppress
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.scaling import LINEAR_REACH
from pyrnn.export.calls import NotExportable, refuse, traced
from pyrnn.export.ends import RawRow, Reading, lower_answer
from pyrnn.export.lowering import Lowering
from pyrnn.export.program import Buffer, Slot, Space, constant, scratch, state
from pyrnn.heads.tags import CrfLayer
from pyrnn.native import Array, core, kernels_for
from pyrnn.nn.carry import Carry
from pyrnn.nn.dense import Linear
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import Ids
from pyrnn.predictor import Predictor

PADDING = 16  # numbers; the kernels may write up to a whole vector past the end of a buffer


class NativeLowering(Lowering):
    target = "a native stream"

    def __init__(self, dtype: np.dtype[Any]) -> None:
        super().__init__()
        self.dtype = dtype
        self.offsets: dict[Buffer, int] = {}

    def taps(
        self, x: Slot, count: int, dilation: int = 1, stride: int = 1, ahead: int = 0, repeats_first: bool = False
    ) -> Slot:
        if ahead or stride > 1:
            refuse("a convolution that is centred or strided", self.target)
        ring = state(((count - 1) * dilation + 1) * x.width)
        return self.add("taps", self.new(count * x.width, x), x, ring, dilation, repeats_first) if count > 1 else x

    def one_pass(self, layer: Any, index: int, direction: int, x: Slot, y: Slot, states: list[Slot]) -> None:
        pack, (h, c) = layer.pack(False), [*states, state(0)][:2]
        room = scratch(kernels_for(self.dtype).Program.recurrent_scratch(pack))
        self.add("recur", None, y, x, h, c, room, pack, index)

    def given(self, tensor: nn.Tensor, first_column: int) -> None:
        """The tensor's numbers come ready in the raw row."""
        columns = first_column + np.arange(tensor.width, dtype=float)
        sources = np.column_stack([columns, 0 * columns, 1 + 0 * columns])
        self.slots[tensor] = self.add("read", scratch(tensor.width), Reading.SCALED, sources)

    def _with_context(self, queries: nn.Tensor, keys: nn.Tensor, owners: None) -> Slot:
        """The keys are those that the program is given to write with."""
        query = self.of(queries)
        return self.joined([query, self.mapped("attend", query)])

    def compiled(self, inputs: int) -> core.Program:
        instructions, sizes = self.program.needed(), dict.fromkeys(Space, 0)
        for buffer in dict.fromkeys(slot.buffer for each in instructions for slot in each.slots):
            self.offsets[buffer] = sizes[buffer.space]
            sizes[buffer.space] += -(-buffer.width // PADDING) * PADDING
        constants = np.zeros(sizes[Space.CONSTANTS], self.dtype)
        for buffer, offset in self.offsets.items():
            if buffer.values is not None:
                constants[offset : offset + buffer.width] = buffer.values
        totals = 1 + sum(each.slots[0].width for each in instructions if each.name == "pool")
        program: core.Program = kernels_for(self.dtype).Program(
            inputs, sizes[Space.STATE] or 1, sizes[Space.SCRATCH] or 1, totals, constants
        )
        for name, y, arguments in instructions:
            if name == "read":
                arguments += (LINEAR_REACH,)
            if name == "pool" and y:
                totals -= y.width
                arguments += (totals,)
            arguments = arguments if y is None else (y, *arguments)
            getattr(program, name)(*map(self._for_core, arguments))
        return program

    def _for_core(self, argument: Any) -> Any:
        if isinstance(argument, Slot):
            return core.Slot(argument.buffer.space, self.offsets[argument.buffer] + argument.start, argument.width)
        if isinstance(argument, list):
            return list(map(self._for_core, argument))
        return argument.pack(False) if isinstance(argument, Linear) else argument


class ModelStep:
    """The step of a model that streams.

    If its network calls Python, as `custom_op` does, the program is the head alone, and its raw row is the features.
    """

    def __init__(self, predictor: Predictor) -> None:
        if not predictor.inputs.groups:
            raise ValueError("this model reads no sequence, so there is nothing to stream; call predict")
        with untaped(), Carry(predictor.network):  # its error names the part that looks ahead
            predictor.network.forward(predictor.inputs.example(predictor.dtype, lengths=(1, 1)))
        if predictor.options.network:
            _check_steps_add_up(predictor)
        self.raw, self.runs_network = RawRow(predictor.inputs), False
        with suppress(NotExportable, NetworkError):
            lowering, example = NativeLowering(predictor.dtype), predictor.example()
            calls, features = traced(predictor.network.forward, example)
            self.raw.lower(lowering, example)
            lowering.lower(calls)
            self._finish(predictor, lowering, lowering.of(features), self.raw.width)
            self.runs_network = True
        if not self.runs_network:
            lowering, features = NativeLowering(predictor.dtype), nn.Tensor(np.zeros((1, predictor.dense.inputs)))
            lowering.given(features, 0)
            self._finish(predictor, lowering, lowering.of(features), features.width)
        # What its streams find out, and share.
        self.known_tokens: dict[Any, Any] = {}
        self.labels: list[Any] = []

    def _finish(self, predictor: Predictor, lowering: NativeLowering, features: Slot, inputs: int) -> None:
        lowering.add("start_head", None)
        scores = odds = logits = lowering.multiplied(predictor.dense, features)
        self.first_odds: Array = predictor.read_out(np.zeros((1, features.width), predictor.dtype))[0]
        if isinstance(predictor.dense, CrfLayer):
            moves, tags = predictor.dense.crf.moves(), logits.width
            boundary = constant(np.r_[np.full(tags, -np.inf), 0])
            paths = [lowering.add("begin", state(tags + 1), boundary) for _ in ("best", "total")]
            ends = lowering.add("follow", state(2 * tags), logits, constant(moves), *paths, scratch(2 * tags + 2))
            scores, odds, self.first_odds = ends.part(0, tags), ends.part(tags, tags), moves[-1, :-1] + moves[:-1, -1]
        odds.buffer.space = Space.STATE
        lowering.add("start_answer", None, logits, scores)
        result, scales, offsets = lower_answer(lowering, predictor.head, odds)
        lowering.add("restore", None, result, scales, offsets)
        self.program = lowering.compiled(inputs)
        first = lowering.offsets[odds.buffer] + odds.start
        self.odds = slice(first, first + odds.width)  # of the state: what the head finds its probabilities from


def _check_steps_add_up(predictor: Predictor) -> None:
    """Users' own code can read across steps where no operation sees it, so a made-up sample must rule that out."""
    steps, forward, carry = 3, predictor.network.forward, Carry(predictor.network)
    _, sample = RawRow(predictor.inputs).made_up(steps, predictor.dtype)
    with untaped():
        whole = forward(sample).values[-1]
        for t in range(steps):
            with carry:
                last = forward({name: _step_of(x, t) for name, x in sample.items()}).values[-1]
    if not np.allclose(last, whole, rtol=1e-3, atol=1e-5, equal_nan=True):
        raise ValueError(
            "this network cannot stream: step by step, its forward gives other numbers than on a whole sequence, as "
            "when it reads `lengths` or mixes steps in code of its own; use nn.pool or a recurrent layer for that"
        )


def _step_of(x: nn.Tensor, t: int) -> nn.Tensor:
    if x.lengths is None:
        return x
    values, lengths = x.values[t : t + 1], np.ones(1, np.int64)
    return Ids(values, lengths, x.bags) if isinstance(x, Ids) else nn.Tensor(values, lengths, x.shape)


def decoder_step(predictor: Predictor) -> core.Program:
    """For a model that writes tokens. The raw row is the previous token, and then the decoder's first state."""
    network: Any = predictor.network
    lowering, lengths = NativeLowering(predictor.dtype), np.ones(1, np.int64)
    previous, first = (
        Ids(np.zeros(1, np.int32), lengths),
        nn.Tensor(np.zeros((1, network.bridge.outputs), predictor.dtype)),
    )
    keys = network.example_keys(predictor.dtype)
    calls, logits = traced(
        lambda: predictor.dense(network.attended(network.decode(previous, [first, first])[0], keys, None))
    )
    lowering.ids[previous] = range(1), 1
    lowering.given(first, 1)
    lowering.lower(calls)
    lowering.add("start_answer", None, lowering.of(logits), lowering.of(logits))
    return lowering.compiled(1 + first.width)
