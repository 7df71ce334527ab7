"""The model that writes a sequence from one vector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyrnn.heads import Head
from pyrnn.inputs import Fields, Inputs
from pyrnn.inputs.reading import read_first
from pyrnn.models.documentation import documented
from pyrnn.models.networks.captioner import Captioner
from pyrnn.models.writer import Writer
from pyrnn.options import Options
from pyrnn.predictor import Predictor
from pyrnn.training.recipe import Recipe


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class OneToMany(Writer):
    """Reads a vector or an image and writes a sequence.

    X is (samples, ...). A sample of y is a str or a list of tokens; or under `task="regression"`, numbers of shape
    (steps,) or (steps, features).

    Example:
        >>> pyrnn.OneToMany(random_state=0).fit(np.eye(3), ["one", "two", "three"]).predict([[0, 1, 0]])
        ['two']
    """

    embedding_size: int = 32

    _recipe = Recipe(epochs=20, fewest_updates=1000, most_updates=30_000)

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Captioner:
        return Captioner(options, inputs, head)

    def _read_inputs(self, X: Any, options: Options, predictor: Predictor | None) -> Fields:
        return super()._read_inputs(X, options, predictor) if predictor else read_first(X, options, usual_kind="vector")
