"""Runs a measurement in a fresh process, away from the threads, flags and memory that others left behind."""

import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

# M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX of <malloc.h>
HOARDING = {-1: 2**31 - 1, -4: 0, -8: 1}


def isolated[T](threads: int, function: Callable[..., T], *args: Any, hoard: bool = True) -> T:
    """`function(*args)` in a new process that has `threads` cores.

    With `hoard`, glibc keeps freed memory. Otherwise the peers would fault their large blocks in again at every call.
    """
    with ProcessPoolExecutor(1, get_context("spawn"), _prepare, (threads, hoard)) as worker:
        return worker.submit(function, *args).result()


def _prepare(threads: int, hoard: bool) -> None:
    """Runs before the measurement's libraries are imported."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])  # the only way to size JAX's pool
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing OpenVINO reports home
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if hoard:
        for setting in HOARDING.items():
            ctypes.CDLL(None).mallopt(*setting)
