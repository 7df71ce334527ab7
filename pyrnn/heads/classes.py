"""Heads for labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data import _loops
from pyrnn.data.batches import Ids
from pyrnn.data.shards import Shards
from pyrnn.data.tokenizers import check_tokenizer, join
from pyrnn.data.tokens import Tokens, check_distinct
from pyrnn.heads.base import SKIP, Head
from pyrnn.native import Array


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
    def learn(cls, targets: Tokens, class_weight: Any, labels: list[Any] | None, shards: Shards) -> Classes:
        head = cls(
            sorted_labels(shards.total("the classes", targets.types if labels is None else labels)),
            None,
            shards.same("how to split the labels (pass lists)", targets.tokenizer),
        )
        if isinstance(class_weight, Mapping):
            if strangers := [label for label in class_weight if label not in head.labels]:
                raise ValueError(f"class_weight names {strangers}, but the classes are {head.labels}")
            head.class_weights = [
                checks.number("a class's weight", class_weight.get(label, 1)) for label in head.labels
            ]
        return head

    def balance(self, targets: Tokens, shards: Shards) -> None:
        """Weighs each class by the inverse of its count, in these targets and all that came before."""
        ids = self.column(targets).ids
        counts = shards.total("their counts", np.bincount(ids[ids != SKIP], minlength=self.size)) + np.array(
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

    def validation_column(self, targets: Tokens, dtype: Any = None) -> Ids:
        column = Ids(self.places(targets, unseen=SKIP), targets.lengths)
        if not self.count(column.ids):
            raise ValueError(f"no label of y is one of the classes {self.labels!r:.300}")
        return column

    def row_weights(self, targets: Array, sample_weights: Array | None) -> Array | None:
        if self.class_weights is None:
            return sample_weights
        by_class = np.array(self.class_weights, float if sample_weights is None else sample_weights.dtype)[targets]
        return by_class if sample_weights is None else by_class * sample_weights

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if lengths is None:
            return self.classes[decisions]
        lists = _loops.restore_tokens(self.labels, decisions, lengths)
        return lists if self.tokenizer is None else [join(labels, self.tokenizer) for labels in lists]


def sorted_labels(labels: list[Any]) -> list[Any]:
    present = {label for label in labels if label is not None}
    if not present:
        raise ValueError("y has no labels to learn from")
    if len({isinstance(label, str) for label in present}) > 1:
        examples = [next(label for label in present if isinstance(label, str) is text) for text in (True, False)]
        raise TypeError(f"the labels mix str and int, such as {examples}; convert them to one type")
    return sorted(present)
