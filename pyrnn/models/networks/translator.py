"""The network of `Seq2Seq`."""

from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.tokenizers import unit_of
from pyrnn.heads import Head
from pyrnn.inputs import Inputs
from pyrnn.models.networks.decoder import Decoder, Source
from pyrnn.models.networks.encoder import Encoder, read_to_end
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
            self.scale = _attention_scale(options, inputs)
            self.keys = nn.Dense(self.layers.output_size, self.output_size, precision=self.precision)
            self.mix = nn.Dense(2 * self.output_size, self.output_size, tanh=True, precision=self.precision)

    def source(self, inputs: Tensors) -> Source:
        steps = self.steps(inputs, self.leading_names, self.context(inputs))
        y, last = read_to_end(self.layers, steps, outputs=self.keys is not None)
        keys = self.keys and self.keys(y)
        return Source(last, keys if keys is None or self.scale == 1 else keys * self.scale)

    def example_keys(self, dtype: np.dtype[Any]) -> nn.Tensor | None:
        return self.keys and nn.sequences(np.zeros((1, 1, self.output_size), dtype))

    def attended(self, y: nn.Tensor, keys: nn.Tensor | None, owners: Array | None) -> nn.Tensor:
        """Luong's attention: tanh(dense([y, softmax(keys y) keys]))."""
        return y if keys is None else self.mix(with_context(y, keys, owners))


def _attention_scale(options: Options, inputs: Inputs) -> float:
    """Words take long to align. Meanwhile unscaled scores can grow until all attention sticks to one step for good."""
    if options.attention_scale != "auto":
        return float(options.attention_scale)
    reads_words = isinstance(inputs.leading, Lexicon) and unit_of(inputs.leading.tokenizer) != "chars"
    return options.hidden_size**-0.5 if reads_words else 1.0
