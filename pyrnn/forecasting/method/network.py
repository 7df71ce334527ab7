"""The ensemble of networks that corrects the regression, and its loss."""

from collections.abc import Iterator

import numpy as np

from pyrnn import nn
from pyrnn.forecasting.horizon import SeriesPredictor
from pyrnn.forecasting.method.head import WEIGHT_COLUMNS, Corrections
from pyrnn.heads import Loss, Targets, custom_loss
from pyrnn.inputs import UNNAMED
from pyrnn.models.networks.encoder import read_to_end, recurrent_layers
from pyrnn.native import Array
from pyrnn.nn.losses import with_gradients
from pyrnn.nn.shaping import reshape, split
from pyrnn.nn.trace import operation
from pyrnn.options import Options
from pyrnn.predictor import Network, Tensors

SEGMENTS = 6  # that the recurrent layers read a window in; few long ones train faster than single steps, and no worse
WIDENING = 6  # the dense layers' width over `hidden_size`; they cost far less for each unit
BLOCKS = 2
NOTES = 4  # numbers that pass from the window's summary to each step ahead
REACHES = 1, 1 / 2, 1, 3 / 4  # of the window, that the members' dense layers see, so that their errors differ


class Member(nn.Module):
    """Recurrent layers read the window in segments, and dense layers read their state beside the latest values."""

    def __init__(self, options: Options, head: Corrections, reach: float) -> None:
        (context, ahead), width, outputs = head.input_sizes, WIDENING * options.hidden_size, 1 + len(head.quantiles)
        self.lags, self.shape = max(1, round(reach * head.window)), (head.steps, NOTES if ahead else outputs)
        # Quantiles would learn dropout's noise as uncertainty, and come out too wide.
        self.dropout = 0.0 if head.quantiles else options.dropout

        def dense(inputs: int, outputs: int) -> nn.Dense:
            return nn.Dense(inputs, outputs, precision=options.precision)

        self.layers = recurrent_layers(options, _segment_length(head.window), bool(options.bidirectional))
        self.entry = dense(self.layers.output_size + self.lags + context, width)
        self.blocks = [dense(width, width) for _ in range(BLOCKS)]
        self.notes = dense(width, head.steps * NOTES) if ahead else None
        narrow = 2 * options.hidden_size
        self.decoder = [dense(NOTES + ahead, narrow), dense(narrow, narrow)] if ahead else []
        self.head = dense(narrow, outputs) if ahead else dense(width, head.size)

    def forward(self, segments: nn.Tensor, changes: nn.Tensor, context: nn.Tensor, ahead: nn.Tensor) -> nn.Tensor:
        _, last = read_to_end(self.layers, segments)
        x = nn.concat([last, changes[..., -self.lags :], context])
        x = nn.relu(self.entry(x))
        for block in self.blocks:
            x = x + nn.relu(block(x))
        x = nn.dropout(x, self.dropout)
        if self.notes is not None:
            x = nn.concat([reshape(self.notes(x), self.shape), ahead])
            for layer in self.decoder:
                x = nn.relu(layer(x))
        return nn.flatten(self.head(x))


class Ensemble(Network):
    """Gives each member's outputs, side by side. They learn apart, from the same batches."""

    flow_from = "states"

    def __init__(self, options: Options, head: Corrections) -> None:
        self.window, self.steps, (self.context_size, self.ahead_size) = head.window, head.steps, head.input_sizes
        self.members = [Member(options, head, REACHES[i % len(REACHES)]) for i in range(options.ensemble_size)]
        self.output_size = options.ensemble_size * head.size

    def forward(self, inputs: Tensors) -> nn.Tensor:
        changes, context, ahead = split(inputs[UNNAMED], [self.window, self.context_size, self.steps * self.ahead_size])
        steps = reshape(ahead, (self.steps, self.ahead_size))
        segments = in_segments(changes, _segment_length(self.window))
        return nn.concat([member(segments, changes, context, steps) for member in self.members])


