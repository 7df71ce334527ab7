"""A batch, the ways to make one, and arithmetic on it."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, core, kernels_for, split
from pyrnn.nn import arithmetic, trace
from pyrnn.nn.carry import Prefixes
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.trace import operation

FLOATS = np.dtype("float32"), np.dtype("float64")
widened: ContextVar[bool] = ContextVar("widened", default=False)  # a gradient check needs float64 whatever the inputs


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    operator = core.Operator[name]
    return lambda self, other: combine(operator, other, self) if reflected else combine(operator, self, other)


class Tensor:
    """A batch: a row for each sample, or a sequence of rows for each sample. `tensor` and `sequences` make one.

    It has `+ - * /` and slices of the last axis, as in `x[..., :8]`; an index such as `x[..., 0]` keeps that axis. In
    arithmetic a row for each sample repeats over that sample's steps, and a number or a `Parameter` over everything.
    No operation lets one sample see another, until `sum`, `mean` or a loss makes one number of them all.

    Attributes:
        shape: That of one row, such as `(features,)`.
        lengths: Each sequence's number of steps, or None if there is a row for each sample.

    Example:
        >>> x = nn.sequences([[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]]])
        >>> x
        Tensor(2 sequences of 1 to 2 steps, shape (2,))
        >>> (x - nn.pool(x, "mean"))[..., :1].numpy()
        [array([[-1.],
               [ 1.]]), array([[0.]])]
    """

    __array_ufunc__ = None  # so that `array * tensor` comes here
    tracked = False  # a gradient must reach it

    def __init__(
        self, values: Array, lengths: Array | None = None, shape: tuple[int, ...] | None = None, shared: bool = False
    ) -> None:
        self.values = values  # (rows, width), the sequences end to end. They never change.
        self.lengths = lengths
        self.shape = values.shape[1:] if shape is None else shape
        self.shared = shared  # it has one row, which belongs to no sample

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
        return self.values.dtype

    @property
    def width(self) -> int:
        """How many numbers a row has."""
        return math.prod(self.shape)

    @property
    def is_number(self) -> bool:
        """Whether it is one number, as a loss is."""
        return self.shared and self.width == 1

    def numpy(self) -> Any:
        """A copy: an array of (samples, *shape), or for sequences a list of arrays of (steps, *shape)."""
        _refuse_while_tracing()
        rows = self.values.reshape(len(self.values), *self.shape).copy()
        return rows[0, ...] if self.shared else rows if self.lengths is None else split(rows, self.lengths)

    def like(self, values: Array, shape: tuple[int, ...] | None = None) -> Tensor:
        """Other values for the same samples and steps."""
        return Tensor(values, self.lengths, self.shape if shape is None else shape, self.shared)

    def describe(self) -> str:
        if self.shared:
            return "one number" if self.is_number else f"the same for all samples, shape {self.shape}"
        if self.lengths is None:
            return f"{len(self)} rows, shape {self.shape}"
        extremes = dict.fromkeys([self.lengths.min(), self.lengths.max()] if len(self) else [0])
        return f"{len(self)} sequences of {' to '.join(map(str, extremes))} steps, shape {self.shape}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()})"

    def __len__(self) -> int:
        return len(self.values if self.lengths is None else self.lengths)

    def __float__(self) -> float:
        _refuse_while_tracing()
        if self.values.size != 1:
            raise NetworkError(f"{self!r} is not one number; reduce it with nn.mean, or call numpy()")
        return float(self.values.item())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: Any) -> Tensor:
        *leading, last = index if isinstance(index, tuple) else (index,)
        axes = len(self.shape) + (0 if self.shared else 1 if self.lengths is None else 2)
        whole = [part for part in leading if part is ... or (isinstance(part, slice) and part == slice(None))]
        reaches_last = len(whole) == len(leading) and (... in whole or len(whole) == axes - 1)
        if not (reaches_last and self.shape and isinstance(last, (slice, Integral))):
            raise NetworkError(
                f"only the last axis of {self!r} can be sliced, as in x[..., 2:5]; for each sequence's last step, "
                "use nn.pool(x, 'last')"
            )
        if not isinstance(last, slice):
            first = checks.integer("the index", last, -self.shape[-1], self.shape[-1] - 1) % self.shape[-1]
            last = slice(first, first + 1)
        return columns(self, last)

    def __neg__(self) -> Tensor:
        return self * -1

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)


class Ids(Tensor):
    """Tokens or classes: `values` is a vector of int32. Only an embedding and a loss take them."""

    def __init__(self, values: Array, lengths: Array | None = None, bags: Array | None = None) -> None:
        super().__init__(values, lengths, ())
        self.bags = bags  # if given, id i stands for the sum of an embedding's rows bags[i], where -1 is none


def tensor(rows: Any, *, requires_grad: bool = False) -> Tensor:
    """A batch with a row for each sample. The array is copied.

    Args:
        rows: Numbers of shape (samples, ...), or integer ids of shape (samples,).
        requires_grad: Whether `Tape.gradients` will be asked for its gradient.

    Example:
        >>> nn.tensor(np.zeros((4, 3)))
        Tensor(4 rows, shape (3,))
    """
    if isinstance(rows, Tensor):
        return rows
    array = checks.real_array("rows", rows)
    if not array.ndim:
        raise ValueError(f"rows must have a row for each sample, got the single number {rows!r}")
    return _batch(array.copy(), None, requires_grad)


def sequences(arrays: Any, *, requires_grad: bool = False) -> Tensor:
    """A batch with a sequence for each sample. The arrays are copied.

    Args:
        arrays: For each sample, numbers of shape (steps, ...) or integer ids of shape (steps,). Their lengths may
            differ, and may be 0. A (samples, steps, ...) array works too.
        requires_grad: Whether `Tape.gradients` will be asked for its gradient.

    Example:
        >>> nn.sequences([[4, 1, 7], [2]])
        Ids(2 sequences of 1 to 3 steps, shape ())
    """
    if isinstance(arrays, Tensor):
        return arrays
    if isinstance(arrays, np.ndarray) and arrays.ndim > 1:
        steps = checks.real_array("arrays", arrays).reshape(math.prod(arrays.shape[:2]), *arrays.shape[2:])
        return _batch(steps.copy(), np.full(len(arrays), arrays.shape[1], np.int64), requires_grad)
    parts = [checks.real_array(f"sequence {i}", array) for i, array in enumerate(arrays)]
    filled = [part for part in parts if part.shape != (0,)] or parts[:1] or [np.zeros(0)]  # `[]` fits any others
    for i, part in enumerate(parts):
        if not part.ndim:
            raise ValueError(f"sequence {i} is a single number; for one sample write [sequence]")
        if part.shape != (0,) and part.shape[1:] != filled[0].shape[1:]:
            raise ValueError(f"the steps of sequence {i} have shape {part.shape[1:]}, but others {filled[0].shape[1:]}")
    return _batch(np.concatenate(filled), np.fromiter(map(len, parts), np.int64, len(parts)), requires_grad)


def _batch(rows: Array, lengths: Array | None, requires_grad: bool) -> Tensor:
    if rows.ndim == 1 and rows.dtype.kind in "iu" and not requires_grad:
        if len(rows) and not -(2**31) <= rows.min() <= rows.max() < 2**31:
            raise ValueError(f"ids must fit in 32 bits, got {rows.min()} to {rows.max()}; give numbers as floats")
        return Ids(rows.astype(np.int32, copy=False), lengths)
    values = np.ascontiguousarray(rows, rows.dtype if rows.dtype in FLOATS else float)
    batch = Tensor(values.reshape(len(rows), math.prod(rows.shape[1:])), lengths, rows.shape[1:])
    batch.tracked = requires_grad
    return batch


def _refuse_while_tracing() -> None:
    if trace.active.get() is not None:
        raise NetworkError(
            "forward reads a tensor's values in Python, which an export cannot follow; use nn's functions"
        )


def numbers(x: Any, user: str, dtype: np.dtype[Any] | None = None) -> Tensor:
    """`x`, checked to be a tensor of numbers, and converted to `dtype` if one is given."""
    if not isinstance(x, Tensor):
        fix = (
            "a recurrent layer gives (y, state)" if isinstance(x, tuple) else "make one with nn.tensor or nn.sequences"
        )
        raise NetworkError(f"{user} takes a tensor, got {type(x).__name__}; {fix}")
    if type(x) is Ids:
        raise NetworkError(f"{user} takes numbers, got {x!r}; pass them through an nn.Embedding, or give floats")
    return x if dtype is None or x.dtype == dtype else cast(x, dtype)


def features(x: Any, user: str, width: int, dtype: np.dtype[Any]) -> Tensor:
    """The same for a module whose input has `width` features along its last axis."""
    if type(x) is Tensor and x.shape == (width,) and x.values.dtype == dtype:
        return x
    checked = numbers(x, user, dtype)
    if not checked.shape and not len(checked.values):  # an empty list has no shape of its own
        return Tensor(np.empty((0, width), dtype), checked.lengths)
    if (found := checked.shape[-1] if checked.shape else 1) != width:
        raise NetworkError(
            f"{user} takes rows of shape ({width},), got {checked.describe()}; give it {found} inputs, or change what "
            "comes before it"
        )
    return checked


def steps_of(x: Tensor, user: str) -> Array:
    """The lengths of a tensor that must hold sequences."""
    if x.lengths is None:
        raise NetworkError(f"{user} takes sequences, got {x.describe()}; use it before pooling, or use nn.sequences")
    if type(x.lengths) is Prefixes:
        raise LookAheadError.of(f"{user} of a pooled sequence", "pool only at the end")
    return x.lengths


@operation
def cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    y = x.like(x.values.astype(dtype))
    if tape := recording(x):
        tape.record(lambda dy: (dy.astype(x.dtype),), (x,), y)
    return y


def as_rows(array: Array, count: int, width: int) -> Array:
    """A matrix that the core can read: a view if it has gaps only between its rows, and otherwise a copy."""
    rows = array.reshape(count, width)
    return rows if rows.strides[1] == rows.itemsize else rows.copy()


@operation
def columns(x: Tensor, picked: slice) -> Tensor:
    """A slice of the last axis."""
    values, size = numbers(x, "a slice").values, x.shape[-1]
    lines, shape = values.reshape(values.size // max(size, 1), size), (*x.shape[:-1], len(range(size)[picked]))
    part = lines[:, picked]
    y = x.like(as_rows(part, len(values), math.prod(shape)), shape)

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros(lines.shape, lines.dtype)
        dx[:, picked] = dy.reshape(part.shape)
        return (dx.reshape(values.shape),)

    if tape := recording(x):
        tape.record(backward, (x,), y)
    return y


def take_rows(x: Tensor, rows: Array, lengths: Array | None) -> Tensor:
    """The rows of `x` that an int32 column picks, where -1 picks zeros."""
    kernels = kernels_for(x.dtype)
    y = Tensor(kernels.embed(x.values, rows), lengths, x.shape)
    if tape := recording(x):
        tape.record(lambda dy: (kernels.embed_backward(rows, dy, len(x.values)),), (x,), y)
    return y


@operation
def repeat(x: Tensor, like: Tensor) -> Tensor:
    """A shared row, or a row for each sample, repeated for each row of `like`."""
    if x.shared:
        rows = np.zeros(len(like) if like.lengths is None else like.lengths.sum(), np.int32)
    else:
        rows = np.repeat(np.arange(len(x), dtype=np.int32), 1 if like.lengths is None else like.lengths)
    return take_rows(x, rows[:, None], like.lengths)


def fullest(parts: list[Tensor], user: str) -> Tensor:
    """The part whose rows all the others can repeat over, after checking that they are about the same samples."""
    full = max(parts, key=lambda part: (part.lengths is not None, not part.shared))
    for part in parts:
        if part.shared or part is full or (part.lengths is full.lengths and len(part) == len(full)):
            continue
        if len(part) != len(full):
            raise other_samples(user, full, part)
        if part.lengths is None or full.lengths is None:
            continue
        if type(part.lengths) is not type(full.lengths):
            raise LookAheadError.of(f"{user} of steps and their pooled sequence", "pool only at the end")
        if len(differing := np.flatnonzero(part.lengths != full.lengths)):
            i = differing[0]
            raise NetworkError(
                f"{user} takes sequences of the same lengths, got {full.describe()} and {part.describe()}: sample {i} "
                f"has {full.lengths[i]} and {part.lengths[i]} steps; pool one of them, or use nn.attend"
            )
    return full


def other_samples(user: str, first: Tensor, second: Tensor) -> NetworkError:
    return NetworkError(
        f"{user} takes the same samples, got {first.describe()} and {second.describe()}; make both from one batch"
    )


def common_type(parts: list[Tensor]) -> np.dtype[Any]:
    """The wider type of the batches. Constants and parameters follow them."""
    if widened.get():
        return FLOATS[1]
    deciding = [part for part in parts if not part.shared] or parts
    return FLOATS[any(part.dtype == FLOATS[1] for part in deciding)]


def aligned(values: Sequence[Any], user: str) -> tuple[list[Tensor], Tensor]:
    """Tensors of the same samples in one type, with a row a sample repeated over any steps; and the fullest of them."""
    if all(_same_rows(value, values[0]) for value in values) and not widened.get():
        return list(values), values[0]
    parts = [numbers(value, user) for value in values]
    full, dtype = fullest(parts, user), common_type(parts)
    parts = [numbers(part, user, dtype) for part in parts]
    if full.lengths is not None:
        parts = [part if part.shared or part.lengths is not None else repeat(part, full) for part in parts]
    return parts, full


def operand(value: Any, beside: Tensor) -> Tensor:
    """A tensor as it is; or a number, an array or a list of sequences, in the type of the tensor that it meets."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple)) and beside.lengths is not None and all(np.ndim(part) for part in value):
        return sequences([checks.real_array("a sequence", part).astype(beside.dtype) for part in value])
    array = checks.real_array("an operand", value).astype(beside.dtype)
    is_a_row = array.size == 1 or (array.ndim <= len(beside.shape) and beside.width > 1)
    if beside.shared or is_a_row:
        return Tensor(array.reshape(1, -1), None, () if array.size == 1 else array.shape, shared=True)
    return sequences(array) if beside.lengths is not None and array.ndim == len(beside.shape) + 2 else tensor(array)


