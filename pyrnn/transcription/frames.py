"""How frames reach the network: scaled, and in training changed at random."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrnn.data.batches import Batch
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.values import Values
from pyrnn.inputs import Encoded
from pyrnn.native import Array, split
from pyrnn.nn.tensors import Tensor

FEWEST_BANDS = 8  # of a picture; fewer are more likely a pen's or a sensor's channels
# Half the mean squared difference of neighbouring bands, over a band's variance. Unrelated features give 1 or more,
# log-mel spectrograms 0.05, print 0.2, and handwriting of 8 pixels 0.3.
MOST_ROUGHNESS = 0.5
LEAST_DEVIATION = 0.25  # of the training set's; a sample that varies less is silence or bare paper, and must stay so

# How far augmenting goes: about as far as voices and typefaces differ, and never far enough to change a token.
STRETCH = 0.15  # of the duration
SHIFT, ZOOM = 0.04, 0.08  # of a picture's height
GAIN, OFFSET = 0.2, 0.2  # in deviations
BAND_MASK = 0.15  # the most of a picture's height that is hidden
TIME_MASK = 0.05  # the share of the frames that are hidden, in runs of half a step


def forms_picture(frames: Values, scaler: Scaler, shards: Shards) -> bool:
    """Whether the features are bands along one axis and in one unit, as in a spectrogram or a line of print."""
    if scaler.indicates or scaler.categories or not frames.shape or frames.shape[0] < FEWEST_BANDS:
        return False
    summary = shards.total("the scales", frames.summary())
    differences = np.diff(frames.sample(4096).reshape(-1, *frames.shape), axis=1)
    squares, count = shards.total("the roughness", np.array([np.square(differences).sum(), differences.size]))
    return bool(squares / count / 2 < MOST_ROUGHNESS * np.mean(summary.squares / summary.count))


def with_one_scale(frames: Values, scaler: Scaler, shards: Shards) -> Scaler:
    """For a picture, where a shape must look the same at any height."""
    summary = shards.total("the scales", frames.summary())
    deviation = np.sqrt(np.mean(summary.squares / summary.count) + summary.mean.var())
    return replace(scaler, mean=[summary.mean.mean()] * scaler.width, scale=[deviation] * scaler.width, closeups=[])


@dataclass
class Frames(Encoded):
    """The leading input holds the frames."""

    stride: int
    bands: int | None  # if they form a picture
    normalizes: bool  # each sample is scaled by its own values, which takes out loudness and contrast
    augments: bool
    fewest: Array | None = None  # the frames that each sample's transcript needs; one with fewer is stretched

    def tensors(self, batch: Batch, rng: np.random.Generator | None = None) -> dict[str, Tensor]:
        tensors = super().tensors(batch, rng)
        name, frames = next(iter(tensors.items()))
        if not len(frames):
            return tensors
        assert frames.lengths is not None
        samples, lengths = split(frames.values, frames.lengths), frames.lengths
        rng = rng if self.augments else None
        if rng:  # at stride 1 a token may be a single frame, which squeezing could drop
            factors = rng.uniform(1 - STRETCH * (self.stride > 1), 1 + STRETCH, len(samples))
            lengths = np.rint(lengths * factors).astype(np.int64)
        if self.fewest is not None:
            lengths = np.maximum(lengths, self.fewest[batch.rows])
        samples = [self._prepared(x, length, rng) for x, length in zip(samples, lengths.tolist(), strict=True)]
        return tensors | {name: Tensor(np.concatenate(samples), lengths)}

    def _prepared(self, x: Array, length: int, rng: np.random.Generator | None) -> Array:
        if not length:
            return x
        if self.normalizes:
            x = x - x.mean()
            x /= max(np.sqrt(np.square(x).mean()), LEAST_DEVIATION)
        if length != len(x):
            x = x.take((2 * np.arange(length) + 1) * len(x) // (2 * length), axis=0)
        if rng and self.bands:
            x = self._distorted(x.reshape(length, self.bands, -1), rng).reshape(length, -1)
        return x

    def _distorted(self, picture: Array, rng: np.random.Generator) -> Array:
        length, bands, _ = picture.shape
        shift, zoom, gain, offset, mask_size, mask_place = rng.uniform(-1, 1, 6).tolist()
        middle = (bands - 1) / 2
        sources = (np.arange(bands) - middle) * (1 + ZOOM * zoom) + (middle + SHIFT * shift * bands + 0.5)
        picture = picture.take(sources.astype(np.intp), axis=1, mode="clip")
        picture *= 1 + GAIN * gain
        picture += OFFSET * offset
        first = int(abs(mask_place) * bands)
        picture[:, first : first + int(abs(mask_size) * BAND_MASK * bands)] = 0
        if run := self.stride // 2:
            picture[np.repeat(rng.random(length // run + 1) < TIME_MASK, run)[:length]] = 0
        return picture
