"""Networks that write a sequence: from a vector, from another sequence, or on from a prompt."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch, Dataset
from pyrnn.layers.weights import Initializer
from pyrnn.native import Array, kernels_for
from pyrnn.network.base import Network
from pyrnn.network.heads import Words
from pyrnn.network.parts import Backward, Dense, Embedding, Recurrence, Run, State, Steps
from pyrnn.network.readers import Tagger


class Source(NamedTuple):
    """What the decoder knows of the input."""

    summary: Array
    keys: Steps | None  # for attention
    backward: Callable[[Array, Any], None]  # takes the gradients of those two


class Writer(Network):
    """A dense layer and tanh turn the source's summary into the decoder's first state. This one reads a vector."""

    target_embedding: Embedding | None = None
    mix: Dense | None = None

    def wire(self, start: Initializer) -> int:
        return self.add_decoder(self.inputs.size, start, from_data=True)  # type: ignore[union-attr]

    def source(self, inputs: Any, batch: Batch, run: Run) -> Source:
        return Source(inputs.take(batch)[0], None, lambda d_summary, d_keys: None)

    def add_decoder(self, width: int, start: Initializer, from_data: bool = False) -> int:
        o = self.options
        if len([checks.number("the targets' extent", size) for size in self.head.extent or ()]) != 3:
            raise ValueError("a model that writes needs the extent of its training targets")
        self.bridge = self.add(
            "bridge", Dense(width, o.num_layers * o.hidden_size, start, tanh=True, input_gradient=not from_data)
        )
        if isinstance(self.head, Words):
            self.target_embedding = self.add(
                "target_embedding", Embedding(self.head.size, o.embedding_size, start, 1.0, o.dropout)
            )
        self.decoder = self.add_layers("decoder", o.embedding_size if self.target_embedding else self.head.size, start)
        return int(o.hidden_size)

    def features(self, inputs: Any, batch: Batch, run: Run) -> tuple[Array, Backward]:
        """The decoder's first state, with its layers side by side."""
        return self.bridge.forward(self.source(inputs, batch, run).summary, run)

    def first_state(self, bridged: Array) -> State:
        h = np.ascontiguousarray(
            bridged.reshape(len(bridged), self.options.num_layers, self.options.hidden_size).swapaxes(0, 1)
        )
        return State(h, h if self.decoder.cell == "lstm" else None)

    def taught_features(self, data: Dataset, batch: Batch, targets: Steps, run: Run) -> tuple[Array, Backward]:
        return self.teach(self.source(data.inputs, batch, run), targets, run)

    def probe(self, data: Dataset, batch: Batch, run: Run) -> tuple[Recurrence, Array]:
        targets, state = Steps(*data.targets.take(batch)), self.first_state(self.features(data.inputs, batch, run)[0])
        recurrence, _ = self.decode(self.shifted(targets), state, run)
        return recurrence, self.last_loss_gradient(recurrence.summary(), targets, run)

    def teach(self, source: Source, targets: Steps, run: Run) -> tuple[Array, Backward]:
        """Teacher forcing: the decoder reads each true target before it predicts the next."""
        bridged, bridge_backward = self.bridge.forward(source.summary, run)
        recurrence, input_backward = self.decode(self.shifted(targets), self.first_state(bridged), run)
        features, attention_backward = self.attend(recurrence, source.keys, None, run)

        def backward(d_features: Array) -> None:
            dy, d_keys = attention_backward(d_features)
            dx, d_state = recurrence.backward(dy, dx=input_backward is not None, dstate=True)
            if input_backward is not None:
                input_backward(dx)
            dh = d_state.h if d_state.c is None else d_state.h + d_state.c
            source.backward(bridge_backward(dh.swapaxes(0, 1).reshape(bridged.shape)), d_keys)

        return features, backward

    def shifted(self, targets: Steps) -> Steps:
        """Each step's previous target. Before the first comes the boundary token, or zeros."""
        previous = np.concatenate([targets.values[-1:], targets.values[:-1]])  # each sequence of tokens ends with one
        if self.target_embedding is None:
            previous[np.isnan(previous)] = 0
            previous[(np.cumsum(targets.lengths) - targets.lengths)[targets.lengths > 0]] = 0
        return Steps(previous, targets.lengths)

    def decode(self, x: Steps, state: State, run: Run) -> tuple[Recurrence, Backward | None]:
        if self.target_embedding is None:
            return Recurrence(self.decoder, x, state, run), None
        x, backward = self.target_embedding.forward(x.values, x.lengths, run)
        return Recurrence(self.decoder, x, state, run), backward

    def attend(self, decoded: Recurrence, keys: Steps | None, owners: Array | None, run: Run) -> tuple[Array, Backward]:
        """Luong's attention: tanh(dense([y, softmax(keys y) keys])). Backward gives the gradients of y and the keys."""
        if keys is None or self.mix is None:
            return decoded.y, lambda d: (d, None)
        kernels, operands = kernels_for(self.dtype), (decoded.y, decoded.lengths, keys.values, keys.lengths)
        mixed, backward = self.mix.forward(kernels.attend(*operands, owners), run)
        return mixed, lambda d: kernels.attend_backward(*operands, backward(d))

    def begin(self, inputs: Any, batch: Batch) -> tuple[Callable[[Array, State, Array], tuple[Array, State]], State]:
        """For generating: a function from each row's last output, state and sample to its next outputs and state."""
        run = Run()
        source = self.source(inputs, batch, run)

        def step(previous: Array, state: State, owners: Array) -> tuple[Array, State]:
            recurrence, _ = self.decode(Steps(previous, np.ones(len(previous), np.int64)), state, run)
            features, _ = self.attend(recurrence, source.keys, owners, run)
            return self.read_out(features, lambda outputs: outputs), recurrence.final

        return step, self.first_state(self.bridge.forward(source.summary, run)[0])


