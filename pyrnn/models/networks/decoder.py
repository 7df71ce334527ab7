"""What the networks that write a sequence share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrnn import checks, nn
from pyrnn.decoding import State
from pyrnn.heads import Head, Targets, Words
from pyrnn.models.networks.blocks import BLOCKS, Blocks
from pyrnn.models.networks.encoder import Embedder, recurrent_layers
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.tensors import Ids
from pyrnn.options import Options
from pyrnn.predictor import Tensors


class Source(NamedTuple):
    """What the decoder knows of the input."""

    summary: nn.Tensor
    keys: nn.Tensor | None = None  # for attention


class Decoder(Embedder):
    """A dense layer and tanh turn the source's summary into the decoder's first state, which `forward` gives.

    Blocks take no first state, so they read it beside each step.
    """

    def add_decoder(self, options: Options, head: Head, summary_size: int) -> None:
        if len([checks.number("the targets' extent", size) for size in head.extent or ()]) != 3:
            raise ValueError("a model that writes needs the extent of its training targets")
        hidden, precision = options.hidden_size, options.precision
        self.bridge = nn.Dense(summary_size, options.num_layers * hidden, tanh=True, precision=precision)
        self.target_embedding = None
        if isinstance(head, Words):
            self.target_embedding = nn.Embedding(head.size, options.embedding_size, deviation=1.0, precision=precision)
        step_size = options.embedding_size if self.target_embedding else head.size
        self.decoder = recurrent_layers(options, step_size + self.bridge.outputs * (options.cell in BLOCKS))
        self.output_size = hidden

    def source(self, inputs: Tensors) -> Source:
        raise NotImplementedError

    def attended(self, y: nn.Tensor, keys: nn.Tensor | None, owners: Array | None) -> nn.Tensor:
        return y

    def example_keys(self, dtype: np.dtype[Any]) -> nn.Tensor | None:
        """Made-up ones of one sample, if it attends."""
        return None

    def forward(self, inputs: Tensors) -> nn.Tensor:
        first: nn.Tensor = self.bridge(self.source(inputs).summary)
        return first

    def taught(self, inputs: Tensors, targets: Targets) -> nn.Tensor:
        """Teacher forcing: the decoder reads each true target before it predicts the next."""
        return self.attended(*self.queries_and_keys(inputs, targets), None)

    def queries_and_keys(self, inputs: Tensors, targets: Targets) -> tuple[nn.Tensor, nn.Tensor | None]:
        source = self.source(inputs)
        first = self.bridge(source.summary)
        y, _ = self.decode(self._steps(self._previous(targets), targets.lengths), [first, first])
        return y, source.keys

    def begin(self, inputs: Tensors) -> tuple[Callable[[Array, State, Array], tuple[Array, State]], State]:
        """For generating: a function from each row's last output, state and sample to its next features and state."""
        source = self.source(inputs)
        first = self.bridge(source.summary).values
        advance = self._stepper_of_blocks() if isinstance(self.decoder, Blocks) else self._step_layers

        def step(previous: Array, state: State, owners: Array) -> tuple[Array, State]:
            y, state = advance(self._steps(previous, np.ones(len(previous), np.int64)), state)
            return self.attended(y, source.keys, owners).values, state

        return step, [first, first] if self.decoder.cell == "lstm" else [first]

    def decode(self, previous: nn.Tensor, state: list[nn.Tensor]) -> tuple[nn.Tensor, list[nn.Tensor]]:
        """From the previous outputs, as ids or numbers, and the state before them."""
        x = previous
        if self.target_embedding is not None:
            x = nn.dropout(self.target_embedding(previous), self.embedding_dropout)
        if isinstance(self.decoder, Blocks):
            return self.decoder(nn.concat([x, state[0]]))[0], state[:1]
        is_lstm = self.decoder.cell == "lstm"
        y, last = self.decoder(x, state if is_lstm else state[0])
        return y, list(last) if is_lstm else [last]

    def _steps(self, previous: Array, lengths: Array) -> nn.Tensor:
        return nn.Tensor(previous, lengths) if self.target_embedding is None else Ids(previous, lengths)

    def _step_layers(self, previous: nn.Tensor, state: State) -> tuple[nn.Tensor, State]:
        y, last = self.decode(previous, [nn.Tensor(part) for part in state])
        return y, [part.values for part in last]

    def _stepper_of_blocks(self) -> Callable[[nn.Tensor, State], tuple[nn.Tensor, State]]:
        """After the first step, their own states follow the one that they read, so that a beam can reorder all."""
        carry = Carry(self.decoder)

        def advance(previous: nn.Tensor, state: State) -> tuple[nn.Tensor, State]:
            carry.kept = dict(zip(carry.kept, state[1:], strict=False))
            with carry:
                y, _ = self.decode(previous, [nn.Tensor(state[0])])
            return y, [state[0], *carry.kept.values()]

        return advance

    def _previous(self, targets: Targets) -> Array:
        """Each step's previous target. Before the first comes the boundary token, or zeros."""
        previous = np.concatenate([targets.values[-1:], targets.values[:-1]])  # each sequence of tokens ends with one
        if self.target_embedding is None:
            previous[np.isnan(previous)] = 0
            previous[(np.cumsum(targets.lengths) - targets.lengths)[targets.lengths > 0]] = 0
        return previous
