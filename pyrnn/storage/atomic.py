"""Replaces a file's content in one step, and leaves all else about the file as it was."""

import errno
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
_ABANDONED = 3600  # seconds after which a partial file must be that of a killed process
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write_atomically(path: PathLike, content: bytes) -> None:
    """Whatever happens, the path holds either its earlier content or all of the new."""
    target = Path(path).resolve()  # write through a link, not over it
    earlier = target.stat() if target.exists() else None
    if earlier and not stat.S_ISREG(earlier.st_mode):
        raise ValueError(f"{path} is not a regular file")
    # A rename needs no permission on the file itself, and root needs none at all.
    if earlier and not (earlier.st_mode & _WRITABLE and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))
    partial = target.with_name(f".pyrnn-{os.urandom(8).hex()}.partial")
    try:
        _remove_abandoned(target.parent)
        with partial.open("xb") as file:
            if earlier:
                _copy_access(earlier, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _copy_access(earlier: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        # One at a time, because a member of the group may set it without being allowed to give the file away.
        for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    path.chmod(stat.S_IMODE(earlier.st_mode))


def _remove_abandoned(folder: Path) -> None:
    for partial in folder.glob(".pyrnn-*.partial"):
        with suppress(OSError):  # it may be another user's, or gone by now
            if time.time() - partial.stat().st_mtime > _ABANDONED:
                partial.unlink()
