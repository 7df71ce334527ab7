"""Model files: one safetensors file, with weights and bulk data as tensors and all else as JSON in its metadata.

The metadata has `format` ("pyrnn"), `version`, `description` (the JSON) and `checksum`: the SHA-256 of the whole file
with that field's 64 digits set to "0". An array in the description is the tensor "data/N", and {"$tensor": "data/N"}
stands in its place. Reading a file runs no code from it.
"""

import hashlib
import json
import os
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pyrnn.native import Array
from pyrnn.storage.atomic import PathLike, write_atomically

FORMAT_VERSION = 2
File = PathLike | BinaryIO
_BLANK = "0" * 64
_TENSOR = "$tensor"
_SIZE_BYTES = 8  # a file starts with its header's size
_LONGEST_HEADER = 100_000_000  # bytes; safetensors' readers refuse more, but its older writers do not


class Saved(NamedTuple):
    description: Any
    weights: dict[str, Array]
    version: int


def write(file: File, description: dict[str, Any], weights: dict[str, Array]) -> None:
    """To a path, atomically, or to a binary buffer."""
    content = encode(description, weights)
    if isinstance(file, (str, os.PathLike)):
        write_atomically(file, content)
    else:
        _checked_buffer(file, "write").write(content)


def encode(description: dict[str, Any], weights: dict[str, Array]) -> bytes:
    """A file's content. The same arguments always give the same bytes."""
    from safetensors import numpy

    bulk: dict[str, Array] = {}

    def set_aside(array: Any) -> dict[str, str]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"cannot save {array!r:.60}")
        name = f"data/{len(bulk)}"
        bulk[name] = np.require(array, requirements="C")
        return {_TENSOR: name}

    text = _compact(description, default=set_aside)
    tensors = memoryview(numpy.save(weights | bulk))
    # safetensors would write the metadata in an order that changes from call to call, so it is added here.
    end = _SIZE_BYTES + int.from_bytes(tensors[:_SIZE_BYTES], "little")
    metadata = {"checksum": _BLANK, "format": "pyrnn", "version": str(FORMAT_VERSION), "description": text}
    header = _compact({"__metadata__": metadata} | json.loads(bytes(tensors[_SIZE_BYTES:end]))).encode()
    header += b" " * (-len(header) % 8)  # which keeps the tensors aligned
    if len(header) > _LONGEST_HEADER:
        raise ValueError(
            f"cannot save the model: its vocabularies and names take {len(header) / 1e6:.0f} MB, and the limit is "
            f"{_LONGEST_HEADER / 1e6:.0f} MB; set max_vocabulary"
        )
    content = b"".join([len(header).to_bytes(_SIZE_BYTES, "little"), header, tensors[end:]])
    return _with_checksum(content, _BLANK, hashlib.sha256(content).hexdigest())


def read(file: File) -> Saved:
    from safetensors import SafetensorError, numpy

    content, metadata = read_checked(file, foreign=False)
    try:
        tensors = numpy.load(content)  # it checks the tensors' sizes first
        description = json.loads(
            metadata["description"], object_hook=lambda node: tensors.pop(node[_TENSOR]) if _TENSOR in node else node
        )
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{file} is damaged: {error}") from None
    return Saved(description, tensors, int(metadata["version"]))


def is_model(path: PathLike) -> bool:
    with suppress(ValueError), Path(path).open("rb") as source:
        return _read_header(source, path)[1].get("format") == "pyrnn"
    return False


def _read_header(source: BinaryIO, name: File) -> tuple[bytes, dict[str, str]]:
    """The bytes before the tensors, and the metadata among them."""
    start = source.read(_SIZE_BYTES)
    size = int.from_bytes(start, "little")
    header = source.read(size if size <= _LONGEST_HEADER else 0)
    try:
        return start + header, dict(json.loads(header).get("__metadata__") or {})
    except ValueError, TypeError, AttributeError, RecursionError:
        raise ValueError(f"{name} is truncated, damaged or not a safetensors file") from None


def read_checked(file: File, foreign: bool) -> tuple[bytes, dict[str, str]]:
    """The content and the metadata of a whole model file or, with `foreign`, of any other safetensors file too."""
    with _opened(file) as source:  # only once, since another process may replace it at any time
        header, metadata = _read_header(source, file)
        ours = metadata.get("format") == "pyrnn"
        if not ours and not foreign:
            raise ValueError(
                f"{file} is not a pyrnn model; weights from elsewhere go through a layer's load_state_dict"
            )
        if ours and metadata.get("version") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
            raise ValueError(
                f"{file} has format version {metadata.get('version')!r:.20}, and this pyrnn reads versions up to "
                f"{FORMAT_VERSION}; if a newer pyrnn saved it, upgrade"
            )
        content, checksum = header + source.read(), str(metadata.get("checksum"))
    if ours and hashlib.sha256(_with_checksum(content, checksum, _BLANK)).hexdigest() != checksum:
        raise ValueError(f"{file} is truncated or damaged: its checksum does not match")
    return content, metadata


def _opened(file: File) -> AbstractContextManager[BinaryIO]:
    return Path(file).open("rb") if isinstance(file, (str, os.PathLike)) else nullcontext(_checked_buffer(file, "read"))


def _checked_buffer(file: Any, method: str) -> Any:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise TypeError(f"expected a path or a binary buffer, such as io.BytesIO; got {type(file).__name__}")
    return file


def _compact(value: Any, **options: Any) -> str:
    return json.dumps(value, separators=(",", ":"), **options)


def _with_checksum(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"checksum":"{old}"'.encode(), f'"checksum":"{new}"'.encode(), 1)
