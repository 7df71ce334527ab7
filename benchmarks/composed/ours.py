"""The five networks in pyrnn. They have no dropout and their tables are dense, so PyTorch takes the very same steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

import pyrnn
from benchmarks.composed.tasks import LEARNING_RATE, Column, Task
from pyrnn import nn
from pyrnn.native import Array
from pyrnn.nn import Tensor


class Reviews(nn.Module):
    def __init__(self, words: int) -> None:
        self.embed = nn.Embedding(words, 64, sparse=False)
        self.conv = nn.Conv1d(64, 64, kernel_size=3)
        self.lstm = nn.LSTM(64, 64, bidirectional=True)
        self.query = nn.Parameter(np.zeros(128, np.float32))
        self.head = nn.Dense(128, 2)

    def forward(self, text: Tensor, labels: Tensor) -> Tensor:
        y, _ = self.lstm(nn.relu(self.conv(self.embed(text))))
        return nn.cross_entropy(self.head(nn.attend(self.query, y)), labels)


class Residual(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        self.project = nn.Dense(features, 64)
        self.norms = [nn.LayerNorm(64) for _ in range(3)]
        self.grus = [nn.GRU(64, 64) for _ in range(3)]
        self.head = nn.Dense(64, classes)

    def forward(self, signal: Tensor, classes: Tensor) -> Tensor:
        x = self.project(signal)
        for norm, gru in zip(self.norms, self.grus, strict=True):
            x = x + gru(norm(x))[0]
        return nn.cross_entropy(self.head(x), classes)


class Siamese(nn.Module):
    def __init__(self, words: int) -> None:
        self.embed = nn.Embedding(words, 64, sparse=False)
        self.lstm = nn.LSTM(64, 64, bidirectional=True)
        self.compare = nn.Dense(256, 64)
        self.head = nn.Dense(64, 1)

    def forward(self, left: Tensor, right: Tensor, same: Tensor) -> Tensor:
        u, v = (nn.pool(self.lstm(self.embed(text))[0], "max") for text in (left, right))
        compared = nn.relu(self.compare(nn.concat([nn.abs(u - v), u * v])))
        return nn.binary_cross_entropy(self.head(compared), same)


class IntentsAndSlots(nn.Module):
    def __init__(self, words: int, intents: int, slots: int) -> None:
        self.embed = nn.Embedding(words, 64, sparse=False)
        self.lstm = nn.LSTM(64, 64, bidirectional=True)
        self.intent = nn.Dense(128, intents)
        self.slot = nn.Dense(128, slots)

    def forward(self, text: Tensor, intents: Tensor, slots: Tensor) -> Tensor:
        y, _ = self.lstm(self.embed(text))
        return nn.cross_entropy(self.intent(nn.pool(y, "max")), intents) + nn.cross_entropy(self.slot(y), slots)


class Sensors(nn.Module):
    def __init__(self, channels: int, extras: int) -> None:
        self.conv = nn.Conv1d(channels, 32, kernel_size=5, stride=2)
        self.gru = nn.GRU(32, 64)
        self.mix = nn.Dense(64 + extras, 64)
        self.head = nn.Dense(64, 1)

    def forward(self, signal: Tensor, side: Tensor, wear: Tensor) -> Tensor:
        _, h = self.gru(nn.relu(self.conv(signal)))
        return nn.mse(self.head(nn.relu(self.mix(nn.concat([h, side])))), wear)


VARIANTS = ["pyrnn"]
set_num_threads = pyrnn.set_num_threads


def build(task: Task) -> nn.Module:
    with nn.seeded(0):
        return globals()[task.network](**task.sizes)


def prepare(column: Column, variant: str) -> Tensor:
    return nn.sequences(column) if isinstance(column, list) else nn.tensor(column)


def trainer(task: Task, weights: dict[str, Array], variant: str) -> Callable[[list[Any]], float]:
    """A function that takes one step on a prepared batch, and returns its loss."""
    network = build(task)
    network.load_state_dict(weights)
    optimizer = pyrnn.optim.Adam(network, LEARNING_RATE)

    def step(batch: list[Any]) -> float:
        with nn.Tape() as tape:
            loss = network(*batch)
        optimizer.step(tape.gradients(loss, network))
        return float(loss)

    return step
