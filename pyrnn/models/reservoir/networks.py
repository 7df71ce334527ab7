"""Networks with fixed, random weights, of which only the head is fitted."""

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import places_within
from pyrnn.data.scaling import Scaler
from pyrnn.inputs import Inputs
from pyrnn.models.networks.encoder import joined
from pyrnn.models.networks.readers import Summarizer
from pyrnn.native import FLOAT_TYPES, Array
from pyrnn.nn.filter_bank import FilterBank
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.tensors import steps_of
from pyrnn.nn.trace import operation
from pyrnn.options import Options
from pyrnn.predictor import Network, Tensors

FILTERS, TREND_UNITS = 1024, 512  # half as many filters lose about half a point on small sets
TREND_INPUTS = 2, 3, 4  # of a unit: few, so that noisy channels spoil few units
TREND_GAIN = 2.0  # the deviation of what a unit reads, at which tanh bends well within the data
AGE_WEIGHT = 0.6  # when the steps above a threshold came is a noisier feature than how many there were
LEAST_DEVIATION = 0.01  # so that a feature that hardly varied in training is not blown up
FEATURE_SIZE = 0.005  # small, so that a step of `partial_fit` moves the outputs about as far as a trained network's
SHARPNESS = np.geomspace(0.05, 50, 40)  # the factors from a ridge's scores to logits that are tried
REMEMBERED = 16  # directions of the training data's features; twice as many kept old classes no better


@operation
def slopes(x: nn.Tensor) -> nn.Tensor:
    """Each channel's covariance with time, which runs from -1 to 1 over a sequence."""
    lengths = steps_of(x, "slopes")
    times = (2 * places_within(lengths) + 1) / np.repeat(lengths, lengths) - 1
    return nn.pool(x * x.like(times[:, None].astype(x.dtype), (1,)), "mean")


class Trends(nn.Dense):
    """Random tanh units over each channel's mean and slope. They see slow drifts that noise hides from the filters."""

    def __init__(self, channels: int, precision: str) -> None:
        super().__init__(2 * channels, TREND_UNITS, tanh=True, precision=precision)

    def draw(self, summaries: Array, rng: np.random.Generator) -> None:
        deviations, shape = summaries.std(axis=0), self.weight.shape
        ranks = (rng.random(shape) + (deviations < 1e-6)).argsort(axis=1).argsort(axis=1)  # constant ones come last
        weight = rng.normal(size=shape) * (ranks < rng.choice(TREND_INPUTS, (self.outputs, 1)))
        weight *= TREND_GAIN / np.linalg.norm(weight, axis=1, keepdims=True) / (deviations + LEAST_DEVIATION)
        self.assign({"weight": weight, "bias": rng.normal(size=self.outputs) - weight @ summaries.mean(axis=0)})

    def _set_precision(self, precision: str) -> None:
        self.precision = FLOAT_TYPES[precision].name  # a ridge head reads small differences between these units


class Reservoir(Network):
    """The features of a filter bank and of the trends, each brought to one size. A vector is a constant channel."""

    narrows_head = False

    def __init__(self, options: Options, inputs: Inputs) -> None:
        if not self.can_read(inputs):
            raise ValueError(
                "cell='reservoir' reads sequences of numbers, of one length in each sample, and vectors; but X holds "
                f"{', '.join(inputs.kinds.values())}; use cell='auto' or 'lstm'"
            )
        channels = sum(inputs.sizes().values())
        self.bank, self.trends = FilterBank(channels, FILTERS, options.precision), Trends(channels, options.precision)
        self.output_size = self.bank.outputs + self.trends.outputs
        zeros = initializer_for(None, FLOAT_TYPES[options.precision]).zeros
        self.centre, self.scale = (nn.Parameter(zeros((self.output_size,))) for _ in range(2))
        self.freeze()

    @staticmethod
    def can_read(inputs: Inputs) -> bool:
        return len(inputs.groups) == 1 and all(isinstance(codec, Scaler) for codec in inputs.codecs.values())

    @staticmethod
    def series(inputs: Tensors) -> nn.Tensor:
        return joined(list(inputs.values()))

    def forward(self, inputs: Tensors) -> nn.Tensor:
        return (self._unscaled(self.series(inputs)) - self.centre) * self.scale

    def steps_at_once(self, usual: int) -> int:
        return min(usual, 4096)  # short series would make a batch of features that overflows the cache

    def draw(self, series: nn.Tensor, rng: np.random.Generator) -> None:
        """Draws the weights to suit some series."""
        self.bank.draw(series, rng)
        self.trends.draw(_summaries(series).values, rng)
        self.assign({"centre": np.zeros(1), "scale": np.ones(1)})

    def standardize(self, features: Array) -> None:
        """Sets the scaling from the features that some series had since `draw`, and applies it to them."""
        features -= (centre := features.mean(axis=0))
        scale = FEATURE_SIZE / (np.sqrt(np.einsum("ij,ij->j", features, features) / len(features)) + LEAST_DEVIATION)
        scale[self.bank.outputs // 2 : self.bank.outputs] *= AGE_WEIGHT
        features *= scale
        self.assign({"centre": centre, "scale": scale})

    def _unscaled(self, series: nn.Tensor) -> nn.Tensor:
        return nn.concat([self.bank(series), self.trends(_summaries(series))])


class LoneReservoir(Reservoir):
    """It keeps what its head needs to go on learning; see `ReadoutUpdate`."""

    def __init__(self, options: Options, inputs: Inputs) -> None:
        super().__init__(options, inputs)
        zeros = initializer_for(None, FLOAT_TYPES[options.precision]).zeros
        self.memory = nn.Parameter(zeros((REMEMBERED, self.output_size + 1)))
        self.losses = nn.Parameter(zeros(SHARPNESS.shape))  # at each sharpness, of samples that it had not seen
        self.freeze()


class SummarizerAndReservoir(Summarizer):
    """The head reads the trained layers' features, and then the reservoir's."""

    narrows_head = False

    def __init__(self, options: Options, inputs: Inputs) -> None:
        super().__init__(options, inputs)
        self.reservoir = Reservoir(options, inputs)
        self.output_size += self.reservoir.output_size
        self.flow_from = "outputs"

    def forward(self, inputs: Tensors) -> nn.Tensor:
        return nn.concat([super().forward(inputs), self.reservoir(inputs)])


def _summaries(series: nn.Tensor) -> nn.Tensor:
    return nn.concat([nn.pool(series, "mean"), slopes(series)])
