"""Heads: f2 and E. A head owns what is learned about y, its encoding, its loss and its decoding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pyrnn import checks, ranks
from pyrnn.data import _loops
from pyrnn.data.batches import Batch, Column, Ids, locate
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokenizers import check_tokenizer, join
from pyrnn.data.tokens import BOUNDARY, RESERVED, Tokens, Vocabulary, check_distinct
from pyrnn.data.values import Values
from pyrnn.layers.forms import split
from pyrnn.native import Array, core, kernels_for

SKIP = -1  # the id of a missing target


@dataclass
class Head:
    kind: ClassVar[str]  # its name in saved models
    # For a model that writes: the shortest and longest training target, and the mean steps written for each step read.
    extent: list[float] | None = field(default=None, kw_only=True)

    @property
    def size(self) -> int:
        """The number of outputs."""
        raise NotImplementedError

    def column(self, targets: Any, dtype: np.dtype[Any]) -> Column:
        raise NotImplementedError

    def count(self, targets: Array) -> int:
        """How many targets are real, not missing."""
        return int(np.count_nonzero(targets >= 0 if targets.ndim == 1 else targets == targets))

    def loss(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        """Returns E, and replaces `outputs` by `scale` times its gradient. This one is softmax cross-entropy."""
        return kernels_for(outputs.dtype).softmax_cross_entropy(outputs, targets, weights, scale)

    def decide(self, outputs: Array) -> Array:
        """The prediction for each row of outputs, in a compact form that `restore` takes."""
        return outputs.argmax(axis=1).astype(np.int32)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        """Predictions in the caller's terms: an array with a row each, or with `lengths`, a list of sequences."""
        raise NotImplementedError

    def probabilities(self, outputs: Array) -> Array:
        kernels_for(outputs.dtype).log_softmax(outputs)
        probabilities = np.exp(outputs, dtype=float)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        return cls(**fields)


@dataclass
class Labelled(Head):
    """An output for each label."""

    labels: list[Any]

    def __post_init__(self) -> None:
        check_distinct("labels", self.labels)
        sorted_labels(self.labels)

    @property
    def size(self) -> int:
        return len(self.labels)

    @cached_property
    def classes(self) -> Array:
        """Text stays `str` objects: NumPy's own string type would drop trailing NULs."""
        plain = not isinstance(self.labels[0], str) and max(map(abs, self.labels)) < 2**63
        return np.array(self.labels, None if plain else object)


