"""What every forecaster's head and predictor have, whichever method they follow."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch
from pyrnn.export.arrays import rows_at, through
from pyrnn.forecasting.data.dates import CYCLES
from pyrnn.forecasting.data.reading import FORMS
from pyrnn.forecasting.data.roles import Roles
from pyrnn.forecasting.lanes import Cut
from pyrnn.forecasting.memories import Memories
from pyrnn.forecasting.windows import Windows
from pyrnn.heads import Head
from pyrnn.inputs import UNNAMED
from pyrnn.native import Array
from pyrnn.nn.tape import untaped
from pyrnn.predictor import OVERFLOWED, Predictor


class Prepared(NamedTuple):
    """A cut, as a network reads it and is scored on it."""

    inputs: Array
    targets: Array
    restore: Callable[[Array], Array]  # from the network's outputs to (rows, horizon, 1 + quantiles) in the given units


@dataclass(kw_only=True)
class Horizon(Head):
    """The next `steps` values: the point forecast, and each quantile."""

    steps: int
    window: int
    quantiles: list[float]
    error: str  # of the point forecast: "mse", "mae" or "auto"
    seasons: list[int]
    nonnegative: list[bool]  # the targets that some training series kept at 0 or above
    roles: Roles
    cycles: list[str] = field(default_factory=list)  # of the calendar
    codes: list[float] = field(default_factory=list)  # the sentinels in the training data
    form: str = "one"  # of the training series
    memories: Memories = field(default_factory=lambda: Memories([], []))  # of them

    @property
    def size(self) -> int:
        return self.steps * (1 + len(self.quantiles))

    @property
    def width(self) -> int:
        """The number of targets."""
        return len(self.nonnegative)

    def prepare(self, cut: Cut) -> Prepared:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        parts = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "memories"}
        plain = {name: asdict(part) if is_dataclass(part) else part for name, part in parts.items()}  # type: ignore[arg-type]
        return plain | {"memories": self.memories.describe()}

    @classmethod
    def from_description(cls, **saved: Any) -> Horizon:
        saved |= {"memories": Memories.from_description(saved["memories"]), "roles": Roles(**saved["roles"])}
        head = cls(**saved)
        checks.choice("error", head.error, ("mse", "mae", "auto"))
        checks.choice("form", head.form, FORMS)
        checks.integer("window", head.window)
        checks.integer("the number of seasons", len([checks.integer("a season", season) for season in head.seasons]))
        if np.shape(head.nonnegative) != head.memories.latest[0].end.values.shape[1:]:
            raise ValueError("each feature must be marked as nonnegative or not")
        for end in (memory.end for memory in head.memories.latest):
            if (0 if end.covariates is None else end.covariates.shape[1]) != len(head.roles.covariates):
                raise ValueError("each training series must have every covariate")
        head.quantiles = [checks.number("a quantile", quantile, "(0, 1)") for quantile in head.quantiles]
        head.cycles = [checks.choice("a cycle", cycle, CYCLES) for cycle in head.cycles]
        head.codes = list(map(float, head.codes))
        return head


class SeriesPredictor(Predictor):
    head: Horizon

    def outputs(self, inputs: Array) -> Array:
        """For prepared rows."""
        outputs = through(lambda rows: self.outputs_for({UNNAMED: rows}), inputs, self.dtype)
        if isinstance(outputs, np.ndarray) and not np.isfinite(outputs).all():
            raise FloatingPointError(OVERFLOWED)
        return outputs

    def steps_at_once(self) -> int:
        """Windows of a quarter of a million values in all, so that a batch stays in cache."""
        values = (self.head.window + self.head.size) * (1 + len(self.head.roles.covariates))
        return max(16, min(1024, (1 << 18) // values))

    def forecast(self, cut: Cut, ever_negative: Array) -> Array:
        """(rows, horizon, 1 + quantiles). `ever_negative` says it of each row's whole history."""
        head, prepared = self.head, self.head.prepare(cut)
        with untaped():
            forecasts = prepared.restore(self.outputs(prepared.inputs))
        if head.quantiles:  # each is learned on its own, so they could cross
            ordered = np.sort(forecasts[..., 1:])[..., np.argsort(np.argsort(head.quantiles))]
            forecasts = np.concatenate([forecasts[..., :1], ordered], axis=-1)
        floors = np.where(rows_at(np.array(head.nonnegative, bool), cut.features) & ~ever_negative, 0, -np.inf)
        return np.maximum(forecasts, floors[:, None, None])


class WindowBatches:
    """Prepares each batch of windows once, though its inputs and its targets are asked for in turn."""

    def __init__(self, windows: Windows, head: Horizon, dtype: np.dtype[Any]) -> None:
        self.windows, self.head, self.dtype = windows, head, dtype
        self._latest: tuple[Array, Prepared] | None = None

    def prepared(self, rows: Array) -> Prepared:
        latest = self._latest
        if latest is None or latest[0] is not rows:
            latest = self._latest = rows, self.head.prepare(self.windows.cut(rows))
        return latest[1]


@dataclass
class WindowColumn:
    batches: WindowBatches
    part: str  # "inputs" or "targets"

    @property
    def lengths(self) -> Array:
        return np.broadcast_to(np.int64(1), len(self.batches.windows))

    def take(self, batch: Batch) -> tuple[Array, Array]:
        values = getattr(self.batches.prepared(batch.rows), self.part)
        return np.ascontiguousarray(values, self.batches.dtype), np.ones(len(values), np.int64)
