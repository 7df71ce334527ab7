"""Operations of one's own, and a check of their gradients."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.module import Module
from pyrnn.nn.tape import Tape, recording
from pyrnn.nn.tensors import Tensor, aligned, widened
from pyrnn.nn.trace import operation

CHECKED_ENTRIES = 24  # of each array: the largest gradients, and as many at random
STEP = 1e-6  # a central difference in float64 is then good to about 1e-9


def custom_op(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Tensor]:
    """Makes a function of tensors from two functions of NumPy arrays.

    A batch comes as one read-only array of (rows, *shape), with its sequences end to end, and a `Parameter` in its own
    shape. Treat each row alone, or samples would see each other.

    Args:
        forward: `forward(*inputs)` returns an array with as many rows.
        backward: `backward(gradient, *inputs)` takes the gradient of that array, and returns the gradient of the
            input; or for several inputs, a tuple with one for each, where None means zero.

    Example:
        >>> cube = nn.custom_op(lambda x: x**3, lambda gradient, x: 3 * x**2 * gradient)
        >>> cube(nn.tensor([1.0, 2.0])).numpy()
        array([1., 8.])
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("custom_op takes two functions: forward(*inputs) and backward(gradient, *inputs)")
    return partial(_call_custom, forward, backward)  # unlike a lambda, it can be pickled


def _call_custom(forward: Callable[..., Any], backward: Callable[..., Any], *inputs: Tensor) -> Tensor:
    return custom(forward, backward, inputs)


@operation
def custom(forward: Callable[..., Any], backward: Callable[..., Any], inputs: tuple[Tensor, ...]) -> Tensor:
    user = f"custom_op({getattr(forward, '__name__', 'forward')})"
    parts, full = aligned(inputs or [None], user)
    dtype = parts[0].dtype
    arrays, count = [_read_only(part.values, part) for part in parts], len(full.values)
    result = np.array(forward(*arrays), dtype, order="C")
    if not full.shared and result.shape[:1] != (count,):
        raise NetworkError(f"{user} must return a row for each of its {count} rows, got shape {result.shape}")
    shape = result.shape[0 if full.shared else 1 :]
    y = full.like(result.reshape(count, math.prod(shape)), shape)

    def checked_backward(dy: Array) -> list[Array | None]:
        returned = backward(_read_only(dy, y), *arrays)
        gradients = returned if isinstance(returned, (tuple, list)) else [returned]
        wanted = [array.shape for array in arrays]
        found = [want if d is None else np.shape(d) for d, want in zip(gradients, wanted, strict=False)]
        if found != wanted or len(gradients) != len(arrays):
            raise NetworkError(f"the backward of {user} must return gradients of shapes {wanted}, got {found}")
        pairs = zip(gradients, parts, strict=True)
        return [None if d is None else np.array(d, dtype, order="C").reshape(p.values.shape) for d, p in pairs]

    if tape := recording(*parts):
        tape.record(checked_backward, parts, y)
    return y


def _read_only(rows: Array, like: Tensor) -> Array:
    view = rows.reshape(like.shape if like.shared else (len(rows), *like.shape))
    view.flags.writeable = False
    return view


def check_gradients(module: Module, loss_function: Callable[..., Tensor], tolerance: float = 1e-5) -> float:
    """Compares the tape's gradients with finite differences, in float64, and leaves the module as it was.

    Of a large array it tries 48 weights: those with the largest gradients, and others at random. Dropout uses the same
    masks each time.

    Args:
        module: Whose weights to check.
        loss_function: Takes the module, or nothing, and returns a tensor of one number.
        tolerance: For the error, as a share of the largest gradient in that array.

    Returns:
        The largest such error.

    Raises:
        AssertionError: If it is above the tolerance. The message names the weight.

    Example:
        >>> x = nn.sequences([np.ones((4, 3)), -np.ones((2, 3))])
        >>> nn.check_gradients(nn.GRU(3, 5), lambda gru: nn.mean(gru(x)[0])) < 1e-6
        True
    """
    checks.number("tolerance", tolerance, "(0, inf)")
    arguments = [module] * bool(checks.signature_of(loss_function).parameters)

    def run() -> tuple[Tape, Tensor]:
        with Tape(random_state=0) as tape:
            return tape, loss_function(*arguments)

    worst, rng = 0.0, np.random.default_rng(0)
    with _in_float64(module):
        tape, loss = run()
        parameters, noise = module.named_parameters(), 1e-3 * max(abs(float(loss)), 1e-3)  # dwarfs rounding / STEP
        for name, gradient in tape.gradients(loss, module).items():
            parameter, slopes = parameters[name], np.asarray(gradient).ravel()
            entries = {*np.argsort(-np.abs(slopes))[:CHECKED_ENTRIES], *rng.permutation(len(slopes))[:CHECKED_ENTRIES]}
            for entry in sorted(entries):
                measured = _slope(lambda: float(run()[1]), parameter, entry)
                error = abs(measured - slopes[entry]) / max(np.abs(slopes).max(), abs(measured), noise)
                if not error <= tolerance:
                    place = list(map(int, np.unravel_index(entry, parameter.shape)))
                    raise AssertionError(
                        f"the gradient of {name}{place} is {slopes[entry]:.6g}, "
                        f"but finite differences give {measured:.6g}"
                    )
                worst = max(worst, float(error))
    return worst


def _slope(loss: Callable[[], float], parameter: Any, entry: int) -> float:
    weights, losses = parameter.data.reshape(-1), []
    original = weights[entry]
    for value in (original + STEP, original - STEP):
        weights[entry] = value
        parameter.changed()
        losses.append(loss())
    weights[entry] = original
    parameter.changed()
    return (losses[0] - losses[1]) / (2 * STEP)


@contextmanager
def _in_float64(module: Module) -> Iterator[None]:
    """In place, since the loss function may hold the module itself."""
    parameters = list(module.named_parameters().values())
    before = [(part, copy.copy(vars(part))) for part in (*module.named_modules().values(), *parameters)]
    token = widened.set(True)
    try:
        for parameter in parameters:
            parameter.data = parameter.data.copy()
        module.convert("float64")
        yield
    finally:
        widened.reset(token)
        for part, attributes in before:
            vars(part).clear()
            vars(part).update(attributes)
        for parameter in parameters:
            parameter.changed()
