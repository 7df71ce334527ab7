"""A pass of recurrent layers as one operation on the tape.

The core holds a state as (layers * directions, samples, size). A tensor holds a row for each sample, with those side by
side, so that a dense layer can read or make one.
"""

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, core
from pyrnn.nn import carry
from pyrnn.nn.embedding import Lookup
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.recurrent.forms import END_TO_END
from pyrnn.nn.states import ZEROS, recalled, state_rows, states_so_far
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features, steps_of
from pyrnn.nn.trace import operation

NO_DROPOUT = core.Dropout(0, 0, 0)  # which still asks the core for a tape


class Recurrence:
    """The backward of one pass. `gradient_flow` finds it on the tape, and asks for the gradient at every step."""

    def __init__(self, layer: Any, tape: core.Tape, lengths: Array, sources: tuple[Tensor, ...]) -> None:
        self.layer, self.tape, self.lengths, self.sources = layer, tape, lengths, sources

    def __call__(self, dy: Array | None, dh: Array | None, dc: Array | None) -> tuple[Any, ...]:
        x, h, c = self.sources
        passes, wants_state = self.layer.num_layers * self.layer.directions, h.tracked or c.tracked
        d_weights, dx, dh, dc = self.tape.backward(
            dy, by_pass(dh, passes), by_pass(dc, passes), END_TO_END, dx=x.tracked, dstate=wants_state
        )
        return dx, by_sample(dh), by_sample(dc), *d_weights


def by_pass(rows: Array | None, passes: int) -> Any:
    if rows is None:
        return None
    count, width = rows.shape
    return np.ascontiguousarray(
        rows[None] if passes == 1 else rows.reshape(count, passes, width // passes).swapaxes(0, 1)
    )


def by_sample(state: Array | None) -> Any:
    if state is None:
        return None
    return state[0] if len(state) == 1 else np.concatenate(state, axis=1)


@operation
def recur(layer: Any, x: Tensor, state: Any, outputs: bool) -> tuple[Any, Any]:
    name, passes = type(layer).__name__, layer.num_layers * layer.directions
    x = features(x, name, layer.input_size, layer.dtype)
    lengths = steps_of(x, name)
    if len(x.shape) > 1:
        raise NetworkError(
            f"{name} takes steps of shape ({layer.input_size},), got {x.describe()}; use nn.flatten first"
        )
    source, places = (x.table, x.places) if type(x) is Lookup else (x, None)
    h, c = (ZEROS, ZEROS) if state is None else _first_state(layer, state, len(lengths))
    if (carried := carry.active.get()) is not None:
        if layer.bidirectional or layer.reverse:
            raise LookAheadError.of("a layer that is bidirectional or reversed", "use bidirectional=False")
        keys = carried.key(layer, "h"), carried.key(layer, "c")
        h, c = recalled(carried, keys[0], h), recalled(carried, keys[1], c)

    parameters, dropout = layer.parameters(), None
    if tape := recording(*parameters, source, h, c):
        checks.trainable(layer.precision)
        drops = tape.drops and (layer.dropout or layer.recurrent_dropout)
        dropout = core.Dropout(layer.dropout, layer.recurrent_dropout, tape.seed()) if drops else NO_DROPOUT
    first_h = None if h is ZEROS else by_pass(h.values, passes)
    first_c = None if c is ZEROS else by_pass(c.values, passes)
    steps, last_h, last_c, native = layer.pack(tape is not None).run(
        source.values, lengths, first_h, first_c, END_TO_END, ids=places, outputs=outputs, dropout=dropout
    )
    y = Tensor(steps, lengths) if outputs else None
    last = [Tensor(by_sample(last_h))] if last_c is None else [Tensor(by_sample(last_h)), Tensor(by_sample(last_c))]
    if tape:
        results = y if outputs else Tensor(last_h), last[0], Tensor(last_h) if last_c is None else last[1]
        tape.record(Recurrence(layer, native, lengths, (source, h, c)), (source, h, c, *parameters), *results)
    if carried is not None:
        for key, part in zip(keys, last, strict=False):
            carried.keep(key, part.values)
        last = states_so_far(last, y if passes == 1 else None, lengths)
    return y, last[0] if last_c is None else tuple(last)


def _first_state(layer: Any, state: Any, samples: int) -> tuple[Tensor, Tensor]:
    name, passes = type(layer).__name__, layer.num_layers * layer.directions
    is_pair = isinstance(state, (tuple, list))
    if is_pair != (layer.cell == "lstm") or (is_pair and len(state) != 2):
        wanted = "a pair (h, c) of tensors" if layer.cell == "lstm" else "one tensor"
        raise NetworkError(f"the state of {name} is {wanted}, got {type(state).__name__}")
    fix = "; make it with nn.pool and nn.Dense, as wide as layers * directions * size"
    sizes = layer.proj_size or layer.hidden_size, layer.hidden_size
    parts = [
        state_rows(part, name, samples, passes * size, layer.dtype, fix)
        for part, size in zip(state if is_pair else [state], sizes, strict=False)
    ]
    return parts[0], parts[1] if is_pair else ZEROS
