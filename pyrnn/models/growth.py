"""Gives a fitted model room for new words and classes, with all that it has learned left in place."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn.data.lexicon import Lexicon
from pyrnn.data.tokens import Tokens
from pyrnn.heads import Classes, Flags, Head, Words
from pyrnn.heads.classes import sorted_labels
from pyrnn.inputs import Fields, Inputs
from pyrnn.native import Array
from pyrnn.predictor import Predictor


def grown_inputs(inputs: Inputs, fields: Fields, limit: int | None) -> Inputs:
    """Each lexicon gains up to `limit` tokens. Numbers keep their scaling."""
    grown: dict[int, Lexicon] = {}
    for name, codec in inputs.codecs.items():
        if isinstance(codec, Lexicon):
            tokens: Any = fields.raw[name]
            grown[id(codec)] = grown.get(id(codec), codec).extended(tokens, limit)
    return replace(inputs, codecs={name: grown.get(id(codec), codec) for name, codec in inputs.codecs.items()})


def grown_head(head: Head, targets: Any, limit: int | None) -> Head:
    if not isinstance(targets, Tokens):
        return head
    if isinstance(head, Words):
        return replace(head, vocabulary=head.vocabulary.extended(targets.types, targets.counts(), limit))
    assert isinstance(head, (Classes, Flags))
    labels = sorted_labels([*head.labels, *targets.types])
    if isinstance(head, Flags):
        return replace(head, labels=labels)

    def for_all_labels(old: list[float] | None, new: float) -> list[float] | None:
        known = dict(zip(head.labels, old or (), strict=False))
        return old and [known.get(label, new) for label in labels]

    weights, counts = for_all_labels(head.class_weights, 1.0), for_all_labels(head.counts, 0.0)
    return replace(head, labels=labels, class_weights=weights, counts=counts)


def copy_weights(old: Predictor, new: Predictor) -> None:
    """Rows for new words and classes keep their fresh values."""
    outputs = np.arange(old.head.size)
    if isinstance(old.head, (Classes, Flags)) and isinstance(new.head, (Classes, Flags)):
        places = {label: place for place, label in enumerate(new.head.labels)}
        outputs = np.array([places[label] for label in old.head.labels])
    # A user's network names its embeddings as it likes, so they are told by their sizes.
    rows = {
        (lexicon.size, grown.size): lexicon.rows_in(grown)
        for lexicon, grown in zip(old.inputs.codecs.values(), new.inputs.codecs.values(), strict=True)
        if isinstance(lexicon, Lexicon)
    }
    weights = dict(new.state_dict())
    for name, learned in old.weights.items():
        follows_head = name.startswith(("head.", "target_embedding."))
        axes: list[Array] = [
            np.arange(size) if size == grown else outputs if follows_head else rows[size, grown]
            for size, grown in zip(learned.shape, weights[name].shape, strict=True)
        ]
        weights[name][np.ix_(*axes)] = learned
    new.load_state_dict(weights)
