"""The model that writes a sequence from one vector."""

from dataclasses import dataclass, replace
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

IMAGE_EPOCHS = 6  # convolutions learn in fewer passes than a dense layer, and each takes longer


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class OneToMany(Writer):
    """Reads a vector or an image and writes a sequence.

    X is (samples, ...). Images, of shape (height, width) or with up to 4 channels, are read with convolutions. A
    sample of y is a str or a list of tokens; or under `task="regression"`, numbers of shape (steps,) or
    (steps, features).

    Example:
        >>> pyrnn.OneToMany(random_state=0).fit(np.eye(3), ["one", "two", "three"]).predict([[0, 1, 0]])
        ['two']
    """

    embedding_size: int = 32

    _recipe = Recipe(epochs=20, fewest_updates=1000, most_updates=30_000)

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Captioner:
        return Captioner(options, inputs, head)

    def _recipe_for(self, predictor: Predictor) -> Recipe:
        return replace(self._recipe, epochs=IMAGE_EPOCHS) if predictor.inputs.image_names else self._recipe

    def _read_inputs(self, X: Any, options: Options, predictor: Predictor | None) -> Fields:
        return super()._read_inputs(X, options, predictor) if predictor else read_first(X, options, usual_kind="vector")
