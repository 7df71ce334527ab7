"""Named arrays from the files that other libraries write. Reading one runs no code from it."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn.checks import real_array
from pyrnn.native import Array
from pyrnn.storage import PathLike, read_checked

_Contents = tuple[list[str], Callable[[str], Any]]  # a file's names, and a function that reads one
_MOST_LISTED = 40


def read_weights(path: PathLike, prefix: str = "") -> dict[str, Array]:
    """The arrays in a file, by name, for `load_state_dict`. Reading it runs no code from it.

    Args:
        path: Of a .safetensors or .npz file, or of a .json file with an object of nested lists. The names of nested
            objects are joined with dots.
        prefix: Only the names that start with it are read, and it is taken off them.

    Example:
        >>> np.savez("weights.npz", **{"head.bias": np.zeros(2), "rnn.bias_ih_l0": np.zeros(8)})
        >>> pyrnn.read_weights("weights.npz", prefix="head.")
        {'bias': array([0., 0.])}
    """
    from safetensors import SafetensorError

    suffix = Path(path).suffix.lower()
    if suffix not in _READERS:
        raise ValueError(
            f"{path} must end in one of {', '.join(_READERS)}; pickles, such as .pt files, are never loaded, so save "
            "their tensors with safetensors"
        )
    try:
        with _READERS[suffix](Path(path)) as (names, read):
            found = {name: read(name) for name in names if name.startswith(prefix)}
    except (ValueError, EOFError, RecursionError, SafetensorError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read weights from {path}: {error}") from None
    if not names:
        raise ValueError(f"{path} has no array")
    if not found:
        raise ValueError(f"{path} has no array whose name starts with {prefix!r}; {_overview(names)}")
    return {name.removeprefix(prefix): real_array(f"{name} in {path}", value) for name, value in found.items()}


def _overview(names: list[str]) -> str:
    """The names, or for a large file, one from each module, and first those that look like recurrent weights."""
    shown = sorted(names)
    if len(shown) > _MOST_LISTED:
        shown.sort(key=lambda name: "weight_hh" not in name)
        firsts: dict[str, str] = {}
        for name in shown:
            firsts.setdefault(name.rpartition(".")[0] or name, name)
        shown = list(firsts.values())[:_MOST_LISTED]
    rest = len(names) - len(shown)
    return f"it has {', '.join(shown)}" + (f" and {rest} more" if rest else "")


@contextmanager
def _safetensors(path: Path) -> Iterator[_Contents]:
    from safetensors import deserialize  # not its NumPy reader, which refuses a whole file for one bfloat16 tensor

    content, metadata = read_checked(path, foreign=True)
    tensors = dict(deserialize(content))

    def read(name: str) -> Array:
        kind = tensors[name]["dtype"]
        if kind not in _TYPES:
            raise ValueError(f"{name} is of type {kind}")
        array = np.frombuffer(tensors[name]["data"], _TYPES[kind]).reshape(tensors[name]["shape"])
        return (array.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else array

    is_model = metadata.get("format") == "pyrnn"  # which keeps its bulk data beside its weights
    yield [name for name in tensors if not (is_model and name.startswith("data/"))], read


@contextmanager
def _npz(path: Path) -> Iterator[_Contents]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        yield archive.files, archive.__getitem__


@contextmanager
def _json(path: Path) -> Iterator[_Contents]:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError("it must hold an object that maps names to nested lists")
    values = dict(_flattened(content, ""))
    yield list(values), values.__getitem__


def _flattened(content: dict[str, Any], outer: str) -> Iterator[tuple[str, Any]]:
    """The names of nested objects are joined with dots, as those of PyTorch's modules are."""
    for name, value in content.items():
        yield from _flattened(value, f"{outer}{name}.") if isinstance(value, dict) else [(outer + name, value)]


_READERS = {".safetensors": _safetensors, ".npz": _npz, ".json": _json}
_TYPES = {"BF16": "<u2", "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8) if (kind, size) != ("F", 1)
}
