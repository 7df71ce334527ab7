"""The encoder-decoder model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn.data import copying
from pyrnn.data.tokens import Tokens
from pyrnn.heads import Head, Targets
from pyrnn.inputs import Fields, Inputs
from pyrnn.inputs.fields import Examples
from pyrnn.models.documentation import documented
from pyrnn.models.networks.translator import Translator
from pyrnn.models.writer import Writer
from pyrnn.native import Array, split
from pyrnn.nn.tape import untaped
from pyrnn.options import Options
from pyrnn.plotting import new_figure
from pyrnn.predictor import Predictor
from pyrnn.training.recipe import Recipe


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Seq2Seq(Writer):
    """Reads a sequence and writes another of any length.

    A sample of X is a str, a list of tokens, or numbers of shape (steps,) or (steps, features). A sample of y is a str
    or a list of tokens; or under `task="regression"`, numbers of those shapes.

    If the targets repeat words of their sources, such as names and numbers, it learns to copy those that it never saw.

    Example:
        >>> model = pyrnn.Seq2Seq(random_state=0).fit(["good morning", "thank you"], ["早上好", "谢谢你"])
        >>> model.predict(["thank you"], beam_size=5)
        ['谢谢你']
    """

    cell: str = "gru"
    bidirectional: bool = True
    attention: bool = True
    attention_scale: float | str = "auto"
    tokenizer: str = "auto"
    subwords: bool = False
    embeddings: Any = None
    tune_embeddings: bool = False
    batch_size: int = 64
    learning_rate: float = 5e-3

    _recipe = Recipe(epochs=10, fewest_updates=1000, most_updates=30_000)

    def attention_weights(self, X: Any, y: Any = None) -> list[Array]:
        """How much each step of the output looks at each step of the input.

        Args:
            X: As in `fit`.
            y: The outputs; by default those of `predict`.

        Returns:
            For each sample an array of (output steps, input steps), whose rows sum to 1. A copied token is one step.

        Example:
            >>> pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["bba", "ddc"]).attention_weights(["cd"])[0].shape
            (3, 2)
        """
        return self._attention(self._attended_examples(X, y))

    def plot_attention(self, x: Any, y: Any = None) -> Any:
        """A matplotlib figure of `attention_weights` for one sample, with its tokens along the axes.

        Example:
            >>> figure = pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["ba", "dc"]).plot_attention("cd")
        """
        X = {name: [value] for name, value in x.items()} if isinstance(x, dict) else [x]
        examples = self._attended_examples(X, None if y is None else [y])
        source = examples.inputs.leading
        figure, (panel,) = new_figure(1)
        panel.grid(False)
        figure.colorbar(panel.imshow(self._attention(examples)[0], cmap="Blues", vmin=0, vmax=1, aspect="auto"))
        fillers = copying.fillers_of(source)[0] if isinstance(source, Tokens) else {}
        for axis, steps in (panel.xaxis, source), (panel.yaxis, examples.targets):
            if isinstance(steps, Tokens):
                tokens = [str(copying.without_spelling(steps.types[i])) for i in steps.ids]
                axis.set_ticks(range(len(tokens)), copying.filled_in(tokens, fillers), parse_math=False)
        panel.tick_params(axis="x", labelrotation=60)
        panel.set(xlabel="input", ylabel="output")
        return figure

    def _attended_examples(self, X: Any, y: Any) -> Examples:
        predictor = self._fitted
        if not predictor.options.attention:
            raise ValueError("this model was fitted with attention=False, so it has no attention weights")
        return self._read((X, self.predict(X) if y is None else y, None), predictor.options, predictor)

    def _attention(self, examples: Examples) -> list[Array]:
        predictor, weights = self._fitted, []
        data = self._encode(examples, predictor, "exact")
        for batch in predictor.batches(data.inputs.lengths):
            with untaped():
                both = predictor.network.queries_and_keys(
                    data.inputs.tensors(batch), Targets(*data.targets.take(batch))
                )
            queries, keys = (split(tensor.values, tensor.lengths) for tensor in both)
            for own, seen, steps in zip(queries, keys, examples.targets.lengths[batch.rows], strict=True):
                scores = own[:steps].astype(float) @ seen.T  # the step that ends the output is left out
                shares = np.exp(scores - scores.max(axis=1, keepdims=True, initial=-np.inf))
                weights.append(shares / shares.sum(axis=1, keepdims=True))
        return weights

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Predictor | None) -> Examples:
        examples = super()._read(data, options, predictor)
        if predictor is None:
            return _with_copies(examples)
        source, targets = examples.inputs.leading, examples.targets
        if _copies(predictor) and isinstance(source, Tokens) and isinstance(targets, Tokens):
            source = copying.for_unknown(source, predictor.inputs.leading.words)
            targets = copying.targets_with_slots(targets, copying.fillers_of(source))
        return Examples(examples.inputs.with_leading(source), targets, examples.weights)

    def _read_new(self, data: tuple[Any, ...], predictor: Predictor) -> Examples:
        return _with_copies(super()._read(data, predictor.options, predictor))

    def _asked(self, X: Any) -> Fields:
        fields, predictor = super()._asked(X), self._fitted
        if _copies(predictor) and isinstance(fields.leading, Tokens):
            return fields.with_leading(copying.for_unknown(fields.leading, predictor.inputs.leading.words))
        return fields

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Translator:
        return Translator(options, inputs, head)


def _copies(predictor: Predictor) -> bool:
    return getattr(predictor.inputs.leading, "has_slots", False)


def _with_copies(examples: Examples) -> Examples:
    source, targets = examples.inputs.leading, examples.targets
    if isinstance(source, Tokens) and isinstance(targets, Tokens):
        source, targets = copying.for_training(source, targets)
    return Examples(examples.inputs.with_leading(source), targets, examples.weights)
