"""Functions of each number, and softmax."""

from pyrnn import checks
from pyrnn.native import Array, core, kernels_for
from pyrnn.nn.pooling import pool
from pyrnn.nn.tape import recording, untaped
from pyrnn.nn.tensors import Tensor, numbers, steps_of
from pyrnn.nn.trace import operation

Function = core.Function
KEEP_INPUT = Function.silu, Function.log, Function.abs  # the others' slopes follow from their outputs


def relu(x: Tensor) -> Tensor:
    """max(x, 0), for each number of a tensor of any shape.

    Example:
        >>> nn.relu(nn.tensor([-1.0, 2.0])).numpy()
        array([0., 2.])
    """
    return apply(Function.relu, x)


def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent of each number of a tensor of any shape.

    Example:
        >>> nn.tanh(nn.tensor([0.0, 100.0])).numpy()
        array([0., 1.])
    """
    return apply(Function.tanh, x)


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x)), for each number of a tensor of any shape.

    Example:
        >>> nn.sigmoid(nn.tensor([0.0])).numpy()
        array([0.5])
    """
    return apply(Function.sigmoid, x)


def silu(x: Tensor) -> Tensor:
    """x * sigmoid(x), for each number of a tensor of any shape.

    Example:
        >>> nn.silu(nn.tensor([0.0, 100.0])).numpy()
        array([  0., 100.])
    """
    return apply(Function.silu, x)


def exp(x: Tensor) -> Tensor:
    """e to the power of each number of a tensor of any shape.

    Example:
        >>> nn.exp(nn.tensor([0.0, 1.0])).numpy().round(3)
        array([1.   , 2.718])
    """
    return apply(Function.exp, x)


def log(x: Tensor) -> Tensor:
    """The natural logarithm of each number of a tensor of any shape: -inf at 0 and denormals, and NaN below.

    Example:
        >>> nn.log(nn.tensor([1.0, 10.0])).numpy().round(3)
        array([0.   , 2.303])
    """
    return apply(Function.log, x)


def abs(x: Tensor) -> Tensor:
    """The absolute value of each number of a tensor of any shape.

    Example:
        >>> nn.abs(nn.tensor([-1.0, 2.0])).numpy()
        array([1., 2.])
    """
    return apply(Function.abs, x)


def softmax(x: Tensor, over: str = "features") -> Tensor:
    """exp(x) / sum(exp(x)), in the shape of `x`.

    Args:
        x: A tensor.
        over: "features" makes the last axis of each row sum to 1. "steps" makes each feature sum to 1 over its own
            sequence, as the weights of attention do.

    Example:
        >>> nn.softmax(nn.tensor([[0.0, 0.0]])).numpy()
        array([[0.5, 0.5]])
    """
    if checks.choice("over", over, ("features", "steps")) == "features":
        return softmax_of_rows(numbers(x, "softmax"))
    return _softmax_of_steps(numbers(x, "softmax"))


def _softmax_of_steps(x: Tensor) -> Tensor:
    steps_of(x, "softmax over steps")
    with untaped():  # the backward below is quicker than those of these operations together
        weights = exp(x - pool(x, "max"))
        y = weights / pool(weights, "sum")

    def backward(dy: Array) -> tuple[Array]:
        with untaped():
            gradient = y.like(dy)
            return ((y * (gradient - pool(y * gradient, "sum"))).values,)

    if tape := recording(x):
        tape.record(backward, (x,), y)
    return y


@operation
def apply(function: Function, x: Tensor) -> Tensor:
    values = numbers(x, function.name).values
    kernels = kernels_for(values.dtype)
    y = x.like(kernels.apply(function, values))
    if tape := recording(x):
        kept = values if function in KEEP_INPUT else y.values
        tape.record(lambda dy: (kernels.apply_backward(function, kept, dy),), (x,), y)
    return y


@operation
def softmax_of_rows(x: Tensor) -> Tensor:
    values, kernels = x.values, kernels_for(x.dtype)
    lines = kernels.softmax(values.reshape(-1, (x.shape[-1] or 1) if x.shape else 1))
    y = x.like(lines.reshape(values.shape))

    def backward(dy: Array) -> tuple[Array]:
        return (kernels.softmax_backward(lines, dy.reshape(lines.shape)).reshape(values.shape),)

    if tape := recording(x):
        tape.record(backward, (x,), y)
    return y
