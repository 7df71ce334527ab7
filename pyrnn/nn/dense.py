"""The dense layer."""

from typing import Any

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array, core, kernels_for
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import PackCache, Parameter
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features
from pyrnn.nn.trace import operation

PRECISIONS = dict(core.Precision.__members__)  # a dict is five times as quick as the enum


class Linear(Module):
    """A module that is one matrix product with a bias. A subclass lays its weights out as (outputs, depth)."""

    weight: Parameter
    bias: Parameter | None
    precision: str

    def _start(self, shape: tuple[int, ...], depth: int, bias: bool, precision: str, random_state: Any) -> None:
        self.precision = checks.choice("precision", precision, FLOAT_TYPES)
        start = initializer_for(random_state, FLOAT_TYPES[precision])
        self.weight = Parameter(start.uniform(shape, depth**-0.5))
        self.bias = Parameter(start.zeros(shape[:1])) if checks.flag("bias", bias) else None
        self._packs: PackCache[core.Linear] = PackCache()

    def pack(self, trainable: bool) -> core.Linear:
        """The core's copy of the weights as they are now. Only a trainable one gives the input's gradient."""
        versions = self.weight.version, self.bias is not None and self.bias.version, self.precision
        return self._packs.get(versions, trainable, self._make_pack)

    def parameters(self) -> tuple[Parameter, ...]:
        return (self.weight,) if self.bias is None else (self.weight, self.bias)

    def _matrix(self) -> Array:
        return self.weight.data

    def _weight_gradient(self, d_matrix: Array) -> Array:
        return d_matrix

    def _make_pack(self, trainable: bool) -> core.Linear:
        bias = None if self.bias is None else self.bias.data
        return kernels_for(self.weight.dtype).Linear(self._matrix(), bias, trainable, PRECISIONS[self.precision])

    def _multiply(self, x: Tensor, rows: Array, shape: tuple[int, ...], tanh: bool = False) -> Tensor:
        """`rows` is x's values, as a matrix of the product's depth. The result has rows of this `shape`."""
        sources = (x, *self.parameters())
        tape = recording(*sources)
        if tape:
            checks.trainable(self.precision)
        pack = self.pack(tape is not None and x.tracked)
        product = pack.forward(rows, tanh)
        y = x.like(
            product if len(shape) == 1 else product.reshape(len(x.values), x.width // x.shape[-1] * shape[-1]), shape
        )

        def backward(dy: Array) -> tuple[Any, ...]:
            dx, (d_matrix, d_bias) = pack.backward(rows, product if tanh else None, dy.reshape(product.shape), None)
            dx = dx if dx is None or len(shape) == 1 else dx.reshape(len(dy), x.width)
            return (dx, self._weight_gradient(d_matrix), d_bias)[: len(sources)]

        if tape:
            tape.record(backward, sources, y)
        return y


class Dense(Linear):
    """y = x W^T + b along the last axis, from (..., inputs) to (..., outputs). It is PyTorch's `Linear`.

    Args:
        inputs: The size of the input's last axis.
        outputs: The size of the output's.
        bias: Whether there is a b.
        tanh: Whether tanh follows, in the same pass over the numbers.
        precision: "float32", "float64", "bfloat16" or "int8".
        random_state: Seeds the first weights.

    Attributes:
        weight: (outputs, inputs).
        bias: (outputs,), or None.

    Example:
        >>> nn.Dense(3, 8)(nn.sequences([np.ones((5, 3)), np.ones((2, 3))]))
        Tensor(2 sequences of 2 to 5 steps, shape (8,))
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        *,
        tanh: bool = False,
        precision: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.inputs, self.outputs = checks.integer("inputs", inputs), checks.integer("outputs", outputs)
        self.tanh = checks.flag("tanh", tanh)
        self._start((self.outputs, self.inputs), self.inputs, bias, precision, random_state)

    @operation
    def forward(self, x: Tensor) -> Tensor:
        x = features(x, "Dense", self.inputs, self.weight.data.dtype)
        rows = x.values if len(x.shape) < 2 else x.values.reshape(-1, self.inputs)
        return self._multiply(x, rows, (*x.shape[:-1], self.outputs), self.tanh)
