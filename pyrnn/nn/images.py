"""Convolution and pooling of images. Each row of a tensor is one, so a sequence of them is a video."""

from typing import Any

from pyrnn import checks
from pyrnn.native import Array, kernels_for
from pyrnn.nn.dense import Linear
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.tape import recording
from pyrnn.nn.tensors import Tensor, numbers
from pyrnn.nn.trace import operation


class Conv2d(Linear):
    """A convolution over each row's image, from shape (height, width, inputs) to (height, width, outputs).

    Zeros around the image keep its size, as PyTorch's `padding="same"` does. An image of shape (height, width) has one
    channel. Channels come last here and first in PyTorch, so `flatten` gives the same numbers in another order.

    Args:
        inputs: The channels of a pixel.
        outputs: The number of filters.
        kernel_size: The side of the square of pixels that a filter reads.
        bias: Whether each filter has a bias.
        precision: "float32", "float64", "bfloat16" or "int8".
        random_state: Seeds the first weights.

    Attributes:
        weight: (outputs, inputs, kernel_size, kernel_size).
        bias: (outputs,), or None.

    Example:
        >>> nn.Conv2d(3, 8, kernel_size=3)(nn.tensor(np.ones((2, 20, 30, 3))))
        Tensor(2 rows, shape (20, 30, 8))
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: int,
        *,
        bias: bool = True,
        precision: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.inputs, self.outputs = checks.integer("inputs", inputs), checks.integer("outputs", outputs)
        self.kernel_size = side = checks.integer("kernel_size", kernel_size)
        self._start((self.outputs, self.inputs, side, side), self.inputs * side**2, bias, precision, random_state)

    @operation
    def forward(self, x: Tensor) -> Tensor:
        x = numbers(x, "Conv2d", self.weight.dtype)
        height, width, channels = image_shape(x, "Conv2d")
        if channels != self.inputs:
            raise NetworkError(
                f"Conv2d takes rows of shape (height, width, {self.inputs}), got {x.describe()}; give it {channels} "
                "inputs, or move the channels to the last axis"
            )
        sources, kernels = (x, *self.parameters()), kernels_for(x.dtype)
        if tape := recording(*sources):
            checks.trainable(self.precision)
        arguments = self.pack(tape is not None and x.tracked), x.values, height, width, self.kernel_size
        y = x.like(kernels.conv2d(*arguments), (height, width, self.outputs))

        def backward(dy: Array) -> tuple[Any, ...]:
            dx, d_matrix, d_bias = kernels.conv2d_backward(*arguments, dy)
            return (dx, self._weight_gradient(d_matrix), d_bias)[: len(sources)]

        if tape:
            tape.record(backward, sources, y)
        return y

    def _matrix(self) -> Array:
        by_channel = self.weight.data.reshape(self.outputs, self.inputs, -1)
        return kernels_for(self.weight.dtype).transpose_each(by_channel).reshape(self.outputs, -1)

    def _weight_gradient(self, d_matrix: Array) -> Array:
        by_pixel = d_matrix.reshape(self.outputs, -1, self.inputs)
        return kernels_for(d_matrix.dtype).transpose_each(by_pixel).reshape(self.weight.shape)


@operation
def max_pool2d(x: Tensor, kernel_size: int = 2) -> Tensor:
    """Each channel's maximum in each square of pixels. As in PyTorch, pixels that fill no square are left out.

    Args:
        x: Rows of shape (height, width, channels), or (height, width).
        kernel_size: The side of a square. The result's height and width are so many times smaller.

    Example:
        >>> nn.max_pool2d(nn.tensor(np.ones((2, 21, 30, 8))))
        Tensor(2 rows, shape (10, 15, 8))
    """
    height, width, _ = image_shape(numbers(x, "max_pool2d"), "max_pool2d")
    side, kernels = checks.integer("kernel_size", kernel_size), kernels_for(x.dtype)
    if side > min(height, width):
        raise NetworkError(
            f"max_pool2d takes images of at least {side} by {side} pixels, got {x.describe()}; pool less"
        )
    arguments = x.values, height, width, side
    pooled = kernels.max_pool2d(*arguments)
    y = x.like(pooled, (height // side, width // side, *x.shape[2:]))
    if tape := recording(x):
        tape.record(lambda dy: (kernels.max_pool2d_backward(*arguments, pooled, dy),), (x,), y)
    return y


def image_shape(x: Tensor, user: str) -> tuple[int, int, int]:
    if len(x.shape) not in (2, 3) or not x.width:
        raise NetworkError(
            f"{user} takes rows of shape (height, width, channels), got {x.describe()}; do not flatten the images"
        )
    height, width, channels = (*x.shape, 1)[:3]
    return height, width, channels
