"""The modes that label a sequence: once (many-to-one), or at each step (many-to-many)."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import storage
from pyrnn.data import _loops, ambiguity
from pyrnn.data.batches import Column, Dataset
from pyrnn.data.containers import is_frame, plain
from pyrnn.data.reading import Examples, read_labels, read_tokens, read_values, read_vectors
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.layers.forms import split
from pyrnn.models import scores
from pyrnn.models.estimator import NotFittedError, for_classes
from pyrnn.models.streaming import ModelStream
from pyrnn.models.supervised import Supervised
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.heads import SKIP, Classes, Flags, Head, Numbers
from pyrnn.network.readers import Summarizer, Tagger
from pyrnn.training.calibration import calibrate_labels
from pyrnn.training.recipe import Recipe

# Under bptt="auto". A batch of 32 whole sequences then takes at most about 0.5 GB, and pieces train side by side.
LONGEST_WHOLE, PIECE = 4096, 512


@dataclass(kw_only=True, eq=False, repr=False)
class Labeller(Supervised):
    inputs: str = "auto"
    tokenizer: str = "auto"
    subwords: bool = True
    class_weight: Any = None
    learning_rate: float = 5e-3

    @property
    def classes_(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns."""
        if isinstance(self._fitted.head, Numbers):
            raise NotFittedError("a regression has no classes_")
        return np.array(self._fitted.head.classes)

    @for_classes
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability."""
        return self._answer(X, self._fitted.head.probabilities)

    def transform(self, X: Any) -> Any:
        """The hidden features that the head reads."""
        return self._in_output_form(self._answer(X, None), X)

    def stream(self, batch_size: int | None = None) -> ModelStream:
        """Predicts as the input arrives, with the weights as they are now. The model must not be bidirectional."""
        network = self._fitted.frozen()
        known = network.inputs

        def read_pieces(X: Any, started: Array) -> Tokens | Values:
            if isinstance(known, Scaler):
                return read_values("X", X, known.columns)
            return self._read_tokens(X, network.options, known, lines=False)

        return ModelStream(network, read_pieces, batch_size)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy (of all labels at once, if several), or R² for a regression. Missing targets are left out."""
        column, examples = self._scored(X, y, sample_weight)
        head = self._fitted.head
        decisions = self._fitted.apply(column, head.decide)
        if isinstance(head, Numbers):
            head.column(examples.targets, self._network.dtype)  # type: ignore[arg-type]
            return scores.r_squared(head.restore(decisions), examples)
        if isinstance(head, Classes) and isinstance(examples.targets, Tokens):
            true = head.places(examples.targets, unseen=head.size)
            return scores.accuracy(
                decisions == true, scores.step_weights(examples, examples.targets.lengths) * (true != SKIP)
            )
        return scores.subset_accuracy(head, decisions, examples)

    def to_onnx(self, path: storage.PathLike) -> None:
        """Write an ONNX model with native recurrent nodes; see docs/interop.md."""
        from pyrnn.interop.onnx_export import export_model

        export_model(self._fitted, path)

    def _answer(self, X: Any, finish: Callable[[Array], Array] | None) -> Any:
        return self._fitted.apply(self._column(X), finish)

    def _remember(self, examples: Examples, network: Network) -> None:
        if isinstance(network.head, Classes) and network.options.class_weight == "balanced":
            network.head.balance(examples.targets)  # type: ignore[arg-type]

    def _learn_head(self, examples: Examples, options: Options, classes: Any) -> Head:
        targets: Any = examples.targets
        labels = None if classes is None else read_labels("classes", classes).types
        if labels is not None and not isinstance(targets, Tokens):
            raise ValueError("classes goes with a y of labels, but y holds numbers")
        if options.task == "regression":
            return Numbers(Scaler.learn(targets, targets=True), options.loss)
        return (
            Flags.learn(targets, labels)
            if options.task == "multilabel"
            else Classes.learn(targets, options.class_weight, labels)
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ManyToOne(Labeller):
    """Reads a sequence and gives it a label, several labels, or numbers. docs/api.md lists the options."""

    hidden_size: int = 64
    bidirectional: bool = True
    pooling: str = "max"
    dropout: float = 0.5

    _wiring = Summarizer
    _recipe = Recipe(epochs=4, fewest_updates=500, most_updates=30_000, calibration=calibrate_labels)

    def predict(self, X: Any) -> Any:
        """An array with a row for each sample."""
        head = self._fitted.head
        return head.restore(self._answer(X, head.decide))

    @property
    def _estimator_type(self) -> str | None:
        # Before fit, scikit-learn asks in order to stratify, and refuses lists of labels. Its scorers ask afterwards.
        if self.task == "multilabel" and not self.__sklearn_is_fitted__():
            return None
        return "regressor" if self.task == "regression" else "classifier"

    def _read_pairs(self, X: Any, y: Any, options: Options, network: Network | None) -> Examples:
        inputs, head = self._read_inputs(X, options, network), network and network.head
        if options.task == "classification":
            labels = read_labels("y", y).spelled_like(getattr(head, "labels", []))
            if ambiguity.is_padded(labels.types) and 0 in labels.types and network is None:
                ambiguity.refuse_padding(labels)
            return Examples(inputs, labels)
        if options.task == "multilabel" and (head.listed if isinstance(head, Flags) else _lists_labels(y)):
            lists = [sorted(labels, key=repr) if isinstance(labels, Set) else labels for labels in plain("y", y)]
            return Examples(
                inputs, read_tokens("y", lists, None).complete("label").spelled_like(getattr(head, "labels", []))
            )
        targets = read_vectors("y", y, getattr(head, "columns", None))
        targets.summary()  # only a step's target may be missing
        return Examples(inputs, targets)


@dataclass(kw_only=True, eq=False, repr=False)
class ManyToMany(Labeller):
    """Gives each step of a sequence a label, several labels, or numbers. docs/api.md lists the options.

    By default it reads tokens in both directions, but numbers only forwards, so that a forecast never sees its future.
    """

    hidden_size: int = 100
    bidirectional: bool | str = "auto"
    bptt: int | str | None = "auto"
    dropout: float = 0.3

    _labels_steps = True
    _wiring = Tagger
    _recipe = Recipe(epochs=8, fewest_updates=500, most_updates=30_000, calibration=calibrate_labels)

    def predict(self, X: Any) -> Any:
        """A list with a sequence for each sample, or an array if X was one."""
        column, head = self._column(X), self._fitted.head
        decisions = self._fitted.apply(column, head.decide)
        if _is_block(X) and not getattr(head, "tokenizer", None):
            return _by_sample(head.restore(decisions), column, X)
        return head.restore(decisions, column.lengths)

    def tokenize(self, X: Any) -> list[list[Any]]:
        """Each sample's tokens, as the model splits them: `predict` gives a label for each."""
        tokens = self._read_inputs(X, self._fitted.options, self._fitted)
        if not isinstance(tokens, Tokens):
            raise ValueError("this model reads numbers, not tokens")
        return _loops.restore_tokens(tokens.types, tokens.ids, tokens.lengths)

    def _encode(self, examples: Examples, network: Network, purpose: str) -> Dataset:
        if purpose == "training" and network.options.bptt == "auto":
            examples = examples.cut(longest=LONGEST_WHOLE, piece=PIECE)
        return super()._encode(examples, network, purpose)

    def _answer(self, X: Any, finish: Callable[[Array], Array] | None) -> Any:
        column = self._column(X)
        return _by_sample(self._fitted.apply(column, finish), column, X)

    def _read_pairs(self, X: Any, y: Any, options: Options, network: Network | None) -> Examples:
        inputs, head = self._read_inputs(X, options, network), network and network.head
        targets: Tokens | Values
        if options.task != "classification":
            targets = read_values("y", y, getattr(head, "columns", None))
        else:
            targets = read_tokens("y", y, getattr(head, "tokenizer", None) or "spaces", lines=True)
            if targets.tokenizer and head is None and (targets.lengths <= 1).all() and not _aligned(inputs, targets):
                targets = read_tokens("y", y, "chars", lines=True)
            known = getattr(head, "labels", [])
            targets = targets.spelled_like(known)
            if ambiguity.PADDING not in known and ambiguity.is_padded([*known, *targets.types]):
                targets = ambiguity.padding_as_missing(targets)
        if network is None and isinstance(inputs, Tokens) and inputs.tokenizer and not _aligned(inputs, targets):
            # The labels show how their author split the text.
            units = {"auto": ["words", "spaces", "chars"], "words": ["words", "spaces"], "chars": ["chars"]}
            others = [raw + unit for raw in ("", "raw ") for unit in units[options.tokenizer]]
            splits = (read_tokens("X", self._texts_out_of_rows(X, None), other, lines=True) for other in others)
            inputs = next((tokens for tokens in splits if _aligned(tokens, targets)), inputs)
        if len(inputs) == len(targets) and not _aligned(inputs, targets):
            i = int(np.argmax(inputs.lengths != targets.lengths))
            how = f" when split into {inputs.tokenizer}" if isinstance(inputs, Tokens) and inputs.tokenizer else ""
            raise ValueError(
                f"X[{i}] has {inputs.lengths[i]} steps{how}, but y[{i}] has {targets.lengths[i]}; "
                "ManyToMany needs a target for each step (None skips one), and Seq2Seq takes any lengths"
            )
        return Examples(inputs, targets)


def _lists_labels(y: Any) -> bool:
    """Whether a multilabel y names each sample's labels, or is a table of 0 and 1."""
    rows = plain("y", y)
    if is_frame(y) or isinstance(rows, np.ndarray):
        return False
    if any(np.ndim(row) == 0 and not isinstance(row, Set) for row in rows):
        raise TypeError(
            "under task='multilabel', each sample of y must be a list or set of labels, or a row of 0 and 1"
        )
    cells = {cell for row in rows for cell in row}
    if any(isinstance(row, (Set, str)) for row in (*rows, *cells)) or len(set(map(len, rows))) > 1:
        return True
    return (
        not cells <= {0, 1}
        and all(len(set(row)) == len(row) for row in rows)
        and not any(isinstance(c, float) for c in cells)
    )


def _aligned(inputs: Tokens | Values, targets: Tokens | Values) -> bool:
    return np.array_equal(inputs.lengths, targets.lengths)


def _is_block(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim > 1


def _by_sample(steps: Array, column: Column, X: Any) -> Any:
    return steps.reshape(*X.shape[:2], *steps.shape[1:]) if _is_block(X) else split(steps, column.lengths)
