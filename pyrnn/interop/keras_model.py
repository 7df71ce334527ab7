"""A whole Keras model as a module. It follows the model's graph, and keras_layers.py has a twin for each layer."""

from typing import Any, NamedTuple

import numpy as np

from pyrnn import nn
from pyrnn.interop.conversion import refuse
from pyrnn.interop.keras_layers import Masked, Masking, twin_of
from pyrnn.interop.keras_recurrent import keras_name

MODELS = "Sequential", "Functional", "Model"
PROBED_STEPS = 100


class Node(NamedTuple):
    """One call of a layer. Values have numbers, the model's inputs first."""

    layer: str
    inputs: list[int]
    states: list[int]  # the first state of a recurrent layer
    passes_masks: bool  # which for some layers depends on the version of Keras


class KerasModel(nn.Module):
    """Its `layers` have the names that they had in Keras."""

    def __init__(self, model: Any) -> None:
        if not getattr(model, "built", False) or not getattr(model, "outputs", None):
            raise ValueError(f"the Keras model {model.name!r} has no graph yet; start it with keras.Input, or build it")
        self.layers: dict[str, Any] = {}
        self._nodes: list[Node] = []
        self._kinds = ["steps" if len(tensor.shape) > 2 else "rows" for tensor in model.inputs]  # or "ids"
        self._numbers = {id(tensor): i for i, tensor in enumerate(model.inputs)}
        self._results = [self._number_of(tensor) for tensor in model.outputs]
        self._input_keys, self._output_keys = (_keys_of(getattr(model, end, None)) for end in ("input", "output"))
        del self._numbers

    def forward(self, *inputs: Any) -> Any:
        """Takes a tensor or an array for each input, and gives a tensor or a list; or dicts, as the model does."""
        if len(self._input_keys) > 1 or (inputs and isinstance(inputs[0], dict)):
            if len(inputs) != 1 or not isinstance(inputs[0], dict) or sorted(inputs[0]) != self._input_keys:
                raise ValueError(
                    f"the model takes {f'one dict of {self._input_keys}' if self._input_keys else 'no dict'}"
                )
            inputs = tuple(inputs[0][key] for key in self._input_keys)
        if len(inputs) != len(self._kinds):
            raise ValueError(f"the model takes {len(self._kinds)} input(s) as separate arguments, got {len(inputs)}")
        results = [
            x for x, _ in self.masked(*(Masked(x, None) for x in map(self._tensor, inputs, self._kinds, strict=False)))
        ]
        if self._output_keys:
            return dict(zip(self._output_keys, results, strict=True))
        return results[0] if len(results) == 1 else results

    def masked(self, *inputs: Masked) -> list[Masked]:
        values = list(inputs)
        for node in self._nodes:
            given = [values[i] for i in node.inputs]
            states = {"states": [values[i].x for i in node.states]} if node.states else {}
            results = self.layers[node.layer].masked(*given, **states)
            values += results if node.passes_masks else [Masked(x, None) for x, _ in results]
        return [values[i] for i in self._results]

    def check_masks(self, model: Any) -> None:
        """How masks travel has changed between versions of Keras, so a made-up batch must show that the two agree."""
        if not any(
            isinstance(part, Masking) or getattr(part, "mask_zero", False) for part in self.named_modules().values()
        ):
            return
        rng, batch = np.random.default_rng(0), []
        for place, (kind, tensor) in enumerate(zip(self._kinds, model.inputs, strict=True)):
            shape = [size or (PROBED_STEPS if axis else 2) for axis, size in enumerate(tensor.shape)]
            x = np.ones(shape, np.int64) if kind == "ids" else rng.normal(size=shape).astype(np.float32)
            if kind != "rows" and len(shape) > 1:
                x[:, 1 :: 3 + place] = 0
            batch.append(x)
        given: list[Any] = [dict(zip(self._input_keys, batch, strict=True))] if self._input_keys else batch
        want = model.predict_on_batch(given if len(given) > 1 else given[0])
        for ours, theirs in zip(_listed(self(*given)), _listed(want), strict=True):
            if not np.allclose(np.asarray(ours), theirs, rtol=0, atol=1e-3 * np.abs(theirs).max()):
                refuse(f"the Keras model {model.name!r}", ["this version of Keras passes its masks on in another way"])

    @staticmethod
    def _tensor(x: Any, kind: str) -> nn.Tensor:
        if isinstance(x, nn.Tensor):
            return x
        if kind == "ids" and isinstance(x, np.ndarray) and x.dtype.kind == "f" and (x == x.round()).all():
            x = x.astype(np.int64)  # Keras's inputs are floats unless they say otherwise
        return (
            nn.tensor(x)
            if kind == "rows" or (kind == "ids" and isinstance(x, np.ndarray) and x.ndim == 1)
            else nn.sequences(x)
        )

    def _number_of(self, tensor: Any) -> int:
        """Adds the calls that lead to a symbolic tensor."""
        if id(tensor) not in self._numbers:
            layer, call, _ = tensor._keras_history
            node = layer._inbound_nodes[call]
            inputs, states = _arguments(layer, node)
            is_model = keras_name(type(layer)) in MODELS
            passes_masks = is_model or getattr(layer, "supports_masking", False)
            own = Node(layer.name, [*map(self._number_of, inputs)], [*map(self._number_of, states)], passes_masks)
            if layer.name not in self.layers:
                self.layers[layer.name] = KerasModel(layer) if is_model else twin_of(layer, inputs[0].shape)
            for place, number in enumerate(own.inputs):
                if (
                    number < len(self._kinds)
                    and self._kinds[number] == "rows"
                    and self.layers[layer.name].takes_ids(place)
                ):
                    self._kinds[number] = "ids"
            self._nodes.append(own)
            for output in node.outputs:
                self._numbers[id(output)] = len(self._numbers)
        return self._numbers[id(tensor)]

    def takes_ids(self, place: int) -> bool:
        return self._kinds[place] == "ids"


def _arguments(layer: Any, node: Any) -> tuple[list[Any], list[Any]]:
    """The symbolic inputs of a call, and any first state."""
    first, *others = node.arguments.args or [None]
    inputs, options = _listed(first), dict(node.arguments.kwargs)
    states = options.pop("initial_state", None)
    own_masks = [getattr(each, "_keras_mask", None) for each in inputs]
    if all(any(mask is own for own in [*own_masks, None]) for mask in _listed(options.get("mask"))):
        options.pop("mask", None)  # Keras passes on by itself what comes with the inputs
    problems = [
        f"it is called with {name}" for name, value in options.items() if value is not None and value is not False
    ]
    if others or not all(hasattr(each, "_keras_history") for each in inputs):
        problems.append(f"{type(layer).__name__} is called with more than its inputs; for a + b, use layers.Add")
    refuse(f"the Keras layer {layer.name!r}", problems)
    return inputs, [] if states is None else _listed(states)


def _keys_of(thing: Any) -> list[str]:
    """In the order in which Keras flattens a dict."""
    return sorted(thing) if isinstance(thing, dict) else []


def _listed(thing: Any) -> list[Any]:
    if isinstance(thing, dict):
        return [thing[key] for key in sorted(thing)]
    return list(thing) if isinstance(thing, (list, tuple)) else [thing]
