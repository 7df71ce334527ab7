"""Makes vanishing and exploding gradients visible."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import WHOLE, Batch, Dataset, places_within, spans
from pyrnn.heads import Targets
from pyrnn.native import Array
from pyrnn.nn.recurrent.on_tensors import Recurrence, by_pass
from pyrnn.plotting import new_figure
from pyrnn.predictor import STEPS_AT_ONCE, Predictor

VANISHED, EXPLODED = 1e-4, 1e2  # relative to the norm at distance 0
MOST_SAMPLES = 512


@dataclass(frozen=True, repr=False)
class GradientFlow:
    """What a model's `gradient_flow` found: the norm of the state's gradient, by distance from a loss at the last step.

    A reverse direction's last step is the first. Each value is the mean over the samples that reach that distance.

    Attributes:
        norms: (layers * directions, steps). For an LSTM, of both states together.
        hidden_norms: The same for the hidden state alone.
        cell_norms: The same for an LSTM's cell state; None for other cells.
        names: Of those arrays' rows.
        typical_length: The median length of the sequences.
        cell: "lstm", "gru" or "rnn".

    Example:
        >>> X, y = np.random.default_rng(0).normal(size=(8, 5, 3)), [0, 1] * 4
        >>> flow = pyrnn.ManyToOne(epochs=1, random_state=0).fit(X, y).gradient_flow(X, y)
        >>> flow.norms.shape, flow.reach, flow.verdict
        ((2, 5), 5, 'healthy')
    """

    norms: Array
    hidden_norms: Array
    cell_norms: Array | None
    names: list[str]
    typical_length: int
    cell: str

    @property
    def relative(self) -> Array:
        """The curve that the verdict reads: all rows together, over their value at distance 0.

        Of a bidirectional stack only the top layer counts, since below it gradients enter from both ends.
        """
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            curve = np.hypot.reduce(self.norms[-2:] if "reverse" in self.names[-1] else self.norms, axis=0)
            return np.asarray(curve / curve[0] if curve[0] else curve)

    @property
    def reach(self) -> int:
        """How many steps back the model can learn from: those before the gradient falls below 1e-4 for good."""
        return int(np.flatnonzero(~(self.relative < VANISHED)).max(initial=-1)) + 1

    @property
    def verdict(self) -> str:
        """One of "exploding" (past 100 times the start), "vanishing" (`reach` below the median length), "healthy"."""
        if not (self.relative <= EXPLODED).all():
            return "exploding"
        return "vanishing" if self.reach < self.typical_length else "healthy"

    @property
    def advice(self) -> str:
        """What to do about the verdict, in words."""
        if self.verdict == "healthy":
            return "The gradient reaches across a typical sequence."
        gated = ["use cell='lstm' or 'gru'"] * (self.cell == "rnn")
        if self.verdict == "exploding":
            return f"Updates will be erratic: {', '.join(['keep clip_norm on', *gated])}, or lower learning_rate."
        tips = ", ".join([*gated, "train longer", "add shortcuts (pooling='max', attention=True)"])
        return f"That is harmless if only recent steps matter. If earlier ones do, {tips}, or shorten the sequences."

    def __repr__(self) -> str:
        return (
            f"Gradient flow: {self.verdict}. The model can learn from {self.reach} steps back; "
            f"a typical sequence has {self.typical_length}. {self.advice}"
        )

    def plot(self) -> Any:
        """Draws each row of `norms` on a log scale, and returns the matplotlib figure.

        Example:
            >>> X, y = np.random.default_rng(0).normal(size=(8, 5, 3)), [0, 1] * 4
            >>> pyrnn.ManyToOne(epochs=1).fit(X, y).gradient_flow(X, y).plot().savefig("flow.png")
        """
        figure, (panel,) = new_figure(1)
        for name, norms in zip(self.names, self.norms, strict=True):
            panel.plot(np.where((norms > 0) & np.isfinite(norms), norms, np.nan), label=name)
        if self.verdict == "vanishing":
            panel.axvline(self.reach, color="grey", linestyle=":", label=f"reach: {self.reach} steps")
        panel.set(
            yscale="log",
            title=f"gradient flow: {self.verdict}",
            xlabel="steps back from the loss",
            ylabel="norm of delta",
        )
        panel.legend()
        return figure


def measure_flow(predictor: Predictor, data: Dataset) -> GradientFlow:
    if predictor.options.cell in ("mingru", "mamba") and not predictor.options.network:
        raise ValueError(
            f"gradient_flow follows an LSTM, GRU or RNN, not the residual blocks of {predictor.options.cell!r}"
        )
    usable = np.flatnonzero((data.inputs.lengths > 0) & (data.targets.lengths > 0))
    measured = []
    for batch in _up_to_last_targets(predictor, data, usable[:: 1 + len(usable) // (MOST_SAMPLES + 1)]):
        recurrence, d_summary = _probe(predictor, data, batch)
        measured.append((*_step_norms(recurrence, d_summary), recurrence.lengths))
    if not measured:
        raise ValueError("gradient_flow needs a sequence that is not empty and has a target")
    norms, distances, lengths = (np.concatenate(parts, axis=-1) for parts in zip(*measured, strict=True))

    def by_distance(step_norms: Array) -> Array:
        return np.array([np.bincount(d, n) / np.bincount(d) for d, n in zip(distances, step_norms, strict=True)])

    layer = recurrence.layer
    names = [f"layer {i}{way}" for i in range(layer.num_layers) for way in ("", ", reverse")[: layer.directions]]
    cell_norms = by_distance(norms[1]) if layer.cell == "lstm" else None
    both = by_distance(np.hypot.reduce(norms, axis=0))
    return GradientFlow(both, by_distance(norms[0]), cell_norms, names, int(np.median(lengths)), layer.cell)


def flow_of_filters(poles: Array, lengths: Array) -> GradientFlow:
    """A linear filter's is known: each step back multiplies an oscillator's delta by its pole, whatever the data."""
    if not lengths.any():
        raise ValueError("gradient_flow needs a sequence that is not empty and has a target")
    distances, halves = np.arange(lengths.max()), np.hsplit(np.abs(poles).astype(float), 2)
    norms = np.sqrt([sum(radius ** (2 * distances) for radius in half.flat) / half.size for half in halves])
    return GradientFlow(norms, norms, None, ["filters", "filters, reverse"], int(np.median(lengths)), "reservoir")


def _up_to_last_targets(predictor: Predictor, data: Dataset, rows: Array) -> Iterator[Batch]:
    """Batches in which a tagged sequence ends at its last step that has a target."""
    stops = np.full(len(rows), WHOLE)
    for i in range(len(rows) if predictor.network.per_step else 0):
        targets = data.targets.take(Batch(rows[i : i + 1]))[0]
        real = np.asarray(targets >= 0 if targets.ndim == 1 else ~np.isnan(targets).all(axis=1))
        stops[i] = WHOLE if real[-1] else np.flatnonzero(real).max(initial=-1) + 1
    for stop in np.unique(stops[stops > 0]).tolist():
        group = rows[stops == stop]
        for span in spans(np.maximum(data.inputs.lengths, data.targets.lengths)[group], STEPS_AT_ONCE):
            yield Batch(group[span], 0, stop)


def _probe(predictor: Predictor, data: Dataset, batch: Batch) -> tuple[Recurrence, Array]:
    """A pass of the layers that are followed, and the gradient of the summed loss at their top layer's last states."""
    network, targets = predictor.network, Targets(*data.targets.take(batch), has_end=batch.stop == WHOLE)
    with nn.Tape(dropout=False) as tape:
        features = network.taught(data.inputs.tensors(batch), targets)
        passes = [(node, outputs) for node, _, outputs in tape.nodes if isinstance(node, Recurrence)]
        passes = [found for found in passes if network.flow_layer is None or found[0].layer is network.flow_layer()]
        if not passes:
            raise ValueError("gradient_flow follows a recurrent layer, and this network trains none")
        recurrence, (y, h, _) = passes[-1]
        size = recurrence.layer.output_size
        if network.flow_from == "head":
            features = h[..., -size:]
            last = targets.values[np.cumsum(targets.lengths) - 1]
            targets = Targets(last, np.ones_like(targets.lengths), has_start=False, has_end=False)
        loss = predictor.head_loss(features, targets)
    found = tape.backward({loss.mean: np.full((1, 1), max(loss.targets, 1), predictor.dtype)}, keep=(y, h))
    gradient = np.asarray(found[h])[:, -size:] if h in found else np.zeros((len(h), size))
    if network.flow_from == "outputs" and y in found:
        gradient = gradient + nn.pool(y.like(np.asarray(found[y])), "sum").values
    return recurrence, gradient


def _step_norms(recurrence: Recurrence, d_summary: Array) -> tuple[Array, Array]:
    """Each step's norm as (states, passes, steps), and its distance from the loss as (passes, steps)."""
    lengths, layer = recurrence.lengths, recurrence.layer
    dh = np.pad(d_summary, ((0, 0), ((layer.num_layers - 1) * layer.output_size, 0)))
    deltas = recurrence.tape.deltas(by_pass(dh, layer.num_layers * layer.directions))
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.array([np.linalg.norm(delta, axis=-1) for delta in deltas if delta is not None])
    position = places_within(lengths)
    distances = [np.repeat(lengths, lengths) - 1 - position, position][: layer.directions]
    return norms, np.array(distances * layer.num_layers)
