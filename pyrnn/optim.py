"""Optimisers for layers. Clipping, weight decay and the update run as one pass in the core."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pyrnn import checks
from pyrnn.layers import Gradients
from pyrnn.layers.weights import Weighted, matching_arrays
from pyrnn.native import Array, core, kernels_for

__all__ = ["SGD", "Adam", "RMSprop"]


class Optimizer:
    """`weight_decay` is decoupled from the gradient. `clip_norm` limits the norm of all gradients together."""

    rule: ClassVar[core.Rule]

    def __init__(
        self,
        layer: Weighted,
        learning_rate: float,
        weight_decay: float,
        clip_norm: float | None,
        momentum: float,
        square_decay: float = 0.0,
        epsilon: float = 1.0,
    ) -> None:
        if not isinstance(layer, Weighted):
            raise TypeError(f"an optimiser takes a pyrnn layer, got {type(layer).__name__}")
        self.layer = layer
        self.learning_rate = checks.number("learning_rate", learning_rate)
        self.weight_decay = checks.number("weight_decay", weight_decay)
        self.clip_norm = None if clip_norm is None else checks.number("clip_norm", clip_norm, "(0, inf)")
        self.momentum = checks.number("momentum (beta1)", momentum, "[0, 1)")
        self.square_decay = checks.number("alpha (beta2)", square_decay, "[0, 1)")
        self.epsilon = checks.number("epsilon", epsilon, "(0, inf)")
        self.steps = 0
        self._averages = [self._new_averages(array, name in layer.tables) for name, array in layer.weights.items()]

    def step(self, grads: Gradients | Mapping[str, Any]) -> float:
        """Update the weights, and return the gradient's norm before clipping.

        Raises FloatingPointError, and changes nothing, if the gradient is not finite.
        """
        checks.number("learning_rate", self.learning_rate)
        given = grads.params if isinstance(grads, Gradients) else grads
        norm = self.apply(tuple(matching_arrays(self.layer.weights, given, "the gradient").values()))
        if not math.isfinite(norm):
            raise FloatingPointError(
                f"the gradient of step {self.steps + 1} is not finite, so the weights were left as they were; "
                "check the input for NaN, lower the learning rate or set clip_norm"
            )
        return norm

    def apply(self, gradients: tuple[Any, ...]) -> float:
        """`step` for gradients in the weights' order and type. A norm that is not finite means that nothing changed."""
        decays = self.momentum, self.square_decay, self.epsilon, self.weight_decay
        settings = core.OptimizerSettings(self.rule, self.learning_rate, *decays, self.clip_norm or 0.0)
        try:
            norm = kernels_for(self._slots[0][0].dtype).optimizer_step(settings, self.steps + 1, self._slots, gradients)
        finally:
            self.layer.weights_changed()
        self.steps += math.isfinite(norm)
        return norm

    def averages(self) -> dict[str, Array]:
        """The live arrays that the optimiser keeps beside the weights."""
        return {
            f"{name}.{kind}": array
            for name, averages in zip(self.layer.weights, self._averages, strict=True)
            for kind, array in zip(("mean", "square", "last_step"), averages, strict=True)
            if array is not None
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_slots"}  # joblib would copy the weights

    @cached_property
    def _slots(self) -> tuple[Any, ...]:
        return tuple((w, *averages) for w, averages in zip(self.layer.weights.values(), self._averages, strict=True))

    def _new_averages(self, weights: Array, by_rows: bool) -> tuple[Array | None, ...]:
        mean = np.zeros_like(weights) if self.momentum and not by_rows else None
        square = None if self.rule is core.Rule.sgd else np.zeros_like(weights)
        return mean, square, np.zeros(len(weights), np.int64) if by_rows else None


class SGD(Optimizer):
    """v = momentum v + g;  w -= learning_rate v"""

    rule = core.Rule.sgd

    def __init__(
        self,
        layer: Weighted,
        learning_rate: float = 1e-2,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(layer, learning_rate, weight_decay, clip_norm, momentum)


class RMSprop(Optimizer):
    """s = alpha s + (1 - alpha) g^2;  v = momentum v + g / (sqrt(s) + epsilon);  w -= learning_rate v"""

    rule = core.Rule.rmsprop

    def __init__(
        self,
        layer: Weighted,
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
    """w -= learning_rate m / (sqrt(s) + epsilon), for the bias-corrected running means m of g and s of g^2."""

    rule = core.Rule.adam

    def __init__(
        self,
        layer: Weighted,
        learning_rate: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        if np.shape(betas) != (2,):
            raise TypeError(f"betas must be a pair of numbers, got {betas!r}")
        beta1, beta2 = betas
        super().__init__(layer, learning_rate, weight_decay, clip_norm, beta1, beta2, epsilon)
