"""A model's options, checked and typed. `pyrnn.models.documentation` says what each means."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES
from pyrnn.nn import Module
from pyrnn.nn.recurrent.cells import ACTIVATIONS, CELLS

ERRORS = "mse", "mae", "huber"
TRAINED_CELLS = *CELLS, "mingru", "mamba"
BOTH = "lstm+reservoir"  # the cell of a fitted network, if cell="auto" chose so


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of all models. One that a model lacks has a value here that switches it off."""

    names: tuple[str, ...]  # of those that the model has
    cell: str
    activation: str
    hidden_size: int
    num_layers: int
    layer_norm: bool
    precision: str
    dropout: Any  # a share; or "auto", which ManyToMany settles before a network sees it
    recurrent_dropout: float
    epochs: int | Literal["auto"]
    max_time: float | None
    validation_fraction: float | None
    optimizer: str
    learning_rate: float
    schedule: str
    weight_decay: float
    clip_norm: float | None
    batch_size: int
    random_state: int | None
    verbose: int
    network: Callable[..., Module] | None = None
    bidirectional: bool | Literal["auto"] = False
    embedding_size: int = 1
    pooling: str = "last"
    attention: bool = False
    attention_scale: float | Literal["auto"] = 1.0
    bptt: int | Literal["auto"] | None = None
    inputs: str | dict[str, str] = "auto"
    missing: str = "error"
    tokenizer: str = "auto"
    target_tokenizer: str = "auto"
    max_vocabulary: int | None = None
    subwords: bool = False
    embeddings: Any = None  # a path or a mapping
    tune_embeddings: bool = False
    label_smoothing: float = 0.0
    task: str | None = None
    loss: str | Callable[..., Any] | None = None
    class_weight: str | dict[Any, float] | None = None
    crf: bool | Literal["auto"] = False
    length_penalty: float = 0.0
    stride: int | Literal["auto"] = 1
    augment: bool = False
    horizon: int = 1
    window: int | Literal["auto"] = "auto"
    quantiles: list[float] | None = None
    target: Any = None
    known: Any = None
    id_column: Any = None
    time_column: Any = None
    ensemble_size: int = 1

    @property
    def truncation(self) -> int | None:
        """How many steps of a batch to train on at a time, if not all."""
        return self.bptt if isinstance(self.bptt, int) else None

    @property
    def error(self) -> str:
        """The built-in loss for numbers, which still serves beside a function."""
        return self.loss if isinstance(self.loss, str) else "mse"

    def replaced(self, **changes: Any) -> Options:
        return replace(self, **changes)

    def by_name(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names}

    def describe(self) -> dict[str, Any]:
        """For JSON, whose keys are text, so a dict goes as pairs. Of code, only its name goes."""
        described = self.by_name()
        for name, value in described.items():
            if name == "embeddings" and not isinstance(value, (str, type(None))):
                described[name] = {"code": "vectors"}  # they are among the weights
            elif callable(value):
                described[name] = {"code": getattr(value, "__name__", type(value).__name__)}
            elif isinstance(value, dict):
                described[name] = list(value.items())
        return described

    @classmethod
    def from_description(cls, described: dict[str, Any], code: Mapping[str, Any]) -> Options:
        """`code` has the functions and classes that the description only names."""
        given = dict(described)
        for name, value in described.items():
            if isinstance(value, dict):
                given[name] = code.get(name) or AbsentCode(name, str(value["code"]))
            elif isinstance(value, list) and name in ("class_weight", "inputs"):
                given[name] = dict(value)
        return checked_options(given)


class AbsentCodeError(ValueError):
    """A loaded model needs code that `load` was not given."""


class AbsentCode:
    """Stands in for a function or class that a saved model was fitted with."""

    def __init__(self, option: str, name: str) -> None:
        self.option, self.__name__ = option, name

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        if self.option == "embeddings":
            raise AbsentCodeError("a loaded model keeps its vectors, but a new fit needs set_params(embeddings=...)")
        raise AbsentCodeError(
            f"the model was fitted with {self.option}={self.__name__}, and a file never holds code; open it with "
            f"pyrnn.load(path, {self.option}={self.__name__})"
        )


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
    quantiles = [checks.number(f"each of {name}", q, "(0, 1)") for q in checks.real_array(name, value).ravel().tolist()]
    if not quantiles or len(set(quantiles)) < len(quantiles):
        raise ValueError(f"{name} must be distinct numbers between 0 and 1, or None; got {value!r}")
    return quantiles


def _network(name: str, value: Any) -> Any:
    if isinstance(value, Module) or not callable(value):
        raise TypeError(
            f"{name} must be a subclass of nn.Module, or a function that builds one from the inputs' sizes; got "
            f"{'a module that is already built' if isinstance(value, Module) else repr(value)}"
        )
    return value


def _embeddings(name: str, value: Any) -> Any:
    if isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    if not (isinstance(value, (Mapping, AbsentCode)) or hasattr(value, "key_to_index")):
        raise TypeError(f"{name} must be a path, or a mapping of words to vectors; got {type(value).__name__}")
    return value


def _loss(name: str, value: Any) -> Any:
    return value if callable(value) else checks.choice(f"{name}, if not a function,", value, ERRORS)


def _inputs(name: str, value: Any) -> Any:
    kinds = "auto", "tokens", "values", "vector", "category"
    if isinstance(value, Mapping):
        return {str(key): checks.choice(f"{name}[{key!r}]", kind, kinds) for key, kind in value.items()}
    return checks.choice(f"{name}, if not a dict,", value, kinds)


