"""PyTorch's OpenMP workers spin for milliseconds after each operation, on the cores that the core's threads need."""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from pyrnn.config import get_num_threads

_SOFT = 1
_RESTART_WORK = 8e6  # multiply-adds that take several times as long as starting a worker again
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def clear_cores(work: int) -> None:
    """Sends the workers away before a call of so many multiply-adds, if it is long enough to repay their restart."""
    ours, theirs = get_num_threads(), torch.get_num_threads()
    # In a forked child, GNU's runtime would wait for ever for its parent's workers.
    if _pause and ours > 1 and theirs > 1 and work > _RESTART_WORK * ours * theirs and os.getpid() == _unforked_pid:
        _pause(_SOFT)


def _find_pause() -> Callable[[int], int] | None:
    """OpenMP 5.0's pause, from the runtime that PyTorch calls: Linux's linker prefers one that was loaded for all."""
    for library in [None] * (sys.platform == "linux") + [torch._C.__file__]:
        if pause := getattr(ctypes.CDLL(library), "omp_pause_resource_all", None):
            return pause
    return None


def _was_forked() -> bool:
    """Whether this process is a fork, which it may have become before it imported pyrnn."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_pause = _find_pause()
_unforked_pid = None if _was_forked() else os.getpid()
