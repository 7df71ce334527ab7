"""A user's own network, checked against what its model needs."""

import copy
from collections.abc import Callable
from typing import Any

from pyrnn import checks, nn
from pyrnn.data.scaling import Scaler
from pyrnn.inputs import UNNAMED, Inputs
from pyrnn.native import FLOAT_TYPES
from pyrnn.nn.carry import Carry
from pyrnn.nn.errors import LookAheadError, NetworkError
from pyrnn.nn.shaping import reshape
from pyrnn.nn.tape import untaped
from pyrnn.nn.tensors import Ids, fullest, numbers
from pyrnn.options import Options
from pyrnn.predictor import Network, Tensors


class UsersNetwork(Network):
    """Its weights' names start with "network.", so that none can clash with the head's."""

    keeps_steps = True  # if it gives features for each step, those are the leading input's steps

    def __init__(self, options: Options, inputs: Inputs, per_step: bool) -> None:
        assert options.network is not None
        built = _call(options.network, inputs.sizes(), "network")
        if not isinstance(built, nn.Module):
            raise TypeError(f"network must give an nn.Module, got {type(built).__name__}")
        self.network = copy.deepcopy(built)  # it may hold parts that outlive this fit, such as a pretrained encoder
        self.network.convert(options.precision)
        self.per_step, self.precision = per_step, options.precision
        shapes = {name: codec.row_shape for name, codec in inputs.codecs.items() if isinstance(codec, Scaler)}
        self.table_shapes = {name: shape for name, shape in shapes.items() if len(shape) > 1 and self.keeps_steps}
        example = inputs.example(FLOAT_TYPES[options.precision])
        _call(self.network.forward, example, f"{type(built).__name__}.forward", run=False)
        with untaped():
            self.output_size, self.looks_ahead = self.forward(example).width, False
            try:
                with Carry(self):
                    self.forward(example)
            except LookAheadError:
                self.looks_ahead = True

    def forward(self, inputs: Tensors) -> nn.Tensor:
        inputs = inputs | {name: reshape(inputs[name], shape) for name, shape in self.table_shapes.items()}
        features = self.network(inputs[UNNAMED]) if UNNAMED in inputs else self.network(**inputs)
        try:
            return self._checked(features, leading=next(iter(inputs.values())))
        except NetworkError as error:
            error.module = self.network
            raise

    def _checked(self, features: Any, leading: nn.Tensor) -> nn.Tensor:
        wanted = "a row for each step" if self.per_step else "a row for each sample"
        if not isinstance(features, nn.Tensor) or isinstance(features, Ids) or features.shared:
            fix = "of a recurrent layer's (y, state), use y" if isinstance(features, tuple) else "return its features"
            raise NetworkError(f"forward must return a tensor of numbers with {wanted}, got {features!r:.100}; {fix}")
        has_steps = features.lengths is not None and type(features.lengths) is type(leading.lengths)
        if has_steps != self.per_step or len(features) != len(leading):
            if features.lengths is not None and not has_steps:
                raise LookAheadError.of("pooling", "return each step's features")
            fix = "leave out the pooling" if self.per_step else "end it with nn.pool(y, 'max')"
            raise NetworkError(
                f"forward must return {wanted} of {leading.describe()}, got {features.describe()}; {fix}"
            )
        if self.per_step and self.keeps_steps:
            fullest([leading, features], "a model that answers at each step")
        return nn.flatten(numbers(features, "the head", FLOAT_TYPES[self.precision]))


def _call(function: Callable[..., Any], arguments: dict[str, Any], name: str, run: bool = True) -> Any:
    """By name, or by position if X is one unnamed input."""
    positional, named = ([arguments[UNNAMED]], {}) if UNNAMED in arguments else ([], arguments)
    signature = checks.signature_of(function)
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        has = "one input with no name; pass a dict or a data frame" if positional else f"the inputs {list(named)}"
        raise ValueError(f"{name} takes {list(signature.parameters)} ({error}), but X has {has}") from None
    return function(*positional, **named) if run else None