class EnsemblePredictor(SeriesPredictor):
    """Each member has a dense head of its own, so there is none after the network."""

    head: Corrections
    network: Ensemble

    def _head_layer(self) -> nn.Dense:
        return self.network.members[0].head

    def _parts(self) -> Iterator[tuple[str, nn.Module | nn.Parameter]]:
        yield from self.network._parts()

    def start_at_regression(self) -> None:
        for member in self.network.members:
            member.head.assign({"weight": np.zeros(()), "bias": self.starting_bias()})

    def starting_bias(self) -> Array:
        """No correction to the point forecast, and the regression's own quantiles."""
        starts = np.c_[np.zeros(self.head.steps), self.head.quantile_starts]
        return np.asarray(starts.mean(axis=0) if self.network.ahead_size else starts.ravel())

    def example(self) -> Tensors:
        network = self.network
        size = network.window + network.context_size + network.steps * network.ahead_size
        return {UNNAMED: nn.Tensor(np.zeros((2, size), self.dtype))}

    def outputs_for(self, inputs: Tensors) -> nn.Tensor:
        return self.network.forward(inputs)

    def outputs(self, inputs: Array) -> Array:
        """(rows, steps, 1 + quantiles): the mean of the members'."""
        return self._by_member(super().outputs(inputs)).mean(axis=1, dtype=float)

    def head_loss(self, features: nn.Tensor, targets: Targets) -> Loss:
        """The mean over the members and the targets."""
        true, count = targets.values[:, :-WEIGHT_COLUMNS], self.head.count(targets.values[:, :-WEIGHT_COLUMNS])
        members, outputs = len(self.network.members), 1 + len(self.head.quantiles)
        if callable(self.options.loss):
            repeated = np.tile(np.repeat(true, outputs, axis=1), members)
            mean = custom_loss(self.options.loss, self.head, features, Targets(repeated, targets.lengths)).mean
            return Loss(mean, float(mean) * count, count)
        total, slopes = summed_loss(self._by_member(features.values), targets.values, self.head.quantiles)
        scale = 1 / max(count * members, 1)
        gradient = (slopes * scale).reshape(features.values.shape)
        return Loss(with_gradients(total * scale, self.dtype, (features,), (gradient,)), total / members, count)

    def _by_member(self, outputs: Array) -> Array:
        return outputs.reshape(len(outputs), len(self.network.members), self.head.steps, 1 + len(self.head.quantiles))


def summed_loss(outputs: Array, targets: Array, quantiles: list[float]) -> tuple[float, Array]:
    """For outputs of (rows, members, steps, 1 + quantiles), with the gradient."""
    true, (absolute, squared) = (
        targets[:, None, :-WEIGHT_COLUMNS, None],
        targets[:, -WEIGHT_COLUMNS:].T[:, :, None, None, None],
    )
    misses = np.where(true == true, outputs - true, 0)
    point, rest = misses[..., :1], misses[..., 1:]
    slopes = absolute * np.sign(point) + squared * point
    if quantiles:  # the pinball loss
        levels = np.array(quantiles, outputs.dtype)
        slopes = np.concatenate([slopes, (absolute + squared) * ((rest > 0) - levels) * (rest != 0)], axis=-1)
    total = float((slopes * misses).sum(dtype=float))
    slopes[..., :1] += squared * point
    return total, slopes


@operation
def in_segments(rows: nn.Tensor, length: int) -> nn.Tensor:
    """Each row as a sequence of segments, led by zeros if they do not come out even. No gradient passes through."""
    changes = rows.values
    count = -(-changes.shape[1] // length)
    padded = np.zeros((len(changes), count * length), changes.dtype)
    padded[:, -changes.shape[1] :] = changes
    return nn.Tensor(padded.reshape(-1, length), np.full(len(changes), count, np.int64))


def _segment_length(window: int) -> int:
    return -(-window // SEGMENTS)
