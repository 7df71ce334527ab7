"""A fitted model's working parts: codecs for its inputs, a network, and a dense layer into its head."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import WHOLE, Batch, Dataset, spans, windows
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import UNKNOWN
from pyrnn.heads import Head, Loss, Targets, custom_loss
from pyrnn.inputs import Encoded, Inputs
from pyrnn.native import FLOAT_TYPES, Array, kernels_for
from pyrnn.nn._batch_loops import gradients_of, versions_of
from pyrnn.nn.carry import Carry
from pyrnn.nn.gradients import Gradient, finished
from pyrnn.nn.losses import row_chunks
from pyrnn.nn.parameter import PackCache
from pyrnn.nn.tape import untaped
from pyrnn.options import Options

STEPS_AT_ONCE = 1 << 13  # outside training: enough to hide Python's share, and few enough for the cache
NUMBERS_AT_ONCE = 1 << 19  # of such a batch's input, so that wide steps, such as images, stay in cache once scaled
NARROWED_FROM = 128  # outputs; a smaller dense layer would gain no time for the accuracy that it lost
ONE = {dtype: np.ones((1, 1), dtype) for dtype in FLOAT_TYPES.values()}  # the gradient of a loss with respect to itself
WHOLE_SEQUENCES = nullcontext()
Tensors = dict[str, nn.Tensor]
OVERFLOWED = "the network overflowed on this input; see gradient_flow, or use a gated cell"


class Network(nn.Module):
    """What a model runs between its inputs and its head. `forward` takes the tensors by name, and gives features."""

    output_size: int
    per_step = False  # it gives features for each step, and not once for each sample
    looks_ahead = True  # so it cannot be fed a piece at a time
    word_dropout = 0.0  # the share of the tokens that training shows as unknown
    head_dropout = 0.0
    narrows_head = True  # the head's product may take a narrow precision
    # Where `gradient_flow` takes the gradient at a layer's last states from: the head, as if it read them itself; the
    # rest of the network; or that, and also what reaches the layer's outputs.
    flow_from: Literal["head", "states", "outputs"] = "outputs"
    flow_layer: Callable[[], Any] | None = None  # gives the layer that it follows; by default the last to run

    def taught(self, inputs: Tensors, targets: Targets) -> nn.Tensor:
        """The features for each target. A decoder needs the targets for that."""
        return self.forward(inputs)

    def steps_at_once(self, usual: int) -> int:
        return usual


class Predictor(nn.Module):
    """Its weights are the network's, under their own names, and then the head's, such as "head.weight"."""

    def __init__(self, options: Options, inputs: Inputs, network: Network, head: Head) -> None:
        self.options, self.inputs, self.network, self.head = options, inputs, network, head
        self.dense = self._head_layer()
        self._copies: PackCache[Any] = PackCache()
        self._steps: PackCache[Any] = PackCache()
        self.convert(options.precision)

    def convert(self, precision: str) -> None:
        super().convert(precision)
        self.network._set_precision(precision)  # only its parts are among the predictor's
        self.options, self.dtype = self.options.replaced(precision=precision), FLOAT_TYPES[precision]
        for part in self.named_modules().values():
            is_spared = part is self.dense and not self.network.narrows_head
            if isinstance(part, nn.Dense) and (part.outputs < NARROWED_FROM or is_spared):
                part.precision = self.dtype.name

    def example(self) -> Tensors:
        """A made-up batch, to see what the network does with one."""
        return self.inputs.example(self.dtype)

    def trained_weights(self) -> dict[str, Array]:
        """The live arrays that training changes. Frozen ones, such as pretrained vectors, may be far larger."""
        return {name: parameter.data for name, parameter in self.named_parameters().items() if parameter.tracked}

    def snapshot(self) -> Any:
        """A copy with the weights as they are now, which all streams share until the weights change."""
        shared = {id(part): part for part in (self.options, self.inputs, self.head)}
        return self._copies.get(versions_of(self._weights), False, lambda trainable: copy.deepcopy(self, shared))

    def compiled[StepT](self, step: Callable[[Predictor], StepT]) -> StepT:
        """The one native step that this kind of model has. It is made again only if the weights have changed."""
        return self._steps.get(
            (versions_of(self._weights), self.options.precision), False, lambda trainable: step(self)
        )

    def outputs_for(self, inputs: Tensors) -> nn.Tensor:
        """What an export follows: all from the scaled inputs to the head's logits."""
        return self.dense(self.network.forward(inputs))

    def loss(self, data: Dataset, batch: Batch, rng: np.random.Generator | None = None, smoothing: float = 0.0) -> Loss:
        features, targets = self.taught(data, batch, rng, smoothing)
        return self.head_loss(nn.dropout(features, self.network.head_dropout), targets)

    def taught(
        self, data: Dataset, batch: Batch, rng: np.random.Generator | None = None, smoothing: float = 0.0
    ) -> tuple[nn.Tensor, Targets]:
        """The features for each of a batch's targets, and those."""
        values, lengths = data.targets.take(batch)
        weights = data.step_weights(batch, lengths)
        targets = Targets(
            values, lengths, weights, has_start=not batch.start, has_end=batch.stop == WHOLE, smoothing=smoothing
        )
        return self.network.taught(data.inputs.tensors(batch, rng), targets), targets

    def head_loss(self, features: nn.Tensor, targets: Targets) -> Loss:
        if callable(self.options.loss):
            return custom_loss(self.options.loss, self.head, self.dense(features), targets)
        return self.head.loss(self.dense, features, targets)

    def loss_and_gradients(
        self,
        data: Dataset,
        batch: Batch,
        parameters: Sequence[nn.Parameter],
        carry: Carry,
        rng: np.random.Generator | None = None,
        smoothing: float = 0.0,
    ) -> tuple[Loss, list[Gradient]]:
        """The gradients are those of the mean loss. Dropout acts only with a generator."""
        with nn.Tape(rng, dropout=rng is not None) as tape, _carried(carry, batch):
            loss = self.loss(data, batch, rng, smoothing)
        found = tape.backward({loss.mean: ONE[self.dtype]})
        return loss, gradients_of(parameters, found, finished)

    def mean_loss(self, data: Dataset, shards: Shards) -> float:
        sums, carry = np.zeros(2), Carry(self.network)
        for batch in self.batches(data.inputs.lengths):
            with untaped(), _carried(carry, batch):
                sums += self.loss(data, batch)[1:]
        total, count = shards.total("the loss", sums)
        return float(total / max(count, 1))

    def log_probabilities(self, data: Dataset) -> Array:
        """Of each sample's tokens together. An unknown one shares its probability with all that were left out."""
        totals, carry = np.zeros(len(data)), Carry(self.network)
        for batch in self.batches(data.inputs.lengths):
            with untaped(), _carried(carry, batch):
                features, targets = self.taught(data, batch)
            each = np.where(targets.values == UNKNOWN, -np.log(max(getattr(self.head, "left_out", 0), 1)), 0.0)
            for rows in row_chunks(len(each), self.head.size):
                logits = self.read_out(features.values[rows])
                kernels_for(logits.dtype).log_softmax(logits)
                each[rows] += logits[np.arange(len(logits)), targets.values[rows]]
            np.add.at(totals, np.repeat(batch.rows, targets.lengths), each)
        return totals

    def features(self, inputs: Encoded, rows: Array | None = None) -> Iterator[tuple[Batch, Array]]:
        """What the head reads, a batch at a time and in order."""
        return ((batch, features.values) for batch, features in self._forward(inputs, rows))

    def whole_outputs(self, inputs: Encoded, rows: Array | None = None) -> Iterator[tuple[Array, nn.Tensor]]:
        """Some samples at a time and in order: their rows, and the head's outputs for each as one whole sequence."""
        pieces: list[tuple[Array, Any]] = []
        for batch, features in self._forward(inputs, rows):
            pieces.append((self.read_out(features.values), features.lengths))
            if batch.stop == WHOLE or batch.stop >= inputs.lengths[batch.rows].max():
                outputs, lengths = zip(*pieces, strict=True)
                pieces = []
                values = stacked(outputs, sum(map(len, outputs)))
                yield batch.rows, nn.Tensor(values, sum(lengths[1:], lengths[0]), (self.head.size,))

    def apply(self, inputs: Encoded, finish: Callable[[Array], Array] | None) -> Array:
        """`finish` of the head's outputs, or else the features, for all the data in order."""
        batches = (features.values for _, features in self._forward(inputs, None))
        results = batches if finish is None else (self.read_out(rows, finish) for rows in batches)
        return stacked(results, int(inputs.lengths.sum()) if self.network.per_step else len(inputs.lengths))

    def read_out(self, features: Array, finish: Callable[[Array], Array] = np.asarray) -> Array:
        """`finish` of the head's outputs."""
        chunks = row_chunks(len(features), self.head.size)
        if len(chunks) > 1:
            return stacked((self._read_chunk(features[rows], finish) for rows in chunks), len(features))
        return self._read_chunk(features, finish)

    def batches(self, lengths: Array, rows: Array | None = None) -> Iterator[Batch]:
        """Batches of a size that suits evaluation, in order."""
        in_pieces = self.network.per_step and not self.network.looks_ahead
        for span in spans(lengths if rows is None else lengths[rows], self.steps_at_once()):
            picked = span if rows is None else rows[span]
            # Results stay in order: only a span's last sequence, the one that fills it, can outlast a piece.
            is_long = in_pieces and lengths[picked].max(initial=0) > STEPS_AT_ONCE
            yield from windows(picked, lengths, STEPS_AT_ONCE if is_long else None)

    def steps_at_once(self) -> int:
        width = sum(codec.width for codec in self.inputs.codecs.values() if isinstance(codec, Scaler))
        return self.network.steps_at_once(max(128, min(STEPS_AT_ONCE, NUMBERS_AT_ONCE // max(width, 1))))

    @cached_property
    def _weights(self) -> tuple[nn.Parameter, ...]:
        return tuple(self.named_parameters().values())

    def _read_chunk(self, features: Array, finish: Callable[[Array], Array]) -> Array:
        outputs = self.dense.pack(trainable=False).forward(features, False)
        if not np.isfinite(outputs).all():
            raise FloatingPointError(OVERFLOWED)
        return finish(outputs)

    def _forward(self, inputs: Encoded, rows: Array | None) -> Iterator[tuple[Batch, nn.Tensor]]:
        carry = None
        for batch in self.batches(inputs.lengths, rows):
            carry = Carry(self.network) if carry is None and batch.stop != WHOLE else carry
            with untaped(), _carried(carry, batch):
                features = self.network.forward(inputs.tensors(batch))
            yield batch, features

    def _head_layer(self) -> nn.Dense:
        return self.head.new_layer(self.network.output_size, self.options.precision)

    def _parts(self) -> Iterator[tuple[str, nn.Module | nn.Parameter]]:
        yield from self.network._parts()
        yield "head", self.dense


def _carried(carry: Carry | None, batch: Batch) -> Any:
    """State goes on from one window of the same sequences to the next."""
    if carry is None or batch.stop == WHOLE:
        return WHOLE_SEQUENCES
    if not batch.start:
        carry.kept = {}
    return carry


def stacked(pieces: Iterable[Array], rows: int) -> Array:
    """The pieces as one array of so many rows, without holding them all beside it."""
    whole, filled = None, 0
    for piece in pieces:
        if whole is None and len(piece) == rows:
            return piece
        whole = np.empty((rows, *piece.shape[1:]), piece.dtype) if whole is None else whole
        whole[filled : filled + len(piece)] = piece
        filled += len(piece)
    assert whole is not None
    return whole
