"""What the four modes share: each learns from pairs of X and y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pyrnn import ranks, storage
from pyrnn.data.batches import Column, Dataset, Ids
from pyrnn.data.containers import check_same_order
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.reading import Examples, detect_inputs, read_labels, read_tokens, read_values, read_weights
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Scaler, Values
from pyrnn.models.model import Callbacks, Model
from pyrnn.native import Array
from pyrnn.network.base import Network, Options
from pyrnn.network.heads import SKIP, Classes, Head, Numbers
from pyrnn.training.flow import GradientFlow
from pyrnn.training.holdout import hold_out

SupervisedT = TypeVar("SupervisedT", bound="Supervised")


@dataclass(kw_only=True, eq=False, repr=False)
class Supervised(Model):
    task: str = "classification"
    loss: str = "mse"
    embedding_size: int = 64
    max_vocabulary: int | None = None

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
        if classes is not None and known and set(read_labels("classes", classes).types) != set(known):
            raise ValueError(f"classes must stay as in the first call: {known!r:.300}")
        return self._partial_fit((X, y, sample_weight), classes)

    def loss_and_gradients(self, X: Any, y: Any) -> tuple[float, dict[str, Array]]:
        """The mean loss a target, and its gradients under the names of `state_dict`, without dropout."""
        return self._loss_and_gradients((X, y, None))

    def gradient_flow(self, X: Any, y: Any) -> GradientFlow:
        """How the gradient of a loss at the last step shrinks or grows on its way back through time."""
        return self._gradient_flow((X, y, None))

    def _read_inputs(self, X: Any, options: Options, network: Network | None) -> Tokens | Values:
        known = network and network.inputs
        kind = "values" if isinstance(known, Scaler) else "tokens" if known else options.inputs
        if (detect_inputs(X) if kind == "auto" else kind) == "values":
            return read_values("X", X, known.columns if isinstance(known, Scaler) else None)
        tokenizer = known.tokenizer if isinstance(known, Lexicon) else options.tokenizer
        tokens = read_tokens("X", X, tokenizer, columns=known.columns if known else None).complete("token")
        if isinstance(known, Lexicon):
            known.check_same_kind(tokens)
        return tokens

    def _read_pairs(self, X: Any, y: Any, options: Options, network: Network | None) -> Examples:
        raise NotImplementedError

    def _learn_head(self, examples: Examples, options: Options, classes: Any) -> Head:
        raise NotImplementedError

    def _read(self, data: tuple[Any, ...], options: Options, network: Network | None) -> Examples:
        if len(data) != 3:
            raise TypeError("it must be a pair (X, y)")
        X, y, sample_weight = data
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        examples = self._read_pairs(X, y, options, network)
        if len(examples.targets) != len(examples):
            raise ValueError(f"X has {len(examples)} samples, but y has {len(examples.targets)}")
        if not len(examples):
            raise ValueError("X has no samples")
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
        else:
            targets = head.column(raw, network.dtype)
        if weights is not None:  # a mean of 1 over the targets, so that a weight of 2 is as good as a second copy
            sums = ranks.total("sample_weight", (targets.lengths + 1e-9) @ np.c_[weights, np.ones(len(weights))])
            weights = (weights * (sums[1] / sums[0])).astype(network.dtype)
        return Dataset(inputs, targets, weights)

    def _column(self, X: Any) -> Column:
        network: Network = self._fitted
        return network.column(self._read_inputs(X, network.options, network))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Column, Examples]:
        network: Network = self._fitted
        examples = self._read((X, y, sample_weight), network.options, network)
        return network.column(examples.inputs), examples
