"""Timing that holds up on a noisy machine."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter, sleep

Call = Callable[[], object]

ROUNDS = 4
TURN = 0.05  # seconds
REST = 0.03  # seconds, for the last contestant's idle workers to stop spinning


def seconds(call: Call) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def fastest[K](calls: Mapping[K, Call], before_turn: Callable[[K], None] = lambda key: None) -> dict[K, float]:
    """Seconds a call in each one's best turn. They take turns, so a slow spell of the machine hits them all."""
    turns: dict[K, list[float]] = {key: [] for key in calls}
    for _ in range(ROUNDS):
        for key, call in calls.items():
            before_turn(key)
            sleep(REST)
            turns[key].append(_turn(call))
    return {key: min(times) for key, times in turns.items()}


def _turn(call: Call) -> float:
    call()  # refills the caches and wakes the workers
    deadline, times = perf_counter() + TURN, [seconds(call)]
    while perf_counter() < deadline:
        times.append(seconds(call))
    return median(times)
