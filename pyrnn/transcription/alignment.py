"""Time stamps: where each token lies among the frames."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pyrnn.native import Array
from pyrnn.nn.ctc_loss import BLANK
from pyrnn.plotting import new_figure
from pyrnn.transcription._paths import viterbi

MOVES_AT_ONCE = 1 << 24  # bytes


class Stamp(NamedTuple):
    token: Any
    first: int
    last: int  # inclusive


def forced_path(logits: Array, labels: Array) -> Array:
    """The class at each step of the likeliest alignment that spells the labels.

    A long sample keeps only the scores between blocks of steps, and works each block's moves out again on the way back.
    """
    logits, states = logits.astype(float), np.full(2 * len(labels) + 1, BLANK, np.int32)
    states[1::2] = labels
    block = max(MOVES_AT_ONCE // len(states), math.isqrt(8 * len(logits)), 1)  # a score takes 8 bytes, and a move 1
    scores, before = np.r_[0, np.full(len(states) - 1, -np.inf)], {}
    for start in range(0, len(logits), block):
        before[start] = scores.copy()
        viterbi(logits[start : start + block], states, scores)
    state = len(states) - 1 - int(len(labels) > 0 and scores[-2] > scores[-1])
    path = np.empty(len(logits), np.int32)
    for start in reversed(before):
        moves = viterbi(logits[start : start + block], states[: state + 1], before[start])
        for t in reversed(range(len(moves))):
            path[start + t] = states[state]
            state -= int(moves[t, state])
    return path


def stamps(path: Array, labels: list[Any], stride: int, frames: int) -> list[Stamp]:
    """One for each run of a class other than the blank."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1)).tolist()
    return [
        Stamp(labels[path[first] - 1], first * stride, min(stop * stride, frames) - 1)
        for first, stop in pairwise(edges)
        if path[first] != BLANK
    ]


def plot_stamps(frames: Array, found: list[Stamp]) -> Any:
    figure, (panel,) = new_figure(1)
    figure.set_size_inches(10, 2.6)
    panel.imshow(frames.T, aspect="auto", cmap="Greys", interpolation="nearest")
    for token, first, last in found:
        panel.axvspan(first - 0.5, last + 0.5, facecolor="tab:orange", edgecolor="white", alpha=0.3)
        place = {"transform": panel.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        panel.text((first + last) / 2, 1.02, str(token), parse_math=False, **place)
    panel.grid(False)
    panel.set(xlabel="frame", ylabel="feature")
    return figure
