"""Ways to choose each row's next token from its logits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array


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
