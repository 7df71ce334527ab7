"""The convolutions that the default networks read an image with, or each frame of a video."""

from __future__ import annotations

from itertools import pairwise

from pyrnn import nn
from pyrnn.nn.shaping import reshape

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
