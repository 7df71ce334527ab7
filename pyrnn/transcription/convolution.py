"""A strided convolution over time and a picture's bands together, with a relu."""

from typing import NamedTuple

import numpy as np

from pyrnn import checks
from pyrnn.native import Array, kernels_for
from pyrnn.nn import carry
from pyrnn.nn.dense import Linear
from pyrnn.nn.errors import LookAheadError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, features, steps_of
from pyrnn.nn.trace import operation


class Extent(NamedTuple):
    frames: int
    bands: int


class FrameConvolution(Linear):
    """From T flat rows of (bands, inputs) to ceil(T / stride.frames) of (ceil(bands / stride.bands), outputs).

    A filter is centred on the frames that its output stands for. A causal one ends at the first of them, so a stream
    never holds a step back. `weight` is (outputs, frames * bands * inputs).
    """

    def __init__(
        self, bands: int, inputs: int, outputs: int, kernel: Extent, stride: Extent, causal: bool, precision: str
    ) -> None:
        self.bands, self.inputs, self.outputs = bands, inputs, outputs
        self.kernel, self.stride, self.causal = kernel, stride, causal
        self.output_bands = -(-bands // stride.bands)
        depth = kernel.frames * kernel.bands * inputs
        self._start((outputs, depth), depth, True, precision, None)

    @property
    def first_frame(self) -> int:
        """Where the first filter starts, which is before the first frame."""
        return 1 - self.kernel.frames if self.causal else (self.stride.frames - self.kernel.frames) // 2

    @operation
    def forward(self, x: Tensor) -> Tensor:
        x = features(x, "the front end", self.bands * self.inputs, self.weight.dtype)
        kernels, (size, step) = kernels_for(x.dtype), (self.kernel.frames, self.stride.frames)
        if (carried := carry.active.get()) is None:
            first = self.first_frame
            lengths = -(-steps_of(x, "the front end") // step)
        else:
            first = 0
            x, lengths = self._after_earlier_frames(x, carried)
        taps = kernels.tapped_rows(steps_of(x, "the front end"), lengths, size, step, 1, first).reshape(-1, size)
        sources = (x, *self.parameters())
        if tape := recording(*sources):
            checks.trainable(self.precision)
        pack = self.pack(tape is not None and x.tracked)
        arguments = pack, x.values, taps, self.bands, self.kernel.bands, self.stride.bands
        y = Tensor(kernels.convolve_frames(*arguments), lengths)
        if tape:
            tape.record(
                lambda dy: kernels.convolve_frames_backward(*arguments, y.values, np.ascontiguousarray(dy)), sources, y
            )
        return y

    def _after_earlier_frames(self, x: Tensor, carried: carry.Carry) -> tuple[Tensor, Array]:
        """For one sequence: the frames from where the next filter starts, and how many filters fit them."""
        if not self.causal:
            raise LookAheadError.of("a bidirectional transcriber", "fit it with bidirectional=False")
        key, size, step = carried.key(self, "frames"), self.kernel.frames, self.stride.frames
        earlier = carried.recall(key)
        earlier = np.zeros((size - 1, x.width), x.dtype) if earlier is None else earlier.reshape(-1, x.width)
        frames = np.concatenate([earlier, x.values])
        count = max((len(frames) - size) // step + 1, 0)
        carried.keep(key, frames[count * step :].reshape(1, -1).copy())
        return Tensor(frames, np.array([len(frames)], np.int64)), np.array([count], np.int64)
