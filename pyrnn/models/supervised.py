"""What the four modes share: each learns from pairs of X and y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from pyrnn import ranks, storage
from pyrnn.data import ambiguity
from pyrnn.data.batches import Column, Dataset, Ids
from pyrnn.data.containers import check_same_order, is_frame
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.reading import Examples, detect_inputs, read_labels, read_tokens, read_values, read_weights
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.heads import SKIP, Classes, Flags, Head, Numbers
from pyrnn.training.flow import GradientFlow
from pyrnn.training.holdout import hold_out

SupervisedT = TypeVar("SupervisedT", bound="Supervised")


@dataclass(kw_only=True, eq=False, repr=False)
class Supervised(Model):
    task: str = "classification"
    loss: str = "mse"
    embedding_size: int = 64
    max_vocabulary: int | None = None

    _labels_steps: ClassVar[bool] = False

    def fit(
        self: SupervisedT,
        X: Any,
        y: Any,
        *,
        validation_data: tuple[Any, ...] | None = None,
        sample_weight: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
        comm: Any = None,
    ) -> SupervisedT:
        """Learn from scratch, and return the model. Rows of X and y pair by position.

        With `validation_data=(X, y)` the best weights are kept. After each epoch a callback gets `(model, record)`, and
        may return True to stop. A run saves itself to `checkpoint` as it goes, and resumes from it. With an mpi4py
        `comm`, each rank passes its own shard of the data.
        """
        if validation_data is not None:  # `_read` checks it, where an error reaches all ranks
            validation_data = (*validation_data, None) if isinstance(validation_data, (tuple, list)) else ()
        return self._fit((X, y, sample_weight), validation_data, callbacks, checkpoint, comm)

    def partial_fit(
        self: SupervisedT, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None
    ) -> SupervisedT:
        """One more pass, at a constant rate. The first call fixes the vocabulary, the scaling and the `classes`."""
        known = getattr(self._fitted.head, "labels", None) if self.__sklearn_is_fitted__() else None
        if (
            classes is not None
            and known
            and set(read_labels("classes", classes).spelled_like(known).types) != set(known)
        ):
            raise ValueError(f"classes must stay as in the first call: {known!r:.300}")
        return self._partial_fit((X, y, sample_weight), classes)

    def fit_transform(self, X: Any, y: Any, **arguments: Any) -> Any:
        """`fit`, and then `transform` of the same X."""
        return self.fit(X, y, **arguments).transform(X)  # type: ignore[attr-defined]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each of `transform`'s features."""
        return self._feature_names(self._fitted.feature_count)

    @property
    def n_features_in_(self) -> Any:
        """The size of X's second axis in `fit`, as scikit-learn counts. Texts and ragged sequences have none."""
        return self._seen_in_fit("count")

    @property
    def feature_names_in_(self) -> Array:
        """X's columns in `fit`, if it was a data frame."""
        return np.array(self._seen_in_fit("names"), object)

    def loss_and_gradients(self, X: Any, y: Any) -> tuple[float, dict[str, Array]]:
        """The mean loss a target, and its gradients under the names of `state_dict`, without dropout."""
        return self._loss_and_gradients((X, y, None))

    def gradient_flow(self, X: Any, y: Any) -> GradientFlow:
        """How the gradient of a loss at the last step shrinks or grows on its way back through time."""
        return self._gradient_flow((X, y, None))

    def _seen_in_fit(self, what: str) -> Any:
        if (found := self._fitted.table_shape.get(what)) is None:
            raise AttributeError("X was not a table with such columns in fit")
        return found

    def _read_inputs(self, X: Any, options: Options, network: Network | None) -> Tokens | Values:
        """Whole samples."""
        known = network.inputs if network else None
        if isinstance(known, Scaler):
            values = read_values("X", X, known.columns)
            if known.saw_sequences and not values.shape and len(values) > 1 and known.width == 1:
                ambiguity.refuse_single_steps(values, "give X the shape (samples, 1, 1)")
            return values
        if known is None and (detect_inputs(X) if options.inputs == "auto" else options.inputs) == "values":
            values = read_values("X", X)
            if options.inputs == "auto" and (values.width > 1 or self._labels_steps):
                ambiguity.refuse_single_steps(values, "pass inputs='values'")
            return values
        tokens = self._read_tokens(self._texts_out_of_rows(X, known), options, known, lines=True)
        if known is None and options.inputs == "auto":
            ambiguity.refuse_sentences_as_tokens(tokens)
        return tokens

    def _read_tokens(self, X: Any, options: Options, known: Lexicon | None, lines: bool) -> Tokens:
        tokenizer, columns = (known.tokenizer, known.columns) if known else (options.tokenizer, None)
        tokens = read_tokens("X", X, tokenizer, columns=columns, lines=lines).complete("token")
        tokens = tokens if known and known.exact else tokens.cleaned()
        if known:
            known.check_same_kind(tokens)
        return tokens

    def _texts_out_of_rows(self, X: Any, known: Lexicon | None) -> Any:
        """Rows of one str each are a column of texts, unless the model takes only tokens or would label single ones."""
        texts = None if known and not known.tokenizer else ambiguity.column_of_texts("X", X)
        return texts if texts and (not self._labels_steps or ambiguity.has_several_words(texts)) else X

    def _read_pairs(self, X: Any, y: Any, options: Options, network: Network | None) -> Examples:
        raise NotImplementedError

    def _learn_head(self, examples: Examples, options: Options, classes: Any) -> Head:
        raise NotImplementedError

    def _read(self, data: tuple[Any, ...], options: Options, network: Network | None) -> Examples:
        if len(data) != 3:
            raise TypeError("it must be a pair (X, y)")
        X, y, sample_weight = data
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        examples = self._read_pairs(X, y, options, network)
        if len(examples.targets) != len(examples):
            raise ValueError(f"X has {len(examples)} samples, but y has {len(examples.targets)}")
        if not len(examples):
            raise ValueError("X has no samples")
        if len(getattr(X, "shape", ())) > 1:
            examples.table_shape["count"] = int(X.shape[1])
        if is_frame(X) and all(isinstance(name, str) for name in X.columns):
            examples.table_shape["names"] = list(X.columns)
        examples.weights = read_weights(sample_weight, len(examples))
        if examples.weights is not None and not examples.weights.all():
            return examples.subset(np.flatnonzero(examples.weights))
        return examples

    def _split(self, examples: Examples, options: Options, rng: np.random.Generator) -> tuple[Examples, Examples]:
        labels = examples.targets if isinstance(examples.targets, Tokens) and "class_weight" in vars(options) else None
        kept, aside = hold_out(len(examples), options.validation_fraction, labels, rng)
        if not len(aside):
            raise ValueError(
                f"{len(examples)} samples are too few to set any aside and keep every class; drop validation_fraction"
            )
        return examples.subset(kept), examples.subset(aside)

    def _learn(self, examples: Examples, options: Options, classes: Any) -> tuple[Lexicon | Scaler, Head]:
        raw = examples.inputs
        if not raw.lengths.any():
            raise ValueError("every sequence of X is empty")
        if isinstance(raw, Values):
            return Scaler.learn(raw), self._learn_head(examples, options, classes)
        lexicon = Lexicon.learn(raw, options.tokenizer, options.subwords, options.max_vocabulary)
        return lexicon, self._learn_head(examples, options, classes)

    def _build(self, examples: Examples, options: Options, rng: np.random.Generator, classes: Any = None) -> Network:
        network = super()._build(examples, options, rng, classes)
        network.table_shape = examples.table_shape
        if isinstance(network.head, Numbers) and isinstance(examples.targets, Values):
            summary = ranks.total("constant targets", examples.targets.summary(gaps=True))
            network.dense.weights["weight"][summary.low == summary.high] = 0  # a constant target is then met exactly
        return network

    def _encode(self, examples: Examples, network: Network, purpose: str) -> Dataset:
        head, raw, weights = network.head, examples.targets, examples.weights
        inputs = network.column(examples.inputs, training=purpose == "training")
        if isinstance(examples.inputs, Values):
            examples.inputs.summary()  # so that a NaN is refused before any training
        targets: Column
        if purpose == "validation" and isinstance(head, Classes) and isinstance(raw, Tokens):
            targets = Ids(head.places(raw, unseen=SKIP), raw.lengths)
            if not head.count(targets.ids):
                raise ValueError(f"no label of y is one of the classes {head.labels!r:.300}")
        elif purpose == "validation" and isinstance(head, Flags) and isinstance(raw, Tokens):
            targets = head.listed_column(raw, network.dtype, unseen=SKIP)
        else:
            targets = head.column(raw, network.dtype)
        if weights is None:
            return Dataset(inputs, targets)
        # A mean of 1 over the targets, so that a weight of 2 is as good as a second copy.
        weight, count = ranks.total("sample_weight", (targets.lengths + 1e-9) @ np.c_[weights, np.ones(len(weights))])
        return Dataset(inputs, targets, (weights * (count / weight)).astype(network.dtype), weight / count)

    def _column(self, X: Any) -> Column:
        network: Network = self._fitted
        return network.column(self._read_inputs(X, network.options, network))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Column, Examples]:
        network: Network = self._fitted
        examples = self._read((X, y, sample_weight), network.options, network)
        return network.column(examples.inputs), examples
