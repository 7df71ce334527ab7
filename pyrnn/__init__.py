"""Train and run recurrent neural networks fast on a CPU."""

# In a clone's root this folder hides the installed package, which is where the compiled modules are.
__path__ = __import__("pkgutil").extend_path(__path__, __name__)

from importlib import import_module
from types import ModuleType

from pyrnn import optim
from pyrnn.config import __version__, get_num_threads, set_num_threads, show_config
from pyrnn.interop import from_keras, from_onnx, from_torch, read_weights
from pyrnn.layers import GRU, LSTM, RNN
from pyrnn.models import Forecaster, LanguageModel, ManyToMany, ManyToOne, OneToMany, Seq2Seq, load

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Forecaster",
    "LanguageModel",
    "ManyToMany",
    "ManyToOne",
    "OneToMany",
    "Seq2Seq",
    "__version__",
    "from_keras",
    "from_onnx",
    "from_torch",
    "get_num_threads",
    "load",
    "optim",
    "read_weights",
    "set_num_threads",
    "show_config",
]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":  # on first use, because PyTorch is optional and slow to import
        return import_module("pyrnn.torch")
    raise AttributeError(f"module 'pyrnn' has no attribute {name!r}")
