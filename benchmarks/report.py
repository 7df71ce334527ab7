"""Prints Markdown that can be pasted into the docs."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pyrnn
from pyrnn.native import core

Record = dict[str, Any]  # one measurement, as it goes into the JSON file

LIBRARIES = ("numpy", "torch", "jax", "onnxruntime", "openvino")


def machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    installed = {package.name.lower(): package.version for package in distributions()}
    return {
        "CPU": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "instruction set": core.instruction_set(),
        "pyrnn": pyrnn.__version__,
        "Python": platform.python_version(),
    } | {name: installed[name] for name in LIBRARIES if name in installed}


def table(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"### {title}\n")
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def summary(what: str, speedups: Sequence[float]) -> None:
    print(f"{what}: geometric mean {times(geometric_mean(speedups))}, worst {times(min(speedups))}.\n", flush=True)


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def on(threads: int) -> str:
    return "on 1 thread" if threads == 1 else f"on {threads} threads"
