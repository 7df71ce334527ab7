"""Tells images from other tables of numbers."""

import numpy as np

from pyrnn.data.shards import Shards
from pyrnn.data.values import Summary, Values
from pyrnn.native import Array

SMALLEST_SIDE, MOST_CHANNELS = 8, 4
LEAST_LIKENESS = 0.1  # the correlation of neighbouring pixels; without any, a convolution has nothing to find
SAMPLED_NUMBERS = 1 << 20


def image_shape(shape: list[int] | tuple[int, ...]) -> tuple[int, int, int] | None:
    """(height, width, channels), if a row of this shape could be an image. Its channels may come first or last."""
    if len(shape) not in (2, 3):
        return None
    height, width, channels = (*shape[1:], shape[0]) if has_channels_first(shape) else (*shape, 1)[:3]
    return (height, width, channels) if min(height, width) >= SMALLEST_SIDE and channels <= MOST_CHANNELS else None


def has_channels_first(shape: list[int] | tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] <= MOST_CHANNELS < shape[2]


def pixel_order(shape: list[int] | tuple[int, ...]) -> Array:
    """(height, width, channels): the place of each number in a flat row."""
    places = np.arange(np.prod(shape)).reshape(shape)
    return np.moveaxis(places, 0, -1) if has_channels_first(shape) else np.atleast_3d(places)


def holds_images(values: Values, summary: Summary, shards: Shards) -> bool:
    """Whether each channel is in one unit everywhere, and neighbouring pixels are alike."""
    if image_shape(values.shape) is None:
        return False
    order = pixel_order(values.shape)
    spans = summary.high[order].max(axis=(0, 1)) - summary.low[order].min(axis=(0, 1))
    # A few wild pixels, or a column in another unit, would leave the rest with a sliver of the common range.
    shares_a_unit = np.quantile((summary.high - summary.low)[order], 0.75, axis=(0, 1)) >= 0.1 * spans
    pixels = (values.sample(max(16, SAMPLED_NUMBERS // values.width)) - summary.mean)[:, order]
    products = [(pixels[:, 1:] * pixels[:, :-1]).sum(), (pixels[:, :, 1:] * pixels[:, :, :-1]).sum(), (pixels**2).sum()]
    down, across, itself = shards.total("the pixels", np.array(products))
    return bool(shares_a_unit.all() and min(down, across) > LEAST_LIKENESS * itself)


def channel_scales(shape: tuple[int, ...], summary: Summary) -> tuple[Array, Array]:
    """Each number's mean and deviation over its whole channel, so that a shape looks the same wherever it lies."""
    order, (mean, deviation) = pixel_order(shape), np.empty((2, len(summary.mean)))
    means, variances = summary.mean[order], (summary.squares / summary.count)[order]
    mean[order] = means.mean(axis=(0, 1))
    deviation[order] = np.sqrt(variances.mean(axis=(0, 1)) + means.var(axis=(0, 1)))
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1))