def _same_rows(a: Any, b: Any) -> bool:
    """The usual case, as in a residual connection, which needs none of the slower checks of `aligned`."""
    if not (type(a) is type(b) is Tensor and a.lengths is b.lengths and a.shared == b.shared):
        return False
    return len(a.values) == len(b.values) and a.values.dtype == b.values.dtype


def _broadcast(operator: core.Operator, left: Any, right: Any) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
    """Both operands as the core takes them, a tensor with the result's samples and steps, and the result's shape."""
    if type(left) is Tensor and type(right) is float and not widened.get():  # a constant factor, which is common
        return left, Tensor(np.array([[right]], left.values.dtype), None, (), shared=True), left, left.shape
    user, beside = operator.name, left if isinstance(left, Tensor) else right
    left, right = operand(left, beside), operand(right, beside)
    (a, b), full = aligned((left, right), user)
    if a.shape != b.shape and 1 not in (a.width, b.width):
        raise NetworkError(
            f"{user} takes rows of one shape, got {left.describe()} and {right.describe()}; bring one to the other's "
            "width with nn.Dense, or join them with nn.concat"
        )
    return a, b, full, max(a.shape, b.shape, key=lambda shape: (math.prod(shape) != 1, len(shape)))


@operation
def combine(operator: core.Operator, left: Any, right: Any) -> Tensor:
    """`left + right`, and the like."""
    match = _same_rows(left, right) and left.shape == right.shape
    a, b, full, shape = (left, right, left, left.shape) if match else _broadcast(operator, left, right)
    first, second = a.values, b.values
    result = kernels_for(first.dtype).combine(operator, first, second)
    y = full.like(result, shape)
    if tape := recording(a, b):
        tape.record(
            lambda dy: arithmetic.backward(operator, first, second, result, dy, a.tracked, b.tracked), (a, b), y
        )
    return y
