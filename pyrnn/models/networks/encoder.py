"""What the default networks share: embeddings for their inputs, and recurrent layers over them."""

from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.lexicon import Lexicon
from pyrnn.inputs import SEQUENCES, Inputs
from pyrnn.inputs.codecs import vectors_of
from pyrnn.models.networks.blocks import BLOCKS, Blocks
from pyrnn.models.networks.pixels import FrameReader, ImageReader
from pyrnn.nn.recurrent import CELLS, Layer
from pyrnn.options import Options
from pyrnn.predictor import Network, Tensors

# A classifier's rows start near zero, so that one that training hardly reaches adds no noise, and the gain lets them
# learn faster than the layers do.
TOPIC_DEVIATION, TOPIC_GAIN = 0.02, 1.5
PRETRAINED_DEVIATION = 0.5  # sets of vectors come at any scale; this is about what trained ones reach
CATEGORY_SIZE = 16  # of a category's vector; there are seldom enough samples of each to fill a word's


def recurrent_layers(options: Options, input_size: int, bidirectional: bool = False) -> Layer | Blocks:
    if options.cell in BLOCKS:
        return Blocks(options, input_size, bidirectional)
    own = {"activation": options.activation} if options.cell == "rnn" else {"layer_norm": options.layer_norm}
    layers: Layer = CELLS[options.cell](
        input_size,
        options.hidden_size,
        options.num_layers,
        bidirectional,
        dropout=options.dropout,
        recurrent_dropout=options.recurrent_dropout,
        precision=options.precision,
        **own,
    )
    return layers


def read_to_end(layers: Layer | Blocks, x: nn.Tensor, outputs: bool = False) -> tuple[Any, nn.Tensor]:
    """The outputs, if they are wanted; and side by side, each direction's output at the step where it ends."""
    if isinstance(layers, Blocks):
        return layers.outputs_and_last(x)
    y, state = layers.on_tensor(x, outputs=outputs)
    h = state[0] if layers.cell == "lstm" else state
    return y, h if layers.num_layers == 1 else h[..., -layers.output_size :]


def joined(parts: list[nn.Tensor]) -> nn.Tensor:
    return parts[0] if len(parts) == 1 else nn.concat(parts)


def _embedding_of(lexicon: Lexicon, options: Options, deviation: float) -> nn.Embedding:
    if lexicon.subwords:  # a vector is then the sum of about ten rows
        deviation = TOPIC_DEVIATION if lexicon.for_topics else 0.1
    embedding = nn.Embedding(lexicon.size, options.embedding_size, deviation=deviation, precision=options.precision)
    embedding.balanced = TOPIC_GAIN * lexicon.for_topics
    return embedding


def _pretrained_of(lexicon: Lexicon, options: Options) -> nn.Embedding:
    """It takes the lexicon's vectors over. Those of a saved model are about to be loaded."""
    assert lexicon.pretrained is not None
    rows = len(lexicon.pretrained.tokens)
    embedding = nn.Embedding(rows, lexicon.pretrained_size, deviation=0.0, precision=options.precision)
    vectors, lexicon.first_vectors = lexicon.first_vectors, None
    if vectors is not None:
        typical = np.sqrt(np.mean(np.square(vectors[:: rows // 10_000 + 1], dtype=float))) or 1.0
        embedding.assign({"weight": vectors * np.float32(PRETRAINED_DEVIATION / typical)})
    return embedding.freeze(not options.tune_embeddings)


class Embedder(Network):
    """Turns every input into numbers. Those that come once for each sample make up its context."""

    def __init__(self, options: Options, inputs: Inputs, deviation: float = 0.3, drops: bool = True) -> None:
        self.kinds, self.precision = inputs.kinds, options.precision
        self.head_dropout, self.embedding_dropout = options.dropout, options.dropout * drops
        tables = [_embedding_of(lexicon, options, deviation) for lexicon in inputs.lexicons]
        self.embedding, self.second_embedding = (*tables, None, None)[:2]  # of text and of integers, if both occur
        self.uses_second = {
            name for name, codec in inputs.codecs.items() if any(codec is c for c in inputs.lexicons[1:])
        }
        self.pretrained = next((_pretrained_of(each, options) for each in inputs.lexicons if each.pretrained), None)
        self.categories = {
            name: nn.Embedding(inputs.codecs[name].size, CATEGORY_SIZE, deviation=0.3, precision=self.precision)
            for name, kind in self.kinds.items()
            if kind == "category"
        }
        widths = {"tokens": options.embedding_size, "category": CATEGORY_SIZE}
        self.widths = {name: widths.get(self.kinds[name], size) for name, size in inputs.sizes().items()}
        for name, codec in inputs.codecs.items():
            self.widths[name] += getattr(codec, "pretrained_size", 0)
        self.image_names = inputs.image_names
        self.images: list[Any] = [
            (FrameReader if self.kinds[name] in SEQUENCES else ImageReader)(
                inputs.codecs[name].row_shape, self.precision
            )
            for name in self.image_names
        ]
        self.widths |= {name: reader.outputs for name, reader in zip(self.image_names, self.images, strict=True)}
        self.context_names = [name for name, kind in self.kinds.items() if kind not in SEQUENCES]

    def width_of(self, names: list[str]) -> int:
        return sum(self.widths[name] for name in names)

    def embedded(self, inputs: Tensors, names: list[str]) -> list[nn.Tensor]:
        return [self._embedded(name, inputs) for name in names]

    def _embedded(self, name: str, inputs: Tensors) -> Any:
        x = inputs[name]
        if self.kinds[name] == "tokens":
            table: Any = self.second_embedding if name in self.uses_second else self.embedding
            has_vectors = self.pretrained is not None and vectors_of(name) in inputs
            vectors = nn.concat([table(x), self.pretrained(inputs[vectors_of(name)])]) if has_vectors else table(x)  # type: ignore[misc]
            return nn.dropout(vectors, self.embedding_dropout)
        if name in self.image_names:
            return self.images[self.image_names.index(name)](x)
        return self.categories[name](x) if name in self.categories else x


class Encoder(Embedder):
    """`layers` read the leading sequences side by side, and with each step the context.

    Any other sequence has layers of its own, and the maximum of their outputs joins the context.
    """

    def add_layers(self, options: Options, groups: list[list[str]], bidirectional: bool) -> None:
        if not groups:
            raise ValueError("X has no sequence to read; name one with inputs={name: 'tokens'} or 'values'")
        self.leading_names, *self.other_groups = groups
        self.other_layers = [recurrent_layers(options, self.width_of(names), True) for names in self.other_groups]
        self.context_size = self.width_of(self.context_names) + sum(layers.output_size for layers in self.other_layers)
        self.layers = recurrent_layers(options, self.width_of(self.leading_names) + self.context_size, bidirectional)
        self.looks_ahead = bidirectional or bool(self.other_groups)

    def flow_layer(self) -> nn.Module:
        return self.layers

    def context(self, inputs: Tensors) -> list[nn.Tensor]:
        context = self.embedded(inputs, self.context_names)
        for names, layers in zip(self.other_groups, self.other_layers, strict=True):
            y, _ = layers(joined(self.embedded(inputs, names)))
            context.append(nn.pool(y, "max"))
        return context

    def steps(self, inputs: Tensors, names: list[str], context: list[nn.Tensor]) -> nn.Tensor:
        return joined(self.embedded(inputs, names) + context)
