"""Works out which inputs X holds, and of what kind each is."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from pyrnn.data.categories import refuse_measurements
from pyrnn.data.containers import check_same_order, is_frame, is_missing, plain
from pyrnn.data.reading import detect_inputs
from pyrnn.data.tokenizers import count_words
from pyrnn.inputs.fields import SEQUENCES, label_of
from pyrnn.native import Array

LOOKED_AT = 2000  # samples, which settle an input's kind
LONGEST_MEASURE = 5  # words, as in "Fri 5 Jan 2024 10:30"; more are a text even if it starts with a date
LONGEST_CATEGORY = 3  # words, on average, as in "United Arab Emirates"


def by_name(X: Any) -> dict[str, Any]:
    """The values of a dict, or the columns of a data frame."""
    if not (isinstance(X, Mapping) or is_frame(X)):
        raise TypeError(f"with named inputs, X must be a dict or a data frame, got {type(X).__name__}")
    keys = list(X.columns if is_frame(X) else X)
    named = {str(key): X[key] for key in keys}
    if len(named) < len(keys) or not all(named) or not keys:
        raise ValueError(f"X needs at least one input, and a name of its own for each; got {keys}")
    check_same_order(**{label_of(name): value for name, value in named.items()})
    return named


def holds_named_inputs(X: Any) -> bool:
    """A frame of numbers alone, or of short tokens alone, is one input whose columns are its steps."""
    if not is_frame(X) or len(X.columns) < 2:
        return isinstance(X, Mapping) and not hasattr(X, "toarray")  # one kind of sparse matrix is a dict
    cells = X[:LOOKED_AT].to_numpy()
    if cells.dtype.kind in "fiub":
        return False
    columns = [[cell for cell in column if not is_missing(cell)] for column in cells.T.tolist()]
    if all(isinstance(cell, (Number, np.bool_)) for column in columns for cell in column):
        return False
    are_tokens = (all(isinstance(cell, str) for cell in column) and not _are_sentences(column) for column in columns)
    return not all(are_tokens)


def detect_kinds(named: dict[str, Any], given: Mapping[str, str], steps: Array | None) -> dict[str, str]:
    """`given` may settle some. `steps` is each sample's number of targets, if there is one for each step."""
    kinds = {name: given.get(name, "auto") for name in named}
    kinds = {name: _kind(name, named[name], steps) if kind == "auto" else kind for name, kind in kinds.items()}
    # A table of numbers is a vector beside a sequence. With none, the first is that sequence, as an unnamed X would be.
    tables = [name for name, kind in kinds.items() if kind == "table"]
    leading = tables[:1] if not any(kind in SEQUENCES for kind in kinds.values()) else []
    return kinds | {name: "values" if name in leading else "vector" for name in tables}


def _kind(name: str, value: Any, steps: Array | None) -> str:
    label = label_of(name)
    if str(getattr(value, "dtype", "")).lower().startswith(("categor", "enum")):
        return "category"
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        raise TypeError(f"{label} holds dates; turn them into numbers, such as the hour of the day, or drop it")
    samples = plain(label, value)
    some = samples[:: len(samples) // LOOKED_AT + 1]
    some = [sample for sample in some if not is_missing(sample)]
    if any(isinstance(sample, str) for sample in some):
        if all(isinstance(sample, str) for sample in some) and np.mean(list(map(count_words, some))) > LONGEST_MEASURE:
            return "tokens"
        refuse_measurements(label, some)
        seldom_recur = len(set(some)) > max(len(some) / 2, 20)  # as names and words do
        return "tokens" if seldom_recur or _are_sentences(some) else "category"
    if not any(hasattr(sample, "__len__") for sample in some):
        return "vector"
    flat = all(not is_frame(sample) and not any(hasattr(step, "__len__") for step in sample) for sample in some[:1])
    lengths = {len(sample) for sample in some if hasattr(sample, "__len__")}
    is_table = flat and len(lengths) == 1 and (steps is None or set(steps.tolist()) != lengths)
    if is_frame(value) and is_table:
        return "vector"
    kind = detect_inputs(label, samples, hint=f"inputs={{{name!r}: 'tokens'}}, 'values' or 'vector'")
    return "table" if kind == "values" and is_table else kind


def _are_sentences(texts: list[str]) -> bool:
    words = np.mean([count_words(text) for text in texts]) if texts else 0
    return bool(words > LONGEST_CATEGORY or (words > 1.5 and len(set(texts)) > len(texts) / 2))
