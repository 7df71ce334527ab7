"""Opens a saved model of any class."""

from __future__ import annotations

from typing import Any

from pyrnn import storage
from pyrnn.models.forecaster import Forecaster
from pyrnn.models.generating import OneToMany, Seq2Seq
from pyrnn.models.labelling import ManyToMany, ManyToOne
from pyrnn.models.language_model import LanguageModel
from pyrnn.models.migration import migrated
from pyrnn.models.model import Model

CLASSES: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (ManyToOne, ManyToMany, Seq2Seq, OneToMany, LanguageModel, Forecaster)
}


def load(path: storage.File) -> Any:
    """The model that `save` wrote to a path or a binary buffer. A damaged, foreign or newer file raises ValueError."""
    saved = storage.read(path)
    if isinstance(saved.description, dict) and "run" in saved.description:
        raise ValueError(f"{path} is a checkpoint; pass it to fit(checkpoint=...) to finish its run, and then save")
    try:
        description = migrated(saved)
        return CLASSES[description["class"]]._from_description(description, saved.weights)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not describe a valid model: {type(error).__name__}: {error}") from None
