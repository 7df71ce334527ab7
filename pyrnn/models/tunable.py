"""`fine_tune`, for the models that learn from pairs of X and y."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pyrnn.data.tokens import Tokens
from pyrnn.heads import Head
from pyrnn.inputs import Fields, Inputs
from pyrnn.inputs.fields import Examples
from pyrnn.models import growth, recall
from pyrnn.models.supervised import Supervised
from pyrnn.predictor import Predictor


@dataclass(kw_only=True, eq=False, repr=False)
class Tunable(Supervised):
    def fine_tune(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Go on learning from data that may bring new words and new classes, and return the model.

        To keep what it knew, it also trains on made-up samples with the answers that it gave before. If you still have
        the old data, `fit` on all of it is better. If this fails, the model stays as it was.

        Args:
            X: As in `fit`. Numbers keep their scaling.
            y: As in `fit`.
            sample_weight: As in `fit`.

        Example:
            >>> model = pyrnn.ManyToOne(random_state=0).fit(["good film", "bad film"], ["+", "-"])
            >>> model.fine_tune(["average film"], ["0"]).predict(["average film", "good film"]).tolist()
            ['0', '+']
        """
        return self._fine_tune((X, y, sample_weight))

    def _grown(self, examples: Examples, old: Predictor) -> tuple[Inputs, Head]:
        limit = old.options.max_vocabulary
        return growth.grown_inputs(old.inputs, examples.inputs, limit), growth.grown_head(
            old.head, examples.targets, limit
        )

    def _with_recalled(self, examples: Examples, rng: np.random.Generator) -> Examples:
        old = self._fitted
        if not isinstance(examples.targets, Tokens):  # numbers have no old classes to lose
            return examples
        wanted = max(2 * len(examples), recall.FOR_EACH_OUTPUT * min(old.head.size, 200), recall.FEWEST)
        made_up = recall.made_up(examples.inputs, old, wanted, rng)
        answers = self._recalled_answers(made_up, rng)
        # A few new samples are repeated, or the recalled ones would drown them.
        repeats = max(1, round(recall.NEW_SHARE * len(made_up) / len(examples)))
        new = examples.subset(np.repeat(np.arange(len(examples)), repeats))
        raw = {name: recall.joined(own, made_up.raw[name]) for name, own in new.inputs.raw.items()}
        weights = None if new.weights is None else np.r_[new.weights, np.full(len(made_up), new.weights.mean())]
        return Examples(replace(new.inputs, raw=raw), recall.joined(new.targets, answers), weights)

    def _recalled_answers(self, inputs: Fields, rng: np.random.Generator) -> Tokens:
        """What the fitted model says to made-up inputs."""
        raise NotImplementedError
