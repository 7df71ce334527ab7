"""Dot-product attention."""

import numpy as np

from pyrnn.native import Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, common_type, numbers, other_samples, steps_of, take_rows
from pyrnn.nn.trace import operation


def attend(queries: Tensor, keys: Tensor) -> Tensor:
    """For each query q, the mean of its own sample's keys k, weighted by softmax(q . k). No keys give zeros.

    Args:
        queries: Sequences, a row for each sample, or one `Parameter` for all samples, of shape (width,).
        keys: Sequences of shape (width,), of any lengths. They are also the values.

    Returns:
        A row of shape (width,) for each query. With a `Parameter` as the query, that pools each sequence.

    Example:
        >>> keys = nn.sequences([[[1.0, 0.0], [0.0, 1.0]], [[3.0, 3.0]]])
        >>> nn.attend(nn.Parameter([100.0, 0.0]), keys).numpy().round(3)
        array([[1., 0.],
               [3., 3.]])
    """
    return with_context(queries, keys)[..., keys.width :]


@operation
def with_context(queries: Tensor, keys: Tensor, owners: Array | None = None) -> Tensor:
    """Each query, and beside it what `attend` gives. In a beam, `owners` says which sample's keys each one sees."""
    dtype = common_type([numbers(queries, "attend"), numbers(keys, "attend")])
    queries, keys = numbers(queries, "attend", dtype), numbers(keys, "attend", dtype)
    key_lengths = steps_of(keys, "attend")
    if carry.active.get() is not None:
        raise LookAheadError.of("attention", "leave it out")
    if queries.shared:
        queries = take_rows(queries, np.zeros((len(keys), 1), np.int32), None)
    if queries.width != keys.width or len(keys.shape) > 1:
        raise NetworkError(
            f"attend takes queries and keys of one width, got {queries.describe()} and {keys.describe()}; bring one to "
            "the other's width with nn.Dense"
        )
    if owners is None and len(queries) != len(keys):
        raise other_samples("attend", queries, keys)
    lengths = np.ones(len(queries), np.int64) if queries.lengths is None else queries.lengths
    kernels, operands = kernels_for(dtype), (queries.values, lengths, keys.values, key_lengths)
    y = Tensor(kernels.attend(*operands, owners), queries.lengths)
    if tape := recording(queries, keys):
        tape.record(lambda dy: kernels.attend_backward(*operands, dy), (queries, keys), y)
    return y
