"""A vector for each token."""

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array, core, kernels_for
from pyrnn.nn._batch_loops import balancing_factors
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.gradients import RowGradient
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Ids, Tensor
from pyrnn.nn.trace import operation

MULTIPLY = core.Operator.multiply


class Lookup(Tensor):
    """The rows of a `table` that `places` picks. A recurrent layer multiplies each distinct row only once, so they are
    copied out only if something else asks for the values."""

    _values: Array | None = None

    def __init__(self, table: Tensor, places: Array, lengths: Array | None) -> None:
        self.table, self.places, self.lengths, self.shape, self.shared = table, places, lengths, table.shape, False

    @property
    def values(self) -> Array:  # type: ignore[override]
        if self._values is None:
            self._values = kernels_for(self.dtype).embed(self.table.values, self.places[:, None])
        return self._values

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.values.dtype


class Embedding(Module):
    """Turns ids into vectors of shape (width,). In a model with `subwords`, a token's vector sums several rows.

    Args:
        rows: How many ids there are.
        width: The size of a vector.
        deviation: That of the first weights.
        sparse: An optimiser then updates only the rows that a batch used, and keeps no momentum for them, so a large
            table costs little. False updates all rows at every step, exactly as PyTorch's dense optimisers do.
        precision: "float32" or "float64". The narrow precisions keep it in float32.
        random_state: Seeds the first weights.

    Attributes:
        weight: (rows, width).

    Example:
        >>> nn.Embedding(100, 16)(nn.sequences([[4, 1, 7], [2]]))
        Lookup(2 sequences of 1 to 3 steps, shape (16,))
    """

    balanced = 0.0  # if above 0, the sum of a token's rows is multiplied by this / sqrt(their number)

    def __init__(
        self,
        rows: int,
        width: int,
        *,
        deviation: float = 0.1,
        sparse: bool = True,
        precision: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.rows, self.width = checks.integer("rows", rows), checks.integer("width", width)
        start = initializer_for(random_state, FLOAT_TYPES[checks.choice("precision", precision, FLOAT_TYPES)])
        self.weight = Parameter(start.normal((self.rows, self.width), checks.number("deviation", deviation)))
        self.weight.by_rows = checks.flag("sparse", sparse)

    @operation
    def forward(self, ids: Tensor) -> Tensor:
        if not isinstance(ids, Ids):
            ids = _no_ids(ids)
        weight, bags = self.weight, ids.bags
        kernels = kernels_for(weight.data.dtype)
        used, places = core.distinct(ids.values)
        rows = used[:, None] if bags is None else bags.take(used, axis=0)
        try:
            table = Tensor(kernels.embed(weight.data, rows))
        except ValueError:
            raise self._out_of_range(rows.max()) from None
        if bags is None and len(places) and places[places.argmin()] < 0:
            raise self._out_of_range(places.min())
        factors = balancing_factors(rows, self.balanced).astype(weight.data.dtype) if self.balanced else None
        table = table if factors is None else Tensor(kernels.combine(MULTIPLY, table.values, factors))
        vectors = Lookup(table, places, ids.lengths)

        def backward(d_table: Array) -> tuple[RowGradient]:
            touched = used
            d_table = d_table if factors is None else kernels.combine(MULTIPLY, d_table, factors)
            if bags is not None:
                touched, slots = core.distinct(rows.ravel())
                d_table = kernels.embed_backward(slots.reshape(rows.shape), d_table, len(touched))
            return (RowGradient(touched, d_table, weight.shape),)

        if tape := recording(weight):
            tape.record(backward, (weight,), table)
            tape.record(lambda dy: (kernels.embed_backward(places[:, None], dy, len(used)),), (table,), vectors)
        return vectors

    def _out_of_range(self, wrong: int) -> NetworkError:
        fix = "give it more rows" if wrong > 0 else "sequences of any lengths need no padding"
        return NetworkError(f"Embedding takes ids from 0 to {self.rows - 1}, got {wrong}; {fix}")


def _no_ids(given: Any) -> Ids:
    """An empty list does not say that it is of integers. Anything else is a mistake."""
    if not isinstance(given, Tensor) or given.shape or len(given.values):
        found = given.describe() if isinstance(given, Tensor) else type(given).__name__
        raise NetworkError(
            f"Embedding takes integer ids, got {found}; make them with nn.sequences, or for numbers use nn.Dense"
        )
    return Ids(np.zeros(0, np.int32), given.lengths)
