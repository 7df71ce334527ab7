"""Writes sequences a step at a time, feeding each output back in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrnn.native import Array

State = list[Array]  # each with a row for each sequence that is being written
Step = Callable[[Array, State, Array], tuple[Array, State]]  # (last outputs, state, sample of each row)


def rows_of(state: State, rows: Array) -> State:
    return [part.take(rows, axis=0) for part in state]


class Written(NamedTuple):
    values: Array  # all sequences end to end
    lengths: Array
    cut_short: int = 0  # how many reached their limit before their end
    scores: Array | None = None  # beam search's log-probabilities

    @classmethod
    def joined(cls, parts: list[Written]) -> Written:
        values, lengths, cut_short, scores = zip(*parts, strict=True)
        all_scores = None if scores[0] is None else np.concatenate(scores)
        return cls(np.concatenate(values), np.concatenate(lengths), sum(cut_short), all_scores)


def write_values(step: Step, state: State, lengths: Array, width: int) -> Written:
    rows, values = np.arange(len(lengths), dtype=np.int32), np.zeros((len(lengths), width), state[0].dtype)
    history = [(rows[:0], values[:0])]
    while len(kept := np.flatnonzero(lengths[rows] >= len(history))):
        rows = rows[kept]
        values, state = step(values[kept], rows_of(state, kept), rows)
        history.append((rows, values))
    return Written(*_by_row(history, len(lengths)))


def _by_row(history: list[tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    rows, values = (np.concatenate(arrays) for arrays in zip(*history, strict=True))
    return values[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=count)
