"""Optimisers for any module. Clipping, weight decay and the update run as one pass in the core."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, core, kernels_for
from pyrnn.nn._batch_loops import mark_changed, optimizer_operands
from pyrnn.nn.embedding import Embedding
from pyrnn.nn.gradients import Gradient, RowGradient
from pyrnn.nn.module import Module, matching_arrays
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.recurrent import Gradients

__all__ = ["SGD", "Adam", "Muon", "RMSprop"]


class Optimizer:
    """What they all share. A frozen weight is left alone. Beside float32 weights, float64 ones become float32.

    Attributes:
        learning_rate: May be set between steps.
    """

    rule: ClassVar[core.Rule]
    _orthogonal: frozenset[Parameter] = frozenset()  # the matrices that take Muon's step, whatever the rule

    def __init__(
        self,
        layer: Module,
        learning_rate: float,
        weight_decay: float,
        clip_norm: float | None,
        momentum: float,
        square_decay: float = 0.0,
        epsilon: float = 1.0,
    ) -> None:
        if not isinstance(layer, Module):
            raise TypeError(f"an optimiser takes a pyrnn layer or module, got {type(layer).__name__}")
        self.layer = layer
        self.learning_rate = checks.number("learning_rate", learning_rate)
        self.weight_decay = checks.number("weight_decay", weight_decay)
        self.clip_norm = None if clip_norm is None else checks.number("clip_norm", clip_norm, "(0, inf)")
        self.momentum = checks.number("momentum (beta1)", momentum, "[0, 1)")
        self.square_decay = checks.number("alpha (beta2)", square_decay, "[0, 1)")
        self.epsilon = checks.number("epsilon", epsilon, "(0, inf)")
        self.steps = 0
        self._named = layer.named_parameters()
        if not self._named:
            raise ValueError(f"{layer!r} has no weights; set its parts as attributes")
        self._dtype = min((parameter.dtype for parameter in self._named.values()), key=lambda dtype: dtype.itemsize)
        for parameter in self._named.values():
            parameter.convert(self._dtype)
        for module in layer.named_modules().values():
            if self._dtype != "float64" and vars(module).get("precision") == "float64":
                module.convert("float32")
        self._averages = {parameter: self._new_averages(parameter) for parameter in self.trained()}

    def step(self, grads: Gradients | Mapping[str, Any]) -> float:
        """Update the weights.

        Args:
            grads: What `Tape.gradients` or a layer's `backward` returned, or a gradient for each name like those.

        Returns:
            The norm of all the gradients together, before clipping.

        Raises:
            FloatingPointError: If a gradient is not finite. Then nothing changes.

        Example:
            >>> dense = nn.Dense(1, 1)
            >>> pyrnn.optim.SGD(dense).step({"weight": [[3.0]], "bias": [4.0]})
            5.0
        """
        checks.number("learning_rate", self.learning_rate)
        given = grads.params if isinstance(grads, Gradients) else grads
        if not isinstance(given, Mapping):
            raise TypeError(f"the gradient must map names to arrays, got {type(given).__name__}")
        checked = self._by_parameter(given)
        parameters = self.trained()
        for parameter in parameters:
            if parameter not in self._averages:  # it was frozen until now
                self._averages[parameter] = self._new_averages(parameter)
        norm = self.apply(parameters, [checked[parameter] for parameter in parameters])
        if not math.isfinite(norm):
            raise FloatingPointError(
                f"the gradient of step {self.steps + 1} is not finite, so the weights were left as they were; "
                "check the input for NaN, lower the learning rate or set clip_norm"
            )
        return norm

    def trained(self) -> list[Parameter]:
        """The weights that are not frozen, each once."""
        return [parameter for parameter in dict.fromkeys(self._named.values()) if parameter.tracked]

    def apply(self, parameters: Sequence[Parameter], gradients: Sequence[Gradient]) -> float:
        """`step` for gradients that need no checks. A norm that is not finite means that nothing changed."""
        slots, forms = optimizer_operands(parameters, gradients, self._averages, self._orthogonal, _in_form_of)
        decays = self.momentum, self.square_decay, self.epsilon, self.weight_decay
        settings = core.OptimizerSettings(self.rule, self.learning_rate, *decays, self.clip_norm or 0.0)
        try:
            norm = kernels_for(self._dtype).optimizer_step(settings, self.steps + 1, slots, forms)
        finally:
            mark_changed(parameters)
        self.steps += math.isfinite(norm)
        return norm

    def averages(self) -> dict[str, Array]:
        """The live arrays that the optimiser keeps beside the weights."""
        return {
            f"{name}.{kind}": array
            for name, parameter in self._named.items()
            for kind, array in zip(("mean", "square", "last_step"), self._averages.get(parameter, ()), strict=False)
            if array is not None
        }

    def _by_parameter(self, given: Mapping[str, Any]) -> dict[Parameter, Gradient]:
        """The gradients, checked against the weights that are not frozen. A tied weight's comes once."""
        by_rows: dict[str, Gradient] = {}
        dense = {}
        for name, gradient in given.items():
            parameter = self._named.get(name)
            if parameter is not None and not parameter.tracked:
                continue
            if isinstance(gradient, RowGradient) and parameter is not None and gradient.fits(parameter.data):
                by_rows[name] = gradient
            else:
                dense[name] = gradient
        weights = {name: p.data for name, p in self._named.items() if p.tracked and name not in by_rows}
        checked = {**matching_arrays(weights, dense, "the gradient"), **by_rows}
        return {self._named[name]: gradient for name, gradient in checked.items()}

    def _new_averages(self, parameter: Parameter) -> tuple[Array | None, ...]:
        weights, by_rows = parameter.data, parameter.by_rows
        has_mean = (self.momentum and not by_rows) or parameter in self._orthogonal
        mean = np.zeros(weights.shape, weights.dtype) if has_mean else None
        has_square = self.rule is not core.Rule.sgd and parameter not in self._orthogonal
        square = np.zeros(weights.shape, weights.dtype) if has_square else None
        return mean, square, np.zeros(len(weights), np.int64) if by_rows else None