@dataclass
class Classes(Labelled):
    """One of several labels."""

    kind = "classes"
    class_weights: list[float] | None = None
    tokenizer: str | None = None  # if each sample's labels came as one str
    counts: list[float] | None = None  # of each class so far, under class_weight="balanced"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tokenizer(self.tokenizer)
        if any(n is not None and np.array(n, float).shape != (self.size,) for n in (self.class_weights, self.counts)):
            raise ValueError("each class needs one weight and one count")

    @classmethod
    def learn(cls, targets: Tokens, class_weight: Any = None, labels: list[Any] | None = None) -> Classes:
        head = cls(
            sorted_labels(ranks.total("the classes", targets.types if labels is None else labels)),
            None,
            ranks.same("how to split the labels (pass lists)", targets.tokenizer),
        )
        if isinstance(class_weight, Mapping):
            if strangers := [label for label in class_weight if label not in head.labels]:
                raise ValueError(f"class_weight names {strangers}, but the classes are {head.labels}")
            head.class_weights = [
                checks.number("a class's weight", class_weight.get(label, 1)) for label in head.labels
            ]
        return head

    def balance(self, targets: Tokens) -> None:
        """Weighs each class by the inverse of its count, in these targets and all that came before."""
        ids = self.column(targets).ids
        counts = ranks.total("their counts", np.bincount(ids[ids != SKIP], minlength=self.size)) + np.array(
            self.counts or 0
        )
        self.counts = counts.tolist()
        self.class_weights = (counts.sum() / self.size / np.maximum(counts, 1)).tolist()

    def places(self, targets: Tokens, unseen: int | None) -> Array:
        """Each target's class. A label that fit never saw gets `unseen`, or is an error."""
        sorted_labels([self.labels[0], *targets.types])  # "1" where fit saw 1 is a slip, not a new class
        known = {None: SKIP} | {label: i for i, label in enumerate(self.labels)}
        places = [known.get(label, unseen) for label in targets.types]
        if None in places:
            place = places.index(None)
            raise ValueError(
                f"{targets.where(place)} is {targets.types[place]!r}, not one of the classes {self.labels!r:.300}"
            )
        return np.array(places, np.int32)[targets.ids]

    def column(self, targets: Tokens, dtype: Any = None) -> Ids:
        return Ids(self.places(targets, None), targets.lengths)

    def loss(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        if self.class_weights is not None:
            by_class = np.array(self.class_weights, outputs.dtype)[targets]
            weights = by_class if weights is None else by_class * weights
        return super().loss(outputs, targets, weights, scale)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if lengths is None:
            return self.classes[decisions]
        lists = _loops.restore_tokens(self.labels, decisions, lengths)
        return lists if self.tokenizer is None else [join(labels, self.tokenizer) for labels in lists]


@dataclass
class ListedFlags:
    """Each sample's labels. They become a row of 0 and 1 only when their batch is taken."""

    places: Ids
    size: int
    dtype: np.dtype[Any]

    @cached_property
    def lengths(self) -> Array:
        return np.ones_like(self.places.lengths)

    def take(self, batch: Batch) -> tuple[Array, Array]:
        places, counts = self.places.take(batch)
        flags = np.zeros((len(counts), self.size), self.dtype)
        flags[np.repeat(np.arange(len(counts)), counts)[places != SKIP], places[places != SKIP]] = 1
        return flags, self.lengths[batch.rows]


@dataclass
class Flags(Labelled):
    """Any number of labels at once, each with a sigmoid of its own."""

    kind = "flags"
    listed: bool  # y gave each sample's labels, not a row of 0 and 1
    columns: list[str] | None = None

    @classmethod
    def learn(cls, targets: Tokens | Values, labels: list[Any] | None = None) -> Flags:
        if isinstance(targets, Tokens):
            return cls(sorted_labels(ranks.total("the classes", targets.types if labels is None else labels)), True)
        ranks.same("the columns of y", (targets.shape, targets.columns))
        named = targets.columns if targets.columns and len(targets.columns) == targets.width else None
        return cls(list(named or range(targets.width)), False, targets.columns)

    def listed_column(self, targets: Tokens, dtype: np.dtype[Any], unseen: int | None) -> ListedFlags:
        return ListedFlags(Ids(Classes(self.labels).places(targets, unseen), targets.lengths), self.size, dtype)

    def column(self, targets: Tokens | Values, dtype: np.dtype[Any]) -> Column:
        if isinstance(targets, Tokens):
            return self.listed_column(targets, dtype, unseen=None)
        for batch in targets.blocks():
            raw, lengths = targets.take(batch)
            if len(wrong := np.argwhere((raw != 0) & (raw != 1) & (raw == raw))):
                place = locate(targets.name, lengths, wrong[0, 0], batch.rows, batch.start)
                raise ValueError(f"{place} holds {raw[tuple(wrong[0])]}, but multilabel targets must be 0 or 1")
        return Scaler([0.0] * self.size, [1.0] * self.size, [self.size], None).column(targets, dtype, gaps=True)

    def loss(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        return kernels_for(outputs.dtype).pointwise_loss(
            core.Loss.sigmoid_cross_entropy, outputs, targets, None, weights, scale
        )

    def decide(self, outputs: Array) -> Array:
        return np.packbits(outputs > 0, axis=1)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if self.listed:
            rows, octets = decisions.nonzero()
            found, bits = np.unpackbits(decisions[rows, octets][:, None], axis=1).nonzero()
            places = (8 * octets[found] + bits).astype(np.int32)
            return _loops.restore_tokens(self.labels, places, np.bincount(rows[found], minlength=len(decisions)))
        table = self.table(decisions)
        return table if lengths is None else split(table, lengths)

    def table(self, decisions: Array) -> Array:
        return np.unpackbits(decisions, axis=1, count=self.size).view(np.int8)

    def probabilities(self, outputs: Array) -> Array:
        return np.exp(-np.logaddexp(0, -outputs.astype(float)))


@dataclass
class Numbers(Head):
    """Real values. The loss is taken on them as scaled, so that every output counts alike."""

    kind = "numbers"
    scaler: Scaler
    error: str  # "mse" or "mae"

    @property
    def size(self) -> int:
        return self.scaler.width

    @property
    def columns(self) -> list[str] | None:
        return self.scaler.columns

    def column(self, targets: Values, dtype: np.dtype[Any]) -> Column:
        targets.summary(gaps=True)  # so that an infinity is refused before any training
        return self.scaler.column(targets, dtype, gaps=True)

    def loss(self, outputs: Array, targets: Array, weights: Array | None, scale: float) -> float:
        return kernels_for(outputs.dtype).pointwise_loss(core.Loss[self.error], outputs, targets, None, weights, scale)

    def decide(self, outputs: Array) -> Array:
        return outputs

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        values = self.scaler.restore(decisions)
        return values if lengths is None else split(values, lengths)

    def probabilities(self, outputs: Array) -> Array:
        raise ValueError("a regression has no probabilities; call predict")

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        checks.choice("error", fields["error"], ("mse", "mae"))
        return cls(Scaler(**fields.pop("scaler")), **fields)


@dataclass
class Words(Head):
    """The next token of a sequence that the model writes, or its end."""

    kind = "words"
    vocabulary: Vocabulary
    tokenizer: str | None
    ends: bool = True  # whether the training sequences had an end; one long text has none
    left_out: int = 0  # training tokens that max_vocabulary made unknown; they share the unknown token's probability

    @property
    def size(self) -> int:
        return len(self.vocabulary)

    def column(self, targets: Tokens, dtype: Any = None) -> Ids:
        ids = self.vocabulary.ids_of(targets.types)[targets.ids]
        return Ids(np.insert(ids, targets.ends[1:], BOUNDARY), targets.lengths + 1)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if lengths is None:
            return np.array(
                [self.vocabulary.tokens[i - RESERVED] if i >= RESERVED else None for i in decisions.tolist()], object
            )
        lists = self.vocabulary.restore(Ids(decisions, lengths))
        return lists if self.tokenizer is None else [join(tokens, self.tokenizer) for tokens in lists]

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        check_tokenizer(fields["tokenizer"])
        checks.integer("left_out", fields["left_out"], 0)
        return cls(Vocabulary(**fields.pop("vocabulary")), **fields)


def sorted_labels(labels: list[Any]) -> list[Any]:
    present = {label for label in labels if label is not None}
    if not present:
        raise ValueError("y has no labels to learn from")
    if len({isinstance(label, str) for label in present}) > 1:
        examples = [next(label for label in present if isinstance(label, str) is text) for text in (True, False)]
        raise TypeError(f"the labels mix str and int, such as {examples}; convert them to one type")
    return sorted(present)
