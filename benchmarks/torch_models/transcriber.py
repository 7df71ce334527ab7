"""The default network of `pyrnn.Transcriber` for a picture, in tuned PyTorch.

Batches hold samples of similar length, and are padded so that they reach oneDNN. Its convolutions run channels-last.
The recurrent layers are PyTorch's own bidirectional ones, unpacked, which is quickest, though their reverse pass then
starts in the padding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from pyrnn.data.batches import Batch
from pyrnn.native import Array
from pyrnn.training.loop import Training


class Padded(NamedTuple):
    pictures: Tensor  # (samples, 1, frames, bands)
    steps: Tensor
    labels: Tensor  # end to end
    label_lengths: Tensor


class Network(nn.Module):
    def __init__(self, twin: Any) -> None:
        """`twin` is pyrnn's predictor, whose sizes and weights it takes."""
        super().__init__()
        front_end, options = twin.network.front_end, twin.options
        self.convolutions = nn.ModuleList(map(_convolution, front_end.convolutions))
        self.dense, self.norm = (
            nn.Linear(front_end.dense.inputs, front_end.dense.outputs),
            nn.LayerNorm(front_end.dense.outputs),
        )
        self.dropout = nn.Dropout(options.dropout)
        self.layers = {"gru": nn.GRU, "lstm": nn.LSTM}[options.cell](
            self.dense.out_features,
            options.hidden_size,
            options.num_layers,
            dropout=options.dropout,
            bidirectional=True,
        )
        self.head = nn.Linear(twin.dense.inputs, twin.dense.outputs)
        for own, theirs in ((self.dense, front_end.dense), (self.layers, twin.network.layers), (self.head, twin.dense)):
            own.load_state_dict({name: torch.from_numpy(array) for name, array in theirs.state_dict().items()})

    def forward(self, x: Tensor) -> Tensor:
        for convolution in self.convolutions:
            x = convolution(x).relu_()
        x = self.dropout(self.norm(self.dense(x.permute(2, 0, 3, 1).flatten(2))))
        return self.head(self.dropout(torch.cat([self.layers(x)[0], x], dim=2)))


def _convolution(twin: Any) -> nn.Conv2d:
    padding = (twin.kernel.frames - twin.stride.frames + 1) // 2, twin.kernel.bands // 2
    layer = nn.Conv2d(twin.inputs, twin.outputs, twin.kernel, twin.stride, padding)
    weight = torch.tensor(twin.weight.data).view(twin.outputs, *twin.kernel, twin.inputs).permute(0, 3, 1, 2)
    layer.load_state_dict({"weight": weight, "bias": torch.tensor(twin.bias.data)})
    return layer.to(memory_format=torch.channels_last)


class Trainer:
    """Follows a run of pyrnn's that has not started: its first weights, data, augmenting and schedule."""

    def __init__(self, run: Training) -> None:
        self.run, self.network, self.rng, self.updates = run, Network(run.predictor), np.random.default_rng(0), 0
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), betas=(0.9, run.recipe.beta2), weight_decay=run.options.weight_decay, fused=True
        )

    def batches(self) -> list[Padded]:
        data, stride = self.run.data, self.run.data.inputs.stride
        (frames,) = data.inputs.tensors(Batch(np.arange(len(data))), self.rng).values()
        samples, batches = list(map(torch.from_numpy, frames.numpy())), []
        for rows in np.array_split(np.argsort(frames.lengths), -(-len(data) // self.run.options.batch_size)):
            pictures = pad_sequence([samples[row] for row in rows], batch_first=True)[:, None]
            pictures = functional.pad(pictures, (0, 0, 0, -pictures.shape[2] % stride))
            ended, lengths = data.targets.take(Batch(rows))
            rest = -(-frames.lengths[rows] // stride), ended[ended > 0], lengths - 1
            batches.append(Padded(pictures.contiguous(memory_format=torch.channels_last), *map(torch.from_numpy, rest)))
        return [batches[i] for i in self.rng.permutation(len(batches))]

    def train(self, batches: list[Padded]) -> float:
        """One epoch. Returns its mean loss, counted as pyrnn does."""
        run, total, count = self.run, 0.0, 0
        share = 1 / len(batches) / run.epochs
        for batch in batches:
            self.optimizer.param_groups[0]["lr"] = run.recipe.rate(run.options, self.updates * share, share)
            self.optimizer.zero_grad()
            steps, targets = self.network(batch.pictures).log_softmax(2), len(batch.labels) + len(batch.steps)
            loss = functional.ctc_loss(steps, batch.labels, batch.steps, batch.label_lengths, reduction="sum")
            (loss / targets).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), run.options.clip_norm, foreach=True)
            self.optimizer.step()
            total, count, self.updates = total + loss.item(), count + targets, self.updates + 1
        return total / count


def ctc_with_gradient(logits: Array, targets: Array) -> Callable[[], Array]:
    """For (samples, steps, classes) and (samples, labels): a call that gives the gradient of the mean loss."""
    leaf, labels = torch.tensor(logits).swapaxes(0, 1).contiguous().requires_grad_(), torch.tensor(targets)
    lengths = [torch.full((len(logits),), array.shape[1]) for array in (logits, targets)]

    def call() -> Array:
        loss = functional.ctc_loss(leaf.log_softmax(2), labels, *lengths, reduction="sum") / len(logits)
        return torch.autograd.grad(loss, leaf)[0].swapaxes(0, 1).numpy()

    return call
