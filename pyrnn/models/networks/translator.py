"""The network of `Seq2Seq`."""

from __future__ import annotations

from typing import Any

from pyrnn import nn
from pyrnn.heads import Head
from pyrnn.inputs import Inputs
from pyrnn.models.networks.decoder import Decoder, Source
from pyrnn.models.networks.encoder import Encoder, last_states
from pyrnn.native import Array
from pyrnn.nn.attention import with_context
from pyrnn.options import Options
from pyrnn.predictor import Tensors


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
