"""A bank of fixed recurrent filters, which sums up a series without being trained."""

import numpy as np

from pyrnn.native import FLOAT_TYPES, Array, kernels_for, split
from pyrnn.nn import carry
from pyrnn.nn.errors import LookAheadError
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.tensors import Tensor, features, steps_of
from pyrnn.nn.trace import operation

MODES, THRESHOLDS = 3, 4  # of each filter
# The rows of `FilterBank.table`, as FilterRows in csrc/kernels/table.hpp has them.
POLE_REAL, POLE_IMAGINARY, GAIN_REAL, GAIN_IMAGINARY = (slice(i * MODES, (i + 1) * MODES) for i in range(4))
DIRECT, LEVEL = 4 * MODES, 4 * MODES + 1
THRESHOLD = slice(LEVEL + 1, LEVEL + 1 + THRESHOLDS)
MIX = slice(THRESHOLD.stop, None)

SLOWEST = 0.2  # of a series' length: the longest time scale, at which an oscillator rings through most of it
LEVEL_SHARE = 0.25  # of the filters follow the level itself; the others respond only to its changes
RAMP = 0.25  # of a response's deviation: how far above a threshold a step must be to count in full
GROUP = 16  # filters that take their thresholds from the same series


class FilterBank(Module):
    """Each filter sums three damped oscillators, driven by a mix of the channels. Half of them read backwards.

    A filter's features are the share of the steps at which it is above each of its thresholds, and how long before the
    end those steps came. They are a row for each sequence. No gradient passes through them.
    """

    def __init__(self, channels: int, filters: int, precision: str = "float32") -> None:
        self.channels, self.filters, self.outputs = channels, filters, 2 * THRESHOLDS * filters
        self.table = Parameter(initializer_for(None, FLOAT_TYPES[precision]).zeros((MIX.start + channels, filters)))
        self.freeze()

    @operation
    def forward(self, x: Tensor) -> Tensor:
        if carry.active.get() is not None:
            raise LookAheadError.of("a reservoir", "fit with bidirectional=False and cell='lstm'")
        x = features(x, "FilterBank", self.channels, self.table.dtype)
        return Tensor(kernels_for(x.dtype).filter_bank(x.values, steps_of(x, "FilterBank"), self.table.data))

    @property
    def poles(self) -> Array:
        """(modes, filters): what each oscillator's state is multiplied by at each step."""
        return np.asarray(self.table.data[POLE_REAL] + 1j * self.table.data[POLE_IMAGINARY])

    def draw(self, examples: Tensor, rng: np.random.Generator) -> None:
        """Draws filters that suit these sequences' lengths, and thresholds that their responses cross."""
        series = [steps for steps in split(examples.values, steps_of(examples, "FilterBank")) if len(steps)]
        length = float(np.median([len(steps) for steps in series]))
        table = _random_filters(self.channels, self.filters, length, rng).astype(self.table.dtype)
        deviations, kernels = np.zeros(self.filters), kernels_for(table.dtype)
        for first in range(0, self.filters, GROUP):
            group, direction = slice(first, first + GROUP), 1 if first < self.filters // 2 else -1
            steps = np.ascontiguousarray(series[rng.integers(len(series))][::direction])
            responses = np.sort(kernels.filter_responses(steps, table[:, group]), axis=0)
            shares = (np.arange(THRESHOLDS)[:, None] + rng.random((THRESHOLDS, GROUP))) / THRESHOLDS
            table[THRESHOLD, group] = np.take_along_axis(responses, (shares * len(steps)).astype(int), axis=0)
            deviations[group] = responses.std(axis=0)
        # The core's ramp is 1 high. A flat series has no deviation, and must not make it as steep as a step.
        table[GAIN_REAL.start : THRESHOLD.stop] /= RAMP * np.maximum(deviations, 0.01 * deviations.mean() + 1e-4)
        table[THRESHOLD] -= 0.5
        self.assign({"table": table})


def _random_filters(channels: int, count: int, length: float, rng: np.random.Generator) -> Array:
    shape = MODES, count
    scales = max(SLOWEST * length, 1.5) ** rng.random(count)  # in steps, like a convolution's dilation
    frequencies = rng.uniform(0, np.pi, shape) / scales * rng.choice([0.5, 1], count)
    radii = np.exp(-1 / (scales * rng.uniform(1, 4, shape)))
    poles = radii * np.exp(1j * frequencies)
    gains = (rng.normal(size=shape) + 1j * rng.normal(size=shape)) * (1 - radii)
    # The response to the differences between steps is that of other gains to the steps themselves.
    gains = np.where(rng.random(count) < 0.5, gains * (1 - 1 / poles), gains)
    to_a_constant, follows_level = (gains / (1 - poles)).real.sum(axis=0), rng.random(count) < LEVEL_SHARE

    table = np.zeros((MIX.start + channels, count))
    table[POLE_REAL], table[POLE_IMAGINARY] = poles.real, poles.imag
    table[GAIN_REAL], table[GAIN_IMAGINARY] = gains.real, gains.imag
    table[DIRECT], table[LEVEL] = -to_a_constant * ~follows_level, to_a_constant * follows_level
    used = ((channels + 1) ** rng.random(count)).astype(int)  # mostly few, so that noisy channels spoil few filters
    ranks = rng.random((channels, count)).argsort(axis=0)
    table[MIX] = rng.normal(size=ranks.shape) * (ranks < used)
    table[MIX] /= np.linalg.norm(table[MIX], axis=0)
    return table
