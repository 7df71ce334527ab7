"""A twin for each kind of Keras layer. It computes as that does at inference, and passes masks on as Keras does."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.interop import keras_steps
from pyrnn.interop.conversion import refuse
from pyrnn.interop.keras_recurrent import keras_name, recurrent_layer
from pyrnn.native import Array
from pyrnn.nn.initializers import Blank
from pyrnn.nn.shaping import reverse, split
from pyrnn.nn.tensors import steps_of

Shape = Sequence[Any]  # of a layer's input, with the batch first; None is any size
Part = Callable[[nn.Tensor], nn.Tensor]


class Masked(NamedTuple):
    x: nn.Tensor
    mask: Array | None  # whether each step of the sequences, end to end, counts


def hard_sigmoid(x: nn.Tensor) -> nn.Tensor:
    return 1.0 - nn.relu(1.0 - nn.relu(x / 6.0 + 0.5))


def elu(x: nn.Tensor) -> nn.Tensor:
    positive = nn.relu(x)
    return positive + (nn.exp(x - positive) - 1.0)


def mean_of(*parts: nn.Tensor) -> nn.Tensor:
    return reduce(operator.add, parts) / float(len(parts))


ACTIVATIONS: dict[str, list[Part]] = {
    "linear": [],
    "exponential": [nn.exp],
    **{each.__name__: [each] for each in (nn.relu, nn.tanh, nn.sigmoid, nn.silu, nn.softmax, hard_sigmoid, elu)},
}
MERGES = {"Add": operator.add, "Subtract": operator.sub, "Multiply": operator.mul}
MERGE_MODES: dict[str, Callable[..., nn.Tensor]] = {"sum": operator.add, "mul": operator.mul, "ave": mean_of}


class Twin(nn.Module):
    def takes_ids(self, place: int) -> bool:
        return False

    def masked(self, *inputs: Any, **states: Any) -> list[Masked]:
        raise NotImplementedError


class Plain(Twin):
    """Parts that run one after the other, and never look at a mask."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts

    def masked(self, given: Masked) -> list[Masked]:
        x = given.x
        for part in self.parts:
            x = part(x)
        return [Masked(x, given.mask)]


class Affine(nn.Module):
    """What a normalisation by fixed statistics comes to."""

    def __init__(self, mean: Array, factor: Array, bias: Array) -> None:
        self.mean, self.weight, self.bias = (nn.Parameter(each, decays=False) for each in (mean, factor, bias))
        self.mean.tracked = False

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        return (x - self.mean) * self.weight + self.bias


class Embedding(Twin):
    def __init__(self, layer: Any) -> None:
        self.table = _filled(nn.Embedding(layer.input_dim, layer.output_dim, **_blank(layer)), *layer.get_weights())
        self.mask_zero = layer.mask_zero

    def takes_ids(self, place: int) -> bool:
        return True

    def masked(self, given: Masked) -> list[Masked]:
        return [Masked(self.table(given.x), given.x.values != 0 if self.mask_zero else None)]


class Masking(Twin):
    def __init__(self, layer: Any) -> None:
        self.value = np.dtype(layer.compute_dtype).type(layer.mask_value)

    def masked(self, given: Masked) -> list[Masked]:
        x, mask = given.x, (given.x.values.astype(self.value.dtype) != self.value).any(axis=1)
        kept = keras_steps.unmasked_steps(x, mask)
        return [Masked(keras_steps.at_all_steps(kept, steps_of(x, "Masking"), mask, holds=False), mask)]


class GlobalAverage(Twin):
    def masked(self, given: Masked) -> list[Masked]:
        x = given.x if given.mask is None else keras_steps.unmasked_steps(given.x, given.mask)
        return [Masked(nn.pool(x, "mean"), None)]


class Merge(Twin):
    """A step counts if it does in any input."""

    def __init__(self, layer: Any) -> None:
        self.name, self.kind = layer.name, type(layer).__name__

    def masked(self, *given: Masked) -> list[Masked]:
        parts, masks = [x for x, _ in given], [mask for _, mask in given]
        if self.kind == "Multiply" and not all(mask is None or mask.all() for mask in masks):
            refuse(f"the Keras layer {self.name!r}", ["its inputs have masks, over which versions of Keras differ"])
        if self.kind in MERGES:
            merged = reduce(MERGES[self.kind], parts)
        else:
            merged = nn.concat(parts) if self.kind == "Concatenate" else mean_of(*parts)
        return [Masked(merged, None if any(mask is None for mask in masks) else np.any(masks, axis=0))]  # type: ignore[arg-type]


