"""The convolutions that the default networks read an image with, or each frame of a video."""

from itertools import pairwise

import numpy as np

from pyrnn import nn
from pyrnn.native import FLOAT_TYPES, Array
from pyrnn.nn import carry
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.shaping import reshape
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import steps_of
from pyrnn.nn.trace import operation

CHANNELS = 16, 32, 64  # after each convolution; any further ones have the last
SMALLEST_POOLED = 6  # pixels along the shorter side; a smaller image would lose where things are


class ImageReader(nn.Module):
    """3x3 convolutions, each followed by pooling until the image is small, and by a ReLU. It gives a vector."""

    def __init__(self, shape: tuple[int, int, int], precision: str) -> None:
        self.shape, (height, width, channels), self.poolings = shape, shape, 0
        while min(height, width) >= SMALLEST_POOLED:
            height, width, self.poolings = height // 2, width // 2, self.poolings + 1
        widths = [CHANNELS[min(i, len(CHANNELS) - 1)] for i in range(max(self.poolings, 2))]
        self.convolutions = [nn.Conv2d(*sizes, 3, precision=precision) for sizes in pairwise([channels, *widths])]
        self.outputs = height * width * widths[-1]

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        x, first_pooled = reshape(x, self.shape), len(self.convolutions) - self.poolings
        for i, convolution in enumerate(self.convolutions):
            x = nn.relu(nn.max_pool2d(convolution(x)) if i >= first_pooled else convolution(x))
        return nn.flatten(x)


class FrameReader(nn.Module):
    """Convolutions over each frame and its change, and then each channel's maximum wherever it lies.

    Things move in a video. Features that keep their place would have to be learned again for each one, and the moves of
    a few thousand digits were then learned, but not their shapes.
    """

    def __init__(self, shape: tuple[int, int, int], precision: str) -> None:
        self.shape, (height, width, channels), self.poolings = shape, shape, 0
        while min(height, width) >= 2 * SMALLEST_POOLED:
            height, width, self.poolings = height // 2, width // 2, self.poolings + 1
        depth = max(self.poolings + 1, 2)
        widths = [CHANNELS[min(i, len(CHANNELS) - 1)] for i in range(depth - 1)] + [CHANNELS[-1]]
        self.convolutions = [nn.Conv2d(*sizes, 3, precision=precision) for sizes in pairwise([2 * channels, *widths])]
        self.outputs = widths[-1]
        # A bias for each place lets a channel look at one part of the screen, where the label needs that.
        self.places = nn.Parameter(
            initializer_for(None, FLOAT_TYPES[precision]).zeros((height * width * self.outputs,))
        )
        self.norm = nn.LayerNorm(self.outputs, precision=precision)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        height, width, channels = self.shape
        x = reshape(with_changes(x, channels), (height, width, 2 * channels))
        for i, convolution in enumerate(self.convolutions[:-1]):
            x = nn.relu(nn.max_pool2d(convolution(x)) if i < self.poolings else convolution(x))
        features: nn.Tensor = self.norm(
            max_over_places(nn.flatten(self.convolutions[-1](x)) + self.places, self.outputs)
        )
        return features


@operation
def with_changes(frames: nn.Tensor, channels: int) -> nn.Tensor:
    """After each pixel's channels come their changes since the frame before. No gradient passes through."""
    lengths, now = steps_of(frames, "with_changes"), frames.values
    has_frames, before = lengths > 0, np.roll(now, 1, axis=0)
    ends = np.cumsum(lengths)[has_frames]
    starts = ends - lengths[has_frames]
    previous = np.zeros((len(lengths), frames.width), now.dtype)
    previous[has_frames] = now[starts]  # a first frame has not changed
    if (carried := carry.active.get()) is not None:
        key = carried.key(None, "frame")
        previous = previous if (kept := carried.recall(key, previous)) is None else kept
        latest = previous.copy()
        latest[has_frames] = now[ends - 1]
        carried.keep(key, latest)
    before[starts] = previous[has_frames]
    pixels = np.concatenate([now.reshape(-1, channels), (now - before).reshape(-1, channels)], axis=1)
    return frames.like(pixels.reshape(len(now), 2 * frames.width), (2 * frames.width,))


@operation
def max_over_places(x: nn.Tensor, channels: int) -> nn.Tensor:
    """From flat rows of (places, channels) to (channels,)."""
    by_place = x.values.reshape(len(x.values), x.width // channels, channels)
    y = x.like(by_place.max(axis=1), (channels,))

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros_like(by_place)
        np.put_along_axis(dx, by_place.argmax(axis=1)[:, None], dy[:, None], axis=1)
        return (dx.reshape(x.values.shape),)

    if tape := recording(x):
        tape.record(backward, (x,), y)
    return y
