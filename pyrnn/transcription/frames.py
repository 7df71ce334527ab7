"""How frames reach the network: scaled, and in training changed at random."""

from dataclasses import dataclass, replace

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Batch
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.values import Values
from pyrnn.export.array_operations import reduce_runs
from pyrnn.export.arrays import Traced
from pyrnn.inputs import Encoded
from pyrnn.native import Array
from pyrnn.nn.tensors import Tensor
from pyrnn.transcription._frames import levels, redrawn

FEWEST_BANDS = 8  # of a picture; fewer are more likely a pen's or a sensor's channels
# Half the mean squared difference of neighbouring bands, over a band's variance. Unrelated features give 1 or more,
# log-mel spectrograms 0.05, print 0.2, and handwriting of 8 pixels 0.3.
MOST_ROUGHNESS = 0.5
LEAST_DEVIATION = 0.25  # of the training set's; a sample that varies less is silence or bare paper, and must stay so

# How far augmenting goes: about as far as voices and typefaces differ, and never far enough to change a token.
STRETCH = 0.25  # of the duration
SHIFT, ZOOM = 0.03, 0.06  # of a picture's height
GAIN, OFFSET = 0.3, 0.8  # in deviations; a pause or a louder speaker moves a sample's own level that far
SLANT = 0.7  # in steps, from a picture's bottom to its top
BOLD = 0.8  # in frames, by which a stroke grows or shrinks
FINE_BANDS = 32  # a coarser picture has less to spare, and gets a share of that offset, slant and boldness
BAND_MASK = 0.3  # the most of a picture's height that is hidden, in half of the samples
TIME_MASK = 0.2  # the largest share of a sample's frames that is hidden
MASK_RUN = 0.1  # of a token's duration, for each of those runs; longer ones would hide a letter's whole stroke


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


def normalized(frames: Tensor) -> Tensor:
    """What `Frames` does to a sample outside training, in operations that an export can follow."""

    def mean(x: Tensor) -> Tensor:
        return reduce_runs(nn.pool(x, "mean"), "sum", x.width) / x.width

    centred = frames - mean(frames)
    variance = Traced(mean(centred * centred), (1,))
    return centred / np.maximum(variance**0.5, LEAST_DEVIATION).tensor


class Changes:
    """What to do to each sample of a batch. At first, that is only to stretch it to its new length."""

    def __init__(self, lengths: Array, width: int) -> None:
        samples = len(lengths)
        self.lengths = lengths
        self.gains, self.offsets = np.ones(samples), np.zeros(samples)
        self.features = np.tile(np.arange(width), (samples, 1))  # the one that each is read from, or -1 for a zero
        self.delays = np.zeros((samples, width), np.int64)  # how many frames later each feature is read
        self.boldness: Array = np.zeros(samples)  # how far a value moves to a higher next one; if negative, a lower
        self.hidden = np.zeros(lengths.sum(), bool)  # the new frames that are all zeros


@dataclass
class Frames(Encoded):
    """The leading input holds the frames."""

    stride: int
    frames_per_token: float
    bands: int | None  # if they form a picture
    normalizes: bool  # each sample is scaled by its own values, which takes out loudness and contrast
    augments: bool
    fewest: Array | None = None  # the frames that each sample's transcript needs; one with fewer is stretched

    def tensors(self, batch: Batch, rng: np.random.Generator | None = None) -> dict[str, Tensor]:
        tensors = super().tensors(batch, rng)
        name, frames = next(iter(tensors.items()))
        assert frames.lengths is not None
        rng = rng if self.augments else None
        lengths = self._stretched(frames.lengths, rng)
        if self.fewest is not None:
            lengths = np.maximum(lengths, self.fewest[batch.rows])
        if not (self.normalizes or rng) and np.array_equal(lengths, frames.lengths):
            return tensors

        changes = Changes(lengths, frames.width)
        if self.normalizes:
            means, deviations = levels(frames.values, frames.lengths)
            changes.gains = 1 / np.maximum(deviations, LEAST_DEVIATION)
            changes.offsets = -means * changes.gains
        if rng and self.bands:
            self._distort(changes, self.bands, rng)
        return tensors | {name: Tensor(redrawn(frames.values, frames.lengths, changes), lengths)}

    def _distort(self, changes: Changes, bands: int, rng: np.random.Generator) -> None:
        samples, width = changes.features.shape
        detail = min(bands / FINE_BANDS, 1)
        louder, brighter = rng.uniform(-1, 1, (2, samples))
        changes.gains = changes.gains * (1 + GAIN * louder)
        changes.offsets = changes.offsets * (1 + GAIN * louder) + OFFSET * detail * brighter
        changes.features = _warped(samples, bands, width, rng)
        changes.hidden = self._hidden(changes.lengths, rng)
        slants = rng.uniform(-1, 1, (samples, 1)) * SLANT * detail * min(self.stride, self.frames_per_token / 2)
        changes.delays = np.rint(slants * np.linspace(-0.5, 0.5, bands).repeat(width // bands)).astype(np.int64)
        changes.boldness = rng.uniform(-BOLD, BOLD, len(slants)) * detail

    def _stretched(self, lengths: Array, rng: np.random.Generator | None) -> Array:
        if not rng:
            return lengths
        least = 1 - STRETCH * (self.stride > 1)  # at stride 1 a token may be a single frame, which squeezing could drop
        return np.rint(lengths * rng.uniform(least, 1 + STRETCH, len(lengths))).astype(np.int64)

    def _hidden(self, lengths: Array, rng: np.random.Generator) -> Array:
        """Whether each frame is masked."""
        total, run = lengths.sum(), min(round(MASK_RUN * self.frames_per_token), self.stride)
        if not run:
            return np.zeros(total, bool)
        shares = rng.uniform(0, TIME_MASK, len(lengths))
        return np.asarray(rng.random(total // run + 1).repeat(run)[:total] < shares.repeat(lengths))


def _warped(samples: int, bands: int, width: int, rng: np.random.Generator) -> Array:
    """For each sample, the feature that each is read from once its bands are shifted and zoomed; -1 if it is masked."""
    shift, zoom, mask_size, mask_place = rng.uniform(-1, 1, (4, samples, 1))
    band, channel = np.divmod(np.arange(width), width // bands)
    middle, first_masked = (bands - 1) / 2, np.floor(np.abs(mask_place) * bands)
    sources = np.rint((band - middle) * (1 + ZOOM * zoom) + middle + SHIFT * shift * bands).astype(np.int64)
    is_masked = (band >= first_masked) & (band + 1 <= first_masked + mask_size * BAND_MASK * bands)
    return np.where(is_masked, -1, sources.clip(0, bands - 1) * (width // bands) + channel)
