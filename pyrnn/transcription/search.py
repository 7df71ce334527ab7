"""From the head's logits to transcripts: greedily, or by a prefix beam search."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.native import Array, core, split
from pyrnn.nn.ctc_loss import BLANK
from pyrnn.nn.tensors import steps_of
from pyrnn.transcription._paths import PrefixBeams
from pyrnn.transcription.fusion import Fusion
from pyrnn.transcription.head import end_to_end


class Hypothesis(NamedTuple):
    classes: Array
    log_probability: float
    bonus: float  # from a language model

    @property
    def score(self) -> float:
        return self.log_probability + self.bonus


def best_paths(pieces: Iterator[nn.Tensor]) -> list[Array]:
    """For each sample of a group, the likeliest class at each step."""
    parts = [split(piece.values.argmax(axis=1).astype(np.int32), steps_of(piece, "decoding")) for piece in pieces]
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def spelled(path: Array, previous: int = BLANK) -> Array:
    """What is left once repeats are merged and blanks are dropped."""
    return np.asarray(path[(path != BLANK) & (np.diff(path, prepend=previous) != 0)])


def log_probabilities(logits: nn.Tensor, transcripts: list[Array]) -> Array:
    """Of a transcript for each sample, over all its alignments."""
    labels = end_to_end(transcripts)
    return -core.float64.ctc(logits.values.astype(float), steps_of(logits, "ctc"), labels.ids, labels.lengths, None)


def beam_search(
    pieces: Iterable[nn.Tensor], samples: int, classes: int, width: int, fusion: Fusion | None
) -> list[list[Hypothesis]]:
    """For each sample of a group, the prefixes that are left at its end, best first."""
    beams = PrefixBeams(samples, width, classes)
    if fusion:
        fusion.start(samples * width)
    for piece in pieces:
        steps, lengths = piece.values.astype(float), steps_of(piece, "decoding")
        core.float64.log_softmax(steps)
        starts = np.cumsum(lengths) - lengths
        for t in range(lengths.max()):
            moves = beams.advance(steps, np.where(t < lengths, starts + t, -1), fusion.bonuses if fusion else None)
            if fusion:
                fusion.follow(*moves)
    ends = fusion.bonuses[:, BLANK].reshape(samples, width) if fusion else np.zeros((samples, width))
    return [
        _best_first(
            Hypothesis(labels, log_probability, bonus + end)
            for (labels, log_probability, bonus), end in zip(beams.prefixes(i), ends[i].tolist(), strict=False)
        )
        for i in range(samples)
    ]


def rescored(beams: list[list[Hypothesis]], logits: nn.Tensor) -> list[list[Hypothesis]]:
    """With exact log-probabilities. A beam's own lack the alignments that it pruned."""
    exact = [
        log_probabilities(logits, [beam[min(rank, len(beam) - 1)].classes for beam in beams]).tolist()
        for rank in range(max(map(len, beams)))
    ]
    return [
        _best_first(found._replace(log_probability=exact[rank][i]) for rank, found in enumerate(beam))
        for i, beam in enumerate(beams)
    ]


def _best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted((found for found in hypotheses if found.score > -np.inf), key=lambda found: -found.score)
