"""Layers from PyTorch, Keras and ONNX, and layers and models to ONNX. Each library is imported only when needed."""

from pyrnn.interop.keras_import import from_keras
from pyrnn.interop.onnx_import import from_onnx
from pyrnn.interop.torch_import import from_torch
from pyrnn.storage.weight_files import read_weights

__all__ = ["from_keras", "from_onnx", "from_torch", "read_weights"]
