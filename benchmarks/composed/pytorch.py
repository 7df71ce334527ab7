"""The five networks in tuned PyTorch. Steps are (T, B, ...).

Masks, reversals and packing orders are made with the batch, outside the timing. The recurrent layers run both ways:
packed input skips the padding, but only padded input reaches oneDNN's fused LSTM.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_sequence

from benchmarks.composed.tasks import LEARNING_RATE, Column, Task
from benchmarks.torch_models import set_num_threads
from benchmarks.torch_models.networks import Reversal
from pyrnn.native import Array

__all__ = ["VARIANTS", "Layout", "Padded", "prepare", "set_num_threads", "trainer"]

VARIANTS = ["PyTorch padded", "PyTorch packed"]


class Layout:
    """Where a padded batch's real steps are."""

    def __init__(self, lengths: Tensor, packs: bool) -> None:
        time, batch = int(lengths.max()), len(lengths)
        self.packs, self.reverse = packs, Reversal(lengths)
        self.real = (torch.arange(time).unsqueeze(1) < lengths).unsqueeze(2)
        self.full = bool(self.real.all())
        self.barred = torch.where(self.real, 0.0, -torch.inf)
        self.ends = lengths - 1, torch.arange(batch)
        self.order = pack_padded_sequence(torch.arange(time * batch).view(time, batch), lengths, enforce_sorted=False)

    def masked(self, steps: Tensor) -> Tensor:
        return steps if self.full else steps * self.real

    def maximum(self, steps: Tensor) -> Tensor:
        return (steps if self.full else steps + self.barred).max(dim=0).values

    def attend(self, query: Tensor, keys: Tensor) -> Tensor:
        weights = (keys @ query + self.barred.squeeze(2)).softmax(dim=0)
        return torch.bmm(weights.T.unsqueeze(1), keys.swapaxes(0, 1)).squeeze(1)

    def pack(self, steps: Tensor) -> PackedSequence:
        return PackedSequence(steps.flatten(0, 1).index_select(0, self.order.data), self.order.batch_sizes)

    def unpack(self, rows: Tensor) -> Tensor:
        padded = rows.new_zeros(self.real.numel(), rows.shape[1]).index_copy(0, self.order.data, rows)
        return padded.unflatten(0, self.real.shape[:2])

    def run(self, layer: nn.RNNBase, steps: Tensor) -> Tensor:
        return self.unpack(layer(self.pack(steps))[0].data) if self.packs else layer(steps)[0]


class Padded:
    def __init__(self, sequences: list[Array], packs: bool) -> None:
        tensors, lengths = list(map(torch.from_numpy, sequences)), torch.tensor(list(map(len, sequences)))
        self.steps, self.layout = pad_sequence(tensors), Layout(lengths, packs)
        self.halved = Layout((lengths + 1) // 2, packs)  # after a stride of 2
        self.targets = pad_sequence(tensors, padding_value=-100).flatten(0, 1)


class BiLSTM(nn.LSTM):
    """On padding, its own reverse pass would start too early. So it also keeps one-way layers with its weights."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden, bidirectional=True)
        self.passes = [nn.LSTM(inputs, hidden) for _ in range(2)]
        for layer, weights in zip(self.passes, self.all_weights, strict=True):
            layer.load_state_dict(dict(zip(layer.state_dict(), weights, strict=True)), assign=True)

    def over(self, steps: Tensor, layout: Layout) -> Tensor:
        if layout.packs or layout.full:
            return layout.run(self, steps)
        onward, backward = self.passes
        return torch.cat([onward(steps)[0], layout.reverse(backward(layout.reverse(steps))[0])], dim=2)


def convolve(conv: nn.Conv1d, steps: Tensor) -> Tensor:
    return conv(steps.permute(1, 2, 0)).permute(2, 0, 1)


class Reviews(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, 64)
        self.conv = nn.Conv1d(64, 64, 3, padding=1)
        self.lstm = BiLSTM(64, 64)
        self.query = nn.Parameter(torch.zeros(128))
        self.head = nn.Linear(128, 2)

    def forward(self, text: Padded, labels: Tensor) -> Tensor:
        x = convolve(self.conv, text.layout.masked(self.embed(text.steps))).relu()
        y = self.lstm.over(x, text.layout)
        return functional.cross_entropy(self.head(text.layout.attend(self.query, y)), labels)


class Residual(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Linear(features, 64)
        self.norms = nn.ModuleList(nn.LayerNorm(64) for _ in range(3))
        self.grus = nn.ModuleList(nn.GRU(64, 64) for _ in range(3))
        self.head = nn.Linear(64, classes)

    def forward(self, signal: Padded, classes: Padded) -> Tensor:
        x = self.project(signal.steps)
        for norm, gru in zip(self.norms, self.grus, strict=True):
            x = x + signal.layout.run(gru, norm(x))
        return functional.cross_entropy(self.head(x).flatten(0, 1), classes.targets)


class Siamese(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, 64)
        self.lstm = BiLSTM(64, 64)
        self.compare = nn.Linear(256, 64)
        self.head = nn.Linear(64, 1)

    def forward(self, left: Padded, right: Padded, same: Tensor) -> Tensor:
        u, v = (text.layout.maximum(self.lstm.over(self.embed(text.steps), text.layout)) for text in (left, right))
        compared = self.compare(torch.cat([(u - v).abs(), u * v], dim=1)).relu()
        return functional.binary_cross_entropy_with_logits(self.head(compared), same)


class IntentsAndSlots(nn.Module):
    def __init__(self, words: int, intents: int, slots: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, 64)
        self.lstm = BiLSTM(64, 64)
        self.intent = nn.Linear(128, intents)
        self.slot = nn.Linear(128, slots)

    def forward(self, text: Padded, intents: Tensor, slots: Padded) -> Tensor:
        y = self.lstm.over(self.embed(text.steps), text.layout)
        intent_loss = functional.cross_entropy(self.intent(text.layout.maximum(y)), intents)
        return intent_loss + functional.cross_entropy(self.slot(y).flatten(0, 1), slots.targets)


class Sensors(nn.Module):
    def __init__(self, channels: int, extras: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(channels, 32, 5, stride=2, padding=2)
        self.gru = nn.GRU(32, 64)
        self.mix = nn.Linear(64 + extras, 64)
        self.head = nn.Linear(64, 1)

    def forward(self, signal: Padded, side: Tensor, wear: Tensor) -> Tensor:
        h = signal.halved.run(self.gru, convolve(self.conv, signal.steps).relu())[signal.halved.ends]
        return functional.mse_loss(self.head(self.mix(torch.cat([h, side], dim=1)).relu()), wear)


def prepare(column: Column, variant: str) -> Padded | Tensor:
    return Padded(column, packs=variant.endswith("packed")) if isinstance(column, list) else torch.from_numpy(column)


def trainer(task: Task, weights: dict[str, Array], variant: str) -> Callable[[list[Any]], float]:
    """A function that takes one step on a prepared batch, and returns its loss."""
    network = globals()[task.network](**task.sizes)
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)

    def step(batch: list[Any]) -> float:
        optimizer.zero_grad()
        loss = network(*batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
