"""Races pyrnn against its peers on one problem."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from benchmarks.contestants import ours
from benchmarks.problem import Contestant, Problem
from benchmarks.report import Record
from benchmarks.timing import fastest
from pyrnn.native import Array

TOLERANCE = {"float32": 2e-4, "float64": 1e-10}  # as a share of an array's largest entry


def race(problem: Problem, peers: Mapping[str, Contestant]) -> Record:
    """Each library's seconds, and pyrnn's speed-up over the fastest peer. All must first agree on the answer."""
    mine, theirs = ours.enter(problem), {name: enter(problem) for name, enter in peers.items()}
    expected = mine.answer()
    for name, entry in theirs.items():
        _check(problem, name, entry.answer(), expected)
    seconds = fastest({name: entry.run for name, entry in (theirs | {"pyrnn": mine}).items()})
    peer = min(peers, key=seconds.__getitem__)
    return asdict(problem) | {"seconds": seconds, "peer": peer, "speedup": seconds[peer] / seconds["pyrnn"]}


def _check(problem: Problem, peer: str, answer: dict[str, Array], expected: dict[str, Array]) -> None:
    answer["y"] = answer["y"] * problem.real  # peers may leave anything on the padding
    for name, array in expected.items():
        error, scale = np.abs(answer[name] - array).max(), np.abs(array).max()
        if not error <= TOLERANCE[problem.shape.precision] * scale:
            raise RuntimeError(
                f"{problem}: {peer} and pyrnn differ by {error:.2g} in {name}, which reaches {scale:.2g}"
            )
