"""The same jobs with each kind of cell, and all else at its default."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, with_defaults

CELLS: dict[str, dict[str, Any]] = {
    "lstm": {"cell": "lstm"},
    "layer_norm": {"cell": "lstm", "layer_norm": True},
    "mingru": {"cell": "mingru"},
    "mamba": {"cell": "mamba"},
}
SETS: dict[str, tuple[Any, Callable[[Path, str], Any]]] = {
    "japanese_vowels": (pyrnn.ManyToOne, datasets.read_series_npz),
    "fsdd": (pyrnn.ManyToOne, datasets.read_transcribed),
    "ud_english_ewt": (pyrnn.ManyToMany, datasets.read_tagged),
}
JOBS: dict[str, Job] = {
    f"{name}_{cell}": partial(with_defaults, partial(kind, **options), read, name)
    for name, (kind, read) in SETS.items()
    for cell, options in CELLS.items()
}
