"""The format of model files, and writing any file safely."""

from pyrnn.storage.atomic import PathLike, write_atomically
from pyrnn.storage.model_files import FORMAT_VERSION, File, Saved, encode, is_model, read, read_checked, write

__all__ = [
    "FORMAT_VERSION",
    "File",
    "PathLike",
    "Saved",
    "encode",
    "is_model",
    "read",
    "read_checked",
    "write",
    "write_atomically",
]