class Recurrent(Twin):
    def __init__(self, layer: Any) -> None:
        self.layer, own = recurrent_layer(layer), getattr(layer, "forward_layer", layer)
        self.merge_mode = getattr(layer, "merge_mode", "concat")
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state
        self.holds = not own.zero_output_for_mask  # a masked step repeats the output before it
        problems = ["stateful=True (use the layer's stream)"] * bool(own.stateful)
        problems += ["merge_mode=None"] * (self.merge_mode is None)
        problems += ["zero_output_for_mask=True on a last output"] * (not self.holds and not self.return_sequences)
        refuse(f"the Keras layer {layer.name!r}", problems)

    def masked(self, given: Masked, states: Sequence[nn.Tensor] = ()) -> list[Masked]:
        (x, mask), layer, count = given, self.layer, len(self.layer.state_sizes)
        if states:  # Keras hands a layer the mask only if it is called with one tensor
            mask = None
        first = [nn.concat(states[i::count]) for i in range(count)] if states else None
        steps = x if mask is None else keras_steps.unmasked_steps(x, mask)
        y, last = layer.on_tensor(steps, first and (first if count == 2 else first[0]), outputs=self.return_sequences)
        last = last if count == 2 else (last,)
        if self.return_sequences:
            y = reverse(y) if layer.reverse else y
            if mask is not None:
                lengths = steps_of(x, "a mask")
                in_order = keras_steps.reversed_mask(lengths, mask) if layer.reverse else mask
                y = keras_steps.at_all_steps(y, lengths, in_order, self.holds)
        else:
            y = last[0]
        if self.merge_mode != "concat":
            y = MERGE_MODES[self.merge_mode](*split(y, [layer.hidden_size] * 2))
        by_direction = (
            zip(*(split(part, [layer.hidden_size] * layer.directions) for part in last), strict=True)
            if self.return_state
            else ()
        )
        return [
            Masked(y, given.mask if self.return_sequences else None),
            *(Masked(part, None) for parts in by_direction for part in parts),
        ]


def twin_of(layer: Any, shape: Shape) -> Twin:
    kind, what = keras_name(type(layer)), f"the Keras layer {layer.name!r}"
    refuse(what, _problems(layer, kind, shape))
    if kind in ("SimpleRNN", "GRU", "LSTM", "RNN", "Bidirectional"):
        return Recurrent(layer)
    if kind in (*MERGES, "Average", "Concatenate"):
        return Merge(layer)
    if kind in ("Embedding", "Masking"):
        return Embedding(layer) if kind == "Embedding" else Masking(layer)
    if kind == "GlobalAveragePooling1D":
        return GlobalAverage()
    if kind == "TimeDistributed":
        inner = twin_of(layer.layer, [shape[0], *shape[2:]])
        refuse(
            what, [f"TimeDistributed({type(layer.layer).__name__})"] * (len(shape) != 3 or not isinstance(inner, Plain))
        )
        return Plain(inner.parts)  # type: ignore[attr-defined]
    if kind not in PARTS:
        refuse(what, [f"pyrnn has no {kind}"])
    activation = ACTIVATIONS[keras_name(layer.activation)] if hasattr(layer, "activation") else []
    return Plain([*PARTS[kind](layer, shape), *activation])


def _problems(layer: Any, kind: str, shape: Shape) -> list[str]:
    usual = {"data_format": "channels_last", "groups": 1, "keepdims": False, "rms_scaling": False, "invert": False}
    usual |= {"lora_enabled": False, "quantization_mode": None, "max_value": None, "negative_slope": 0, "threshold": 0}
    problems = [f"{name}={found!r}" for name, value in usual.items() if (found := getattr(layer, name, value)) != value]
    if hasattr(layer, "axis") and np.ravel(layer.axis).tolist() not in ([-1], [len(shape) - 1]):
        problems.append(f"axis={layer.axis!r} (only the last)")
    if kind in PARTS and hasattr(layer, "activation") and keras_name(layer.activation) not in ACTIVATIONS:
        problems.append(f"activation={keras_name(layer.activation)!r} (supported: {', '.join(ACTIVATIONS)})")
    if getattr(layer, "compute_dtype", "float32") not in ("float32", "float64"):
        problems.append(f"it computes in {layer.compute_dtype}")
    if kind == "AveragePooling1D" and layer.padding == "same":
        problems.append("padding='same', over which Keras's backends differ")
    return problems + [f"its input has the shape {tuple(shape)}"] * (len(shape) > 3)


