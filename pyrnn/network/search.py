"""Turns next-token scores into sequences, a batch at a time: greedily, by sampling, or by beam search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyrnn import checks
from pyrnn.data.tokens import BOUNDARY, UNKNOWN
from pyrnn.native import Array, kernels_for
from pyrnn.network.parts import State

Step = Callable[[Array, State, Array], tuple[Array, State]]  # (last outputs, state, sample of each row)


class Written(NamedTuple):
    values: Array  # all sequences end to end
    lengths: Array
    cut_short: int = 0  # how many reached their limit before their end
    scores: Array | None = None  # beam search's log-probabilities


def most_likely(logits: Array) -> Array:
    return logits.argmax(axis=1)


@dataclass
class Sampler:
    temperature: float
    top_k: int | None
    top_p: float | None
    rng: np.random.Generator

    @classmethod
    def checked(cls, temperature: Any, top_k: Any, top_p: Any, random_state: Any) -> Sampler:
        return cls(
            checks.number("temperature", temperature),
            None if top_k is None else checks.integer("top_k", top_k),
            None if top_p is None else checks.number("top_p", top_p, "(0, 1]"),
            checks.generator(random_state),
        )

    def __call__(self, logits: Array) -> Array:
        if self.temperature == 0:
            return most_likely(logits)
        order = None
        if self.top_k is not None or self.top_p is not None:
            order = np.argsort(-logits, axis=1, kind="stable")[:, : self.top_k]
            logits = np.take_along_axis(logits, order, axis=1)
        with np.errstate(over="ignore"):
            mass = np.exp((logits - logits.max(axis=1, keepdims=True)).astype(float) / self.temperature).cumsum(axis=1)
        total = mass[:, -1:]
        if self.top_p is not None:  # the fewest tokens that hold top_p of the probability
            total = np.take_along_axis(mass, (mass >= self.top_p * total).argmax(axis=1)[:, None], axis=1)
        drawn = (mass > self.rng.random((len(mass), 1)) * total).argmax(axis=1)
        return drawn if order is None else order[np.arange(len(order)), drawn]


def write_tokens(
    step: Step, state: State, limits: Array, choose: Callable[[Array], Array], first: int = BOUNDARY, ends: bool = True
) -> Written:
    """Feeds each chosen token back in. A row leaves the batch at its end or its limit."""
    rows, tokens = np.arange(len(limits), dtype=np.int32), np.full(len(limits), first, np.int32)
    history, cut_short = [(rows[:0], tokens[:0])], 0
    while len(rows):
        logits, state = step(tokens, state, rows)
        logits[:, UNKNOWN : BOUNDARY + (not ends)] = -np.inf
        tokens = choose(logits).astype(np.int32)
        going, room = tokens != BOUNDARY, limits[rows] >= len(history)
        if len(kept := np.flatnonzero(going & room)) < len(rows):
            cut_short += int(np.count_nonzero(going)) - len(kept)
            rows, tokens, state = rows[kept], tokens[kept], state.of_rows(kept)
        history.append((rows, tokens))
    return Written(*_by_row(history, len(limits)), cut_short)


def write_values(step: Step, state: State, lengths: Array, width: int) -> Written:
    rows, values = np.arange(len(lengths), dtype=np.int32), np.zeros((len(lengths), width), state.h.dtype)
    history = [(rows[:0], values[:0])]
    while len(kept := np.flatnonzero(lengths[rows] >= len(history))):
        rows = rows[kept]
        values, state = step(values[kept], state.of_rows(kept), rows)
        history.append((rows, values))
    return Written(*_by_row(history, len(lengths)))


def beam_search(step: Step, state: State, limits: Array, width: int) -> Written:
    """The most probable sequence that a beam of `width` finds for each row.

    A score is a plain sum of log-probabilities, so it only falls: a row is done once its best ended sequence beats all
    of its open ones.
    """
    count = len(limits)
    best = np.full(count, -np.inf)
    best_end = np.zeros((count, 2), np.int64)  # the length, and the place of the last token in that step of `history`
    ended, cut_short = np.zeros(count, bool), 0
    rows, scores = np.arange(count, dtype=np.int32), np.zeros((count, 1))
    tokens = np.full(count, BOUNDARY, np.int32)
    history: list[tuple[Array, Array]] = []  # each step's tokens, and the places of the tokens before them
    while len(rows):
        beams = scores.shape[1]
        logits, state = step(tokens, state, np.repeat(rows, beams))
        kernels_for(logits.dtype).log_softmax(logits)
        logits[:, UNKNOWN] = -np.inf
        choices, totals = _best_continuations(logits, scores, width)
        parents, choices = np.divmod(choices, logits.shape[1])
        parents += np.arange(len(rows))[:, None] * beams

        ending, full = choices == BOUNDARY, limits[rows] <= len(history)
        endings = np.where(ending, totals, -np.inf)
        pick = np.arange(len(rows)), endings.argmax(axis=1)
        better = endings[pick] > best[rows]
        best[rows[better]], ended[rows[better]] = endings[pick][better], True
        best_end[rows[better]] = np.c_[np.full(len(rows), len(history)), parents[pick]][better]
        stuck = full & ~ended[rows]  # at its limit with nothing ended, a row keeps its best open sequence
        best[rows[stuck]] = scores[stuck].max(axis=1)
        best_end[rows[stuck]] = np.c_[
            np.full(len(rows), len(history)), np.arange(len(rows)) * beams + scores.argmax(axis=1)
        ][stuck]

        totals[ending] = -np.inf
        promising = totals.max(axis=1) > best[rows]
        cut_short += int(np.count_nonzero(full & (promising | stuck)))
        kept = promising & ~full
        rows, scores, parents = rows[kept], totals[kept], parents[kept].ravel()
        tokens, state = choices[kept].ravel().astype(np.int32), state.of_rows(parents)
        history.append((tokens, parents))
    lengths = best_end[:, 0].copy()
    return Written(_trace_back(history, lengths, best_end[:, 1]), lengths, cut_short, best)


def _best_continuations(log_probabilities: Array, scores: Array, width: int) -> tuple[Array, Array]:
    """For each row, the `width` best of its beams' continuations, as beam * vocabulary + token, and their scores."""
    totals = (log_probabilities.reshape(*scores.shape, -1) + scores[:, :, None]).reshape(len(scores), -1)
    choices = np.argpartition(totals, max(totals.shape[1] - width, 0), axis=1)[:, -width:]
    return choices, np.take_along_axis(totals, choices, axis=1)


def _trace_back(history: list[tuple[Array, Array]], lengths: Array, places: Array) -> Array:
    values, starts = np.empty(lengths.sum(), np.int32), np.cumsum(lengths) - lengths
    for position in reversed(range(lengths.max(initial=0))):
        long_enough, (tokens, parents) = lengths > position, history[position]
        values[starts[long_enough] + position] = tokens[places[long_enough]]
        places[long_enough] = parents[places[long_enough]]
    return values


def _by_row(history: list[tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    rows, values = (np.concatenate(arrays) for arrays in zip(*history, strict=True))
    return values[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=count)
