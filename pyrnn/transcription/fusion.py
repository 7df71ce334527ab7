"""A language model's say in a beam search."""

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.tokenizers import unit_of
from pyrnn.data.tokens import BOUNDARY, UNKNOWN
from pyrnn.inputs import UNNAMED
from pyrnn.models.language_model import LanguageModel
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import Ids
from pyrnn.transcription.head import Transcripts

DOUBT = (
    0.02  # the chance that the language model is no guide to a token, as in a name or a text longer than it has seen
)


class Fusion:
    """Follows the prefix in each slot of the beams. `bonuses` is (slots, classes), with a text's end for the blank.

    A token's bonus is weight * log(P(token | prefix) / P(token)), where P(token) is its share of the transcriber's
    training text. The transcriber has learned that share already; and without it, every token would cost something,
    so that the search would prefer short outputs.
    """

    def __init__(self, model: Any, weight: Any, head: Transcripts) -> None:
        if not isinstance(model, LanguageModel):
            raise TypeError(f"language_model must be a fitted pyrnn.LanguageModel, got {type(model).__name__}")
        self._predictor, self._weight = model._fitted, checks.number("language_model_weight", weight)
        words, counts = self._predictor.head, np.array(head.counts) + 1.0
        self._ids = np.insert(words.vocabulary.ids_of(head.labels), 0, BOUNDARY)
        self._is_known = np.r_[words.ends, self._ids[1:] != UNKNOWN]
        self._shares = counts / counts.sum()
        units = {unit_of(head.tokenizer), unit_of(words.tokenizer)} - {None}
        if len(units) > 1 or np.average(self._is_known[1:], weights=counts[1:]) < 0.5:
            raise ValueError(
                f"language_model must have the transcriber's tokens, such as {head.labels[:5]}, but has others, such "
                f"as {words.vocabulary.tokens[:5]}; fit it on text in the form of y, with the same tokenizer"
            )
        self._carry = Carry(self._predictor.network)

    def start(self, slots: int) -> None:
        self._carry.kept = {}
        self.bonuses = self._after(np.array([BOUNDARY], np.int32)).repeat(slots, axis=0)
        self._states = {key: rows.repeat(slots, axis=0) for key, rows in self._carry.kept.items()}

    def follow(self, sources: Array, added: Array) -> None:
        """Each slot now holds the prefix of its source, with a class added unless that is 0."""
        self.bonuses = self.bonuses[sources]
        self._states = {key: rows[sources] for key, rows in self._states.items()}
        if len(grown := np.flatnonzero(added)):
            self._carry.kept = {key: rows[grown] for key, rows in self._states.items()}
            self.bonuses[grown] = self._after(self._ids[added[grown]])
            for key, rows in self._carry.kept.items():
                self._states[key][grown] = rows

    def _after(self, tokens: Array) -> Array:
        """The bonuses once each carried text has gained a token."""
        with untaped(), self._carry:
            features = self._predictor.network.forward({UNNAMED: Ids(tokens, np.ones(len(tokens), np.int64))})
        return self._predictor.read_out(features.values, self._bonuses_of)

    def _bonuses_of(self, logits: Array) -> Array:
        ratios = self._predictor.head.probabilities(logits).take(self._ids, axis=1) / self._shares
        return np.asarray(self._weight * self._is_known * np.log(DOUBT + (1 - DOUBT) * ratios))
