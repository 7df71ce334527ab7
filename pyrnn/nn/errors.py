"""Mistakes in a network. On its way out through the modules, such an error learns where it happened."""

from typing import Any


class NetworkError(ValueError):
    """Its message starts with the path of the module that it came from, as in "Reviews.blocks.0.conv: ..."."""

    module: Any = None  # the outermost one so far
    path = ""  # from there to the innermost

    def __str__(self) -> str:
        place = "" if self.module is None else f"{type(self.module).__name__}{self.path}: "
        return place + super().__str__()

    def __reduce__(self) -> Any:
        return type(self), (str(self),)


class LookAheadError(NetworkError):
    """A network that is fed a piece at a time needs steps that have not come yet."""

    @classmethod
    def of(cls, what: str, fix: str) -> LookAheadError:
        return cls(f"{what} looks ahead, so the network cannot stream or train under bptt; {fix}")
