"""The network of `OneToMany`."""

from pyrnn.heads import Head
from pyrnn.inputs import Inputs
from pyrnn.models.networks.decoder import Decoder, Source
from pyrnn.models.networks.encoder import joined
from pyrnn.nn import Module
from pyrnn.options import Options
from pyrnn.predictor import Tensors


class Captioner(Decoder):
    """Its source is a vector."""

    flow_from = "head"

    def __init__(self, options: Options, inputs: Inputs, head: Head) -> None:
        super().__init__(options, inputs)
        if inputs.groups:
            raise ValueError(f"OneToMany reads no sequences, but X has {inputs.groups[0][0]!r}; use Seq2Seq")
        self.add_decoder(options, head, self.width_of(self.context_names))

    def flow_layer(self) -> Module:
        return self.decoder

    def source(self, inputs: Tensors) -> Source:
        return Source(joined(self.embedded(inputs, self.context_names)))
