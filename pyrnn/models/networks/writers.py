"""Networks that write a sequence: from a vector, or from another sequence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrnn import checks, nn
from pyrnn.decoding import State
from pyrnn.heads import Head, Targets, Words
from pyrnn.inputs import Inputs
from pyrnn.models.networks.encoder import Embedder, Encoder, joined, last_states, recurrent_layers
from pyrnn.native import Array
from pyrnn.nn.attention import with_context
from pyrnn.nn.recurrent import Layer
from pyrnn.nn.tensors import Ids
from pyrnn.options import Options
from pyrnn.predictor import Tensors


class Source(NamedTuple):
    """What the decoder knows of the input."""

    summary: nn.Tensor
    keys: nn.Tensor | None = None  # for attention


class Decoder(Embedder):
    """A dense layer and tanh turn the source's summary into the decoder's first state, which `forward` gives."""

    def add_decoder(self, options: Options, head: Head, summary_size: int) -> None:
        if len([checks.number("the targets' extent", size) for size in head.extent or ()]) != 3:
            raise ValueError("a model that writes needs the extent of its training targets")
        hidden, precision = options.hidden_size, options.precision
        self.bridge = nn.Dense(summary_size, options.num_layers * hidden, tanh=True, precision=precision)
        self.target_embedding = None
        if isinstance(head, Words):
            self.target_embedding = nn.Embedding(head.size, options.embedding_size, deviation=1.0, precision=precision)
        self.decoder = recurrent_layers(options, options.embedding_size if self.target_embedding else head.size)
        self.output_size = hidden

    def source(self, inputs: Tensors) -> Source:
        raise NotImplementedError

    def attended(self, y: nn.Tensor, keys: nn.Tensor | None, owners: Array | None) -> nn.Tensor:
        return y

    def forward(self, inputs: Tensors) -> nn.Tensor:
        first: nn.Tensor = self.bridge(self.source(inputs).summary)
        return first

    def taught(self, inputs: Tensors, targets: Targets) -> nn.Tensor:
        """Teacher forcing: the decoder reads each true target before it predicts the next."""
        source = self.source(inputs)
        first = self.bridge(source.summary)
        y, _ = self._decode(self._previous(targets), targets.lengths, [first, first])
        return self.attended(y, source.keys, None)

    def begin(self, inputs: Tensors) -> tuple[Callable[[Array, State, Array], tuple[Array, State]], State]:
        """For generating: a function from each row's last output, state and sample to its next features and state."""
        source = self.source(inputs)
        first = self.bridge(source.summary).values

        def step(previous: Array, state: State, owners: Array) -> tuple[Array, State]:
            y, last = self._decode(previous, np.ones(len(previous), np.int64), [nn.Tensor(part) for part in state])
            return self.attended(y, source.keys, owners).values, [part.values for part in last]

        return step, [first, first] if self.decoder.cell == "lstm" else [first]

    def _decode(self, previous: Array, lengths: Array, state: list[nn.Tensor]) -> tuple[nn.Tensor, list[nn.Tensor]]:
        if self.target_embedding is None:
            x = nn.Tensor(previous, lengths)
        else:
            x = nn.dropout(self.target_embedding(Ids(previous, lengths)), self.embedding_dropout)
        is_lstm = self.decoder.cell == "lstm"
        y, last = self.decoder(x, state if is_lstm else state[0])
        return y, list(last) if is_lstm else [last]

    def _previous(self, targets: Targets) -> Array:
        """Each step's previous target. Before the first comes the boundary token, or zeros."""
        previous = np.concatenate([targets.values[-1:], targets.values[:-1]])  # each sequence of tokens ends with one
        if self.target_embedding is None:
            previous[np.isnan(previous)] = 0
            previous[(np.cumsum(targets.lengths) - targets.lengths)[targets.lengths > 0]] = 0
        return previous


class Captioner(Decoder):
    """Its source is a vector."""

    flow_from = "head"

    def __init__(self, options: Options, inputs: Inputs, head: Head) -> None:
        super().__init__(options, inputs)
        if inputs.groups:
            raise ValueError(f"OneToMany reads no sequences, but X has {inputs.groups[0][0]!r}; use Seq2Seq")
        self.add_decoder(options, head, self.width_of(self.context_names))

    def flow_layer(self) -> Layer:
        return self.decoder

    def source(self, inputs: Tensors) -> Source:
        return Source(joined(self.embedded(inputs, self.context_names)))


class Translator(Decoder, Encoder):
    """An encoder reads the source sequence, and the decoder may attend over its outputs."""

    flow_from = "states"  # attention's shortcuts are left out

    def __init__(self, options: Options, inputs: Inputs, head: Head) -> None:
        super().__init__(options, inputs)
        self.add_layers(options, inputs.groups, bool(options.bidirectional))
        self.add_decoder(options, head, self.layers.output_size)
        self.keys: Any = None
        if options.attention:
            self.keys = nn.Dense(self.layers.output_size, self.output_size, precision=self.precision)
            self.mix = nn.Dense(2 * self.output_size, self.output_size, tanh=True, precision=self.precision)

    def source(self, inputs: Tensors) -> Source:
        steps = self.steps(inputs, self.leading_names, self.context(inputs))
        y, state = self.layers.on_tensor(steps, outputs=self.keys is not None)
        return Source(last_states(self.layers, state), self.keys and self.keys(y))

    def attended(self, y: nn.Tensor, keys: nn.Tensor | None, owners: Array | None) -> nn.Tensor:
        """Luong's attention: tanh(dense([y, softmax(keys y) keys]))."""
        return y if keys is None else self.mix(with_context(y, keys, owners))
