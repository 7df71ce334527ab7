"""What the models that label a sequence share, whether once or at each step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pyrnn import nn
from pyrnn.data.reading import read_labels
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Tokens
from pyrnn.heads import SKIP, Classes, Flags, Head, Numbers, Tags
from pyrnn.inputs import Encoded, Fields
from pyrnn.inputs.fields import Examples
from pyrnn.inputs.reading import read_known
from pyrnn.models import scores
from pyrnn.models.estimator import NotFittedError, for_classes
from pyrnn.models.streaming import ModelStream
from pyrnn.models.tunable import Tunable
from pyrnn.native import Array
from pyrnn.options import Options
from pyrnn.predictor import Predictor


@dataclass(kw_only=True, eq=False, repr=False)
class Labeller(Tunable):
    network: Callable[..., nn.Module] | None = None
    tokenizer: str = "auto"
    subwords: bool = True
    embeddings: Any = None
    tune_embeddings: bool = False
    class_weight: Any = None
    quantiles: Any = None
    learning_rate: float = 5e-3

    _head_types: ClassVar[tuple[type[Head], ...]] = (Classes, Flags, Numbers)

    @property
    def classes_(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns."""
        if isinstance(self._fitted.head, Numbers):
            raise NotFittedError("a regression has no classes_")
        return np.array(self._fitted.head.classes)

    @for_classes
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of `classes_`.

        Returns:
            (samples, classes); for `ManyToMany`, (steps, classes) for each sample.

        Example:
            >>> pyrnn.ManyToOne(epochs=1).fit(["good", "bad"], ["+", "-"]).predict_proba(["fine"]).shape
            (1, 2)
        """
        return self._probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy (of all labels at once, if several), or R² for a regression. Missing targets are left out.

        For `ManyToMany` with BIO or BIOES tags it is the F1 of the entities, as conlleval counts them.

        Args:
            X: As in `fit`.
            y: The true targets.
            sample_weight: (samples,).

        Example:
            >>> X, y = ["good film", "bad film"], ["+", "-"]
            >>> pyrnn.ManyToOne(random_state=0).fit(X, y).score(X, y)
            1.0
        """
        inputs, examples = self._scored(X, y, sample_weight)
        head, targets = self._fitted.head, examples.targets
        decisions = self._decisions(inputs)
        if isinstance(head, Tags) and head.scheme and isinstance(targets, Tokens):
            return scores.span_f1(head, decisions, targets, scores.step_weights(examples, targets.lengths))
        if isinstance(head, Classes) and isinstance(targets, Tokens):
            true = head.places(targets, unseen=head.size)
            return scores.accuracy(decisions == true, scores.step_weights(examples, targets.lengths) * (true != SKIP))
        if isinstance(head, Flags):
            return scores.subset_accuracy(head, decisions, examples)
        head.column(targets, self._fitted.dtype)  # which checks them
        return scores.r_squared(head.points(decisions), examples)

    def stream(self, batch_size: int | None = None) -> ModelStream:
        """Predict as the input arrives, with the weights as they are now. The network must not look ahead.

        Args:
            batch_size: How many sequences step together; by default one, with no batch axis.

        Example:
            >>> X = np.random.default_rng(0).normal(size=(50, 10, 2))
            >>> live = pyrnn.ManyToMany(random_state=0).fit(X, X[:, :, 0] > 0).stream()
            >>> bool(live.step([2.0, 0.1]))
            True
        """
        predictor = self._fitted.snapshot()
        return ModelStream(
            predictor, lambda X, started: read_known(X, predictor.inputs, predictor.options, pieces=True), batch_size
        )

    def _decisions(self, inputs: Encoded) -> Array:
        predictor: Predictor = self._fitted
        return predictor.apply(inputs, predictor.head.decide)

    def _recalled_answers(self, inputs: Fields, rng: np.random.Generator) -> Tokens:
        predictor = self._fitted
        decisions, labels = self._decisions(predictor.inputs.encode(inputs, predictor.dtype)), predictor.head.labels
        if isinstance(predictor.head, Flags):
            return Tokens.from_lists("y", predictor.head.restore(decisions))
        lengths = inputs.lengths if self._labels_steps else np.ones(len(inputs), np.int64)
        return Tokens(decisions.astype(np.int32), lengths, labels, "y")

    def _probabilities(self, X: Any) -> Any:
        return self._answer(X, self._fitted.head.probabilities)

    def _remember(self, examples: Examples, predictor: Predictor, shards: Shards) -> None:
        head, targets = predictor.head, examples.targets
        if predictor.options.class_weight == "balanced" and isinstance(head, Classes) and isinstance(targets, Tokens):
            head.balance(targets, shards)

    def _learn_head(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> Head:
        targets: Any = examples.targets
        labels = None if classes is None else read_labels("classes", classes).types
        if labels is not None and not isinstance(targets, Tokens):
            raise ValueError("classes goes with a y of labels, but y holds numbers")
        if options.task == "regression":
            return Numbers.learn(targets, options.error, options.quantiles, shards)
        if options.task == "multilabel":
            return Flags.learn(targets, labels, shards)
        return Classes.learn(targets, options.class_weight, labels, shards)
