"""What a model file says about the meaning of its weights."""

import os
from typing import Any

from pyrnn import storage
from pyrnn.predictor import Predictor

# These parts of a head's description say how it was trained, not what its outputs stand for.
ABOUT_TRAINING = {"class_weights", "counts", "extent", "left_out", "memories", "form"}


def describe(predictor: Predictor) -> dict[str, Any]:
    return {"inputs": predictor.inputs.describe(), "head": {"kind": predictor.head.kind, **predictor.head.describe()}}


def weights_for(predictor: Predictor, state: Any) -> Any:
    """`state` itself; or if it is the path of a saved model, its weights, once they are known to mean the same."""
    if not (isinstance(state, (str, os.PathLike)) and storage.is_model(state)):
        return state
    from pyrnn.loading import load  # late, because it builds on every model

    other = load(state, network=predictor.options.network)._fitted
    if _meaning(other) != _meaning(predictor):
        raise ValueError(
            f"{state} was fitted with another vocabulary, other classes or another scaling, so its weights would mean "
            "something else here; open it with pyrnn.load"
        )
    return other.state_dict()


def _meaning(predictor: Predictor) -> bytes:
    described = describe(predictor)
    head = {name: value for name, value in described["head"].items() if name not in ABOUT_TRAINING}
    return storage.encode({"inputs": described["inputs"]["codecs"], "head": head}, {})
