"""PyTorch's OpenMP workers spin for milliseconds after each operation, on the cores that the core's threads need."""

from __future__ import annotations

import ctypes

import torch

from pyrnn.config import get_num_threads

# Standard since OpenMP 5.0. Looking it up through PyTorch's own library finds the runtime that PyTorch uses.
_pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
_SOFT = 1
_RESTART_WORK = 8e6  # multiply-adds that take several times as long as starting a worker again


def clear_cores(work: int) -> None:
    """Sends the workers away before a call of so many multiply-adds, if it is long enough to repay their restart."""
    ours, theirs = get_num_threads(), torch.get_num_threads()
    if _pause and ours > 1 and theirs > 1 and work > _RESTART_WORK * ours * theirs:
        _pause(_SOFT)
