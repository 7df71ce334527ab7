"""The windows that a forecaster trains on. The series stay where they are, and a window is cut when it is needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrnn.forecasting.data.sentinels import BLOCK, real_range
from pyrnn.forecasting.data.series import Series
from pyrnn.forecasting.lanes import Cut, Lanes, Places
from pyrnn.native import Array
from pyrnn.options import Options

MOST_WINDOWS = 1 << 20  # each takes some tens of bytes in training, and neighbours share nearly all their values
ENOUGH_WINDOWS = 1 << 18  # under epochs="auto", whose two passes over them take most of a minute on one core
SAMPLED_LANES, SAMPLED_STEPS = 200, 20_000  # lanes, and their latest steps, that show seasons and sizes
FIRST_SHARE = 6  # a series too short for whole windows gives partial ones, after a sixth of its steps


@dataclass
class Survey:
    """What one pass over the series finds."""

    series: list[Series]
    ranges: Array  # (series, 2, targets): the lowest and highest values that are no sentinels
    codes: list[float]  # the sentinels

    @classmethod
    def of(cls, series: list[Series]) -> Survey:
        ranges, codes = np.empty((len(series), 2, series[0].values.shape[1])), set[float]()
        for i, each in enumerate(series):
            ranges[i], found = real_range(each.values)
            codes.update(found)
        return cls(series, ranges, sorted(codes))

    @cached_property
    def ranks(self) -> Array:
        """(series, targets): an order of the lanes that follows from their values, and not from how they were given."""
        lengths = np.repeat([len(each) for each in self.series], self.ranges.shape[2])
        low, high = self.ranges[:, 0], self.ranges[:, 1]
        latest = np.array([np.nansum(self._real(i, slice(-16, None)), axis=0) for i in range(len(self.series))])
        order = np.lexsort((latest.ravel(), low.ravel(), high.ravel(), lengths))
        return np.argsort(order).reshape(low.shape)

    def sample(self) -> list[Array]:
        order = np.argsort(self.ranks.ravel())
        series, features = np.unravel_index(order[:: 1 + len(order) // SAMPLED_LANES], self.ranks.shape)
        return [
            self._real(int(i), slice(-SAMPLED_STEPS, None), slice(j, j + 1))[:, 0]
            for i, j in zip(series, features, strict=True)
        ]

    def _real(self, i: int, steps: slice, features: slice = slice(None)) -> Array:
        values, (low, high) = self.series[i].values[steps, features], self.ranges[i, :, features]
        return np.where((values >= low) & (values <= high), values, np.nan).astype(float)


def first_origin(length: int, window: int) -> int:
    """The first step of a series that is trained on."""
    return max(1, min(window, length // FIRST_SHARE))


class Windows:
    """A sample is a place in a lane that has a value just before it, and some value within the horizon."""

    def __init__(self, survey: Survey, starts: list[int], cycles: list[str], window: int, options: Options) -> None:
        horizon, most = options.horizon, ENOUGH_WINDOWS if options.epochs == "auto" else MOST_WINDOWS
        self.lanes, self.window, self.horizon = Lanes(survey.series, cycles, window, horizon), window, horizon
        self._ranges, self._ranks, self._starts = survey.ranges, survey.ranks, np.array(starts)
        self._lanes_by_rank = np.argsort(self._ranks.ravel())
        self._span = int(self.lanes.lengths.max()) + horizon
        self._keys = np.sort(np.concatenate([np.arange(0), *self._candidates(most)]))  # a lane's rank, then a step

    def __len__(self) -> int:
        return len(self._keys)

    def cut(self, rows: Array) -> Cut:
        places = self._places(self._keys[rows])
        cut = self.lanes.cut(places, self.window)
        cut.values[~self._is_real(places, cut.values)] = np.nan
        return cut._replace(extents=np.diff(self._ranges[places.series, :, places.features]))

    def split_latest(self, share: float, every: int = 1) -> tuple[Array, Array]:
        """The earlier rows, and the latest `share` of `every`-th lane, which no earlier row's future reaches.

        That share is made a whole horizon where the lane can spare it.
        """
        places = self._places(self._keys)
        lengths = self.lanes.lengths[places.series]
        steps = lengths - self._starts[places.series]
        late = lengths - places.origins <= np.maximum(share * steps, np.minimum(self.horizon, steps / 3))
        late &= self._keys // self._span % every == 0
        upcoming = np.append(self._keys[late], np.iinfo(np.int64).max)
        clear = upcoming[np.searchsorted(upcoming, self._keys)] - self._keys >= self.horizon
        if not clear.any() or not late.any():
            return np.arange(len(self)), np.arange(0)
        return np.flatnonzero(clear), np.flatnonzero(late)

    def independent(self, rows: Array) -> float:
        """How many of these rows count as evidence: neighbours in a lane share most of their future."""
        per_lane = np.unique(self._keys[rows] // self._span, return_counts=True)[1]
        return float(np.maximum(per_lane / self.horizon, 1).sum())

    def _places(self, keys: Array) -> Places:
        ranks, origins = np.divmod(keys, self._span)
        series, features = np.divmod(self._lanes_by_rank[ranks], self.lanes.width)
        return Places(series, features, origins)

    def _is_real(self, places: Places, values: Array) -> Array:
        ranges = self._ranges[places.series, :, places.features]
        return np.asarray((values >= ranges[:, :1]) & (values <= ranges[:, 1:]))

    def _candidates(self, most: int) -> Iterator[Array]:
        """All places, or a random one from each of `most` stretches; less those that gaps make useless."""
        series = self._lanes_by_rank // self.lanes.width
        counts = np.maximum(self.lanes.lengths - self._starts, 0)[series]
        ends, total = np.cumsum(counts), int(counts.sum())
        bounds = np.linspace(0, total, min(total, most) + 1).round().astype(np.int64)
        drawn = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
        for numbers in np.array_split(drawn, 1 + len(drawn) * (self.horizon + 1) // BLOCK):
            ranks = np.searchsorted(ends, numbers, side="right")
            keys = ranks * self._span + self._starts[series[ranks]] + numbers - (ends - counts)[ranks]
            useful = self._has_value(keys, np.arange(-1, 0))
            doubtful = useful & ~self._has_value(keys, np.arange(1))
            useful[doubtful] = self._has_value(keys[doubtful], np.arange(self.horizon))
            yield keys[useful]

    def _has_value(self, keys: Array, steps: Array) -> Array:
        places = self._places(keys)
        values = self.lanes.values.take(places.series, places.origins[:, None] + steps, places.features)
        return np.asarray(self._is_real(places, values).any(axis=1))


def training_windows(
    survey: Survey, leads: dict[int, int], cycles: list[str], window: int, options: Options
) -> Windows:
    """`leads` are the steps that some series were led by, which were trained on before."""
    starts = [leads.get(i) or first_origin(len(each), window) for i, each in enumerate(survey.series)]
    windows = Windows(survey, starts, cycles, window, options)
    if not len(windows):  # a far value may be all there is, as in an update of one step, and so a new level
        unbounded = np.broadcast_to([[-np.inf], [np.inf]], survey.ranges.shape)
        windows = Windows(Survey(survey.series, unbounded, []), starts, cycles, window, options)
    if not len(windows):
        raise ValueError("no value of the series follows another, so there is nothing to learn from; give more of it")
    return windows
