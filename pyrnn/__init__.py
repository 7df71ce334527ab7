"""Train and run recurrent neural networks fast on a CPU."""

# In a clone's root this folder hides the installed package, which is where the compiled modules are.
__path__ = __import__("pkgutil").extend_path(__path__, __name__)

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyrnn import nn, optim
from pyrnn.config import __version__, get_num_threads, set_num_threads, show_config
from pyrnn.nn.recurrent import GRU, LSTM, RNN

if TYPE_CHECKING:
    from pyrnn.forecasting import Forecaster
    from pyrnn.interop import from_keras, from_onnx, from_torch, read_weights
    from pyrnn.loading import load
    from pyrnn.models import LanguageModel, ManyToMany, ManyToOne, OneToMany, Seq2Seq
    from pyrnn.transcription import Transcriber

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
    "Transcriber",
    "__version__",
    "from_keras",
    "from_onnx",
    "from_torch",
    "get_num_threads",
    "load",
    "nn",
    "optim",
    "read_weights",
    "set_num_threads",
    "show_config",
]


_LATE = {"Forecaster": "forecasting", "Transcriber": "transcription", "load": "loading"} | dict.fromkeys(
    ["from_keras", "from_onnx", "from_torch", "read_weights"], "interop"
)


def __getattr__(name: str) -> Any:
    """The models and the bridges to other libraries load on first use, which keeps `import pyrnn` quick."""
    if name == "torch":
        return import_module("pyrnn.torch")
    if name not in __all__:
        raise AttributeError(f"module 'pyrnn' has no attribute {name!r}")
    return getattr(import_module(f"pyrnn.{_LATE.get(name, 'models')}"), name)


def __dir__() -> list[str]:
    return __all__
