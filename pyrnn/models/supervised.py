"""What the models that learn from pairs of X and y share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pyrnn import storage
from pyrnn.data.batches import Dataset
from pyrnn.data.containers import check_same_order, is_frame
from pyrnn.data.reading import read_labels, read_weights
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.heads import Head, Numbers
from pyrnn.inputs import Encoded, Fields, Inputs
from pyrnn.inputs.fields import Examples
from pyrnn.inputs.reading import read_first, read_known
from pyrnn.models.model import Callbacks, Model, Purpose
from pyrnn.native import Array
from pyrnn.options import Options
from pyrnn.predictor import Predictor
from pyrnn.training.flow import GradientFlow
from pyrnn.training.holdout import hold_out


@dataclass(kw_only=True, eq=False, repr=False)
class Supervised(Model):
    task: str = "classification"
    loss: str | Callable[..., Any] = "mse"
    inputs: str | dict[str, str] = "auto"
    missing: str = "error"
    embedding_size: int = 64
    max_vocabulary: int | None = None

    _labels_steps: ClassVar[bool] = False

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        validation_data: tuple[Any, ...] | None = None,
        sample_weight: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
        comm: Any = None,
    ) -> Self:
        """Learn from scratch, and return the model. If it fails before it has trained, the model stays as it was.

        Args:
            X: The samples, in the form that the class describes; or a dict or data frame of named inputs.
            y: Their targets. Rows pair by position.
            validation_data: `(X, y)`. The weights with the least loss on it are kept.
            sample_weight: (samples,). A weight of 2 counts as two copies, and 0 leaves a sample out.
            callbacks: Functions that get `(model, record)` after each epoch, and may return True to stop.
            checkpoint: A path that the run saves itself to as it goes, and resumes from.
            comm: An mpi4py communicator. Each rank then passes its own shard of the data.

        Example:
            >>> model = pyrnn.ManyToOne(random_state=0).fit(["good film", "bad film"], ["+", "-"])
        """
        if validation_data is not None:  # `_read` checks it, where an error reaches all ranks
            validation_data = (*validation_data, None) if isinstance(validation_data, (tuple, list)) else ()
        return self._fit((X, y, sample_weight), validation_data, callbacks, checkpoint, comm)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None) -> Self:
        """Make one more pass, at a rate that suits this data's share of all that the model has seen; return the model.

        Args:
            X: As in `fit`. The first call fixes the vocabulary and the scaling.
            y: As in `fit`.
            classes: All the labels, if the first call's data lacks some.
            sample_weight: As in `fit`.

        Example:
            >>> model = pyrnn.ManyToOne().partial_fit(["good film"], ["+"], classes=["+", "-"])
            >>> model.partial_fit(["bad film"], ["-"]).history_.epochs
            2
        """
        known = getattr(self._fitted.head, "labels", None) if self.__sklearn_is_fitted__() else None
        if (
            classes is not None
            and known
            and set(read_labels("classes", classes).spelled_like(known).types) != set(known)
        ):
            raise ValueError(f"classes must stay as in the first call: {known!r:.300}")
        return self._partial_fit((X, y, sample_weight), classes)

    def transform(self, X: Any) -> Any:
        """Hidden features: those that the head reads, or for a model that writes, the decoder's first state.

        Returns:
            (samples, features); for `ManyToMany`, (steps, features) for each sample.

        Example:
            >>> model = pyrnn.ManyToOne(hidden_size=8, epochs=1).fit(np.ones((2, 5, 3)), [0, 1])
            >>> model.transform(np.ones((4, 9, 3))).shape
            (4, 16)
        """
        return self._in_output_form(self._answer(X, None), X)

    def fit_transform(self, X: Any, y: Any, **arguments: Any) -> Any:
        """`fit`, with any of its arguments, and then `transform` of the same X.

        Example:
            >>> pyrnn.ManyToOne(hidden_size=8, epochs=1).fit_transform(np.ones((2, 5, 3)), [0, 1]).shape
            (2, 16)
        """
        return self.fit(X, y, **arguments).transform(X)

    def loss_and_gradients(self, X: Any, y: Any) -> tuple[float, dict[str, Array]]:
        """The mean loss of a target, and its gradients under the names of `state_dict`, without dropout.

        Example:
            >>> model = pyrnn.ManyToOne(hidden_size=8, epochs=1).fit(np.ones((2, 5, 3)), [0, 1])
            >>> loss, gradients = model.loss_and_gradients(np.ones((1, 4, 3)), [1])
            >>> gradients["head.weight"].shape
            (2, 16)
        """
        return self._loss_and_gradients((X, y, None))

    def gradient_flow(self, X: Any, y: Any) -> GradientFlow:
        """How the gradient of a loss at the last step shrinks or grows on its way back through time.

        Example:
            >>> X, y = np.random.default_rng(0).normal(size=(8, 5, 3)), [0, 1] * 4
            >>> pyrnn.ManyToOne(epochs=1, random_state=0).fit(X, y).gradient_flow(X, y).verdict
            'healthy'
        """
        return self._gradient_flow((X, y, None))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each of `transform`'s features. `input_features` is there for scikit-learn, and is not used.

        Example:
            >>> pyrnn.ManyToOne(epochs=1).fit(np.ones((2, 5, 3)), [0, 1]).get_feature_names_out()[0]
            'manytoone0'
        """
        return self._feature_names(self._fitted.network.forward(self._fitted.example()).width)

    @property
    def n_features_in_(self) -> Any:
        """The size of X's second axis in `fit`, as scikit-learn counts. Texts and ragged sequences have none."""
        return self._seen_in_fit("count")

    @property
    def feature_names_in_(self) -> Array:
        """X's columns in `fit`, if it was a data frame."""
        return np.array(self._seen_in_fit("names"), object)

    def _read_pairs(self, X: Any, y: Any, options: Options, predictor: Predictor | None) -> Examples:
        raise NotImplementedError

    def _learn_head(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> Head:
        raise NotImplementedError

    def _read_inputs(self, X: Any, options: Options, predictor: Predictor | None) -> Fields:
        return read_known(X, predictor.inputs, options, self._labels_steps) if predictor else read_first(X, options)

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Predictor | None) -> Examples:
        if len(data) != 3:
            raise TypeError("it must be a pair (X, y)")
        X, y, sample_weight = data
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        given = {f"X[{name!r}]": value for name, value in X.items()} if type(X) is dict else {"X": X}
        check_same_order(**given, y=y, sample_weight=sample_weight)
        examples = self._read_pairs(X, y, options, predictor)
        if (
            is_frame(X)
            and hasattr(y, "equals")
            and getattr(y, "name", None) in examples.inputs.raw
            and y.equals(X[y.name])
        ):
            raise ValueError(f"X has y itself as its column {y.name!r}, so the model would only copy it; drop it")
        if len(examples.targets) != len(examples):
            raise ValueError(f"X has {len(examples)} samples, but y has {len(examples.targets)}")
        if not len(examples):
            raise ValueError("X has no samples")
        examples.weights = read_weights(sample_weight, len(examples))
        if examples.weights is not None and not examples.weights.all():
            return examples.subset(np.flatnonzero(examples.weights))
        return examples

    def _split(self, examples: Examples, options: Options, rng: np.random.Generator) -> tuple[Examples, Examples]:
        labels = examples.targets if isinstance(examples.targets, Tokens) and "class_weight" in options.names else None
        kept, aside = hold_out(len(examples), options.validation_fraction or 0, labels, rng)
        if not len(aside):
            raise ValueError(
                f"{len(examples)} samples are too few to set any aside and keep every class; drop validation_fraction"
            )
        return examples.subset(kept), examples.subset(aside)

    def _learn(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Head]:
        inputs = Inputs.learn(examples.inputs, options, shards, self._labels_steps, images=True)
        return inputs, self._learn_head(examples, options, classes, shards)

    def _start_head(self, examples: Examples, predictor: Predictor, shards: Shards) -> None:
        if isinstance(predictor.head, Numbers) and isinstance(examples.targets, Values):
            summary = shards.total("constant targets", examples.targets.summary(gaps=True))
            varies = predictor.head.repeated(summary.low != summary.high)  # a constant target is then met exactly
            predictor.dense.assign({"weight": np.where(varies[:, None], predictor.dense.weight.data, 0)})

    def _encode(self, examples: Examples, predictor: Predictor, purpose: Purpose, shards: Shards = ALONE) -> Dataset:
        word_dropout = predictor.network.word_dropout if purpose == "training" else None
        inputs = predictor.inputs.encode(examples.inputs, predictor.dtype, word_dropout, shards)
        for raw in examples.inputs.raw.values():
            if isinstance(raw, Values):
                raw.summary(gaps=predictor.options.missing == "indicate")  # so that a NaN is refused before training
        encode = predictor.head.validation_column if purpose == "validation" else predictor.head.column
        targets, weights = encode(examples.targets, predictor.dtype), examples.weights
        if weights is None:
            return Dataset(inputs, targets)
        # A mean of 1 over the targets, so that a weight of 2 is as good as a second copy.
        weight, count = shards.total("sample_weight", (targets.lengths + 1e-9) @ np.c_[weights, np.ones(len(weights))])
        return Dataset(inputs, targets, (weights * (count / weight)).astype(predictor.dtype), weight / count)

    def _encoded(self, X: Any) -> Encoded:
        predictor: Predictor = self._fitted
        return predictor.inputs.encode(self._asked(X), predictor.dtype)

    def _asked(self, X: Any) -> Fields:
        return self._read_inputs(X, self._fitted.options, self._fitted)

    def _answer(self, X: Any, finish: Callable[[Array], Array] | None) -> Any:
        return self._fitted.apply(self._encoded(X), finish)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Encoded, Examples]:
        predictor: Predictor = self._fitted
        examples = self._read((X, y, sample_weight), predictor.options, predictor)
        return predictor.inputs.encode(examples.inputs, predictor.dtype), examples

    def _seen_in_fit(self, what: str) -> Any:
        if (found := self._fitted.inputs.table.get(what)) is None:
            raise AttributeError("X was not a table with such columns in fit")
        return found
