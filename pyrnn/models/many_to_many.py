"""The model that answers at each step of a sequence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data import _loops, ambiguity
from pyrnn.data.batches import Dataset
from pyrnn.data.entities import Tagset
from pyrnn.data.reading import read_tokens, read_values
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.heads import Classes, CrfTags, Head, Tags
from pyrnn.heads.tags import CrfLayer, for_tags
from pyrnn.inputs import Encoded, Fields, Inputs
from pyrnn.inputs.fields import Examples
from pyrnn.inputs.reading import read_first
from pyrnn.models.documentation import documented
from pyrnn.models.labeller import Labeller
from pyrnn.models.model import Purpose
from pyrnn.models.networks.readers import Tagger
from pyrnn.models.networks.users import UsersNetwork
from pyrnn.native import Array, split
from pyrnn.options import Options
from pyrnn.predictor import Network, Predictor, stacked
from pyrnn.training.crf_calibration import calibrate_tags
from pyrnn.training.loop import Training
from pyrnn.training.polishing import PolishingTraining
from pyrnn.training.recipe import Recipe

# Under bptt="auto". A batch of 32 whole sequences then takes at most about 0.5 GB, and pieces train side by side.
LONGEST_WHOLE, PIECE = 4096, 512
SPLITS = {"auto": ["words", "spaces", "chars"], "words": ["words", "spaces"], "chars": ["chars"]}  # that labels may fit


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ManyToMany(Labeller):
    """Gives each step of a sequence a label, several labels, or numbers.

    A sample of X is a str, a list of tokens, or numbers of shape (steps,) or (steps, features); lengths may differ. A
    sample of y has a target for each of those steps. None or NaN skips one, as does -100 among class numbers.

    If the labels are tags such as "B-PER", "I-PER" and "O", a CRF chooses the best legal sequence of them, `spans`
    gives the entities, and `score` is their F1.

    Example:
        >>> sentences = [["we", "like", "apple"], ["apple", "is", "a", "company"]]
        >>> tags = [["-", "-", "fruit"], ["company", "-", "-", "-"]]
        >>> pyrnn.ManyToMany(random_state=0).fit(sentences, tags).predict([["we", "like", "apple"]])
        [['-', '-', 'fruit']]
    """

    hidden_size: int = 100
    embedding_size: int = 128
    bidirectional: bool | str = "auto"
    bptt: int | str | None = "auto"
    dropout: float | str = "auto"  # type: ignore[assignment]
    crf: bool | str = "auto"

    _labels_steps = True
    _head_types = (*Labeller._head_types, Tags, CrfTags)
    _recipe = Recipe(epochs=8, fewest_updates=500, most_updates=30_000, calibration=calibrate_tags)

    def predict(self, X: Any) -> Any:
        """A list with a sequence of answers for each sample; or an array, if X was one.

        Example:
            >>> X = np.random.default_rng(0).normal(size=(20, 5, 3))
            >>> pyrnn.ManyToMany(task="regression", epochs=1).fit(X, X[:, :, 0]).predict(X).shape
            (20, 5)
        """
        inputs, head = self._encoded(X), self._fitted.head
        decisions = self._decisions(inputs)
        if _is_block(X) and not getattr(head, "tokenizer", None):
            return _by_sample(head.restore(decisions), inputs.lengths, X)
        return head.restore(decisions, inputs.lengths)

    def spans(self, X: Any) -> list[list[tuple[int, int, str]]]:
        """The entities in each sample, for a model of BIO or BIOES tags.

        Returns:
            For each sample a list of `(start, end, type)`. They count the tokens that `tokenize` gives, and `end` is
            exclusive. Tags with no type give "".

        Example:
            >>> X, y = ["Ada Lovelace left London", "we left"], ["B-PER I-PER O B-LOC", "O O"]
            >>> pyrnn.ManyToMany(random_state=0).fit(X, y).spans(X)
            [[(0, 2, 'PER'), (3, 4, 'LOC')], []]
        """
        head = self._fitted.head
        labels = head.labels if isinstance(head, Classes) else []
        tagset = head.tagset if isinstance(head, Tags) else Tagset(labels)
        if not tagset.marks_entities:
            raise ValueError(
                "spans needs a model of tags such as 'B-PER', 'I-PER' and 'O', but this one was fitted to "
                f"{repr(labels)[:200] if labels else self._fitted.options.task}; call predict"
            )
        inputs = self._encoded(X)
        return tagset.listed_spans(self._decisions(inputs), inputs.lengths)

    def tokenize(self, X: Any) -> list[list[Any]]:
        """Each sample's tokens, as the model splits them: `predict` gives a label for each.

        Example:
            >>> pyrnn.ManyToMany(epochs=1).fit(["we like tea"], ["a b c"]).tokenize(["Tea, please!"])
            [['Tea', ',', 'please', '!']]
        """
        tokens = self._read_inputs(X, self._fitted.options, self._fitted).leading
        if not isinstance(tokens, Tokens):
            raise ValueError("this model reads numbers, not tokens")
        return _loops.restore_tokens(tokens.types, tokens.ids, tokens.lengths)

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Network:
        if options.network:
            return UsersNetwork(options, inputs, per_step=True)
        if options.dropout == "auto":  # a table of tokens can memorise much more than the layers can
            options = options.replaced(dropout=0.5 if inputs.lexicons else 0.3)
        return Tagger(options, inputs)

    def _recipe_for(self, predictor: Predictor) -> Recipe:
        return replace(self._recipe, epochs=10) if predictor.inputs.lexicons else self._recipe

    def _training_type(
        self, predictor: Predictor, options: Options, data: Dataset, shards: Shards
    ) -> Callable[..., Training]:
        is_plain_regression = options.task == "regression" and not (options.quantiles or callable(options.loss))
        may_be_noiseless = is_plain_regression and not predictor.inputs.lexicons
        return PolishingTraining if may_be_noiseless and options.epochs == "auto" else Training

    def _learn_head(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> Head:
        head = super()._learn_head(examples, options, classes, shards)
        if not (isinstance(head, Classes) and isinstance(examples.targets, Tokens)):
            return head
        return for_tags(head, examples.targets, False if callable(options.loss) else options.crf, shards)

    def _decisions(self, inputs: Encoded) -> Array:
        layer = self._fitted.dense
        return self._by_crf(inputs, layer.best_paths) if isinstance(layer, CrfLayer) else super()._decisions(inputs)

    def _probabilities(self, X: Any) -> Any:
        layer = self._fitted.dense
        if not isinstance(layer, CrfLayer):
            return super()._probabilities(X)
        inputs = self._encoded(X)
        return _by_sample(self._by_crf(inputs, layer.marginals), inputs.lengths, X)

    def _by_crf(self, inputs: Encoded, finish: Callable[[nn.Tensor], Array]) -> Array:
        return stacked((finish(outputs) for _, outputs in self._fitted.whole_outputs(inputs)), inputs.lengths.sum())

    def _encode(self, examples: Examples, predictor: Predictor, purpose: Purpose, shards: Shards = ALONE) -> Dataset:
        if purpose == "training" and predictor.options.bptt == "auto":
            examples = examples.cut(longest=LONGEST_WHOLE, piece=PIECE)
        return super()._encode(examples, predictor, purpose, shards)

    def _answer(self, X: Any, finish: Callable[[Array], Array] | None) -> Any:
        inputs = self._encoded(X)
        return _by_sample(self._fitted.apply(inputs, finish), inputs.lengths, X)

    def _read_pairs(self, X: Any, y: Any, options: Options, predictor: Predictor | None) -> Examples:
        head = predictor and predictor.head
        targets = _read_targets(y, options, head, getattr(head, "tokenizer", None) or "spaces")
        inputs = self._read_inputs(X, options, predictor) if predictor else read_first(X, options, targets.lengths)
        if predictor is None:
            is_one_word = getattr(targets, "tokenizer", None) and (targets.lengths <= 1).all()
            if is_one_word and not inputs.aligned_with(targets.lengths):  # a str with a character for each label
                targets = _read_targets(y, options, None, "chars")
            inputs = _split_to_fit(X, inputs, targets.lengths, options)
        leading = inputs.leading
        if len(inputs) == len(targets) and (differs := leading.lengths != targets.lengths).any():
            i, tokenizer = int(differs.argmax()), getattr(leading, "tokenizer", None)
            how = f" when split into {tokenizer}" if tokenizer else ""
            raise ValueError(
                f"{leading.name}[{i}] has {leading.lengths[i]} steps{how}, "
                f"but y[{i}] has {targets.lengths[i]}; ManyToMany needs a target for each step (None skips one), and "
                "Seq2Seq takes any lengths"
            )
        return Examples(inputs, targets)


def _read_targets(y: Any, options: Options, head: Any, tokenizer: str) -> Tokens | Values:
    if options.task != "classification":
        return read_values("y", y, getattr(head, "columns", None))
    known = getattr(head, "labels", [])
    tags = read_tokens("y", y, tokenizer, lines=True).spelled_like(known)
    is_padded = ambiguity.PADDING not in known and ambiguity.is_padded([*known, *tags.types])
    return ambiguity.padding_as_missing(tags) if is_padded else tags


def _split_to_fit(X: Any, inputs: Fields, steps: Array, options: Options) -> Fields:
    """Led by an input that has so many steps. The labels show how their author split a text."""
    has_text = any(getattr(raw, "tokenizer", None) for raw in inputs.raw.values())
    tokenizers = [raw + unit for raw in ("", "raw ") for unit in SPLITS[options.tokenizer] if has_text]
    for tokenizer in [None, *tokenizers]:
        tried = inputs if tokenizer is None else read_first(X, options.replaced(tokenizer=tokenizer), steps)
        if aligned := tried.aligned_with(steps):
            return tried.led_by(aligned[0])
    return inputs


def _is_block(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim > 1 and not (X.shape[1:] == (1,) and X.dtype.kind in "OUT")


def _by_sample(steps: Array, lengths: Array, X: Any) -> Any:
    return steps.reshape(*X.shape[:2], *steps.shape[1:]) if _is_block(X) else split(steps, lengths)
