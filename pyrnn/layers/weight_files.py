"""Named arrays from the files that other libraries write. Reading one runs no code from it."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.native import Array
from pyrnn.storage import PathLike, read_checked


def read_weights(path: PathLike, prefix: str = "") -> dict[str, Array]:
    """The arrays in a .safetensors, .npz or .json file whose names start with `prefix`, which is taken off them."""
    from safetensors import SafetensorError

    suffix = Path(path).suffix.lower()
    if suffix not in _READERS:
        raise ValueError(
            f"{path} must end in one of {', '.join(_READERS)}; pickles, such as .pt files, are never loaded, so save "
            "their tensors with safetensors"
        )
    try:
        found = _READERS[suffix](Path(path), prefix)
    except (ValueError, EOFError, RecursionError, SafetensorError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read weights from {path}: {error}") from None
    if not found:
        raise ValueError(f"{path} has no array" + (f" whose name starts with {prefix!r}" if prefix else ""))
    return {name.removeprefix(prefix): real_array(f"{name} in {path}", value) for name, value in found.items()}


def _safetensors(path: Path, prefix: str) -> dict[str, Array]:
    from safetensors import deserialize  # not its NumPy reader, which refuses a whole file for one bfloat16 tensor

    arrays = {}
    for name, tensor in deserialize(read_checked(path, foreign=True)[0]):
        if not name.startswith(prefix):
            continue
        kind = tensor["dtype"]
        if kind not in _TYPES:
            raise ValueError(f"{name} is of type {kind}")
        array = np.frombuffer(tensor["data"], _TYPES[kind]).reshape(tensor["shape"])
        arrays[name] = (array.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else array
    return arrays


def _npz(path: Path, prefix: str) -> dict[str, Array]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive.files if name.startswith(prefix)}


def _json(path: Path, prefix: str) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError("it must hold an object that maps names to nested lists")
    return {name: value for name, value in _flattened(content, "") if name.startswith(prefix)}


def _flattened(content: dict[str, Any], outer: str) -> Iterator[tuple[str, Any]]:
    """The names of nested objects are joined with dots, as those of PyTorch's modules are."""
    for name, value in content.items():
        yield from _flattened(value, f"{outer}{name}.") if isinstance(value, dict) else [(outer + name, value)]


_READERS = {".safetensors": _safetensors, ".npz": _npz, ".json": _json}
_TYPES = {"BF16": "<u2", "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8) if (kind, size) != ("F", 1)
}
