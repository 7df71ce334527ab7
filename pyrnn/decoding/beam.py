"""Beam search."""

import numpy as np

from pyrnn.data.tokens import BOUNDARY, UNKNOWN
from pyrnn.decoding.stepping import State, Step, Written, rows_of
from pyrnn.native import Array, kernels_for


def beam_search(step: Step, state: State, limits: Array, width: int, length_penalty: float, count: int = 1) -> Written:
    """The `count` best sequences that a beam of `width` finds for each row, best first.

    They are ranked by log-probability / (tokens + 1) ** length_penalty. The plain sum only falls with each token, so a
    wide beam would find the shortest. A row with too few sequences is filled with empty ones, whose score is -inf.
    """
    ended = _Ended(len(limits), count)
    rows, scores = np.arange(len(limits), dtype=np.int32), np.zeros((len(limits), 1))
    tokens, cut_short = np.full(len(limits), BOUNDARY, np.int32), 0
    history: list[tuple[Array, Array]] = []  # each step's tokens, and the places of the tokens before them
    while len(rows):
        beams, length = scores.shape[1], len(history)
        logits, state = step(tokens, state, np.repeat(rows, beams))
        kernels_for(logits.dtype).log_softmax(logits)
        logits[:, UNKNOWN] = -np.inf
        choices, totals = _best_continuations(logits, scores, width)
        parents, choices = np.divmod(choices, logits.shape[1])
        parents += np.arange(len(rows))[:, None] * beams

        ending, full = choices == BOUNDARY, limits[rows] <= length
        ended.add(rows, np.where(ending, totals, -np.inf), parents, length, length_penalty)
        stuck = full & (ended.found[rows] == 0)  # at its limit with nothing ended, a row keeps its open sequences
        if stuck.any():
            places = np.arange(scores.size).reshape(scores.shape)
            ended.add(rows[stuck], scores[stuck], places[stuck], length, length_penalty)

        totals[ending] = -np.inf
        best_open, to_beat = totals.max(axis=1), ended.ranks[rows, -1]
        leading = best_open / (length + 2) ** length_penalty > to_beat
        # A sequence can still gain by going on at no cost. That hope is given up once a whole beam has ended.
        hopeful = (best_open / (limits[rows] + 1.0) ** length_penalty > to_beat) & (ended.found[rows] < width)
        cut_short += int(np.count_nonzero(full & (leading | stuck)))
        kept = (leading | hopeful) & ~full
        rows, scores, parents = rows[kept], totals[kept], parents[kept].ravel()
        tokens, state = choices[kept].ravel().astype(np.int32), rows_of(state, parents)
        history.append((tokens, parents))
    lengths = ended.lengths.ravel()
    return Written(_trace_back(history, lengths, ended.places.ravel()), lengths, cut_short, ended.scores.ravel())


class _Ended:
    """The best sequences that have ended, as (rows, count) arrays, best first."""

    def __init__(self, rows: int, count: int) -> None:
        self.ranks, self.scores = np.full((2, rows, count), -np.inf)
        self.lengths, self.places = np.zeros((2, rows, count), np.int64)  # the place is that of the last token
        self.found = np.zeros(rows, np.int64)

    def add(self, rows: Array, scores: Array, places: Array, length: int, length_penalty: float) -> None:
        """A score of -inf stands for no sequence."""
        self.found[rows] += np.isfinite(scores).sum(axis=1)
        ranks = scores / (length + 1) ** length_penalty
        order = np.argsort(-np.c_[self.ranks[rows], ranks], axis=1, kind="stable")[:, : self.ranks.shape[1]]
        lengths = np.full(scores.shape, length)
        for kept, new in (self.ranks, ranks), (self.scores, scores), (self.lengths, lengths), (self.places, places):
            kept[rows] = np.take_along_axis(np.c_[kept[rows], new], order, axis=1)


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