def _in_form_of(parameter: Parameter, gradient: Gradient) -> Any:
    """The core takes (rows, values) for a table that is updated by rows, and an array for all else."""
    if not parameter.by_rows:
        return np.asarray(gradient)
    if isinstance(gradient, RowGradient):
        return gradient.rows, gradient.values
    rows = np.flatnonzero(gradient.any(axis=1)).astype(np.int32)
    return rows, gradient[rows]


class SGD(Optimizer):
    """Gradient descent: v = momentum v + g;  w -= learning_rate v.

    Args:
        layer: The layer or module to train.
        learning_rate: The size of a step.
        momentum: How much of v stays from step to step.
        weight_decay: Shrinks each weight by this times the learning rate at every step, apart from the gradient.
        clip_norm: The limit on the norm of all gradients together, or None.

    Example:
        >>> layer = pyrnn.GRU(3, 8)
        >>> y, state, tape = layer.forward(np.ones((2, 5, 3)))
        >>> norm = pyrnn.optim.SGD(layer, clip_norm=1.0).step(layer.backward(tape, dy=y))
    """

    rule = core.Rule.sgd

    def __init__(
        self,
        layer: Module,
        learning_rate: float = 1e-2,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(layer, learning_rate, weight_decay, clip_norm, momentum)


class RMSprop(Optimizer):
    """s = alpha s + (1 - alpha) g^2;  v = momentum v + g / (sqrt(s) + epsilon);  w -= learning_rate v.

    Args:
        layer: The layer or module to train.
        learning_rate: The size of a step.
        alpha: How much of s stays from step to step.
        momentum: The same for v.
        epsilon: Keeps the division finite.
        weight_decay: Shrinks each weight by this times the learning rate at every step, apart from the gradient.
        clip_norm: The limit on the norm of all gradients together, or None.

    Example:
        >>> layer = pyrnn.GRU(3, 8)
        >>> y, state, tape = layer.forward(np.ones((2, 5, 3)))
        >>> norm = pyrnn.optim.RMSprop(layer, clip_norm=1.0).step(layer.backward(tape, dy=y))
    """

    rule = core.Rule.rmsprop

    def __init__(
        self,
        layer: Module,
        learning_rate: float = 1e-3,
        *,
        alpha: float = 0.99,
        momentum: float = 0.0,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(layer, learning_rate, weight_decay, clip_norm, momentum, alpha, epsilon)


class Adam(Optimizer):
    """w -= learning_rate m / (sqrt(s) + epsilon), for the bias-corrected running means m of g and s of g^2.

    Args:
        layer: The layer or module to train.
        learning_rate: The size of a step.
        betas: How much of m and of s stays from step to step.
        epsilon: Keeps the division finite.
        weight_decay: Shrinks each weight by this times the learning rate at every step, apart from the gradient.
        clip_norm: The limit on the norm of all gradients together, or None.

    Example:
        >>> layer = pyrnn.GRU(3, 8)
        >>> y, state, tape = layer.forward(np.ones((2, 5, 3)))
        >>> norm = pyrnn.optim.Adam(layer, clip_norm=1.0).step(layer.backward(tape, dy=y))
    """

    rule = core.Rule.adam

    def __init__(
        self,
        layer: Module,
        learning_rate: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        beta1, beta2 = _checked_betas(betas)
        super().__init__(layer, learning_rate, weight_decay, clip_norm, beta1, beta2, epsilon)


class Muon(Optimizer):
    """Each inner matrix moves along its momentum with all singular values brought near 1; all else follows Adam.

    It is the method of Jordan and others (2024). Its steps are scaled to be about as large as Adam's, so the same
    learning rates serve. An update costs a few products of each matrix's own size, which large batches repay best.

    Args:
        layer: The layer or module to train.
        learning_rate: The size of a step.
        betas: Those of Adam, which trains embeddings, biases, gains, convolutions and very narrow matrices.
        exclude: More parts to leave to Adam. A network's last dense layer should be among them.
        weight_decay: Shrinks each weight by this times the learning rate at every step, apart from the gradient.
        clip_norm: The limit on the norm of all gradients together, or None.

    Example:
        >>> layer = pyrnn.GRU(3, 32)
        >>> y, state, tape = layer.forward(np.ones((2, 5, 3)))
        >>> norm = pyrnn.optim.Muon(layer, clip_norm=1.0).step(layer.backward(tape, dy=y))
    """

    rule = core.Rule.adam
    _NARROWEST = 8  # fewer rows or columns leave too few directions to even out

    def __init__(
        self,
        layer: Module,
        learning_rate: float = 1e-2,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        exclude: Iterable[Module] = (),
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        beta1, beta2 = _checked_betas(betas)
        parts = list(layer.named_modules().values()) if isinstance(layer, Module) else []
        for_adam = [*exclude, *(part for part in parts if isinstance(part, Embedding))]
        weights = {weight for part in parts for weight in part.named_parameters().values()}
        weights -= {weight for part in for_adam for weight in part.named_parameters().values()}
        self._orthogonal = frozenset(
            weight
            for weight in weights
            if weight.decays and len(weight.shape) == 2 and min(weight.shape) >= self._NARROWEST
        )
        super().__init__(layer, learning_rate, weight_decay, clip_norm, beta1, beta2, epsilon=1e-8)


def _checked_betas(betas: Any) -> tuple[float, float]:
    if np.shape(betas) != (2,):
        raise TypeError(f"betas must be a pair of numbers, got {betas!r}")
    return betas[0], betas[1]
