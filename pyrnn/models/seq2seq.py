"""The encoder-decoder model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyrnn.heads import Head
from pyrnn.inputs import Inputs
from pyrnn.models.documentation import documented
from pyrnn.models.networks.translator import Translator
from pyrnn.models.writer import Writer
from pyrnn.options import Options
from pyrnn.training.recipe import Recipe


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Seq2Seq(Writer):
    """Reads a sequence and writes another of any length.

    A sample of X is a str, a list of tokens, or numbers of shape (steps,) or (steps, features). A sample of y is a str
    or a list of tokens; or under `task="regression"`, numbers of those shapes.

    Example:
        >>> model = pyrnn.Seq2Seq(random_state=0).fit(["good morning", "thank you"], ["早上好", "谢谢你"])
        >>> model.predict(["thank you"], beam_size=5)
        ['谢谢你']
    """

    cell: str = "gru"
    bidirectional: bool = True
    attention: bool = True
    tokenizer: str = "auto"
    subwords: bool = False
    embeddings: Any = None
    tune_embeddings: bool = False
    batch_size: int = 64
    learning_rate: float = 5e-3

    _recipe = Recipe(epochs=10, fewest_updates=1000, most_updates=30_000)

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Translator:
        return Translator(options, inputs, head)
