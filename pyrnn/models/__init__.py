"""Models: data in, answers out. Each has codecs for its inputs, a default network and a head."""

from pyrnn.models.language_model import LanguageModel
from pyrnn.models.many_to_many import ManyToMany
from pyrnn.models.many_to_one import ManyToOne
from pyrnn.models.one_to_many import OneToMany
from pyrnn.models.seq2seq import Seq2Seq

__all__ = ["LanguageModel", "ManyToMany", "ManyToOne", "OneToMany", "Seq2Seq"]
