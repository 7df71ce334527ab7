"""What every network has: named parts, an encoder for its input, and a dense layer into its head."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyrnn import ranks
from pyrnn.data.batches import Batch, Column, Dataset, spans, windows
from pyrnn.data.lexicon import Lexicon, TokenColumn
from pyrnn.data.scaling import Scaler
from pyrnn.layers import CELLS, Layer
from pyrnn.layers.weights import Initializer, Weighted
from pyrnn.native import Array
from pyrnn.network.heads import Head
from pyrnn.network.parts import Backward, Dense, Embedding, Recurrence, Run, State, Steps

Options = SimpleNamespace  # a model's options, checked
Part = TypeVar("Part", bound=Weighted)

OUTPUTS_AT_ONCE = 1 << 22  # so that a large vocabulary takes a bounded amount of memory
STEPS_AT_ONCE = 1 << 13  # in a batch that is not trained on


class Loss(NamedTuple):
    total: float  # E
    targets: int  # how many were real


class Network(Weighted):
    """A subclass adds its parts in `wire`, and says in `features` how a batch reaches the head."""

    layers: Layer
    dense: Dense
    embedding: Embedding | None = None
    drops_embeddings = True
    hidden_share = 0.0  # the share of tokens that training shows as unknown, as a multiple of `dropout`

    def __init__(self, options: Options, inputs: Lexicon | Scaler, head: Head, start: Initializer) -> None:
        self.options, self.inputs, self.head, self.dtype = options, inputs, head, start.dtype
        self.table_shape: dict[str, Any] = {}
        self.parts: dict[str, Weighted] = {}
        self.dense = self.add("head", Dense(self.wire(start), head.size, start))
        self.tables = frozenset(f"{prefix}.{name}" for prefix, part in self.parts.items() for name in part.tables)

    def wire(self, start: Initializer) -> int:
        """Adds the parts before the head, and returns the width of the features."""
        raise NotImplementedError

    def features(self, inputs: Any, batch: Batch, run: Run) -> tuple[Array, Backward]:
        """The head's input for a batch."""
        raise NotImplementedError

    def taught_features(self, data: Dataset, batch: Batch, targets: Steps, run: Run) -> tuple[Array, Backward]:
        """The head's input for each target. A decoder needs the targets for that."""
        return self.features(data.inputs, batch, run)

    @property
    def weights(self) -> dict[str, Array]:  # type: ignore[override]
        return {
            f"{prefix}.{name}": array for prefix, part in self.parts.items() for name, array in part.weights.items()
        }

    def weights_changed(self) -> None:
        for part in self.parts.values():
            part.weights_changed()
        super().weights_changed()

    def frozen(self) -> Any:
        """A copy with the weights as they are now, which all streams share until the weights change."""
        shared = {id(part): part for part in (self.inputs, self.head)}
        return self.derived(lambda: copy.deepcopy(self, shared))

    def add(self, name: str, part: Part) -> Part:
        self.parts[name] = part
        if isinstance(part, Dense) and self.narrows(part):
            part.precision = self.options.precision
        return part

    def narrows(self, dense: Dense) -> bool:
        """Whether a dense part takes the model's precision. A small one would gain no time for the accuracy it lost."""
        return dense.outputs >= 128

    def add_layers(self, name: str, inputs: int, start: Initializer, bidirectional: bool = False) -> Layer:
        o = self.options
        own = {"activation": o.activation} if o.cell == "rnn" else {}
        rates = {"dropout": o.dropout, "recurrent_dropout": o.recurrent_dropout}
        layer = CELLS[o.cell](
            inputs,
            o.hidden_size,
            o.num_layers,
            bidirectional,
            precision=o.precision,
            random_state=start,
            **rates,
            **own,
        )
        return self.add(name, layer)

    def add_encoder(self, start: Initializer, bidirectional: bool, deviation: float = 0.3) -> int:
        if isinstance(self.inputs, Lexicon):
            deviation = 0.1 if self.inputs.subwords else deviation  # a vector is then a sum of several rows
            dropout = self.options.dropout if self.drops_embeddings else 0.0
            embedding = Embedding(len(self.inputs), self.options.embedding_size, start, deviation, dropout)
            self.embedding = self.add("embedding", embedding)
        width = self.inputs.size if isinstance(self.inputs, Scaler) else self.options.embedding_size
        self.layers = self.add_layers("layers", width, start, bidirectional)
        return self.layers.output_size

    def column(self, raw: Any, training: bool = False) -> Column:
        """X, encoded."""
        if isinstance(self.inputs, Scaler):
            return self.inputs.column(raw, self.dtype)
        if training:
            return self.inputs.training_column(raw, self.hidden_share * self.options.dropout)
        return self.inputs.column(raw)

    def encode(self, inputs: Any, batch: Batch, run: Run, outputs: bool) -> tuple[Recurrence, Callable[..., None]]:
        """Runs the layers over a batch. Backward takes the gradients of their outputs and of their summary."""
        values, lengths = inputs.take(batch)
        x, embedding_backward = Steps(values, lengths), None
        if self.embedding is not None and isinstance(inputs, TokenColumn):
            x, embedding_backward = self.embedding.forward(
                inputs.augmented(values, lengths, run.rng), lengths, run, inputs.features
            )
        recurrence = Recurrence(self.layers, x, run.state if batch.start else State(), run, outputs)
        run.state = recurrence.final

        def backward(dy: Array | None, d_summary: Array | None = None) -> None:
            dx, _ = recurrence.backward(dy, d_summary, dx=embedding_backward is not None)
            if embedding_backward is not None:
                embedding_backward(dx)

        return recurrence, backward

    def loss(self, data: Dataset, batch: Batch, run: Run) -> Loss:
        """If the run records, it also gets the gradients of the loss divided by the number of targets."""
        targets = Steps(*data.targets.take(batch))
        features, backward = self.taught_features(data, batch, targets, run)
        features, undrop = run.dropout(features, self.head_dropout())
        count = self.head.count(targets.values)
        total, d_features = self.head_loss(
            features, targets.values, data.step_weights(batch, targets.lengths), 1 / max(count, 1), run
        )
        if run.record:
            backward(undrop(d_features))
        return Loss(total, count)

    def head_dropout(self) -> float:
        return float(self.options.dropout)

    def head_loss(
        self, features: Array, targets: Array, weights: Array | None, scale: float, run: Run
    ) -> tuple[float, Any]:
        """E, and if the run records, `scale` times its gradient with respect to the features."""
        total, pieces = 0.0, []
        for rows in self._pieces(len(features)):
            outputs, backward = self.dense.forward(features[rows], run)
            total += self.head.loss(outputs, targets[rows], None if weights is None else weights[rows], scale)
            if run.record:
                pieces.append(backward(outputs))
        return total, joined(pieces) if pieces else None

    def probe(self, data: Dataset, batch: Batch, run: Run) -> tuple[Recurrence, Array]:
        """For `gradient_flow`: a pass of the layers, and the gradient of each sample's last loss at its last states."""
        recurrence, _ = self.encode(data.inputs, batch, run, outputs=False)
        return recurrence, self.last_loss_gradient(recurrence.summary(), Steps(*data.targets.take(batch)), run)

    def last_loss_gradient(self, features: Array, targets: Steps, run: Run) -> Array:
        return np.asarray(self.head_loss(features, targets.values[np.cumsum(targets.lengths) - 1], None, 1.0, run)[1])

    def gradients(self, run: Run) -> tuple[Any, ...]:
        """In the order of the weights."""
        return tuple([gradient for part in self.parts.values() for gradient in run.gradients[part]])

    def read_out(self, features: Array, finish: Callable[[Array], Array]) -> Array:
        """`finish` of the head's outputs."""

        def finished(rows: slice) -> Array:
            outputs, _ = self.dense.forward(features[rows], Run())
            if not np.isfinite(outputs).all():
                raise FloatingPointError("the network overflowed on this input; see gradient_flow, or use a gated cell")
            return finish(outputs)

        return stacked(map(finished, self._pieces(len(features))), len(features))

    def batches(self, lengths: Array, rows: Array | None = None) -> Iterator[Batch]:
        """Batches of a size that suits evaluation, in order."""
        for span in spans(lengths if rows is None else lengths[rows], self.steps_at_once()):
            picked = span if rows is None else rows[span]
            yield from windows(picked, lengths, self.window(lengths[picked]))

    def steps_at_once(self) -> int:
        if isinstance(self.inputs, Scaler):  # wide steps, such as images, should stay in cache once scaled
            return max(128, min(STEPS_AT_ONCE, (1 << 19) // self.inputs.width))
        return STEPS_AT_ONCE

    @property
    def feature_count(self) -> int:
        return int(getattr(self, "bridge", self.dense).weights["weight"].shape[0 if hasattr(self, "bridge") else 1])

    @property
    def bptt(self) -> int | None:
        """How many steps of a batch to train on at a time, if not all."""
        steps = getattr(self.options, "bptt", None)
        return steps if isinstance(steps, int) else None

    def window(self, lengths: Array) -> int | None:
        """How many steps of such sequences to evaluate at a time, if not all."""
        return None

    def mean_loss(self, data: Dataset) -> float:
        run = Run()
        losses = ranks.total("the loss", [self.loss(data, batch, run) for batch in self.batches(data.inputs.lengths)])
        return sum(loss.total for loss in losses) / max(1, sum(loss.targets for loss in losses))

    def _pieces(self, rows: int) -> Iterator[slice]:
        size = max(128, OUTPUTS_AT_ONCE // self.head.size)
        return (slice(first, first + size) for first in range(0, max(rows, 1), size))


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


def joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
