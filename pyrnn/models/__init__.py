"""Models: data in, answers out."""

from pyrnn.models.forecaster import Forecaster
from pyrnn.models.generating import OneToMany, Seq2Seq
from pyrnn.models.labelling import ManyToMany, ManyToOne
from pyrnn.models.language_model import LanguageModel
from pyrnn.models.loading import load

__all__ = ["Forecaster", "LanguageModel", "ManyToMany", "ManyToOne", "OneToMany", "Seq2Seq", "load"]