def _blank(layer: Any) -> dict[str, Any]:
    return {"precision": layer.compute_dtype, "random_state": Blank()}


def _filled(module: Any, weight: Any, bias: Any = None) -> Any:
    module.assign({"weight": weight} if bias is None else {"weight": weight, "bias": bias})
    return module


def _dense(layer: Any, shape: Shape) -> list[Part]:
    kernel, *bias = layer.get_weights()
    return [_filled(nn.Dense(len(kernel), layer.units, bias=bool(bias), **_blank(layer)), kernel.T, *bias)]


def _convolution(layer: Any, shape: Shape) -> list[Part]:
    """Keras's strided windows start elsewhere than `nn.Conv1d`'s, so they are picked from those of stride 1."""
    (kernel, *bias), (stride,), (dilation,) = layer.get_weights(), layer.strides, layer.dilation_rate
    size, inputs, outputs = kernel.shape
    own_stride, is_causal = stride if layer.padding == "causal" else 1, layer.padding != "same"
    conv = nn.Conv1d(inputs, outputs, size, own_stride, dilation, is_causal, bias=bool(bias), **_blank(layer))
    parts = [_filled(conv, kernel.T, *bias)]
    if layer.padding == "valid" or stride != own_stride:
        how = "last" if is_causal else "middle"
        parts.append(
            partial(keras_steps.pool_windows, how=how, size=conv.reach + 1, stride=stride, is_padded=not is_causal)
        )
    return parts


def _pooling(how: str, layer: Any, shape: Shape) -> list[Part]:
    (size,), (stride,) = layer.pool_size, layer.strides
    return [partial(keras_steps.pool_windows, how=how, size=size, stride=stride, is_padded=layer.padding == "same")]


def _gain_and_bias(layer: Any, width: Any) -> tuple[Array, Array, list[Array]]:
    """And the weights that follow those."""
    weights = layer.get_weights()
    gain = weights.pop(0) if layer.scale else np.ones(width, layer.compute_dtype)
    return gain, weights.pop(0) if layer.center else np.zeros(width, layer.compute_dtype), weights


def _layer_norm(layer: Any, shape: Shape) -> list[Part]:
    gain, bias, _ = _gain_and_bias(layer, shape[-1])
    return [_filled(nn.LayerNorm(len(gain), layer.epsilon, precision=layer.compute_dtype), gain, bias)]


def _batch_norm(layer: Any, shape: Shape) -> list[Part]:
    gain, bias, (mean, variance, *_) = _gain_and_bias(layer, shape[-1])
    return [Affine(mean, gain / np.sqrt(variance + layer.epsilon), bias)]


def _normalization(layer: Any, shape: Shape) -> list[Part]:
    given = [layer.input_mean, layer.input_variance] if layer.input_mean is not None else layer.get_weights()[:2]
    mean, variance = (np.broadcast_to(np.ravel(each), shape[-1] or 1).astype(layer.compute_dtype) for each in given)
    return [Affine(mean, 1 / np.maximum(np.sqrt(variance), 1e-7), 0 * mean)]  # Keras's epsilon


PARTS: dict[str, Callable[[Any, Shape], list[Part]]] = {
    "Dense": _dense,
    "Conv1D": _convolution,
    "MaxPooling1D": partial(_pooling, "max"),
    "AveragePooling1D": partial(_pooling, "mean"),
    "GlobalMaxPooling1D": lambda layer, shape: [partial(nn.pool, how="max")],
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "Normalization": _normalization,
    "Flatten": lambda layer, shape: [partial(keras_steps.flatten_steps, steps=shape[1])] * (len(shape) == 3),
    "RepeatVector": lambda layer, shape: [partial(keras_steps.repeat_vector, steps=layer.n)],
    "Dropout": lambda layer, shape: [partial(nn.dropout, rate=layer.rate)],
    "SpatialDropout1D": lambda layer, shape: [partial(nn.dropout, rate=layer.rate)],
    "ReLU": lambda layer, shape: [nn.relu],
    **dict.fromkeys(
        ["Activation", "AlphaDropout", "GaussianDropout", "GaussianNoise", "Identity"], lambda layer, shape: []
    ),
}
