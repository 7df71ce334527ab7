"""Transcribes frames as they arrive."""

import copy
from typing import Any

import numpy as np

from pyrnn.data.batches import windows
from pyrnn.data.tokenizers import unit_of
from pyrnn.inputs import UNNAMED
from pyrnn.inputs.kinds import by_name
from pyrnn.inputs.reading import read_known
from pyrnn.nn.carry import Carry
from pyrnn.nn.ctc_loss import BLANK
from pyrnn.nn.tape import untaped
from pyrnn.transcription.predictor import FramePredictor
from pyrnn.transcription.search import spelled


class TranscriptStream:
    """Takes one recording in blocks of any size. What it returns is final, and adds up to the greedy `predict`.

    With named inputs, an argument is a dict, and an input that comes once for each sample is given in every call.

    Example:
        >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
        >>> live = pyrnn.Transcriber(bidirectional=False, epochs=99, random_state=0).fit(X, y).stream()
        >>> live.step(X[0][0]) + live.run(X[0][1:])
        'ab'
        >>> twin = live.copy()
        >>> live.reset()
        >>> live.transcript, twin.transcript
        ('', 'ab')
    """

    _carry: Carry
    _previous: int  # the latest step's class
    _classes: list[int]  # of the tokens so far

    def __init__(self, predictor: FramePredictor) -> None:
        self._predictor = predictor
        with untaped(), Carry(predictor.network):  # the error of a trial run names the part that looks ahead
            predictor.network.forward(predictor.inputs.example(predictor.dtype, lengths=(1,)))
        self.reset()

    def run(self, block: Any) -> Any:
        """Take (frames, features), and return the tokens that they add, in the form that y had."""
        predictor = self._predictor
        is_named = UNNAMED not in predictor.inputs.kinds
        X = {name: [value] for name, value in by_name(block).items()} if is_named else [block]
        fields = read_known(X, predictor.inputs, predictor.options, pieces=True)
        frames = predictor.frames(predictor.inputs.encode(fields, predictor.dtype))
        carry, previous, classes = copy.copy(self._carry), self._previous, []  # so that bad input changes nothing
        for batch in windows(np.arange(1), frames.lengths, predictor.steps_at_once()):
            path = predictor.read_out(predictor.continued(frames, batch, carry).values, predictor.head.decide)
            classes += spelled(path, previous).tolist()
            previous = int(path[-1]) if len(path) else previous
        added = self._spell(classes, is_start=not self._classes)
        self._carry, self._previous = carry, previous
        self._classes += classes
        return added

    def step(self, frame: Any) -> Any:
        """The same for one frame, of shape (features,)."""
        name = next(iter(self._predictor.inputs.kinds))
        return self.run([frame] if name == UNNAMED else {**frame, name: [frame[name]]})

    @property
    def transcript(self) -> Any:
        """All that has been returned since the start."""
        return self._spell(self._classes, is_start=True)

    def reset(self) -> None:
        """Start another recording."""
        self._carry, self._previous, self._classes = Carry(self._predictor.network), BLANK, []

    def copy(self) -> TranscriptStream:
        """Another stream over the same weights, in the same state."""
        twin = TranscriptStream(self._predictor)
        twin._carry, twin._previous, twin._classes = copy.copy(self._carry), self._previous, list(self._classes)
        return twin

    __copy__ = copy

    def _spell(self, classes: list[int], is_start: bool) -> Any:
        head = self._predictor.head
        if not is_start and unit_of(head.tokenizer) == "spaced words":  # only a text's first word loses its space
            return "".join(head.labels[i - 1] for i in classes)
        return head.spell([np.array(classes, np.int32)])[0]
