"""What a forecaster of format version 1 left unsaid."""

from typing import Any

import numpy as np

from pyrnn.forecasting.calendar import Calendar
from pyrnn.forecasting.memories import TRAINING_SERIES, Memories, Memory
from pyrnn.forecasting.series import Series

OPTIONS_SINCE_1: dict[str, Any] = {}  # with the values under which it behaves as it did


def from_version_1(head: dict[str, Any]) -> dict[str, Any]:
    """It returned to the training mean from any level, never had a unit of 0, and let any forecast be negative."""
    memories = [_memory(**memory) for memory in head["memories"]]
    return head | {
        "usual_means": [],
        "least_unit": 1e-12,
        "nonnegative": [False] * memories[0].samples.shape[1],
        "memories": Memories(memories, earlier=[]).describe(),
    }


def _memory(end: list[Any], start: list[Any], length: int, flat: bool, calendar: dict[str, Any] | None) -> Memory:
    index = None if calendar is None else Calendar(**calendar)
    name = index.labels[0] if index and not index.frame else None
    series = Series(np.array(end, float), TRAINING_SERIES, flat, calendar=index, label=Series.label_for(name))
    return Memory(series, length, places=np.arange(len(start)), samples=np.array(start, float))
