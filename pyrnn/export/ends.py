"""The two ends of a model's program: from a raw row to the network's inputs, and from the logits to the answer."""

from enum import IntEnum
from typing import Any

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Batch
from pyrnn.data.scaling import Scaled, Scaler
from pyrnn.data.values import Values
from pyrnn.export.lowering import Lowering
from pyrnn.export.program import Slot, scratch
from pyrnn.heads import Flags, Head, Numbers, Words
from pyrnn.inputs import SEQUENCES, Encoded, Inputs
from pyrnn.inputs.codecs import vectors_of
from pyrnn.native import Array, core
from pyrnn.nn.tensors import Ids
from pyrnn.predictor import Tensors


class Reading(IntEnum):
    """As in csrc/program/instructions.hpp."""

    SCALED, FILLED, CLOSE_UP, MISSING, CATEGORY = range(5)


class RawRow:
    """One step of all the inputs, side by side: numbers as they come, and for a token its rows of the embedding.

    An input that comes once for each sample is in every step.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.width = inputs, 0
        self.columns: dict[str, range] = {}
        for name, codec in inputs.codecs.items():
            self._append(name, codec.width if isinstance(codec, Scaler) else codec.most_rows)
            if getattr(codec, "pretrained", None):
                self._append(vectors_of(name), 1)

    def lower(self, lowering: Lowering, example: Tensors) -> None:
        for name, tensor in example.items():
            columns, stride = self.columns[name], int(tensor.lengths is not None)
            if isinstance(tensor, Ids):
                lowering.ids[tensor] = columns, stride
                continue
            y, start = scratch(tensor.width, stride), 0
            for how, features, means, scales in _readings(self.inputs.codecs[name]):
                sources = np.column_stack(np.broadcast_arrays(columns.start + features, means, scales)).astype(float)
                lowering.add("read", y.part(start, len(sources)), how, sources)
                start += len(sources)
            lowering.slots[tensor] = y

    def of(self, encoded: Encoded, steps: int) -> Array:
        """(samples, steps, width), for sequences of that one length. Bad values raise."""
        everything = Batch(np.arange(len(encoded.lengths)))
        raw = np.full((len(encoded.lengths), steps, self.width), -1.0)

        def put(name: str, rows: Array) -> None:
            first, width = self.columns[name].start, rows.shape[1]
            raw[:, :, first : first + width] = rows.reshape(len(raw), -1, width)

        for name, column in encoded.columns.items():
            if isinstance(column, Scaled):
                put(name, column.raw(everything))
                continue
            put(name, column.features[column.ids])
            if column.vectors is not None:
                put(vectors_of(name), column.vectors[column.ids])
        return raw

    def made_up(self, steps: int, dtype: np.dtype[Any]) -> tuple[Array, Tensors]:
        """A plausible sample that owes nothing to anyone's data: as raw float32 rows, and as the network takes it."""
        rng, raw = np.random.default_rng(0), np.full((steps, self.width), -1, np.float32)
        tensors: Tensors = {}
        for name, codec in self.inputs.codecs.items():
            lengths = np.array([steps], np.int64) if self.inputs.kinds[name] in SEQUENCES else None
            count, own = 1 if lengths is None else steps, raw[:, self.columns[name].start : self.columns[name].stop]
            if isinstance(codec, Scaler):
                own[:] = rng.normal(codec.mean, codec.scale, (count, codec.width))
                own[:, [feature for feature, _ in codec.categories]] = 0
                values = Values(
                    [own[:count]], np.array([count]), tuple(codec.shape), name, categories=dict(codec.categories)
                )
                tensors[name] = nn.Tensor(codec.column(values, dtype).take(Batch(np.arange(1)))[0], lengths)
                continue
            own[:, 0] = rng.integers(codec.size, size=count)
            places = np.arange(count, dtype=np.int32)
            tensors[name] = Ids(places, lengths, bags=own.astype(np.int32))
            if codec.pretrained:
                tensors[vectors_of(name)] = Ids(places, lengths, bags=np.full((count, 1), -1, np.int32))
        return raw, tensors

    def _append(self, name: str, width: int) -> None:
        self.columns[name] = range(self.width, self.width + width)
        self.width += width


def _readings(scaler: Scaler) -> list[tuple[Reading, Array, Any, Any]]:
    """As `Scaled.take` lays them out: each kind with its features, their means and their scales."""
    features = scaler.pixel_order.ravel() if scaler.is_image else np.arange(scaler.width)
    how = Reading.FILLED if scaler.indicates else Reading.SCALED
    readings: list[tuple[Reading, Array, Any, Any]] = [
        (how, features, np.array(scaler.mean)[features], scaler.factors[features])
    ]
    if scaler.closeups:
        close, means, scales = np.array(scaler.closeups).T
        readings.append((Reading.CLOSE_UP, close, means, scales))
    if scaler.indicates:
        readings.append((Reading.MISSING, features, 0, 1))
    return readings + [(Reading.CATEGORY, np.array([i]), np.arange(len(known)), 1) for i, known in scaler.categories]


def output_labels(head: Any) -> list[Any] | None:
    """What each output stands for. None is a transcript's blank, or first the unknown token and then the end."""
    if isinstance(head, Numbers):
        return None if head.quantiles else head.columns
    labels = head.vocabulary.tokens if isinstance(head, Words) else head.labels
    return [None] * (head.size - len(labels)) + list(labels)


def lower_answer(lowering: Lowering, head: Head, logits: Slot) -> tuple[Slot, Array, Array]:
    """The probabilities or the scaled numbers; and the factors and offsets that bring them to the caller's units."""
    if not isinstance(head, Numbers):
        is_flags = isinstance(head, Flags)
        result = (
            lowering.mapped("apply", logits, core.Function.sigmoid)
            if is_flags
            else lowering.mapped("softmax", logits, 1)
        )
        return result, np.ones(result.width), np.zeros(result.width)
    width, each = head.scaler.width, len(head.quantiles) or 1
    if head.quantiles:  # as `Numbers.restore` gives them
        ordered = lowering.mapped(
            "sort", lowering.take(logits, np.arange(width, head.size).reshape(each, width).T), width
        )
        logits = lowering.take(ordered, np.arange(ordered.width).reshape(width, each)[:, head.ranks])
    return logits, np.repeat(head.scaler.scale, each), np.repeat(head.scaler.mean, each)
