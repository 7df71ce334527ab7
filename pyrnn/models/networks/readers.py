"""Networks that read sequences and answer once, or at every step."""

from pyrnn import nn
from pyrnn.inputs import Inputs
from pyrnn.models.networks.encoder import Encoder, joined, read_to_end
from pyrnn.nn import carry
from pyrnn.nn.recurrent import Layer
from pyrnn.options import Options
from pyrnn.predictor import Tensors

LAYERS_SHARE = 0.4  # beside the direct path; at full size the layers memorise a small set before that has learned it


class Summarizer(Encoder):
    """Layers, then pooling. Two texts go through the same layers, so that they can be compared.

    For text the head also reads the sum of the tokens' vectors. That is a linear model of the subwords, which learns
    from far fewer samples than the layers need.
    """

    def __init__(self, options: Options, inputs: Inputs) -> None:
        super().__init__(options, inputs)
        self.pooling, self.word_dropout = options.pooling, 0.4 * options.dropout
        texts = [group for group in inputs.groups if len(group) == 1 and inputs.codecs[group[0]] is inputs.leading]
        self.twin_names = texts[1] if len(texts) > 1 and texts[0] is inputs.groups[0] else None
        self.add_layers(options, [g for g in inputs.groups if g is not self.twin_names], bool(options.bidirectional))
        self.has_direct_path = getattr(inputs.leading, "for_topics", False)
        summary_size = self.layers.output_size + self.width_of(self.leading_names) * self.has_direct_path
        self.output_size, self.mix = summary_size * (4 if self.twin_names else 1), None
        if self.twin_names or self.context_size:  # the head alone could only add up what each input says
            self.mix = nn.Dense(self.output_size + self.context_size, 2 * options.hidden_size, precision=self.precision)
            self.output_size += self.mix.outputs
        self.looks_ahead |= bool(self.twin_names)
        self.flow_from = "outputs" if self.mix or self.has_direct_path else "head"

    def forward(self, inputs: Tensors) -> nn.Tensor:
        context = self.context(inputs)
        summary = self._summary(joined(self.embedded(inputs, self.leading_names)), context)
        if self.twin_names:
            twin = self._summary(joined(self.embedded(inputs, self.twin_names)), context)
            summary = nn.concat([summary, twin, summary * twin, nn.abs(summary - twin)])
        if self.mix is None:
            return summary
        return nn.concat([summary, nn.relu(self.mix(nn.concat([summary, *context])))])

    def steps_at_once(self, usual: int) -> int:
        # With no outputs to hold, a batch of tokens can be large, and each distinct one is multiplied less often.
        holds_nothing = self.pooling == "last" and isinstance(self.layers, Layer) and self.layers.num_layers == 1
        holds_nothing = holds_nothing and len(self.kinds) == 1 and not self.has_direct_path
        return usual * 8 if holds_nothing and self.embedding else usual

    def _summary(self, x: nn.Tensor, context: list[nn.Tensor]) -> nn.Tensor:
        pooled = self._pooled(joined([x, *context]))
        return nn.concat([pooled * LAYERS_SHARE, nn.pool(x, "sqrtn")]) if self.has_direct_path else pooled

    def _pooled(self, steps: nn.Tensor) -> nn.Tensor:
        if self.pooling == "last" and carry.active.get() is None:  # a stream needs every step's
            return read_to_end(self.layers, steps)[1]
        y, _ = self.layers(steps)
        return nn.pool(y, self.pooling)


class Tagger(Encoder):
    """Layers, whose output at each step goes to the head."""

    per_step = True
    flow_from = "head"

    def __init__(self, options: Options, inputs: Inputs) -> None:
        super().__init__(options, inputs)
        self.word_dropout = 0.3 * options.dropout
        # A series must not see its own future unless asked to; a word's tag does depend on the words after it.
        reads_words = any(self.kinds[name] == "tokens" for group in inputs.groups[:1] for name in group)
        automatic = reads_words and options.truncation is None
        self.add_layers(
            options, inputs.groups, automatic if options.bidirectional == "auto" else bool(options.bidirectional)
        )
        self.output_size = self.layers.output_size

    def forward(self, inputs: Tensors) -> nn.Tensor:
        y: nn.Tensor = self.layers(self.steps(inputs, self.leading_names, self.context(inputs)))[0]
        return y


class NextToken(Tagger):
    """A tagger whose target at each step is the next token."""

    def __init__(self, options: Options, inputs: Inputs) -> None:
        Encoder.__init__(self, options, inputs, deviation=1.0, drops=False)  # recurrent dropout serves it better
        self.add_layers(options, inputs.groups, bidirectional=False)
        self.output_size = self.layers.output_size
