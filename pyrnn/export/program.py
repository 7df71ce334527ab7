"""A forward pass as a list of instructions on flat rows. The core runs one, and C is written from one."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pyrnn.export.calls import flat
from pyrnn.native import Array


class Space(IntEnum):
    """As in csrc/program/program.hpp."""

    STATE = 0  # starts as zeros, and lasts from step to step
    SCRATCH = 1
    CONSTANTS = 2


@dataclass(eq=False)
class Buffer:
    space: Space
    width: int
    stride: int = 0  # it has a row for every so many of the input's steps; or with 0, one for the whole sample
    values: Array | None = None  # of a constant


class Slot(NamedTuple):
    buffer: Buffer
    start: int
    width: int

    @property
    def stride(self) -> int:
        return self.buffer.stride

    def part(self, start: int, width: int) -> Slot:
        return Slot(self.buffer, self.start + start, width)


class Instruction(NamedTuple):
    name: str
    y: Slot | None  # what it writes; None if it matters for another reason
    arguments: tuple[Any, ...]

    @property
    def slots(self) -> list[Slot]:
        return [item for item in flat([self.y, self.arguments]) if isinstance(item, Slot)]


class Program:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []

    def add(self, name: str, y: Slot | None, *arguments: Any) -> Any:
        self.instructions.append(Instruction(name, y, arguments))
        return y

    def needed(self) -> list[Instruction]:
        """Without those whose results nothing reads."""
        read: set[Buffer] = set()
        kept = []
        for each in reversed(self.instructions):
            if each.y is None or each.y.buffer in read or each.y.buffer.space is Space.STATE:
                read.update(slot.buffer for slot in each.slots)
                kept.append(each)
        return kept[::-1]


def scratch(width: int, stride: int = 0) -> Slot:
    return Slot(Buffer(Space.SCRATCH, width, stride), 0, width)


def state(width: int) -> Slot:
    return Slot(Buffer(Space.STATE, width), 0, width)


def constant(values: Any) -> Slot:
    row = np.ravel(values)
    return Slot(Buffer(Space.CONSTANTS, len(row), values=row), 0, len(row))
