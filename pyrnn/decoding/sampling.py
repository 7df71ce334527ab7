"""Writes tokens in the core, greedily or by sampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks, nn
from pyrnn.data.tokens import BOUNDARY, UNKNOWN
from pyrnn.decoding.stepping import Written
from pyrnn.native import Array, core
from pyrnn.predictor import OVERFLOWED

NO_TOKENS = np.zeros(0, np.int32)


@dataclass
class Sampler:
    """By default it takes the likeliest token."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float | None = None
    rng: np.random.Generator | None = None

    @classmethod
    def checked(cls, temperature: Any, top_k: Any, top_p: Any, random_state: Any) -> Sampler:
        return cls(
            checks.number("temperature", temperature),
            None if top_k is None else checks.integer("top_k", top_k),
            None if top_p is None else checks.number("top_p", top_p, "(0, 1]"),
            checks.generator(random_state),
        )

    def write(
        self,
        program: core.Program,
        raw: Array,
        limits: Array,
        *,
        prompt: Array = NO_TOKENS,
        keys: nn.Tensor | None = None,
        barred: Array | None = None,
        ends: bool = True,
    ) -> Written:
        """`raw` is each sample's first step. `barred` has more tokens that each must not write, filled up with -1."""
        never = np.full((len(raw), 2), [UNKNOWN, -1 if ends else BOUNDARY], np.int32)
        barred = never if barred is None else np.hstack([never, barred], dtype=np.int32)
        seed = self.rng.bit_generator.random_raw() if self.rng else 0
        sampling = core.Sampling(self.temperature, self.top_k or 0, self.top_p or 1.0, seed)
        rows, lengths = (None, None) if keys is None else (keys.values, keys.lengths)
        try:
            return Written(
                *program.write(raw, prompt, rows, lengths, barred, limits.astype(np.int64), BOUNDARY, sampling)
            )
        except OverflowError:
            raise FloatingPointError(OVERFLOWED) from None
