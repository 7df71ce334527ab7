"""Reads X and y, in any of the forms that users hold them, into `Tokens` or `Values`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.data.categories import text_columns, with_categories
from pyrnn.data.containers import frame_values, in_column_order, is_frame, is_missing, plain
from pyrnn.data.tokenizers import choose_tokenizer
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import INDICATE, Values
from pyrnn.native import Array

Samples = list[Any] | Array


def detect_inputs(name: str, given: Any, hint: str) -> str:
    """Whether a set of sequences holds "tokens" or "values". `hint` is how to say so, if that cannot be told."""
    samples = plain(name, given)
    integers = isinstance(samples, np.ndarray) and samples.ndim == 2 and samples.dtype.kind in "iu"
    for i, sample in enumerate(samples if isinstance(samples, list) else ()):
        if isinstance(sample, str):
            return "tokens"
        if is_frame(sample) and len(sample.columns) > 1:
            return "values"
        steps = _sequence(name, i, sample)
        if isinstance(steps, np.ndarray):
            if steps.size and (steps.ndim > 1 or steps.dtype.kind not in "iu"):
                return "values"
        elif other := [s for s in steps if not (_is_integer(s) or is_missing(s))]:
            return "tokens" if isinstance(other[0], (str, bytes)) else "values"
        integers = integers or len(steps) > 0
    if integers:
        raise ValueError(
            f"{name} holds sequences of single integers, which could be token ids or measurements; say so with {hint}"
        )
    return "values"


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def read_tokens(
    name: str,
    given: Any,
    tokenizer: str | None,
    written: bool = False,
    columns: list[str] | None = None,
    lines: bool = False,
) -> Tokens:
    """A set of str, or of token lists. No `tokenizer` means no str.

    `written` marks text that a model will write. With `lines`, a text may still end as its line in a file did.
    """
    if _is_table(name, given):
        given, columns = in_column_order(name, given, columns)
        tokens = replace(Tokens.from_lists(name, _token_lists(name, plain(name, given))), columns=columns)
        if any(str(token).count(" ") > 3 for token in tokens.types):
            raise ValueError(f"{name} has several columns, and some hold text; pass one column, or join them into one")
        return tokens
    if isinstance(given, np.ndarray) and given.shape[1:] == (1,) and all(isinstance(text, str) for text in given[:, 0]):
        given = given[:, 0]  # a column of texts
    samples = _set_of_sequences(name, given)
    kinds = set(map(type, samples))
    are_texts = [issubclass(kind, str) for kind in kinds]
    if not any(are_texts):
        return Tokens.from_lists(
            name, samples if kinds == {list} and isinstance(samples, list) else _token_lists(name, samples)
        )
    if not all(are_texts):
        i = next(i for i, sample in enumerate(samples) if not isinstance(sample, str))
        problem = "missing" if is_missing(samples[i]) else f"of type {type(samples[i]).__name__}"
        raise ValueError(f"{name}[{i}] is {problem}, but other samples are str; make them all text, or all token lists")
    if tokenizer is None:
        raise ValueError(
            f"{name} is a list of str, but the model was fitted on lists of tokens; split each text as the training "
            "data was split, and for one sample write [tokens]"
        )
    tokenizer = choose_tokenizer(list(samples)) if tokenizer == "auto" else tokenizer
    texts = [text.rstrip("\r\n") for text in samples] if lines and tokenizer == "chars" else list(samples)
    return Tokens.from_texts(name, texts, "spaced words" if written and tokenizer == "words" else tokenizer)


def read_values(
    name: str, given: Any, columns: list[str] | None = None, categories: bool | list[str] = False
) -> Values:
    """A set of sequences of numbers. Data frames are matched to `columns` by name.

    `categories` names the frames' columns that hold text, or is True if any may.
    """
    if _is_table(name, given):
        samples: Samples
        samples, columns = frame_values(name, given, columns)
    else:
        samples, columns = _set_of_sequences(name, given), columns
    if isinstance(samples, np.ndarray):
        values = Values(samples, np.full(len(samples), samples.shape[1]), samples.shape[2:], name, columns)
    elif categories and samples and all(map(is_frame, samples)) and (textual := _textual(samples, categories)):
        arrays, columns, texts = with_categories(name, samples, columns, textual, check=categories is True)
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        values = Values(arrays, lengths, (len(columns),), name, columns, categories=texts)
    else:
        arrays = []
        for i, sample in enumerate(samples):
            if type(sample) is not np.ndarray or sample.dtype.kind != "f" or not sample.ndim:
                sample, columns = (
                    frame_values(f"{name}[{i}]", sample, columns)
                    if is_frame(sample)
                    else (_numbers(name, i, sample), columns)
                )
            arrays.append(sample)
        shape = next((array.shape[1:] for array in arrays if len(array)), ())
        for i, array in enumerate(arrays):
            if array.shape[1:] != shape:
                if len(array) and {array.shape[1:], shape} != {(), (1,)}:
                    raise ValueError(
                        f"the steps of {name}[{i}] have shape {array.shape[1:]}, but earlier samples' have {shape}"
                    )
                arrays[i] = array.reshape(len(array), *shape)
        values = Values(arrays, np.fromiter(map(len, arrays), np.int64, len(arrays)), shape, name, columns)
    return _with_features(values)


def read_vectors(name: str, given: Any, columns: list[str] | None = None) -> Values:
    """A number, vector or image for each sample."""
    if is_frame(given):
        array, columns = frame_values(name, given, columns)
    else:
        array = real_array(name, _without_gaps(name, plain(name, given)))
    return _with_features(Values(array[:, None], np.ones(len(array), np.int64), array.shape[1:], name, columns))


def read_labels(name: str, given: Any, gaps: bool = False) -> Tokens:
    """A label for each sample. With `gaps`, it may be missing."""
    labels = plain(name, given[:, 0] if isinstance(given, np.ndarray) and given.shape[1:] == (1,) else given)
    if isinstance(labels, np.ndarray):
        if labels.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{name} must have one label a sample, got shape {labels.shape}; for several pass task='multilabel' or "
                "task='regression', and for a label a step use ManyToMany"
            )
        labels = labels.ravel().tolist()
    tokens = (
        Tokens.from_lists(name, [labels])
        if set(map(type, labels)) <= {str, int, bool}
        else Tokens.from_lists(name, [[x] for x in labels])
    )
    tokens = Tokens(tokens.ids, np.ones(len(labels), np.int64), tokens.types, name)
    return tokens if gaps else tokens.complete("label", INDICATE if name.startswith("X") else "")


def read_weights(given: Any, count: int) -> Array | None:
    if given is None:
        return None
    weights = real_array("sample_weight", plain("sample_weight", given)).astype(float)
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must have one value for each of the {count} samples, got shape {weights.shape}"
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and not all zero")
    return weights


def _textual(frames: list[Any], categories: bool | list[str]) -> set[str]:
    return set(categories) if isinstance(categories, list) else set().union(*map(text_columns, frames))


def _is_table(name: str, given: Any) -> bool:
    """Whether it is a data frame with a row a sequence, as opposed to one column of whole sequences."""
    return is_frame(given) and (len(given.columns) > 1 or isinstance(plain(name, given.head(1)), np.ndarray))


def _set_of_sequences(name: str, given: Any) -> Samples:
    samples = plain(name, given)
    if isinstance(samples, np.ndarray) and samples.ndim == 1:
        if len(samples):
            raise ValueError(
                f"{name} must be a set of sequences, got {len(samples)} single numbers; for one sample write [sample]"
            )
        return []
    return samples


def _sequence(name: str, i: int, sample: Any) -> Samples:
    if is_missing(sample):
        raise ValueError(f"{name}[{i}] is missing (None or NaN); fill it in or drop it")
    if np.isscalar(sample):
        raise TypeError(f"{name}[{i}] must be a sequence, got {sample!r:.40}; for one sample write [sample]")
    return plain(f"{name}[{i}]", sample)


def _token_lists(name: str, samples: Samples) -> list[Iterable[Any]]:
    sequences = [_sequence(name, i, sample) for i, sample in enumerate(samples)]
    return [s if isinstance(s, list) else chain.from_iterable(_in_blocks(s)) for s in sequences]


def _in_blocks(array: Array, size: int = 1 << 16) -> Iterator[list[Any]]:
    """As Python objects, all the tokens at once would take ten times the memory."""
    for first in range(0, len(array), size):
        yield (array[:, 0] if array.shape[1:] == (1,) else array)[first : first + size].tolist()


def _numbers(name: str, i: int, sample: Any) -> Array:
    return real_array(f"{name}[{i}]", _without_gaps(f"{name}[{i}]", _sequence(name, i, sample)))


def _without_gaps(name: str, items: Samples) -> Samples:
    """Turns None and pandas' NA into NaN, or into a row of NaN among rows."""
    if isinstance(items, np.ndarray) or not any(map(is_missing, items)):
        return items
    gap = np.full(real_array(name, next((item for item in items if not is_missing(item)), 0)).shape, np.nan)
    return [gap if is_missing(item) else item for item in items]


def _with_features(values: Values) -> Values:
    if values.width == 0:
        raise ValueError(f"{values.name} has no features: its steps have shape {values.shape}")
    return values
