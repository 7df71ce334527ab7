"""Threads, and a report of how pyrnn runs on this machine."""

import contextlib
import platform

import numpy as np

from pyrnn import checks
from pyrnn.native import core

__version__ = "0.1.0"
_MAX_THREADS = 1024


def get_num_threads() -> int:
    """The size of the thread pool.

    It starts as `PYRNN_NUM_THREADS`, else `OMP_NUM_THREADS`, else the number of cores that the process may use.

    Example:
        >>> pyrnn.get_num_threads() >= 1
        True
    """
    return core.get_num_threads()


def set_num_threads(count: int) -> None:
    """Set the size of the thread pool, for the whole process.

    Args:
        count: From 1 to 1,024. The calling thread is one of them.

    Example:
        >>> before = pyrnn.get_num_threads()
        >>> pyrnn.set_num_threads(1)
        >>> pyrnn.get_num_threads()
        1
        >>> pyrnn.set_num_threads(before)
    """
    core.set_num_threads(checks.integer("the number of threads", count, 1, _MAX_THREADS))


def show_config() -> None:
    """Print the instruction set in use, the number of threads and the versions.

    Example:
        >>> pyrnn.show_config()
        pyrnn ...
        instruction set: ...
        threads: ...
    """
    print(f"pyrnn {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(f"compiler: {core.compiler}")
    print(f"instruction set: {core.instruction_set()} (this CPU runs {', '.join(core.supported_instruction_sets())})")
    for name in ("bfloat16", "int8"):
        kernels = core.dot_product(core.Precision[name])
        print(f"{name}: {kernels or 'no dot product on this CPU, so float32 kernels run on the rounded weights'}")
    print(f"threads: {get_num_threads()}")


def _register_with_threadpoolctl() -> None:
    import threadpoolctl

    class PyrnnController(threadpoolctl.LibController):
        user_api = internal_api = "pyrnn"
        filename_prefixes = ("_pyrnn_core",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # One limit goes to every library, so none may refuse it. Below 1 it means "no limit".
            set_num_threads(min(num_threads if num_threads > 0 else core.default_num_threads(), _MAX_THREADS))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(PyrnnController)


core.instruction_set()  # a wrong PYRNN_ISA is reported at import
with contextlib.suppress(ImportError, AttributeError):  # threadpoolctl is optional, and can register since 3.2
    _register_with_threadpoolctl()
