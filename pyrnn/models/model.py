"""What every model does: check its options, build a network, train it, and save it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from pyrnn import checks, ranks, storage
from pyrnn.data.batches import Dataset, windows
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import Scaler
from pyrnn.layers.weights import Blank, Initializer
from pyrnn.models.estimator import Estimator, NotFittedError
from pyrnn.models.options import RUN_OPTIONS, checked_options
from pyrnn.native import FLOAT_TYPES, Array
from pyrnn.network.base import Network, Options
from pyrnn.network.forecasting import Horizon
from pyrnn.network.heads import Classes, Flags, Head, Numbers, Words
from pyrnn.network.parts import Run
from pyrnn.training.checkpoint import Checkpoint
from pyrnn.training.flow import GradientFlow, measure_flow
from pyrnn.training.history import History
from pyrnn.training.loop import OutOfTimeError, Training
from pyrnn.training.recipe import ONE_PASS, Recipe, share_of_rate

ModelT = TypeVar("ModelT", bound="Model")
HEADS: dict[str, type[Head]] = {head.kind: head for head in (Classes, Flags, Horizon, Numbers, Words)}
Callbacks = Iterable[Callable[[Any, dict[str, float]], object]]


@dataclass(kw_only=True, eq=False, repr=False)
class Model(Estimator):
    """A subclass says how its data is read, split, learned from and encoded: the methods that come first."""

    cell: str = "lstm"
    activation: str = "tanh"
    hidden_size: int = 128
    num_layers: int = 1
    precision: str = "float32"
    dropout: float = 0.1
    recurrent_dropout: float = 0.0
    epochs: int | str = "auto"
    max_time: float | None = None
    validation_fraction: float | None = None
    optimizer: str = "adam"
    learning_rate: float = 3e-3
    schedule: str = "linear"
    weight_decay: float = 0.0
    clip_norm: float | None = 1.0
    batch_size: int = 32
    random_state: Any = None
    verbose: bool = False

    _wiring: ClassVar[type[Network]]
    _recipe: ClassVar[Recipe]
    _experience: float = field(default=0.0, init=False)
    _continuing: Any = field(default=None, init=False)  # the options that partial_fit's optimiser has, and itself

    def _read(self, data: tuple[Any, ...], options: Options, network: Network | None) -> Any:
        """The caller's data, checked. A fitted `network` says how it must look."""
        raise NotImplementedError

    def _split(self, examples: Any, options: Options, rng: np.random.Generator) -> tuple[Any, Any]:
        """The parts for training and for validation."""
        raise NotImplementedError

    def _learn(self, examples: Any, options: Options, classes: Any) -> tuple[Lexicon | Scaler, Head]:
        """Vocabularies, classes and scaling. It may settle options that were left to the data."""
        raise NotImplementedError

    def _encode(self, examples: Any, network: Network, purpose: str) -> Dataset:
        """`purpose` is "training", "validation" or "exact"."""
        raise NotImplementedError

    def _remember(self, examples: Any, network: Network) -> None:
        """Keeps what `predict` needs of the data itself."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_network" in vars(self)

    @property
    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._network

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights."""
        return dict(self._fitted.state_dict())

    def load_state_dict(self, state: Mapping[str, Any] | storage.PathLike) -> None:
        """Replace the weights of a fitted model. Names and shapes must match exactly, or nothing changes.

        A saved model's weights mean nothing without its vocabularies, classes and scaling, so those must match too.
        """
        if isinstance(state, (str, os.PathLike)) and storage.is_model(state):
            from pyrnn.models.loading import load  # late, because it builds on every model

            other = load(state)
            if _meaning(other._describe()) != _meaning(self._describe()):
                raise ValueError(
                    f"{state} was fitted with another vocabulary, other classes or another scaling, so its weights "
                    "would mean something else here; open it with pyrnn.load"
                )
            state = other.state_dict()
        self._fitted.load_state_dict(state)

    def with_precision(self: ModelT, precision: str) -> ModelT:
        """A converted copy."""
        description = self._describe()
        for key in ("params", "options"):
            description[key]["precision"] = precision
        return self._from_description(description, self._fitted.weights)

    def save(self, path: storage.File) -> None:
        """Write one safetensors file, atomically to a path, or to a binary buffer. `pyrnn.load` opens it."""
        storage.write(path, self._describe(), self._fitted.weights)

    def _fit(
        self: ModelT,
        data: tuple[Any, ...],
        validation_data: tuple[Any, ...] | None,
        callbacks: Callbacks,
        path: storage.PathLike | None,
        comm: Any,
    ) -> ModelT:
        with ranks.spanning(comm):
            started, options = time.monotonic(), self._training_options()
            listeners = [partial(callback, self) for callback in _checked_callbacks(callbacks)]
            ranks.same("the options", vars(options) | {"verbose": None, "random_state": None})
            ranks.same("whether to pass validation_data and checkpoint", (validation_data is None, path is None))
            checkpoint = None if path is None else Checkpoint(path)
            seeds = (
                options.random_state,
                checkpoint.seed if checkpoint else None,
                int(checks.generator(self.random_state).integers(2**63)),
            )
            seed = ranks.gather("the seed", next(seed for seed in seeds if seed is not None))[0]
            training = self._prepare(data, validation_data, options, seed)
            if checkpoint:
                checkpoint.bind(
                    seed,
                    self._describe_network(training.network),
                    training.network,
                    [training.data, training.validation],
                )
            training.start(History(), started, checkpoint)
            self._train_new(training, listeners, experience=ranks.total("the evidence", training.data.evidence))
        return self

    def _train_new(self, training: Training, listeners: list[Any], experience: float) -> None:
        """Callbacks need the new network in place. If it does not get trained, the model goes back to what it was."""
        before = dict(vars(self))
        self._adopt(training.network, training.history, experience)
        try:
            training.train(type(self).__name__, listeners)
        except BaseException as error:
            has_last_weights = isinstance(error, (KeyboardInterrupt, FloatingPointError)) and training.optimizer.steps
            if not has_last_weights and (isinstance(error, (MemoryError, OutOfTimeError)) or not training.at.epoch):
                vars(self).clear()
                vars(self).update(before)
            raise

    def _prepare(
        self, data: tuple[Any, ...], validation_data: tuple[Any, ...] | None, options: Options, seed: int
    ) -> Training:
        everything, rng = self._read(data, options, None), np.random.default_rng(seed)
        examples, held_out = everything, None
        if options.validation_fraction and validation_data is None:
            examples, held_out = self._split(everything, options, np.random.default_rng([seed, 1]))
        network = self._build(examples, options, rng)
        training_set = self._encode(examples, network, "training")
        self._remember(everything, network)
        if validation_data is not None:
            with _blamed_on("validation_data"):
                held_out = self._read(validation_data, options, network)
        with _blamed_on("the validation data"):
            validation_set = None if held_out is None else self._encode(held_out, network, "validation")
        optimizer = self._recipe.optimizer(network, options)
        return Training(
            network, options, self._recipe, optimizer, training_set, validation_set, int(rng.integers(2**63))
        )

    def _training_options(self, **overrides: Any) -> Options:
        options = checked_options(self.get_params() | overrides)
        checks.trainable(options.precision)
        return options

    def _partial_fit(self: ModelT, data: tuple[Any, ...], classes: Any = None) -> ModelT:
        started, options = time.monotonic(), self._training_options(epochs=1)
        rng, known = checks.generator(self.random_state), vars(self).get("_network")
        if known and (
            changed := [n for n, v in vars(known.options).items() if n not in RUN_OPTIONS and v != getattr(options, n)]
        ):
            raise ValueError(f"{changed} changed since the first fit, and partial_fit cannot change that; call fit")
        examples = self._read(data, known.options if known else options, known)
        network = known or self._build(examples, checked_options(self.get_params()), rng, classes)
        training_set = self._encode(examples, network, "training")
        history, experience = (self.history_, self._experience) if known else (History(), 0.0)
        settings = options.optimizer, options.weight_decay, options.clip_norm
        is_kept = known and self._continuing and self._continuing[0] == settings
        optimizer = self._continuing[1] if is_kept else self._recipe.optimizer(network, options)
        options.learning_rate *= share_of_rate(training_set, experience, options.batch_size)
        seed = int(rng.integers(2**63)) + history.epochs
        training = Training(network, options, self._recipe, optimizer, training_set, None, seed)
        self._remember(examples, network)
        training.start(history, started)
        if known:
            training.train(type(self).__name__, [])
        else:
            self._train_new(training, [], experience)
        self._continuing, self._experience = (settings, optimizer), experience + ONE_PASS * training_set.evidence
        return self

    def _loss_and_gradients(self, data: tuple[Any, ...]) -> tuple[float, dict[str, Array]]:
        network = self._fitted
        dataset = self._encode(self._read(data, network.options, network), network, "exact")
        sums = {name: np.zeros(weights.shape) for name, weights in network.weights.items()}
        total, targets, run = 0.0, 0, Run(record=True)
        for batch in network.batches(dataset.inputs.lengths):
            if batch.start:
                continue  # a sequence is cut where training cuts it, not where evaluation does
            for window in windows(batch.rows, dataset.targets.lengths, network.bptt):
                run.gradients.clear()
                loss = network.loss(dataset, window, run)
                total, targets = total + loss.total, targets + loss.targets
                for array, gradient in zip(sums.values(), network.gradients(run), strict=True):
                    rows, values = gradient if isinstance(gradient, tuple) else (..., gradient)
                    array[rows] += values * float(loss.targets)
        if not targets:
            raise ValueError("there is no target to take a loss on")
        return total / targets, {name: (array / targets).astype(network.dtype) for name, array in sums.items()}

    def _gradient_flow(self, data: tuple[Any, ...]) -> GradientFlow:
        exact = self.with_precision("float64")._fitted  # float32 would flush a vanishing gradient to zero
        return measure_flow(exact, self._probed(self._encode(self._read(data, exact.options, exact), exact, "exact")))

    def _probed(self, data: Dataset) -> Dataset:
        """The sequences that `gradient_flow` follows."""
        return data

    def _build(self, examples: Any, options: Options, rng: np.random.Generator, classes: Any = None) -> Network:
        inputs, head = self._learn(examples, options, classes)
        return self._wiring(options, inputs, head, Initializer(rng, FLOAT_TYPES[options.precision]))

    def _adopt(self, network: Network, history: History, experience: float) -> None:
        """`experience` is how many targets the weights rest on."""
        self._network, self.history_, self._experience = network, history, float(experience)
        self._continuing = None

    def _describe(self) -> dict[str, Any]:
        params = _plain_options(checked_options(self.get_params()))
        return self._describe_network(self._fitted) | {
            "params": params,
            "history": dict(self.history_),
            "table_shape": self._fitted.table_shape,
            "experience": self._experience,
        }

    def _describe_network(self, network: Network) -> dict[str, Any]:
        inputs = network.inputs
        return {
            "class": next(kind.__name__ for kind in type(self).__mro__ if kind.__module__.startswith("pyrnn.")),
            "options": _plain_options(network.options),  # as fit settled them; set_params may have changed the others
            "inputs": {"lexicon": inputs.describe()} if isinstance(inputs, Lexicon) else {"scaler": asdict(inputs)},
            "head": {"kind": network.head.kind, **network.head.describe()},
        }

    @classmethod
    def _from_description(cls: type[ModelT], description: dict[str, Any], weights: dict[str, Array]) -> ModelT:
        model = cls(**vars(_restored_options(description["params"])))
        options, inputs, head = (
            _restored_options(description["options"]),
            description["inputs"],
            dict(description["head"]),
        )
        if vars(options).keys() != model.get_params().keys():
            raise ValueError(f"the options are not those of a {cls.__name__}")
        network = cls._wiring(
            options,
            Lexicon.from_description(**inputs["lexicon"]) if "lexicon" in inputs else Scaler(**inputs["scaler"]),
            HEADS[head.pop("kind")].from_description(**head),
            Blank(FLOAT_TYPES[options.precision], budget=sum(array.size for array in weights.values())),
        )
        network.load_state_dict(weights)
        network.table_shape = dict(description["table_shape"])
        history = History({name: list(values) for name, values in description["history"].items()})
        model._adopt(network, history, checks.number("experience", description["experience"]))
        return model


@contextmanager
def _blamed_on(source: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"in {source}: {error}") from None


def _meaning(description: dict[str, Any]) -> bytes:
    """All that says what a model's weights stand for."""
    about_training = {"class_weights", "counts", "extent", "left_out", "memories", "form"}
    head = {name: value for name, value in description["head"].items() if name not in about_training}
    return storage.encode({"inputs": description["inputs"], "head": head}, {})


def _checked_callbacks(callbacks: Any) -> list[Any]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] * (callbacks is not None)
    if not all(map(callable, listed)):
        raise TypeError(f"callbacks must be functions of (model, record), got {callbacks!r}")
    return listed


def _plain_options(options: Options) -> dict[str, Any]:
    """JSON's keys are text, so a dict goes as pairs."""
    return {name: list(value.items()) if isinstance(value, dict) else value for name, value in vars(options).items()}


def _restored_options(plain: dict[str, Any]) -> Options:
    weights = plain.get("class_weight")
    return checked_options(plain | {"class_weight": dict(weights)} if isinstance(weights, list) else plain)
