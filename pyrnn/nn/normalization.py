"""Layer normalisation."""

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array, kernels_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features
from pyrnn.nn.trace import operation


class LayerNorm(Module):
    """y = weight * (x - mean) / sqrt(variance + epsilon) + bias, over the last axis of each row alone.

    Args:
        width: The size of that axis.
        epsilon: Keeps a constant row finite.
        precision: "float32" or "float64". The narrow precisions keep it in float32.

    Attributes:
        weight: (width,). Neither it nor `bias` takes weight decay.
        bias: (width,).

    Example:
        >>> nn.LayerNorm(2)(nn.tensor([[10.0, 30.0]])).numpy().round(3)
        array([[-1.,  1.]], dtype=float32)
    """

    def __init__(self, width: int, epsilon: float = 1e-5, *, precision: str = "float32") -> None:
        self.width, self.epsilon = checks.integer("width", width), checks.number("epsilon", epsilon, "(0, inf)")
        dtype = FLOAT_TYPES[checks.choice("precision", precision, FLOAT_TYPES)]
        self.weight = Parameter(np.ones(self.width, dtype), decays=False)
        self.bias = Parameter(np.zeros(self.width, dtype), decays=False)

    @operation
    def forward(self, x: Tensor) -> Tensor:
        x = features(x, "LayerNorm", self.width, self.weight.dtype)
        values, kernels, gain = x.values, kernels_for(x.dtype), self.weight.data.copy()
        lines = values.reshape(-1, self.width)
        normalized, moments = kernels.layer_norm(lines, gain, self.bias.data, self.epsilon)
        y = x.like(normalized.reshape(values.shape))

        def backward(dy: Array) -> tuple[Array, Array, Array]:
            dx, d_gain, d_bias = kernels.layer_norm_backward(lines, gain, moments, dy.reshape(lines.shape))
            return dx.reshape(values.shape), d_gain, d_bias

        if tape := recording(x, self.weight, self.bias):
            tape.record(backward, (x, self.weight, self.bias), y)
        return y
