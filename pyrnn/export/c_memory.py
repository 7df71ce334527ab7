"""Gives each buffer of a program its place in one array. Scratch buffers share places when their lives do not meet."""

from pyrnn.export.program import Buffer, Instruction, Space


class Memory:
    """The state comes first."""

    def __init__(self, instructions: list[Instruction], window: int | None) -> None:
        self.window, self.state_size = window, 0
        self.offsets: dict[Buffer, int] = {}
        lives = _lives(instructions)
        for buffer in lives:
            if buffer.space is Space.STATE:
                self.offsets[buffer] = self.state_size
                self.state_size += self._size(buffer)
        self.size, alive = self.state_size, list[Buffer]()
        for buffer, life in lives.items():
            if buffer.space is Space.SCRATCH:
                alive = [other for other in alive if lives[other].stop > life.start]
                self.offsets[buffer] = self._first_gap(alive, self._size(buffer))
                self.size = max(self.size, self.offsets[buffer] + self._size(buffer))
                alive.append(buffer)

    def _size(self, buffer: Buffer) -> int:
        return buffer.width * (-(-self.window // buffer.stride) if self.window and buffer.stride else 1)

    def _first_gap(self, taken: list[Buffer], size: int) -> int:
        offset = self.state_size
        for other in sorted(taken, key=self.offsets.__getitem__):
            if offset + size <= self.offsets[other]:
                break
            offset = max(offset, self.offsets[other] + self._size(other))
        return offset


def _lives(instructions: list[Instruction]) -> dict[Buffer, range]:
    """From each buffer's first use to its last, in the order that they start. One with a row for each step lives
    through all of any loop that uses it."""
    lives: dict[Buffer, range] = {}
    for place, instruction in enumerate(instructions):
        if instruction.name == "loop":
            end = next(i for i in range(place, len(instructions)) if instructions[i].name == "end")
            used = [slot.buffer for each in instructions[place:end] for slot in each.slots if slot.stride]
        else:
            end, used = place, [slot.buffer for slot in instruction.slots]
        for buffer in used:
            life = lives.get(buffer, range(place, end))
            lives[buffer] = range(life.start, max(life.stop, end + 1))
    return lives
