"""The way in from Keras."""

from typing import Any

from pyrnn.interop.conversion import refuse
from pyrnn.interop.keras_model import MODELS, KerasModel
from pyrnn.interop.keras_recurrent import keras_name, recurrent_layer


def from_keras(layer: Any) -> Any:
    """A module with a copy of the weights of a built Keras model, or of one recurrent layer.

    In a layer alone, `go_backwards` becomes `reverse=True`, whose outputs stay in the input's order, where Keras
    reverses them.

    Args:
        layer: A Sequential or functional model of Keras 3; or a `SimpleRNN`, `GRU`, `LSTM` or `Bidirectional` of
            Keras 2 or 3. Any backend will do.

    Returns:
        For a model, an `nn.Module`, which takes a tensor or an array for each input. For a layer, an `RNN`, `GRU` or
        `LSTM`, which takes (batch, time, features).

    Raises:
        ValueError: If a layer or an option cannot be reproduced exactly. The message names it.

    Example:
        >>> import keras
        >>> theirs = keras.Sequential([keras.Input((None, 3)), keras.layers.LSTM(8), keras.layers.Dense(2)])
        >>> pyrnn.from_keras(theirs)(np.ones((4, 5, 3))).numpy().shape
        (4, 2)
    """
    if keras_name(type(layer)) in MODELS:
        module = KerasModel(layer)
        module.check_masks(layer)
        return module
    if getattr(layer, "merge_mode", "concat") != "concat":
        problem = f"merge_mode={layer.merge_mode!r} (import forward_layer and backward_layer one by one)"
        refuse(f"the Keras layer {layer.name!r}", [problem])
    return recurrent_layer(layer)
