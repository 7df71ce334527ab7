"""What every model does: check its options, build a predictor, train it, and save it."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from pyrnn import checks, nn, storage
from pyrnn.data.batches import Dataset, windows
from pyrnn.data.copying import is_slot
from pyrnn.data.shards import ALONE, Shards
from pyrnn.heads import Head
from pyrnn.inputs import Inputs
from pyrnn.models import files, growth
from pyrnn.models.estimator import Estimator, NotFittedError
from pyrnn.models.summary import Summary, summarize
from pyrnn.native import FLOAT_TYPES, Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.gradients import RowGradient
from pyrnn.nn.initializers import Blank, Initializer
from pyrnn.optim import Optimizer
from pyrnn.options import RUN_OPTIONS, Options, checked_options
from pyrnn.predictor import Network, Predictor
from pyrnn.training.checkpoint import Checkpoint
from pyrnn.training.flow import GradientFlow, measure_flow
from pyrnn.training.history import History
from pyrnn.training.loop import OutOfTimeError, Training
from pyrnn.training.mpi import shards_of
from pyrnn.training.recipe import ONE_PASS, Recipe, share_of_rate

Callbacks = Iterable[Callable[[Any, dict[str, float]], object]]
Purpose = Literal["training", "validation", "exact"]


@dataclass(kw_only=True, eq=False, repr=False)
class Model(Estimator):
    """A subclass says how its data is read, split, learned from and encoded, and what its network is.

    Attributes:
        history_: After `fit`, the loss and more for each epoch; see `History`.
    """

    cell: str = "lstm"
    activation: str = "tanh"
    hidden_size: int = 128
    num_layers: int = 1
    layer_norm: bool = False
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

    _recipe: ClassVar[Recipe]
    _head_types: ClassVar[tuple[type[Head], ...]]
    _predictor_type: ClassVar[type[Predictor]] = Predictor
    _experience: float = field(default=0.0, init=False)  # how many targets the weights rest on
    _continuing: tuple[object, Optimizer] | None = field(default=None, init=False)  # partial_fit's, and its settings

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Predictor | None) -> Any:
        """The caller's data, checked. A fitted `predictor` says how it must look."""
        raise NotImplementedError

    def _split(self, examples: Any, options: Options, rng: np.random.Generator) -> tuple[Any, Any]:
        """The parts for training and for validation."""
        raise NotImplementedError

    def _learn(self, examples: Any, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Head]:
        """Vocabularies, classes and scaling."""
        raise NotImplementedError

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Network:
        raise NotImplementedError

    def _encode(self, examples: Any, predictor: Predictor, purpose: Purpose, shards: Shards = ALONE) -> Dataset:
        raise NotImplementedError

    def _read_new(self, data: tuple[Any, ...], predictor: Predictor) -> Any:
        """Data for `fine_tune`, whose unknown words are there to be learned."""
        return self._read(data, predictor.options, predictor)

    def _grown(self, examples: Any, old: Predictor) -> tuple[Inputs, Head]:
        """The old ones, with the new words and classes."""
        raise NotImplementedError

    def _with_recalled(self, examples: Any, rng: np.random.Generator) -> Any:
        """The examples, and made-up ones that stand for all that the model was trained on."""
        raise NotImplementedError

    def _recipe_for(self, predictor: Predictor) -> Recipe:
        return self._recipe

    def _start_head(self, examples: Any, predictor: Predictor, shards: Shards) -> None:
        """May give the head better first weights than random ones."""

    def _remember(self, examples: Any, predictor: Predictor, shards: Shards) -> None:
        """Keeps what later calls need of the data itself."""

    def _probed(self, data: Dataset) -> Dataset:
        """The sequences that `gradient_flow` follows."""
        return data

    def summary(self) -> Summary:
        """The fitted model's inputs and parts, with their shapes and sizes, as text to print.

        Example:
            >>> model = pyrnn.ManyToOne(hidden_size=8, epochs=1).fit(np.ones((4, 5, 3)), [0, 1, 0, 1])
            >>> print(model.summary())
            ManyToOne(hidden_size=8, epochs=1)
            X: values, 3 features
            part        is                                                                   weights  ...
        """
        return summarize(repr(self), self._fitted)

    @property
    def vocabulary_(self) -> list[Any]:
        """The tokens that the model reads, the most frequent first, and then any that `fine_tune` added."""
        if not (lexicons := self._fitted.inputs.lexicons):
            raise AttributeError("this model reads no tokens, so it has no vocabulary_")
        return [token for lexicon in lexicons for token in lexicon.words.tokens if not is_slot(token)]

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, by name.

        Example:
            >>> model = pyrnn.ManyToOne(hidden_size=8, epochs=1).fit(np.ones((4, 5, 3)), [0, 1, 0, 1])
            >>> model.state_dict()["head.weight"].shape
            (2, 16)
        """
        return dict(self._fitted.state_dict())

    def load_state_dict(self, state: Mapping[str, Any] | storage.PathLike) -> None:
        """Replace the weights of a fitted model. Names and shapes must match exactly, or nothing changes.

        Args:
            state: Arrays by name, or the path of a file of them. A saved model's weights mean nothing without its
                vocabularies, classes and scaling, so those must match too.

        Example:
            >>> model = pyrnn.ManyToOne(epochs=1).fit(["good", "bad"], [1, 0])
            >>> model.load_state_dict({name: weights / 2 for name, weights in model.state_dict().items()})
        """
        self._fitted.load_state_dict(files.weights_for(self._fitted, state))

    def with_precision(self, precision: str) -> Self:
        """A converted copy.

        Args:
            precision: "float32", "float64", "bfloat16", or for inference "int8".

        Example:
            >>> pyrnn.ManyToOne(epochs=1).fit(["good", "bad"], [1, 0]).with_precision("int8")
            ManyToOne(precision='int8', epochs=1)
        """
        checks.choice("precision", precision, FLOAT_TYPES)
        predictor, twin = copy.deepcopy(self._fitted), copy.copy(self)
        predictor.convert(precision)
        twin._adopt(predictor, copy.deepcopy(self.history_), self._experience)
        return twin.set_params(precision=precision)

    def save(self, path: storage.File) -> None:
        """Write one safetensors file, which `pyrnn.load` opens. It holds no code.

        Args:
            path: A path, which is written atomically; or a binary buffer.

        Example:
            >>> pyrnn.ManyToOne(epochs=1).fit(["good", "bad"], [1, 0]).save("model.safetensors")
        """
        description = self._describe(self._fitted) | {
            "params": checked_options(self.get_params()).describe(),  # set_params may have changed them since the fit
            "history": dict(self.history_),
            "experience": self._experience,
        }
        storage.write(path, description, self._fitted.weights)

    def to_onnx(self, path: storage.PathLike) -> None:
        """Write an ONNX model with the scaling and the head, for any batch size and length.

        Example:
            >>> pyrnn.ManyToOne(epochs=1).fit(np.ones((2, 5, 3)), [0, 1]).to_onnx("model.onnx")
        """
        from pyrnn.export.onnx_model import export_model  # late, because few programs need it

        export_model(self._fitted, path)

    def to_c(self, path: storage.PathLike, name: str = "model", *, window: int | None = None) -> None:
        """Write one C99 header with the scaling, the network and the head. It needs only <math.h>, and never allocates.

        A model that streams gets `NAME_reset` and `NAME_step`. One that reads both ways, and a forecaster, get
        `NAME_predict`. After `with_precision("int8")`, a weight takes one byte.

        Args:
            path: Of the header.
            name: What every name in it starts with.
            window: The most steps that `NAME_predict` takes, which sets the size of `NAME_state`; by default 128.
                Given for a model that streams, it gets `NAME_predict` in place of `NAME_step`.

        Example:
            >>> X = np.random.default_rng(0).normal(size=(20, 10, 2))
            >>> pyrnn.ManyToMany(task="regression", epochs=1).fit(X, X[:, :, 0]).to_c("filter.h", name="filter")
        """
        from pyrnn.export.c_model import export_c  # late, because few programs need it

        export_c(self._fitted, path, name, window)

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    @property
    def _fitted(self) -> Any:
        try:
            return self._predictor
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first") from None

    def _fit(
        self,
        data: tuple[Any, ...],
        validation_data: tuple[Any, ...] | None,
        callbacks: Callbacks,
        path: storage.PathLike | None,
        comm: Any,
    ) -> Self:
        with shards_of(comm) as shards:
            started, options = time.monotonic(), self._training_options()
            listeners = [partial(callback, self) for callback in _checked_callbacks(callbacks)]
            shards.same("the options", options.describe() | {"verbose": None, "random_state": None})
            shards.same("whether to pass validation_data and checkpoint", (validation_data is None, path is None))
            checkpoint = None if path is None else Checkpoint(path, shards)
            fresh_seed = int(checks.generator(self.random_state).integers(2**63))
            seeds = options.random_state, checkpoint.seed if checkpoint else None, fresh_seed
            seed = shards.first("the seed", next(seed for seed in seeds if seed is not None))
            training = self._prepare(data, validation_data, options, seed, shards)
            if checkpoint:
                predictor = training.predictor
                checkpoint.bind(seed, self._describe(predictor), predictor, [training.data, training.validation])
            training.start(History(), started, checkpoint)
            self._train_new(training, listeners, experience=shards.total("the evidence", training.data.evidence))
        return self

    def _prepare(
        self,
        data: tuple[Any, ...],
        validation_data: tuple[Any, ...] | None,
        options: Options,
        seed: int,
        shards: Shards,
    ) -> Training:
        everything, rng = self._read(data, options, None), np.random.default_rng(seed)
        examples, held_out = everything, None
        if options.validation_fraction and validation_data is None:
            examples, held_out = self._split(everything, options, np.random.default_rng([seed, 1]))
        predictor = self._build(examples, options, rng, None, shards)
        training_set = self._encode(examples, predictor, "training", shards)
        self._remember(everything, predictor, shards)
        if validation_data is not None:
            with _blamed_on("validation_data"):
                held_out = self._read(validation_data, options, predictor)
        with _blamed_on("the validation data"):
            validation_set = None if held_out is None else self._encode(held_out, predictor, "validation", shards)
        optimizer, run_seed = self._recipe.optimizer(predictor, options), int(rng.integers(2**63))
        run = self._training_type(predictor, options, training_set, shards)
        recipe = self._recipe_for(predictor)
        return run(predictor, options, recipe, optimizer, training_set, validation_set, run_seed, shards)

    def _training_type(
        self, predictor: Predictor, options: Options, data: Dataset, shards: Shards
    ) -> Callable[..., Training]:
        """The kind of run that gives a new predictor its weights."""
        return Training

    def _continuing_type(self, predictor: Predictor, is_fine_tuning: bool = False) -> type[Training]:
        """The kind of run that goes on from fitted weights."""
        return Training

    def _train_new(self, training: Training, listeners: list[Any], experience: float) -> None:
        """Callbacks need the new predictor in place. If it does not get trained, the model goes back to what it was."""
        before = dict(vars(self))
        self._adopt(training.predictor, training.history, experience)
        try:
            training.train(type(self).__name__, listeners)
            self._predictor = training.predictor  # which the run may have replaced
        except BaseException as error:
            has_last_weights = isinstance(error, (KeyboardInterrupt, FloatingPointError)) and training.optimizer.steps
            if not has_last_weights and (isinstance(error, (MemoryError, OutOfTimeError)) or not training.at.epoch):
                vars(self).clear()
                vars(self).update(before)
            raise

    def _partial_fit(self, data: tuple[Any, ...], classes: Any = None) -> Self:
        started, known = time.monotonic(), vars(self).get("_predictor")
        options, rng = self._options_to_continue(known, "partial_fit"), checks.generator(self.random_state)
        examples = self._read(data, known.options if known else options, known)
        predictor = known or self._build(examples, options, rng, classes, ALONE)
        training_set = self._encode(examples, predictor, "training")
        history, experience = (self.history_, self._experience) if known else (History(), 0.0)
        settings = options.optimizer, options.weight_decay, options.clip_norm
        kept = self._continuing if known else None
        optimizer = kept[1] if kept and kept[0] == settings else self._recipe.optimizer(predictor, options)
        rate = options.learning_rate * share_of_rate(training_set, experience, options.batch_size)
        one_pass, seed = options.replaced(epochs=1, learning_rate=rate), int(rng.integers(2**63)) + history.epochs
        run = self._continuing_type(known) if known else self._training_type(predictor, one_pass, training_set, ALONE)
        training = run(predictor, one_pass, self._recipe, optimizer, training_set, None, seed, ALONE)
        self._remember(examples, predictor, ALONE)
        training.start(history, started)
        if known:
            training.train(type(self).__name__, [])
        else:
            self._train_new(training, [], experience)
        self._continuing, self._experience = (settings, optimizer), experience + ONE_PASS * training_set.evidence
        return self

    def _fine_tune(self, data: tuple[Any, ...]) -> Self:
        started, old, rng = time.monotonic(), self._fitted, checks.generator(self.random_state)
        options = self._options_to_continue(old, "fine_tune")
        examples = self._read_new(data, old)
        predictor = self._assemble(old.options, *self._grown(examples, old), Initializer(rng))
        growth.copy_weights(old, predictor)
        examples = self._with_recalled(examples, rng)
        training_set = self._encode(examples, predictor, "training")
        self._remember(examples, predictor, ALONE)
        recipe, seed = self._recipe_for(predictor).for_fine_tuning(), int(rng.integers(2**63))
        options = options.replaced(learning_rate=recipe.fine_tuning_rate * options.learning_rate)
        run = self._continuing_type(predictor, is_fine_tuning=True)
        training = run(
            predictor, options, recipe, recipe.optimizer(predictor, options), training_set, None, seed, ALONE
        )
        training.start(copy.deepcopy(self.history_), started)
        before = dict(vars(self))
        try:
            self._train_new(training, [], self._experience + training_set.evidence)
        except BaseException:
            vars(self).update(before)
            raise
        return self

    def _options_to_continue(self, known: Predictor | None, method: str) -> Options:
        options = self._training_options()
        earlier, now = known.options.describe() if known else {}, options.describe()
        if options.cell == "auto":  # which the first fit has settled
            earlier.pop("cell", None)
        if changed := [name for name in earlier if name not in RUN_OPTIONS and earlier[name] != now[name]]:
            raise ValueError(f"{changed} changed since the first fit, and {method} cannot change that; call fit")
        return options

    def _training_options(self) -> Options:
        options = checked_options(self.get_params())
        checks.trainable(options.precision)
        return options

    def _dataset(self, data: tuple[Any, ...], predictor: Predictor) -> Dataset:
        return self._encode(self._read(data, predictor.options, predictor), predictor, "exact")

    def _loss_and_gradients(self, data: tuple[Any, ...]) -> tuple[float, dict[str, Array]]:
        predictor = self._fitted
        dataset, carry = self._dataset(data, predictor), Carry(predictor.network)
        named = {name: parameter for name, parameter in predictor.named_parameters().items() if parameter.tracked}
        sums, total, targets = {name: np.zeros(parameter.shape) for name, parameter in named.items()}, 0.0, 0
        # A sequence is cut where training cuts it, not where evaluation does.
        for rows in (batch.rows for batch in predictor.batches(dataset.inputs.lengths) if not batch.start):
            for batch in windows(rows, dataset.targets.lengths, predictor.options.truncation):
                loss, gradients = predictor.loss_and_gradients(dataset, batch, list(named.values()), carry)
                total, targets = total + loss.total, targets + loss.targets
                for summed, gradient in zip(sums.values(), gradients, strict=True):
                    used, values = (
                        (gradient.rows, gradient.values) if isinstance(gradient, RowGradient) else (..., gradient)
                    )
                    summed[used] += values * float(loss.targets)
        if not targets:
            raise ValueError("there is no target to take a loss on")
        return total / targets, {name: (summed / targets).astype(predictor.dtype) for name, summed in sums.items()}

    def _gradient_flow(self, data: tuple[Any, ...]) -> GradientFlow:
        exact = self.with_precision("float64")._fitted  # float32 would flush a vanishing gradient to zero
        return measure_flow(exact.freeze(False), self._probed(self._dataset(data, exact)))

    def _build(
        self, examples: Any, options: Options, rng: np.random.Generator, classes: Any, shards: Shards
    ) -> Predictor:
        predictor = self._assemble(options, *self._learn(examples, options, classes, shards), Initializer(rng))
        self._start_head(examples, predictor, shards)
        return predictor

    def _assemble(self, options: Options, inputs: Inputs, head: Head, initializer: Initializer) -> Predictor:
        with nn.seeded(initializer):
            return self._predictor_type(options, inputs, self._network(options, inputs, head), head)

    def _adopt(self, predictor: Predictor, history: History, experience: float) -> None:
        self._predictor, self.history_, self._experience = predictor, history, float(experience)
        self._continuing = None

    def _describe(self, predictor: Predictor) -> dict[str, Any]:
        own_class = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("pyrnn."))
        return {"class": own_class.__name__, "options": predictor.options.describe(), **files.describe(predictor)}

    @classmethod
    def _from_description(cls, description: dict[str, Any], weights: dict[str, Array], code: Mapping[str, Any]) -> Self:
        model = cls(**Options.from_description(description["params"], code).by_name())
        options, head = Options.from_description(description["options"], code), dict(description["head"])
        if set(options.names) != model.get_params().keys():
            raise ValueError(f"the options are not those of a {cls.__name__}")
        head_type = {kind.kind: kind for kind in cls._head_types}[head.pop("kind")]
        # A file must not make us allocate more than it holds. A user's own code may build parts that it then drops.
        blank = Blank() if options.network else Blank(budget=sum(array.size for array in weights.values()))
        inputs = Inputs.from_description(**description["inputs"])
        predictor = model._assemble(options, inputs, head_type.from_description(**head), blank)
        predictor.load_state_dict(weights)
        history = History({name: list(values) for name, values in description["history"].items()})
        model._adopt(predictor, history, checks.number("experience", description["experience"]))
        return model


@contextmanager
def _blamed_on(source: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"in {source}: {error}") from None


def _checked_callbacks(callbacks: Any) -> list[Any]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] * (callbacks is not None)
    if not all(map(callable, listed)):
        raise TypeError(f"callbacks must be functions of (model, record), got {callbacks!r}")
    return listed