def _column(name: str, value: Any) -> str | int:
    if isinstance(value, bool) or not isinstance(value, (str, int, np.integer)):
        raise TypeError(f"{name} must name a column, got {value!r}")
    return str(value) if isinstance(value, str) else int(value)


def _columns(name: str, value: Any) -> str | int | list[str | int]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return [_column(name, column) for column in value] if is_several else _column(name, value)


_TOKENIZER = _one_of("auto", "words", "chars")
CHECKS: dict[str, Check] = {
    "cell": _one_of(*TRAINED_CELLS, "auto", "reservoir", BOTH),
    "activation": _one_of(*ACTIVATIONS),
    "hidden_size": partial(checks.integer, high=2**16),
    "num_layers": partial(checks.integer, high=1024),
    "layer_norm": checks.flag,
    "bidirectional": _or("auto", checks.flag),
    "embedding_size": partial(checks.integer, high=2**16),
    "precision": _one_of(*FLOAT_TYPES),
    "pooling": _one_of("last", "mean", "max"),
    "attention": checks.flag,
    "attention_scale": _or("auto", _within("(0, 1]")),
    "task": _one_of("classification", "multilabel", "regression"),
    "loss": _or(None, _loss),
    "network": _or(None, _network),
    "missing": _one_of("error", "indicate"),
    "inputs": _inputs,
    "tokenizer": _TOKENIZER,
    "target_tokenizer": _TOKENIZER,
    "max_vocabulary": _or(None, checks.integer),
    "subwords": checks.flag,
    "embeddings": _or(None, _embeddings),
    "tune_embeddings": checks.flag,
    "label_smoothing": _within("[0, 1)"),
    "dropout": _or("auto", _within("[0, 1)")),
    "recurrent_dropout": _within("[0, 1)"),
    "epochs": _or("auto", checks.integer),
    "max_time": _or(None, _within("(0, inf)")),
    "validation_fraction": _or(None, _within("[0, 1)")),
    "optimizer": _one_of("adam", "muon", "sgd", "rmsprop"),
    "learning_rate": checks.number,
    "schedule": _one_of("linear", "constant"),
    "weight_decay": checks.number,
    "clip_norm": _or(None, _within("(0, inf)")),
    "batch_size": checks.integer,
    "bptt": _or(None, _or("auto", checks.integer)),
    "length_penalty": checks.number,
    "class_weight": _or(None, _class_weight),
    "crf": _or("auto", checks.flag),
    "random_state": _or(None, _seed),
    "verbose": _verbose,
    "stride": _or("auto", partial(checks.integer, high=4096)),
    "augment": checks.flag,
    "horizon": checks.integer,
    "window": _or("auto", checks.integer),
    "quantiles": _or(None, _quantiles),
    "target": _or(None, _columns),
    "known": _or(None, _columns),
    "id_column": _or(None, _column),
    "time_column": _or(None, _column),
    "ensemble_size": partial(checks.integer, high=1024),
}

# These steer a run, and may differ from one partial_fit to the next. The others shape the network.
RUN_OPTIONS = {
    "epochs", "max_time", "validation_fraction", "optimizer", "learning_rate", "schedule", "weight_decay", "clip_norm",
    "batch_size", "random_state", "verbose", "length_penalty",
}  # fmt: skip


def checked_options(given: Mapping[str, Any]) -> Options:
    o = Options(names=tuple(given), **{name: CHECKS[name](name, value) for name, value in given.items()})
    if "pooling" not in given:  # only ManyToOne has a reservoir
        checks.choice("cell", o.cell, TRAINED_CELLS)
    if "crf" not in given:  # only ManyToMany chooses its own
        checks.number("dropout", o.dropout)
    if "horizon" in given and o.loss == "huber":
        raise ValueError("a Forecaster's loss is 'mae', 'mse' or a function, got 'huber'")
    if o.activation != "tanh" and o.cell != "rnn":
        raise ValueError(f"activation={o.activation!r} applies only to cell='rnn', but cell is {o.cell!r}")
    if o.layer_norm and o.cell not in ("lstm", "gru", "auto"):
        raise ValueError(f"layer_norm applies only to cell='lstm' or 'gru', but cell is {o.cell!r}")
    if o.bidirectional is True and o.truncation:
        raise ValueError("a model cannot be bidirectional under bptt, which cuts the sequences that it would read back")
    if o.class_weight is not None and o.task != "classification":
        raise ValueError(f"class_weight applies only to task='classification', but task is {o.task!r}")
    if o.crf is True and o.task != "classification":
        raise ValueError(f"crf=True applies only to task='classification', but task is {o.task!r}")
    if o.crf is True and callable(o.loss):
        raise ValueError("crf=True trains on the CRF's own likelihood, so loss cannot be a function; drop one of them")
    if o.network and o.embeddings is not None:
        raise ValueError("embeddings goes with the default network; in your own, load them into an nn.Embedding")
    if o.loss in ERRORS[1:] and o.task in ("classification", "multilabel"):
        raise ValueError(f"loss={o.loss!r} applies only to task='regression', but task is {o.task!r}")
    if o.quantiles and o.task is not None and (o.task != "regression" or callable(o.loss)):
        raise ValueError(f"quantiles go with task='regression' and a built-in loss, got {o.task!r} and {o.loss!r}")
    if o.cell == "reservoir" and (o.network or callable(o.loss)):
        raise ValueError("cell='reservoir' is fitted by least squares, so it takes no network and no loss function")
    return o
