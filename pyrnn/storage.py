"""Model files: one safetensors file, with the weights as tensors and all else as JSON in its metadata.

The metadata has `format` ("pyrnn"), `version`, `description` (the JSON) and `checksum`: the SHA-256 of the whole file
with that field's 64 digits set to "0". Reading a file runs no code from it.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyrnn.native import Array

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]
_BLANK = "0" * 64
_LONGEST_HEADER = 100_000_000  # bytes; safetensors' own limit
_ABANDONED = 3600  # seconds after which a partial file must be that of a killed process


def write(path: PathLike, description: dict[str, Any], arrays: dict[str, Array]) -> None:
    from safetensors import SafetensorError, numpy

    text = json.dumps(description, separators=(",", ":"))
    metadata = {"format": "pyrnn", "version": str(FORMAT_VERSION), "description": text, "checksum": _BLANK}
    try:
        content = numpy.save(arrays, metadata)
    except SafetensorError as error:
        raise ValueError(
            f"cannot save the model: {error}; vocabularies must fit in 100 MB (see max_vocabulary)"
        ) from None
    write_atomically(path, _with_checksum(content, _BLANK, hashlib.sha256(content).hexdigest()))


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, Array]]:
    from safetensors import SafetensorError, numpy

    content, metadata = read_checked(path, foreign=False)
    try:
        return json.loads(metadata["description"]), numpy.load(content)  # it checks the tensors' sizes first
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def read_checked(path: PathLike, foreign: bool) -> tuple[bytes, dict[str, str]]:
    """The content and the metadata of a whole model file or, with `foreign`, of any other safetensors file too."""
    with Path(path).open("rb") as file:  # only once, since another process may replace it at any time
        try:
            size = int.from_bytes(file.read(8), "little")
            metadata = dict(json.loads(file.read(size * (size <= _LONGEST_HEADER))).get("__metadata__") or {})
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise ValueError(f"{path} is truncated, damaged or not a safetensors file") from None
        ours = metadata.get("format") == "pyrnn"
        if not ours and not foreign:
            raise ValueError(
                f"{path} is not a pyrnn model; weights from elsewhere go through a layer's load_state_dict"
            )
        if ours and metadata.get("version") != str(FORMAT_VERSION):
            raise ValueError(
                f"{path} has format version {metadata.get('version')!r:.20}, and this pyrnn reads version "
                f"{FORMAT_VERSION}; if a newer pyrnn saved it, upgrade"
            )
        file.seek(0)
        content, checksum = file.read(), str(metadata.get("checksum"))
    if ours and hashlib.sha256(_with_checksum(content, checksum, _BLANK)).hexdigest() != checksum:
        raise ValueError(f"{path} is truncated or damaged: its checksum does not match")
    return content, metadata


def write_atomically(path: PathLike, content: bytes) -> None:
    """Whatever happens, the path holds either its earlier content or all of the new."""
    target = Path(path).resolve()  # write through a link, not over it
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file")
    partial = target.with_name(f".pyrnn-{os.urandom(8).hex()}.partial")
    try:
        _remove_abandoned(target.parent)
        with partial.open("xb") as file:
            if target.exists():  # a private file stays private
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _remove_abandoned(folder: Path) -> None:
    for partial in folder.glob(".pyrnn-*.partial"):
        with suppress(OSError):  # it may be another user's, or gone by now
            if time.time() - partial.stat().st_mtime > _ABANDONED:
                partial.unlink()


def _with_checksum(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"checksum":"{old}"'.encode(), f'"checksum":"{new}"'.encode(), 1)
