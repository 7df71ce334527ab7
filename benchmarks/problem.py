"""What each library is asked to compute in the benchmarks of layers, and how it enters the race."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.timing import Call
from pyrnn.native import Array

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
MODES = ("training", "inference")
LEARNING_RATE = 1e-8  # every step changes the weights, so none can be cached, yet they stay where they are


@dataclass(frozen=True)
class Shape:
    batch: int
    time: int
    inputs: int
    hidden: int
    lengths: str = "equal"  # or "ragged": from T/5 to T; or "uneven": a few long sequences among many short ones
    bidirectional: bool = False
    layers: int = 1
    precision: str = "float32"

    def __str__(self) -> str:
        notes = {
            self.lengths: self.lengths != "equal",
            "bidirectional": self.bidirectional,
            f"{self.layers} layers": self.layers > 1,
            self.precision: self.precision != "float32",
        }
        sizes = self.batch, self.time, self.inputs, self.hidden
        return ", ".join([*map(str, sizes), *(note for note, applies in notes.items() if applies)])


@dataclass(frozen=True)
class Problem:
    """Inference, or a training step: forward, backward to the input and the weights, and an SGD update."""

    cell: str
    shape: Shape
    mode: str
    threads: int

    def __str__(self) -> str:
        return f"{self.cell.upper()} {self.mode}, {self.shape}"

    @property
    def training(self) -> bool:
        return self.mode == "training"

    @property
    def ragged(self) -> bool:
        return self.shape.lengths != "equal"

    @property
    def suffixes(self) -> tuple[str, ...]:
        """How the names of each direction's weights end."""
        return ("", "_reverse") if self.shape.bidirectional else ("",)

    @property
    def outputs(self) -> int:
        return self.shape.hidden * len(self.suffixes)

    @property
    def flops(self) -> int:
        """Useful work: the matrix products of real steps. Backward has two for each of forward's."""
        entries = sum(rows * columns[0] for rows, *columns in self._weight_shapes().values() if columns)
        return 2 * entries * int(self.lengths.sum()) * (3 if self.training else 1)

    @cached_property
    def lengths(self) -> Array:
        time, rng, others = self.shape.time, np.random.default_rng(0), self.shape.batch - 1
        choices = {
            "equal": np.full(others, time),
            "ragged": rng.integers(max(time // 5, 1), time, others, endpoint=True),
            "uneven": (time ** rng.random(others) ** 2).astype(int),
        }
        return np.insert(choices[self.shape.lengths], 0, time)

    @cached_property
    def real(self) -> Array:
        """(B, T, 1): true within each sequence's length."""
        return (np.arange(self.shape.time) < self.lengths[:, None])[..., None]

    @cached_property
    def x(self) -> Array:
        return self._noise(1, self.shape.inputs)

    @cached_property
    def dy(self) -> Array:
        """Zero on padding, so that a peer that runs through the padding still gets the right gradients."""
        return self._noise(2, self.outputs) * self.real

    @cached_property
    def weights(self) -> dict[str, Array]:
        """Under PyTorch's names. The biases are not zero, so that the check covers them."""
        rng, limit = np.random.default_rng(3), self.shape.hidden**-0.5
        shapes = self._weight_shapes().items()
        return {name: rng.uniform(-limit, limit, size).astype(self.shape.precision) for name, size in shapes}

    def _weight_shapes(self) -> dict[str, tuple[int, ...]]:
        rows = GATES[self.cell] * self.shape.hidden
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(self.shape.layers):
            inputs = self.outputs if layer else self.shape.inputs
            columns = {"weight_ih": [inputs], "weight_hh": [self.shape.hidden], "bias_ih": [], "bias_hh": []}
            shapes |= {f"{name}_l{layer}{end}": (rows, *columns[name]) for end in self.suffixes for name in columns}
        return shapes

    def _noise(self, seed: int, width: int) -> Array:
        size = self.shape.batch, self.shape.time, width
        return np.random.default_rng(seed).standard_normal(size).astype(self.shape.precision)


@dataclass(frozen=True)
class Entry:
    """A library set up for one problem. Compiling and changes of layout are done, and are not timed."""

    run: Call
    answer: Callable[[], dict[str, Array]]  # "y" (B, T, D*H); in training also the gradients of "x" and each weight


Contestant = Callable[[Problem], Entry]


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def time_major(array: Array) -> Array:
    """The layout that every peer runs fastest on."""
    return array.swapaxes(0, 1).copy()
