"""Frequencies by name. pandas 2.2 renamed many, and no version from before or after it reads the other's names."""

from __future__ import annotations

import contextlib
import re
from typing import Any

_CLOCK = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_PERIODS = _CLOCK | {"A": "Y"}
_OFFSETS = (
    _CLOCK
    | {"BH": "bh", "CBH": "cbh", "A": "YE", "BA": "BYE", "AS": "YS", "BAS": "BYS"}
    | {name: f"{name}E" for name in ("M", "BM", "SM", "CBM", "Q", "BQ")}
)


def modern_name(name: str, period: bool) -> str:
    """The name as pandas has spelled it since 2.2. Periods have names of their own."""
    return _renamed(name, _PERIODS if period else _OFFSETS)


def frequency_named(name: str, period: bool) -> Any:
    """The installed pandas' offset for a modern name."""
    import pandas as pd

    older = {new: old for old, new in (_PERIODS if period else _OFFSETS).items()}
    for spelling in (name, _renamed(name, older)):
        with contextlib.suppress(ValueError):
            return pd.Period("2000", spelling).freq if period else pd.tseries.frequencies.to_offset(spelling)
    raise ValueError(f"pandas {pd.__version__} has no frequency {name!r}")


def _renamed(name: str, names: dict[str, str]) -> str:
    """Only the unit changes: a multiple may come before it, and an anchor after it, as in "2Q-DEC"."""
    return re.sub("[A-Za-z]+", lambda unit: names.get(unit[0], unit[0]), name, count=1)
