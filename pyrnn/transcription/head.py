"""The head that scores a blank and each token at every step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks, nn
from pyrnn.data import _loops
from pyrnn.data.batches import Ids
from pyrnn.data.tokenizers import check_tokenizer, join
from pyrnn.data.tokens import Tokens
from pyrnn.heads import SKIP, Loss, Targets
from pyrnn.heads.classes import Labelled, sorted_labels
from pyrnn.heads.custom import called_loss
from pyrnn.native import Array, split
from pyrnn.nn.ctc_loss import BLANK, weighted_ctc
from pyrnn.nn.pooling import number
from pyrnn.nn.tensors import take_rows


@dataclass
class Transcripts(Labelled):
    """Class 0 is the blank, and class i is `labels[i - 1]`.

    As a target, each transcript ends with one blank. So an empty one still has a weight, and counts in a mean.
    """

    kind = "transcripts"
    tokenizer: str | None  # if the transcripts came as str
    counts: list[int]  # in training: of the transcripts, and then of each label
    frames_per_token: float  # in training
    stride: int  # the frames for each step of the default network
    is_picture: bool  # see `frames.forms_picture`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tokenizer(self.tokenizer)
        checks.number("frames_per_token", self.frames_per_token)
        checks.integer("stride", self.stride)
        checks.flag("is_picture", self.is_picture)
        if len([checks.integer("a count", count, 0, 2**62) for count in self.counts]) != self.size:
            raise ValueError("each class needs one count")

    @property
    def size(self) -> int:
        return 1 + len(self.labels)

    def classes_of(self, transcripts: Tokens) -> Ids:
        """A token that fit never saw gets SKIP."""
        sorted_labels([self.labels[0], *transcripts.types])  # 1 where fit saw "1" is a slip, not a new token
        known = {label: i for i, label in enumerate(self.labels, 1)}
        classes = np.array([known.get(token, SKIP) for token in transcripts.types], np.int32)
        return Ids(classes[transcripts.ids], transcripts.lengths)

    def known_classes_of(self, transcripts: Tokens) -> Ids:
        classes = self.classes_of(transcripts)
        if (unseen := classes.ids == SKIP).any():
            place = int(transcripts.ids[unseen.argmax()])
            raise ValueError(
                f"{transcripts.where(place)} is {transcripts.types[place]!r}, a token that the model cannot write; it "
                f"knows {self.labels!r:.300}. Name all tokens in the first partial_fit's classes, or fit again"
            )
        return classes

    def column(self, targets: Tokens, dtype: Any = None) -> Ids:
        return _ended(self.known_classes_of(targets))

    def validation_column(self, targets: Tokens, dtype: Any = None) -> Ids:
        classes = self.classes_of(targets)
        if len(classes.ids) and (classes.ids == SKIP).all():
            raise ValueError(f"no token of y is one of {self.labels!r:.300}")
        return _ended(only(classes, classes.ids != SKIP))

    def loss(self, dense: nn.Dense, features: nn.Tensor, targets: Targets) -> Loss:
        labels, weights, count = *_labels_and_weights(targets), len(targets.values)
        mean, losses = weighted_ctc(dense(features), labels.ids, labels.lengths, weights / max(count, 1))
        return Loss(mean, float((losses * weights).sum()), count)

    def users_loss(self, function: Callable[..., Any], logits: nn.Tensor, targets: Targets) -> Loss:
        """The function gives a mean over samples, as `nn.ctc` does, so it is called once for each distinct weight."""
        labels, weights, count = *_labels_and_weights(targets), len(targets.values)
        transcripts, total = split(labels.ids, labels.lengths), number(0.0, logits.dtype)
        assert logits.lengths is not None
        for weight in np.unique(weights).tolist():
            picked = weights == weight
            steps = np.flatnonzero(np.repeat(picked, logits.lengths)).astype(np.int32)
            theirs = take_rows(logits, steps[:, None], logits.lengths[picked])
            mean = called_loss(function, theirs, [transcripts[i] for i in np.flatnonzero(picked)])
            total = total + mean * (weight * len(theirs))
        return Loss(total / max(count, 1), float(total), count)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        assert lengths is not None
        lists = _loops.restore_tokens(self.labels, decisions - np.int32(1), lengths)
        return lists if self.tokenizer is None else [join(tokens, self.tokenizer) for tokens in lists]

    def spell(self, transcripts: list[Array]) -> list[Any]:
        """Each array of classes, in the form that y had."""
        joined = end_to_end(transcripts)
        return list(self.restore(joined.ids, joined.lengths))


def end_to_end(transcripts: list[Array]) -> Ids:
    classes = np.concatenate([np.empty(0, np.int32), *transcripts], dtype=np.int32)
    return Ids(classes, np.fromiter(map(len, transcripts), np.int64, len(transcripts)))


def only(sequences: Ids, kept: Array) -> Ids:
    """Those of their ids that a mask keeps."""
    return Ids(sequences.ids[kept], np.diff(np.r_[0, np.cumsum(kept)][sequences.ends]))


def _ended(transcripts: Ids) -> Ids:
    return Ids(np.insert(transcripts.ids, transcripts.ends[1:], BLANK), transcripts.lengths + 1)


def _labels_and_weights(targets: Targets) -> tuple[Ids, Array]:
    """The transcripts without their ends, and a weight for each."""
    is_end = targets.values == BLANK
    weights = np.ones(len(targets.lengths)) if targets.weights is None else targets.weights[is_end]
    return Ids(targets.values[~is_end], targets.lengths - 1), weights