class Translator(Writer):
    """An encoder reads the source sequence."""

    keys: Dense | None = None

    def wire(self, start: Initializer) -> int:
        width = self.add_encoder(start, bool(self.options.bidirectional))
        hidden = self.add_decoder(width, start)
        if self.options.attention:
            self.keys = self.add("keys", Dense(width, hidden, start))
            self.mix = self.add("mix", Dense(2 * hidden, hidden, start, tanh=True))
        return hidden

    def source(self, inputs: Any, batch: Batch, run: Run) -> Source:
        recurrence, backward = self.encode(inputs, batch, run, outputs=self.keys is not None)
        if self.keys is None:
            return Source(recurrence.summary(), None, lambda d_summary, d_keys: backward(None, d_summary))
        keys, keys_backward = self.keys.forward(recurrence.y, run)
        return Source(
            recurrence.summary(),
            Steps(keys, recurrence.lengths),
            lambda d_summary, d_keys: backward(keys_backward(d_keys), d_summary),
        )

    def probe(self, data: Dataset, batch: Batch, run: Run) -> tuple[Recurrence, Array]:
        """The encoder, under the gradient that reaches its last states. Attention's shortcuts are left out."""
        arrived, targets = [], Steps(*data.targets.take(batch))
        source = self.source(data.inputs, batch, run)._replace(backward=lambda d_summary, _: arrived.append(d_summary))
        features, backward = self.teach(source, targets, run)
        backward(self.head_loss(features, targets.values, None, 1.0, run)[1])
        return self.encode(data.inputs, batch, run, outputs=False)[0], arrived[0]


class Continuer(Tagger):
    """A tagger whose target at each step is the next token."""

    hidden_share = 0.0
    drops_embeddings = False  # recurrent dropout serves it better

    def wire(self, start: Initializer) -> int:
        return self.add_encoder(start, bidirectional=False, deviation=1.0)

    def read(self, ids: Array, lengths: Array, state: State) -> State:
        assert self.embedding is not None
        x, _ = self.embedding.forward(ids, lengths, run := Run())
        return Recurrence(self.layers, x, state, run, outputs=False).final

    def step(self, previous: Array, state: State, owners: Array) -> tuple[Array, State]:
        state = self.read(previous, np.ones(len(previous), np.int64), state)
        return self.read_out(state.h[-1], lambda outputs: outputs), state
