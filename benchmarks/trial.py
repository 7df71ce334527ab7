"""Times a whole model in pyrnn or in a peer, from raw data to answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

from benchmarks.process import isolated
from benchmarks.timing import fastest, seconds

LIBRARIES = {"pyrnn": "pyrnn", "PyTorch": "benchmarks.torch_models"}
COMPILING = {"JAX": "benchmarks.jax_models"}  # these fit twice, and what the first takes longer is their compile time

# The peers' models have only this recipe, so pyrnn is held to it wherever it has the option.
COMMON_RECIPE = {
    "batch_size": 32,
    "clip_norm": 1.0,
    "dropout": 0.0,
    "learning_rate": 3e-3,
    "max_vocabulary": None,
    "num_layers": 1,
    "optimizer": "adam",
    "pooling": "last",
    "recurrent_dropout": 0.0,
    "schedule": "constant",
    "subwords": False,
    "tokenizer": "chars",
    "verbose": False,
    "weight_decay": 0.0,
}


@dataclass(frozen=True)
class Outcome:
    seconds: dict[str, float]  # of "fit" and of each question
    answers: dict[str, Any]
    compiling: float  # seconds


@dataclass(frozen=True)
class Trial:
    model: str
    options: dict[str, Any]
    data: tuple[Any, ...]  # the arguments of `fit`
    questions: dict[str, Callable[[Any], Any]]  # each takes the fitted model

    def run(self, threads: int, libraries: dict[str, str] = LIBRARIES) -> dict[str, Outcome]:
        """Each library's outcome, from a process of its own."""
        return {name: isolated(threads, self._measure, module, threads) for name, module in libraries.items()}

    def _measure(self, module: str, threads: int) -> Outcome:
        library = import_module(module)
        library.set_num_threads(threads)
        kind = getattr(library, self.model)
        options = recipe_for(kind) | self.options
        kind(**options | {"epochs": 1}).fit(*map(_taste, self.data))  # so that lazy imports and set-up are not timed
        first = seconds(partial(kind(**options).fit, *self.data)) if module in COMPILING.values() else 0.0
        model = kind(**options)
        fit = seconds(partial(model.fit, *self.data))
        calls = {name: partial(question, model) for name, question in self.questions.items()}
        times = {"fit": fit} | fastest(calls)
        return Outcome(times, {name: call() for name, call in calls.items()}, compiling=max(first - fit, 0.0))


def recipe_for(kind: Any) -> dict[str, Any]:
    return {name: value for name, value in COMMON_RECIPE.items() if name in signature(kind).parameters}


def _taste(data: Any) -> Any:
    """A few batches' worth. Samples come from all over, in case they are sorted by class."""
    return data[:5000] if isinstance(data, str) else data[:: max(len(data) // 64, 1)]
