"""What a network remembers from one piece of its sequences to the next. It serves truncated BPTT and streams alike."""

from collections import Counter
from contextvars import ContextVar
from typing import Any

import numpy as np

from pyrnn.native import Array

active: ContextVar[Carry | None] = ContextVar("carry", default=None)


class Prefixes(np.ndarray):
    """The lengths of a tensor that holds, at each step, a result for the whole sequence so far.

    That is how a stream pools. Such a tensor stands for a row a sample, so it must not meet the steps themselves.
    """


class Carry:
    """Within `with`, the network runs on the next piece of the same sequences.

    `kept` has an array with a row a sequence for each use of a module, under keys like "blocks.0.lstm/h/0".
    """

    def __init__(self, network: Any) -> None:
        self.kept: dict[str, Array] = {}
        self.fresh: Array | None = None  # marks the sequences that start again with the next piece
        self._network = network
        self._paths = {id(module): path for path, module in reversed(network.named_modules().items())}

    def __reduce__(self) -> Any:
        """A copy finds the paths of its own modules."""
        return Carry, (self._network,), {"kept": self.kept, "fresh": self.fresh}

    def __enter__(self) -> Carry:
        self._uses: Counter[str] = Counter()
        self._next: dict[str, Array] = {}
        self._token = active.set(self)
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        active.reset(self._token)
        if failure is None:  # a piece that fails changes nothing
            self.kept, self.fresh = self._next, None

    def key(self, module: Any, what: str) -> str:
        """For the next use of a module in this pass; or with None, of a function."""
        name = f"{self._paths.get(id(module), '')}/{what}"
        self._uses[name] += 1
        return f"{name}/{self._uses[name] - 1}"

    def recall(self, key: str, initial: Array | None = None) -> Array | None:
        """What the last piece left, or None at the very start. Fresh sequences get their `initial` rows, or zeros."""
        kept = self.kept.get(key)
        if kept is None or self.fresh is None:
            return kept
        return np.where(self.fresh[:, None], 0 if initial is None else initial, kept).astype(kept.dtype)

    def keep(self, key: str, rows: Array) -> None:
        self._next[key] = rows
