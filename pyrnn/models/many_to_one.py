"""The model that answers once for each sequence."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyrnn.data import ambiguity
from pyrnn.data.batches import Dataset
from pyrnn.data.containers import is_frame, plain
from pyrnn.data.reading import read_labels, read_tokens, read_vectors
from pyrnn.data.shards import Shards
from pyrnn.data.values import Values
from pyrnn.heads import Classes, Flags, Head, Numbers
from pyrnn.inputs import Inputs
from pyrnn.inputs.fields import Examples
from pyrnn.models.documentation import documented
from pyrnn.models.labeller import Labeller
from pyrnn.models.networks.chrono import lengthen_memory
from pyrnn.models.networks.readers import Summarizer
from pyrnn.models.networks.users import UsersNetwork
from pyrnn.models.reservoir.continuing import ReadoutFineTuning, ReadoutUpdate
from pyrnn.models.reservoir.networks import LoneReservoir, SummarizerAndReservoir
from pyrnn.models.reservoir.training import AutoTraining, ReservoirTraining, suits_a_reservoir
from pyrnn.nn.initializers import Blank, Initializer
from pyrnn.options import BOTH, Options
from pyrnn.predictor import Network, Predictor
from pyrnn.training.flow import GradientFlow, flow_of_filters
from pyrnn.training.label_calibration import calibrate_labels
from pyrnn.training.loop import Training
from pyrnn.training.recipe import Recipe

# Whoever sets one of these has a trained network in mind, and gets just that.
ABOUT_THE_NETWORK = (
    "cell", "network", "hidden_size", "num_layers", "layer_norm", "bidirectional", "pooling", "dropout",
    "recurrent_dropout", "optimizer", "learning_rate", "schedule", "weight_decay", "clip_norm", "batch_size", "epochs",
)  # fmt: skip


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ManyToOne(Labeller):
    """Reads a sequence and gives it a label, several labels, or numbers.

    A sample of X is a str, a list of tokens, or numbers of shape (steps,) or (steps, features); lengths may differ. A
    sample of y is a label; under `task="multilabel"` a list of labels or a row of 0 and 1; and under "regression" a
    number or a vector.

    Example:
        >>> reviews = ["great food", "cold soup", "great service", "cold room"]
        >>> model = pyrnn.ManyToOne(random_state=0).fit(reviews, ["good", "bad", "good", "bad"])
        >>> model.predict(["great view"]).tolist()
        ['good']
    """

    cell: str = "auto"
    hidden_size: int = 64
    embedding_size: int = 128
    bidirectional: bool = True
    pooling: str = "max"
    dropout: float = 0.5

    _recipe = Recipe(epochs=4, fewest_updates=500, most_updates=30_000, calibration=calibrate_labels)

    def predict(self, X: Any) -> Any:
        """An array with a row for each sample, in the form of y; or lists of labels, if y held those.

        Example:
            >>> X = np.random.default_rng(0).normal(size=(20, 5, 3))
            >>> pyrnn.ManyToOne(task="regression", epochs=1).fit(X, X[:, 0, :2]).predict(X).shape
            (20, 2)
        """
        head = self._fitted.head
        return head.restore(self._answer(X, head.decide))

    @property
    def _estimator_type(self) -> str | None:
        # Before fit, scikit-learn asks in order to stratify, and refuses lists of labels. Its scorers ask afterwards.
        if self.task == "multilabel" and not self.__sklearn_is_fitted__():
            return None
        return "regressor" if self.task == "regression" else "classifier"

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Network:
        if options.network:
            return UsersNetwork(options, inputs, per_step=False)
        if options.cell == "reservoir":
            return LoneReservoir(options, inputs)
        if options.cell == BOTH:
            return SummarizerAndReservoir(options.replaced(cell="lstm"), inputs)
        return Summarizer(options, inputs)

    def _assemble(self, options: Options, inputs: Inputs, head: Head, initializer: Initializer) -> Predictor:
        if options.cell == "reservoir" and not isinstance(initializer, Blank):
            initializer = Blank()  # its weights are drawn to suit the data
        named = options.replaced(cell="lstm") if options.cell == "auto" else options
        return super()._assemble(named, inputs, head, initializer)

    def _build(
        self, examples: Examples, options: Options, rng: np.random.Generator, classes: Any, shards: Shards
    ) -> Predictor:
        predictor = super()._build(examples, options, rng, classes, shards)
        network, lengths = predictor.network, examples.inputs.lengths
        if isinstance(network, Summarizer) and isinstance(examples.inputs.leading, Values) and options.epochs == "auto":
            steps, count = shards.total("the lengths", np.array([lengths.sum(), len(lengths)]))
            lengthen_memory(network.layers, steps / count)
        return predictor

    def _training_options(self) -> Options:
        if self.cell == BOTH:
            raise ValueError(f"cell={BOTH!r} is not for the caller to choose; cell='auto' does so where it helps")
        return super()._training_options()

    def _training_type(
        self, predictor: Predictor, options: Options, data: Dataset, shards: Shards
    ) -> Callable[..., Training]:
        if predictor.options.cell == "reservoir":
            return ReservoirTraining
        defaults = self._defaults()
        is_left_to_us = all(getattr(options, name) == defaults[name] for name in ABOUT_THE_NETWORK)
        if not (is_left_to_us and suits_a_reservoir(predictor, data, shards)):
            return Training

        def assemble(cell: str) -> Predictor:
            return self._assemble(predictor.options.replaced(cell=cell), predictor.inputs, predictor.head, Blank())

        return partial(AutoTraining, assemble=assemble)

    def _continuing_type(self, predictor: Predictor, is_fine_tuning: bool = False) -> type[Training]:
        if predictor.options.cell != "reservoir":
            return Training
        return ReadoutFineTuning if is_fine_tuning else ReadoutUpdate

    def _with_recalled(self, examples: Examples, rng: np.random.Generator) -> Examples:
        has_own_memory = self._fitted.options.cell == "reservoir"
        return examples if has_own_memory else super()._with_recalled(examples, rng)

    def _gradient_flow(self, data: tuple[Any, ...]) -> GradientFlow:
        predictor = self._fitted
        if not isinstance(predictor.network, LoneReservoir):
            return super()._gradient_flow(data)
        return flow_of_filters(predictor.network.bank.poles, self._dataset(data, predictor).inputs.lengths)

    def _recipe_for(self, predictor: Predictor) -> Recipe:
        if not getattr(predictor.inputs.leading, "for_topics", False) or isinstance(predictor.head, Numbers):
            return self._recipe
        # Two classes are learned in a few passes and then memorised; each of many sees only a small part of the data.
        classes = max(predictor.head.size, 2)
        epochs = round(1.4 + 1.8 * math.log2(classes))  # 3 for two, and 13 for a hundred
        smoothing = 0.1 * (1 - 2 / classes) * isinstance(predictor.head, Classes)
        return replace(self._recipe, epochs=epochs, fewest_updates=400, rehearses=True, label_smoothing=smoothing)

    def _read_pairs(self, X: Any, y: Any, options: Options, predictor: Predictor | None) -> Examples:
        inputs, head = self._read_inputs(X, options, predictor), predictor and predictor.head
        known = getattr(head, "labels", [])
        if options.task == "classification":
            labels = read_labels("y", y).spelled_like(known)
            if ambiguity.is_padded(labels.types) and 0 in labels.types and not known:
                ambiguity.refuse_padding(labels)
            return Examples(inputs, labels)
        if options.task == "multilabel" and (head.listed if isinstance(head, Flags) else _lists_labels(y)):
            lists = [sorted(labels, key=repr) if isinstance(labels, Set) else labels for labels in plain("y", y)]
            return Examples(inputs, read_tokens("y", lists, None).complete("label").spelled_like(known))
        targets = read_vectors("y", y, getattr(head, "columns", None))
        targets.summary()  # only a step's target may be missing
        return Examples(inputs, targets)


def _lists_labels(y: Any) -> bool:
    """Whether a multilabel y names each sample's labels, or is a table of 0 and 1."""
    rows = plain("y", y)
    if is_frame(y) or isinstance(rows, np.ndarray):
        return False
    try:
        cells, lengths = {cell for row in rows for cell in row}, set(map(len, rows))
    except TypeError:
        cells = None
    if cells is None or any(isinstance(row, (str, bytes)) for row in rows):
        raise TypeError(
            "under task='multilabel', each sample of y must be a list or set of labels, or a row of 0 and 1"
        )
    if any(isinstance(item, (Set, str)) for item in (*rows, *cells)) or len(lengths) > 1:
        return True
    is_flags, has_floats = cells <= {0, 1}, any(isinstance(cell, float) for cell in cells)
    return not (is_flags or has_floats) and all(len(set(row)) == len(row) for row in rows)
