"""Frequencies by name. pandas 2.2 renamed many, and a saved model may have the names from before."""

import contextlib
import datetime
import re
from typing import Any

from pyrnn import checks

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
    """The offset for a modern name."""
    import pandas as pd

    return pd.Period("2000", name).freq if period else pd.tseries.frequencies.to_offset(name)


def _renamed(name: str, names: dict[str, str]) -> str:
    """Only the unit changes: a multiple may come before it, and an anchor after it, as in "2Q-DEC"."""
    return re.sub("[A-Za-z]+", lambda unit: names.get(unit[0], unit[0]), name, count=1)


def describe_offset(name: str, offset: Any) -> Any:
    """Its frequency's name if that says it all, and otherwise its class and arguments."""

    def plain(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return list(map(plain, value))
        if isinstance(value, datetime.time):
            return value.strftime("%H:%M")
        return value if isinstance(value, int) else str(value)

    arguments = {key: plain(value) for key, value in offset.kwds.items() if key not in ("calendar", "offset")}
    in_full = {"class": type(offset).__name__, "n": offset.n, **arguments}
    for step in (modern_name(offset.freqstr, period=False), in_full):
        with contextlib.suppress(TypeError, ValueError):
            if offset_of(step, period=False) == offset:
                return step
    raise ValueError(f"the frequency of {name}, {offset!r}, cannot be continued; pass its values with to_numpy()")


def offset_of(step: Any, period: bool) -> Any:
    """The offset that `describe_offset` described."""
    import pandas as pd

    if isinstance(step, str):
        return frequency_named(step, period)
    arguments = dict(step)
    classes = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__}
    return classes[checks.choice("an offset's class", arguments.pop("class", None), classes)](**arguments)


def seconds_in(offset: Any) -> float:
    """A step's mean length."""
    import pandas as pd

    start = pd.Timestamp("2001-01-01") + offset
    count = 1 if (start + offset - start).days > 100 else 120  # whole weeks of business days or hours
    return float((start + offset * count - start) / pd.Timedelta(seconds=1) / count)
