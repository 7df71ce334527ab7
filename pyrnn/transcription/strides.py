"""How many frames make one step of the network, and which transcripts are too long for that."""

import numpy as np

from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.inputs.fields import Examples
from pyrnn.native import Array
from pyrnn.nn.ctc_loss import steps_needed

STRIDES = 1, 2, 3, 4, 6, 8  # a longer one would save little more time, and blur the time stamps
USUAL_STEPS, FEWEST_STEPS = 2.0, 1.25  # for each token: of the median sample, and of nearly all
NEARLY_ALL = 0.995  # so that one wrong transcript among thousands cannot make the model slow
MOST_STRETCH = 1.5  # training stretches the few others to fit, but only so far


def suitable_stride(examples: Examples, shards: Shards) -> int:
    """The longest that leaves room for the tokens and for blanks between them."""
    frames, transcripts = _pair(examples)
    needed = steps_needed(transcripts.ids, transcripts.lengths)
    frames_per_token = np.concatenate(shards.gather("the pace", frames.lengths[needed > 0] / needed[needed > 0]))
    tightest = np.quantile(frames_per_token, 1 - NEARLY_ALL, method="lower")
    limit = min(np.median(frames_per_token) / USUAL_STEPS, tightest / FEWEST_STEPS)
    return max(stride for stride in STRIDES if stride <= max(limit, 1))


def fewest_frames(examples: Examples, stride: int, may_stretch: bool = False) -> Array:
    """How many each transcript needs. Raises if a sample has too few."""
    frames, transcripts = _pair(examples)
    needed, lengths = steps_needed(transcripts.ids, transcripts.lengths), frames.lengths
    fewest = np.maximum((needed - 1) * stride + 1, 0)
    if (too_long := (needed > lengths) | (fewest > lengths * (MOST_STRETCH if may_stretch else 1))).any():
        i = int(too_long.argmax())
        sample, steps = i if frames.rows is None else frames.rows[i], -(-lengths[i] // stride)
        fits = "" if needed[i] > lengths[i] else f", or fit with a stride of {(lengths[i] - 1) // (needed[i] - 1)}"
        raise ValueError(
            f"y[{sample}] is too long for {frames.name}[{sample}]: its {transcripts.lengths[i]} tokens need "
            f"{needed[i]} steps, with a blank between repeats, but {lengths[i]} frames at stride {stride} give "
            f"{steps}. Check that the frames are (time, features) and the transcript is theirs; drop the sample{fits}"
        )
    return np.asarray(fewest)


def _pair(examples: Examples) -> tuple[Values, Tokens]:
    assert isinstance(examples.inputs.leading, Values) and isinstance(examples.targets, Tokens)
    return examples.inputs.leading, examples.targets
