"""What every part of a network has: named weights, found among its attributes."""

import copy
import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.summary import tabulate
from pyrnn.storage import PathLike
from pyrnn.storage.weight_files import read_weights

PLAIN = frozenset([int, float, bool, str, type(None)])  # most attributes; each step of training searches them all


class Module:
    """A part of a network. A subclass sets its parts as attributes, and defines `forward`.

    Modules and parameters are found among the attributes, also in lists, tuples and dicts, and named as PyTorch names
    them: `lstm.weight_ih_l0`, `blocks.0.weight`. A part may be used twice, and its gradients then add up.

    Example:
        >>> class Residual(nn.Module):
        ...     def __init__(self, width):
        ...         self.norm = nn.LayerNorm(width)
        ...         self.gru = nn.GRU(width, width)
        ...
        ...     def forward(self, x):
        ...         y, state = self.gru(self.norm(x))
        ...         return x + y
        >>> print(Residual(8))
        part      is                                 weights  shapes
        Residual                                         448
          norm    LayerNorm(width=8)                      16  (8,) (8,)
          gru     GRU(input_size=8, hidden_size=8)       432  (24, 8) (24, 8) (24,) (24,)
    """

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """What the module computes. Call the module itself, so that errors can name it."""
        raise NetworkError("a module must define forward")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        try:
            return self.forward(*inputs, **named)
        except NetworkError as error:
            self._claim(error)
            raise

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, by name.

        Example:
            >>> nn.Dense(3, 2).state_dict()["weight"].shape
            (2, 3)
        """
        return {name: array.copy() for name, array in self.weights.items()}

    def load_state_dict(self, state: Mapping[str, Any] | PathLike) -> None:
        """Replace all the weights. Names and shapes must match exactly, or nothing changes.

        Args:
            state: Arrays or PyTorch tensors by name, or the path of a .safetensors, .npz or .json file.

        Example:
            >>> dense = nn.Dense(2, 1)
            >>> dense.load_state_dict({"weight": [[1, 2]], "bias": [3]})
            >>> float(dense(nn.tensor([[10.0, 100.0]])))
            213.0
        """
        if isinstance(state, (str, os.PathLike)):
            state = read_weights(state)
        if isinstance(state, Mapping):
            state = self._own_names({name: _detached(value) for name, value in state.items()})
        arrays = matching_arrays(self.weights, state, "the state dict")
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise ValueError(f"the state dict's {name} holds values that are not finite in {array.dtype}")
        self.assign({name: array.copy() for name, array in arrays.items()})  # the source may be views of ourselves

    def with_precision(self, precision: str) -> Self:
        """A converted copy.

        Args:
            precision: "float32", "float64", "bfloat16", or for inference "int8". The last two narrow only the products.

        Example:
            >>> nn.Dense(3, 2).with_precision("float64").state_dict()["bias"].dtype
            dtype('float64')
        """
        checks.choice("precision", precision, FLOAT_TYPES)
        twin = copy.deepcopy(self)
        twin.convert(precision)
        return twin

    def freeze(self, frozen: bool = True) -> Self:
        """Stop training these weights, and return the module. They then get no gradient and no weight decay.

        Args:
            frozen: False lets them train again.

        Example:
            >>> pretrained = nn.Embedding(1000, 50).freeze()
        """
        for parameter in self.named_parameters().values():
            parameter.tracked = not frozen
        return self

    def to_onnx(self, path: PathLike, *examples: Any) -> None:
        """Write an ONNX graph of `forward`, for any batch size and length.

        Args:
            path: Of the file.
            examples: A tensor for each argument of `forward`. Only their kinds and the shapes of their rows count.

        Example:
            >>> nn.Sequential(nn.Conv1d(3, 8, 5), nn.relu).to_onnx("net.onnx", nn.sequences(np.ones((1, 9, 3))))
        """
        from pyrnn.export.onnx_model import export_module  # late, to keep `import pyrnn` quick

        export_module(self, path, examples)

    @property
    def params(self) -> Mapping[str, Array]:
        """Live, read-only views of the weights."""
        return MappingProxyType({name: np.asarray(array.data.toreadonly()) for name, array in self.weights.items()})

    def named_parameters(self) -> dict[str, Parameter]:
        """Each `Parameter`, under the names of `state_dict`. A shared one comes under each of its names."""
        return {path: part for path, part in self._walk("", (), {}).items() if isinstance(part, Parameter)}

    def named_modules(self) -> dict[str, Module]:
        """This module, under "", and all within it by their paths."""
        return {"": self} | {path: part for path, part in self._walk("", (), {}).items() if isinstance(part, Module)}

    def __str__(self) -> str:
        return tabulate(self)

    def __repr__(self) -> str:
        """The constructor's call, as far as its arguments are plain attributes."""
        arguments = checks.signature_of(type(self)).parameters.values()
        shown = [(argument, vars(self).get(argument.name, self)) for argument in arguments]
        plain = [(a.name, value) for a, value in shown if isinstance(value, (int, float, str)) and value != a.default]
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in plain)})"

    @property
    def weights(self) -> dict[str, Array]:
        """The arrays themselves. Change them only through `assign`."""
        return {name: parameter.data for name, parameter in self.named_parameters().items()}

    def assign(self, arrays: Mapping[str, Array]) -> None:
        """Sets some weights, with no checks."""
        parameters = self.named_parameters()
        for name, array in arrays.items():
            try:
                parameters[name].data[...] = array
            finally:
                parameters[name].changed()

    def convert(self, precision: str) -> None:
        """Changes the precision in place."""
        for parameter in self.named_parameters().values():
            parameter.convert(FLOAT_TYPES[precision])
        for module in self.named_modules().values():
            module._set_precision(precision)

    def _set_precision(self, precision: str) -> None:
        """For a module whose products can be narrow, and which so must know more than its weights' type."""
        if isinstance(vars(self).get("precision"), str):
            self.precision = precision

    def _parts(self) -> Iterable[tuple[str, Module | Parameter]]:
        return _parts_among(vars(self).items())

    def _walk(self, prefix: str, owners: tuple[int, ...], found: dict[str, Any]) -> dict[str, Module | Parameter]:
        """Adds all parts to `found`, by path. `owners` are the ids of enclosing modules, which a part may refer to."""
        owners = (*owners, id(self))
        for name, part in self._parts():
            if isinstance(part, Parameter):
                found[prefix + name] = part
            elif id(part) not in owners:
                found[prefix + name] = part
                part._walk(f"{prefix}{name}.", owners, found)
        return found

    def _claim(self, error: NetworkError) -> None:
        """Puts this module at the start of the error's path."""
        if error.module is not None and error.module is not self:
            paths = [path for path, module in self.named_modules().items() if module is error.module]
            error.path = f".{paths[0] if paths else type(error.module).__name__}{error.path}"
        error.module = self

    def _own_names(self, state: dict[str, Any]) -> dict[str, Any]:
        return state


