"""Runs a transcriber's network on recordings of any length, a bounded piece at a time."""

from collections.abc import Iterator

import numpy as np

from pyrnn import nn
from pyrnn.data.batches import Batch, spans
from pyrnn.heads import Loss, Targets
from pyrnn.inputs import Encoded
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.tape import untaped
from pyrnn.predictor import Predictor, Tensors
from pyrnn.transcription.frames import Frames, normalized
from pyrnn.transcription.head import Transcripts
from pyrnn.transcription.networks import FrameReader, UsersFrameReader

# In steps. A longer sample is read in pieces, each with a margin on both sides if the network looks ahead.
LONGEST_WHOLE, PIECE, MARGIN = 2048, 512, 64


class FramePredictor(Predictor):
    head: Transcripts
    network: FrameReader | UsersFrameReader

    def frames(self, inputs: Encoded, fewest: Array | None = None) -> Frames:
        is_picture = self.head.is_picture
        return Frames(
            inputs.columns,
            inputs.kinds,
            stride=self.network.stride,
            frames_per_token=self.head.frames_per_token,
            bands=self.inputs.leading.shape[0] if is_picture else None,
            normalizes=self._normalizes,
            augments=self.options.augment,
            fewest=fewest,
        )

    def outputs_for(self, inputs: Tensors) -> nn.Tensor:
        name, frames = next(iter(inputs.items()))
        return super().outputs_for(inputs | {name: normalized(frames)} if self._normalizes else inputs)

    @property
    def _normalizes(self) -> bool:
        return self.head.is_picture and self.network.looks_ahead  # a stream cannot wait for its last frame

    def head_loss(self, features: nn.Tensor, targets: Targets) -> Loss:
        if callable(self.options.loss):
            return self.head.users_loss(self.options.loss, self.dense(features), targets)
        return self.head.loss(self.dense, features, targets)

    def batches(self, lengths: Array, rows: Array | None = None) -> Iterator[Batch]:
        """Whole samples, since a transcript cannot be cut where its frames are."""
        for span in spans(lengths if rows is None else lengths[rows], self.steps_at_once()):
            yield Batch(span if rows is None else rows[span])

    def groups(self, lengths: Array, most: int = 4096) -> Iterator[Array]:
        """Consecutive samples to read together. A long one is alone."""
        for rows in spans(lengths, self.steps_at_once(), most):
            long = np.flatnonzero(self.is_long(lengths[rows]))
            yield from (group for group in np.split(rows, np.union1d(long, long + 1)) if len(group))

    def is_long(self, lengths: Array) -> Array:
        return np.asarray(lengths > LONGEST_WHOLE * self.network.stride)

    def pieces(self, frames: Frames, group: Array) -> Iterator[nn.Tensor]:
        """What the head reads of a group: all at once, or a long sample's consecutive pieces."""
        if not self.is_long(frames.lengths[group]).any():
            yield self._features(frames, Batch(group))
            return
        stride, carry = self.network.stride, Carry(self.network)
        for start in range(0, int(frames.lengths[group[0]]), PIECE * stride):
            if not self.network.looks_ahead:
                yield self.continued(frames, Batch(group, start, start + PIECE * stride), carry)
                continue
            before = min(MARGIN, start // stride)
            window = Batch(group, start - before * stride, start + (PIECE + MARGIN) * stride)
            kept = self._features(frames, window).values[before : before + PIECE]
            yield nn.Tensor(kept, np.array([len(kept)], np.int64))

    def logits(self, frames: Frames, group: Array) -> Iterator[nn.Tensor]:
        """The head's outputs for those pieces."""
        return (nn.Tensor(self.read_out(piece.values), piece.lengths) for piece in self.pieces(frames, group))

    def continued(self, frames: Frames, batch: Batch, carry: Carry) -> nn.Tensor:
        with carry:
            return self._features(frames, batch)

    def _features(self, frames: Frames, batch: Batch) -> nn.Tensor:
        with untaped():
            return self.network.forward(frames.tensors(batch))


def whole(pieces: Iterator[nn.Tensor]) -> nn.Tensor:
    """A group's pieces, joined."""
    values, lengths = zip(*((piece.values, piece.lengths) for piece in pieces), strict=True)
    return nn.Tensor(np.concatenate(values), np.sum(lengths, axis=0))
