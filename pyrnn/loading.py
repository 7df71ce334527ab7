"""Opens a saved model of any class."""

from collections.abc import Callable
from typing import Any

from pyrnn import storage
from pyrnn.forecasting import Forecaster
from pyrnn.migration import migrated
from pyrnn.models import LanguageModel, ManyToMany, ManyToOne, OneToMany, Seq2Seq
from pyrnn.models.model import Model
from pyrnn.options import AbsentCodeError
from pyrnn.transcription import Transcriber

CLASSES: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (ManyToOne, ManyToMany, Seq2Seq, OneToMany, LanguageModel, Forecaster, Transcriber)
}


def load(
    path: storage.File, *, network: Callable[..., Any] | None = None, loss: Callable[..., Any] | None = None
) -> Any:
    """The model that `save` wrote. Opening a file runs no code from it, so your own is passed in again.

    Args:
        path: A path, or a binary buffer.
        network: The class that the model was fitted with, if it was one of your own.
        loss: The function that it was fitted with, if any. Only further training needs it.

    Raises:
        ValueError: If the file is damaged, foreign, or from a newer pyrnn.

    Example:
        >>> pyrnn.ManyToOne(epochs=1).fit(["good", "bad"], [1, 0]).save("model.safetensors")
        >>> pyrnn.load("model.safetensors")
        ManyToOne(epochs=1)
    """
    saved = storage.read(path)
    if isinstance(saved.description, dict) and "run" in saved.description:
        raise ValueError(f"{path} is a checkpoint; pass it to fit(checkpoint=...) to finish its run, and then save")
    try:
        description = migrated(saved)
        model_type, code = CLASSES[description["class"]], {"network": network, "loss": loss}
        model = model_type._from_description(description, saved.weights, code)
    except AbsentCodeError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        problem = "does not fit the network that was passed" if network else "does not describe a valid model"
        raise ValueError(f"{path} {problem}: {type(error).__name__}: {error}") from None
    if unused := [name for name, given in code.items() if given and getattr(model._fitted.options, name) is not given]:
        raise ValueError(f"{path} was not fitted with a {unused[0]} of your own; open it without {unused[0]}=")
    return model