def _parts_among(named: Iterable[tuple[Any, Any]]) -> list[tuple[str, Module | Parameter]]:
    parts = []
    for name, value in named:
        if type(value) in PLAIN:
            continue
        if isinstance(value, (Parameter, Module)):
            parts.append((str(name), value))
        elif isinstance(value, (list, tuple, dict)):
            inner = _parts_among(value.items() if isinstance(value, dict) else enumerate(value))
            parts += [(f"{name}.{key}", part) for key, part in inner]
    return parts


def _detached(value: Any) -> Any:
    """NumPy cannot read a PyTorch tensor that needs a gradient, is in bfloat16 or is on another device."""
    return value.detach().cpu().double() if hasattr(value, "detach") else value


def matching_arrays(weights: Mapping[str, Array], given: Any, what: str) -> dict[str, Array]:
    """`given`, as arrays with the names, order, shapes and type of `weights`."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must map names to arrays, got {type(given).__name__}")
    if given.keys() != weights.keys():
        missing, unused = [n for n in weights if n not in given], [n for n in given if n not in weights]
        raise ValueError(f"{what} does not match: missing {missing}, unexpected {unused}")
    arrays = {}
    for name, like in weights.items():
        array = arrays[name] = given[name]
        if type(array) is np.ndarray and (array.dtype, array.shape) == (like.dtype, like.shape) and array.flags.carray:
            continue  # as at every step of training, where the checks below would take longer than a small layer
        array = checks.real_array(f"{what}'s {name}", array)
        if array.shape != like.shape:
            raise ValueError(f"{what}'s {name} must have shape {like.shape}, got {array.shape}")
        with np.errstate(over="ignore"):
            arrays[name] = np.require(array, like.dtype, ["C", "A"])
    return arrays
