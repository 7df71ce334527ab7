"""Networks that give features for one step in every few frames."""

from pyrnn import nn
from pyrnn.inputs import Inputs
from pyrnn.models.networks.encoder import Encoder, joined
from pyrnn.models.networks.users import UsersNetwork
from pyrnn.native import FLOAT_TYPES
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import steps_of
from pyrnn.options import Options
from pyrnn.predictor import Tensors
from pyrnn.transcription.convolution import Extent, FrameConvolution
from pyrnn.transcription.head import Transcripts

PICTURE_FILTERS = 32, 32  # of each convolution; they run once for each band, so more would cost as much as the layers
CHANNEL_FILTERS = 128, 128  # where the features have no order, and each convolution reads them all at once
WIDTH = 128  # of what the recurrent layers read
PROBED_FRAMES = 1680, 1001  # the first is a multiple of every usual stride, and the second of few


class FrontEnd(nn.Module):
    """Two convolutions that share the stride between them, a dense layer and a norm."""

    def __init__(self, features: int, bands: int | None, stride: int, causal: bool, precision: str) -> None:
        late = 2 - stride % 2
        early = stride // late
        filters, band_kernels, band_stride = (PICTURE_FILTERS, (5, 3), 2) if bands else (CHANNEL_FILTERS, (1, 1), 1)
        bands = bands or 1
        channels = features // bands
        self.convolutions = []
        for outputs, frames, band_kernel, step in zip(
            filters, (2 * early + 1, late + 2), band_kernels, (early, late), strict=True
        ):
            kernel, strides = Extent(frames, band_kernel), Extent(step, band_stride)
            self.convolutions.append(FrameConvolution(bands, channels, outputs, kernel, strides, causal, precision))
            bands, channels = self.convolutions[-1].output_bands, outputs
        self.dense = nn.Dense(bands * channels, WIDTH, precision=precision)
        self.norm = nn.LayerNorm(WIDTH, precision=precision)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        for convolution in self.convolutions:
            x = convolution(x)
        steps: nn.Tensor = self.norm(self.dense(x))
        return steps


class FrameReader(Encoder):
    """A front end, then recurrent layers, which also read any inputs that come once for each sample.

    The head reads both. Through that shortcut it starts to learn sooner.
    """

    per_step = True

    def __init__(self, options: Options, inputs: Inputs, head: Transcripts) -> None:
        super().__init__(options, inputs)
        self.stride, scaler, causal = head.stride, inputs.leading, not options.bidirectional
        bands = scaler.shape[0] if head.is_picture else None
        self.front_end = FrontEnd(scaler.size, bands, head.stride, causal, options.precision)
        self.frames_name = next(iter(inputs.kinds))
        self.widths[self.frames_name] = WIDTH
        self.add_layers(options, inputs.groups, bidirectional=not causal)
        self.output_size = self.layers.output_size + WIDTH

    def forward(self, inputs: Tensors) -> nn.Tensor:
        x = nn.dropout(self.front_end(inputs[self.frames_name]), self.embedding_dropout)
        y, _ = self.layers(joined([x, *self.context(inputs)]))
        return nn.concat([y, x])


class UsersFrameReader(UsersNetwork):
    """Its stride is found by trial."""

    keeps_steps = False

    def __init__(self, options: Options, inputs: Inputs) -> None:
        super().__init__(options, inputs, per_step=True)
        with untaped():
            features = self.forward(inputs.example(FLOAT_TYPES[options.precision], PROBED_FRAMES))
        steps = steps_of(features, "a transcriber").tolist()
        self.stride = -(-PROBED_FRAMES[0] // max(steps[0], 1))
        if steps != [-(-frames // self.stride) for frames in PROBED_FRAMES]:
            raise NetworkError(
                f"forward must return a step for every so many frames, as nn.Conv1d's stride gives; for "
                f"{list(PROBED_FRAMES)} frames it returned {steps} steps"
            )
