"""Models: data in, answers out. Each has codecs for its inputs, a default network and a head."""

__path__ = __import__("pkgutil").extend_path(__path__, __name__)  # see pyrnn/__init__.py

from pyrnn.models.language_model import LanguageModel
from pyrnn.models.many_to_many import ManyToMany
from pyrnn.models.many_to_one import ManyToOne
from pyrnn.models.one_to_many import OneToMany
from pyrnn.models.seq2seq import Seq2Seq

__all__ = ["LanguageModel", "ManyToMany", "ManyToOne", "OneToMany", "Seq2Seq"]
