"""Dropout."""

from pyrnn import checks
from pyrnn.native import kernels_for
from pyrnn.nn.tape import active
from pyrnn.nn.tensors import Tensor, numbers


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a tape, zeroes a random share of the numbers and scales the others up. Elsewhere it gives `x` itself.

    Args:
        x: A tensor of any shape.
        rate: The share, from 0 to 1.

    Example:
        >>> x = nn.tensor(np.ones((1, 1000)))
        >>> with nn.Tape(random_state=0):
        ...     np.unique(nn.dropout(x, 0.5).numpy())
        array([0., 2.])
    """
    if not (type(rate) is float and 0 <= rate <= 1):
        rate = checks.number("the dropout rate", rate, "[0, 1]")
    tape = active.get()
    if tape is None or not tape.drops or not rate:
        return x
    values, seed = numbers(x, "dropout").values, tape.seed()
    drop = kernels_for(values.dtype).dropout
    y = x.like(drop(values, rate, seed))
    if x.tracked:
        tape.record(lambda dy: (drop(dy, rate, seed),), (x,), y)  # the same seed gives the same mask
    return y
