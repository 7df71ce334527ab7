"""Shapes that could mean two things. Each gets its sensible reading, or an error that names the ways out."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn.data.containers import is_frame, plain
from pyrnn.data.tokenizers import count_words
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values

PADDING = -100  # the label that PyTorch's losses ignore


def column_of_texts(name: str, given: Any) -> list[str] | None:
    """The cells, if each row holds one str, as in `frame[["text"]].values.tolist()`."""
    cells = []
    for row in () if is_frame(given) else plain(name, given):
        is_row = isinstance(row, (list, tuple)) or (isinstance(row, np.ndarray) and row.ndim == 1)
        if not is_row or len(row) != 1 or not isinstance(row[0], str):
            return None
        cells.append(row[0])
    return cells or None


def has_several_words(texts: list[str]) -> bool:
    return any(count_words(text) > 1 for text in texts)


def refuse_sentences_as_tokens(tokens: Tokens) -> None:
    """A token may be a phrase that recurs, such as a place or a log's template. Whole sentences seldom recur."""
    if tokens.tokenizer or not tokens.types:
        return
    counts = tokens.counts()
    words = np.array([count_words(token) if isinstance(token, str) else 1 for token in tokens.types])
    is_table = tokens.lengths.min() == tokens.lengths.max() <= 4  # pairs of texts, or a text beside a few fields
    sentences = ((words >= 3) & (counts == 1)) | ((words >= 4) & is_table)
    if counts[sentences].sum() >= 0.2 * counts.sum():
        place = int(sentences.argmax())
        raise ValueError(
            f"{tokens.where(place)} is {tokens.types[place]!r:.60}, a whole text where one token is due; join each "
            "sample's texts into one str, or pass inputs='tokens' if each really is one token"
        )


def refuse_single_steps(values: Values, way_out: str) -> None:
    """For a set whose samples all have one step, where sequences are due."""
    if not len(values) or (values.lengths != 1).any():
        return
    name, count = values.name, len(values)
    if values.width > 1:
        if values.columns or not _could_be_time(values):
            return
        raise ValueError(
            f"{name} has shape {(count, 1, *values.shape)}, so each sample is one step of {values.width} features; if "
            f"time is the last axis, pass {name}.transpose(0, 2, 1), and otherwise {way_out}"
        )
    raise ValueError(
        f"{name} could be one sequence of {count} steps or {count} samples of one step; for one sequence write "
        f"[{name}], and otherwise {way_out}"
    )


def _could_be_time(values: Values) -> bool:
    """The steps of a series are of one size, or follow each other closely. Different quantities do neither."""
    steps = np.nan_to_num(values.sample(256))
    spreads, changes = steps.std(axis=0), np.diff(steps).std(axis=0)
    return bool(spreads.max() <= 4 * spreads.min() or np.median(changes) < np.median(spreads))


def is_padded(labels: list[Any]) -> bool:
    """Whether -100 stands among class numbers. Beside other negative labels, or on a scale to 100, it is a class."""
    if PADDING not in labels:
        return False
    others = {label for label in labels if label not in (PADDING, None)}
    is_scale = -PADDING in others and 1 not in others
    return not is_scale and not any(isinstance(label, int) and label < 0 for label in others)


def padding_as_missing(tags: Tokens) -> Tokens:
    return tags.renamed([None if tag == PADDING else tag for tag in tags.types])


def without_padding(tokens: Tokens) -> Tokens:
    real = tokens.ids != tokens.types.index(PADDING)
    lengths = np.diff(np.r_[0, np.cumsum(real)][tokens.ends])
    return replace(tokens, ids=tokens.ids[real], lengths=lengths).subset(np.arange(len(tokens)))


def refuse_padding(labels: Tokens) -> None:
    place = labels.where(labels.types.index(PADDING))
    raise ValueError(f"{place} is -100, which marks a missing label; drop those samples, or rename that class")
