"""Checks a model's options. docs/api.md says what each means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.layers.cells import ACTIVATIONS, CELLS
from pyrnn.native import FLOAT_TYPES
from pyrnn.network.base import Options

Check = Callable[[str, Any], Any]


def _one_of(*choices: str) -> Check:
    return partial(checks.choice, choices=choices)


def _within(interval: str) -> Check:
    return partial(checks.number, interval=interval)


def _or(special: str | None, check: Check) -> Check:
    def either(name: str, value: Any) -> Any:
        try:
            return special if isinstance(value, (str, type(None))) and value == special else check(name, value)
        except TypeError as error:
            raise (ValueError if isinstance(value, str) else TypeError)(
                f"{error}; {special!r} is also allowed"
            ) from None

    return either


def _class_weight(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            k.item() if isinstance(k, np.generic) else k: checks.number("a class's weight", w) for k, w in value.items()
        }
    return checks.choice(f"{name}, if not a dict or None,", value, ["balanced"])


def _seed(name: str, value: Any) -> Any:
    """A generator's state is not an option that can be saved."""
    return (
        None
        if isinstance(value, (np.random.RandomState, np.random.Generator))
        else checks.integer(name, value, 0, 2**128)
    )


def _verbose(name: str, value: Any) -> int:
    return checks.flag(name, value) if isinstance(value, (bool, np.bool_)) else checks.integer(name, value, 0)


def _quantiles(name: str, value: Any) -> list[float]:
    quantiles = [checks.number("a quantile", q, "(0, 1)") for q in checks.real_array(name, value).ravel().tolist()]
    if not quantiles or len(set(quantiles)) < len(quantiles):
        raise ValueError(f"{name} must be distinct numbers between 0 and 1, or None; got {value!r}")
    return quantiles


_TOKENIZER = _one_of("auto", "words", "chars")
CHECKS: dict[str, Check] = {
    "cell": _one_of(*CELLS),
    "activation": _one_of(*ACTIVATIONS),
    "hidden_size": partial(checks.integer, high=2**16),
    "num_layers": partial(checks.integer, high=1024),
    "bidirectional": _or("auto", checks.flag),
    "embedding_size": partial(checks.integer, high=2**16),
    "precision": _one_of(*FLOAT_TYPES),
    "pooling": _one_of("last", "mean", "max"),
    "attention": checks.flag,
    "task": _one_of("classification", "multilabel", "regression"),
    "loss": _one_of("mse", "mae"),
    "inputs": _one_of("auto", "tokens", "values"),
    "tokenizer": _TOKENIZER,
    "target_tokenizer": _TOKENIZER,
    "max_vocabulary": _or(None, checks.integer),
    "subwords": checks.flag,
    "dropout": _within("[0, 1)"),
    "recurrent_dropout": _within("[0, 1)"),
    "epochs": _or("auto", checks.integer),
    "max_time": _or(None, _within("(0, inf)")),
    "validation_fraction": _or(None, _within("[0, 1)")),
    "optimizer": _one_of("adam", "sgd", "rmsprop"),
    "learning_rate": checks.number,
    "schedule": _one_of("linear", "constant"),
    "weight_decay": checks.number,
    "clip_norm": _or(None, _within("(0, inf)")),
    "batch_size": checks.integer,
    "bptt": _or(None, _or("auto", checks.integer)),
    "length_penalty": checks.number,
    "class_weight": _or(None, _class_weight),
    "random_state": _or(None, _seed),
    "verbose": _verbose,
    "horizon": checks.integer,
    "window": _or("auto", checks.integer),
    "quantiles": _or(None, _quantiles),
}

# These steer a run, and may differ from one partial_fit to the next. The others shape the network.
RUN_OPTIONS = {
    "epochs", "max_time", "validation_fraction", "optimizer", "learning_rate", "schedule", "weight_decay", "clip_norm",
    "batch_size", "random_state", "verbose", "length_penalty",
}  # fmt: skip


def checked_options(given: Mapping[str, Any]) -> Options:
    o = {name: CHECKS[name](name, value) for name, value in given.items()}
    if o["activation"] != "tanh" and o["cell"] != "rnn":
        raise ValueError(f"activation={o['activation']!r} applies only to cell='rnn', but cell is {o['cell']!r}")
    if o.get("bidirectional") is True and isinstance(o.get("bptt"), int):
        raise ValueError("a model cannot be bidirectional under bptt, which cuts the sequences that it would read back")
    if o.get("class_weight") is not None and o["task"] != "classification":
        raise ValueError(f"class_weight applies only to task='classification', but task is {o['task']!r}")
    if "task" in o and o["task"] != "regression" and o["loss"] != "mse":
        raise ValueError(f"loss={o['loss']!r} applies only to task='regression', but task is {o['task']!r}")
    return Options(**o)
