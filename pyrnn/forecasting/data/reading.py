"""Reads time series from any container that users hold them in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyrnn.data.containers import is_frame, plain
from pyrnn.data.reading import read_vectors
from pyrnn.forecasting.data import spacing
from pyrnn.forecasting.data.calendar import Calendar, plain_label
from pyrnn.forecasting.data.long_frames import Arrangement, arrange
from pyrnn.forecasting.data.roles import Roles, key_columns, names_in, require_columns
from pyrnn.forecasting.data.series import Layout, Series
from pyrnn.forecasting.data.tables import Table, as_times, time_type
from pyrnn.native import Array
from pyrnn.optional import require
from pyrnn.options import Options

FORMS = "one", "list", "dict", "array", "long"
FEWEST_STEPS = 8  # a longer axis can well be time; a shorter one, beside a long one, is more likely the features


@dataclass
class Panel:
    """Some series, and the form that they came in."""

    series: list[Series]
    form: str
    roles: Roles


@dataclass
class Keyed:
    """A frame, with any MultiIndex moved into its columns."""

    table: Table
    ids: list[str]
    time: str | None  # None if it is in the index, or absent
    indexed: bool

    @classmethod
    def of(cls, name: str, given: Any, options: Options) -> Keyed:
        frame = given if is_frame(given) else given.to_frame()
        index = getattr(frame, "index", None)
        if getattr(index, "nlevels", 1) > 1:
            return cls._of_levels(name, frame, options)
        is_dated = index is not None and (spacing.kind_of(index) != "integer" or time_type(index) is not None)
        table = Table(name, frame)
        ids, time = key_columns(table, options, is_dated)
        if index is not None and str(index.name) in (names_in(options.id_column) or ["unique_id"]) and not ids:
            return cls.of(name, frame.reset_index(), options)
        if ids and time is None:
            if not is_dated:
                raise ValueError(f"{name} has ids in {ids[0]!r}, but no times; name their column with time_column=")
            return cls._of_levels(name, frame.set_index(table.labels[ids[0]], append=True), options)
        return cls(table, ids, time, indexed=time is None)

    @classmethod
    def _of_levels(cls, name: str, frame: Any, options: Options) -> Keyed:
        table = Table(name, frame.reset_index())
        levels = list(table.labels)[: frame.index.nlevels]
        named = [level for level in levels if level in (names_in(options.time_column) or ["ds"])]
        others = [level for level in levels if level not in (names_in(options.id_column) or ["unique_id"])]
        time = next(iter(named or [level for level in others if table.holds_dates(level)]), others[-1])
        return cls(table, [level for level in levels if level != time], time, indexed=True)

    @property
    def keys(self) -> list[str]:
        return self.ids if self.time is None else [*self.ids, self.time]


@dataclass
class Reader:
    """The last three fields say what a fitted model expects."""

    options: Options
    roles: Roles | None = None
    width: int | None = None
    calendars: Mapping[str | None, Calendar] = field(default_factory=dict)  # the training series', by their labels
    spacings: list[Calendar] = field(default_factory=list)  # one of each spacing among them

    def read(self, name: str, given: Any) -> Panel:
        form, items = self._items(name, given)
        keyed = {place: Keyed.of(place, item, self.options) for place, _, item in items if _is_labelled(item)}
        roles = self.roles or self._learn_roles(name, [keyed[p] for p, _, item in items if is_frame(item)])
        series: list[Series] = []
        for place, key, item in items:
            if place in keyed and keyed[place].ids:
                if form != "one":
                    raise ValueError(f"{place} is a long frame of its own; join the frames into one with concat")
                form = "long"
            found = self._from_table(item, keyed[place], roles) if place in keyed else [self._from_array(place, item)]
            if roles.covariates and found[0].covariates is None:
                raise ValueError(f"{place} must be a data frame with the columns {roles.covariates}")
            found[0].key = key if form == "dict" else found[0].key
            series += found
            self._check_width(found[0], series[0])
        return Panel(series, form, roles)

    def _items(self, name: str, given: Any) -> tuple[str, list[tuple[str, Any, Any]]]:
        """The form, and each item with its name for messages and its key."""
        if isinstance(given, Mapping) and self._names_columns(given):
            return "one", [(name, None, require("pandas").DataFrame(given))]
        if isinstance(given, Mapping):
            return "dict", [(f"{name}[{key!r}]", key, item) for key, item in given.items()]
        if _holds_steps(name, given, self.width):
            given = np.asarray(read_vectors(name, list(given)).arrays)[:, 0]
        is_list = isinstance(given, (list, tuple)) and all(
            isinstance(item, (list, tuple)) or np.ndim(item) > 0 or is_frame(item) for item in given[:1]
        )
        if is_list or getattr(given, "ndim", 0) == 3:
            return "list" if is_list else "array", [(f"{name}[{i}]", None, item) for i, item in enumerate(given)]
        return "one", [(name, None, given)]

    def _names_columns(self, given: Mapping[Any, Any]) -> bool:
        """Whether a dict is the columns of one table, and not several series."""
        named = {*names_in(self.options.target), *names_in(self.options.time_column), "ds"}
        return any(str(key) in named and not is_frame(item) for key, item in given.items())

    def _learn_roles(self, name: str, frames: list[Keyed]) -> Roles:
        options = self.options
        if not frames:
            if options.known:
                raise ValueError(f"known names the columns {options.known}, but {name} is not a data frame")
            return Roles()
        first = frames[0]
        index_name = str(getattr(getattr(first.table.frame, "index", None), "name", None))
        for option in "id_column", "time_column":
            column = getattr(options, option)
            if column is not None and str(column) not in (*first.keys, index_name):
                raise ValueError(f"{option} is {column!r}, but the columns of {name} are {list(first.table.labels)}")
        return Roles.learn([frame.table for frame in frames], first.keys, options)

    def _from_table(self, given: Any, keyed: Keyed, roles: Roles) -> list[Series]:
        table, columns = keyed.table, [column for column in keyed.table.labels if column not in keyed.keys]
        if not len(table):
            raise ValueError(f"{table.name} is empty")
        targets = roles.targets if is_frame(given) and roles.targets else columns
        is_chosen = self.options.target is not None or roles.covariates or keyed.ids
        if not is_chosen and sorted(columns) != sorted(targets):
            raise ValueError(f"{table.name} must have the columns {targets}, got {columns}")
        require_columns(table, targets)
        values = table.numbers(targets)
        _refuse_infinity(table.name, values)
        covariates = roles.read_covariates(table, roles.covariates) if roles.covariates else None
        own_name = None if is_frame(given) else given.name
        if keyed.time is None and not table.is_pandas:
            flat = not is_frame(given) or self._has_one_target()
            return [Series(values, table.name, flat, covariates, key=own_name)]
        rows, layout = self._arrange(keyed, own_name), self._layout(given, keyed, targets)
        keys = rows.keys if keyed.ids else [own_name]
        others = [None] * len(keys) if covariates is None else rows.split(covariates)
        return [
            Series(steps, table.name, False, inputs, calendar, end, layout, key)
            for steps, inputs, calendar, end, key in zip(
                rows.split(values), others, rows.calendars, rows.ends.tolist(), keys, strict=True
            )
        ]

    def _has_one_target(self) -> bool:
        return self.options.target is not None and not isinstance(self.options.target, list)

    def _arrange(self, keyed: Keyed, key: Any) -> Arrangement:
        table = keyed.table
        if keyed.time is not None:
            return arrange(table, keyed.ids, keyed.time, self._known_calendars)
        index = table.frame.index
        try:
            times = as_times(f"the index of {table.name}", index)
        except ValueError as error:
            raise ValueError(f"{error}, or if the rows are in order, drop it with reset_index(drop=True)") from None
        _check_index(table.name, times)
        order = None if times.is_monotonic_increasing else times.argsort()
        known = [] if spacing.kind_of(times) == "integer" else self._known_calendars(key)
        calendar, places = spacing.place(table.name, times if order is None else times[order], known)
        slots = places - places[0] if order is None else (places - places[0])[np.argsort(order)]
        is_in_place = order is None and len(places) == 1 - places[0]
        return Arrangement([None], [calendar], np.zeros(1, int), 1 - places[:1], None if is_in_place else slots)

    def _known_calendars(self, key: Any) -> list[Calendar]:
        """A series' own from training, or else those of all training series."""
        own = self.calendars.get(repr(plain_label(key))) if self.calendars else None
        return [own] if own else self.spacings

    def _layout(self, given: Any, keyed: Keyed, targets: list[str]) -> Layout:
        table = keyed.table
        times = table.frame.index if keyed.time is None else table[keyed.time]
        is_series = not is_frame(given) or (self._has_one_target() and table.is_pandas and not keyed.ids)
        return Layout(
            library="pandas" if table.is_pandas else "polars",
            labels=[plain_label(table.labels[c] if is_frame(given) else given.name) for c in targets],
            frame=not is_series,
            time_name=plain_label(times.name),
            time_type=time_type(times),
            id_names=[plain_label(table.labels[column]) for column in keyed.ids],
            indexed=keyed.indexed,
        )

    def _from_array(self, name: str, given: Any) -> Series:
        array = np.asarray(read_vectors(name, plain(name, given)).arrays)[:, 0]
        if (
            array.ndim == 2 and len(array) == 1 and self.width in (None, 1)
        ):  # one step is no series, so time runs across
            array = array.T
        if array.ndim > 2 or not len(array):
            raise ValueError(f"{name} must have shape (time,) or (time, features), got {array.shape}")
        if self.roles is None and array.ndim == 2 and array.shape[1] > 1 and self.options.target is not None:
            raise ValueError(f"target names the column {self.options.target!r}, but {name} is not a data frame")
        values = array.reshape(len(array), -1)
        _refuse_infinity(name, values)
        return Series(values, name, flat=array.ndim == 1)

    def _check_width(self, series: Series, first: Series) -> None:
        if self.width is not None and series.values.shape[1] != self.width:
            raise ValueError(
                f"{series.name} must be (time, features) with {self.width} feature(s), got {series.values.shape}; "
                "a batch is a 3-D array or a list"
            )
        if series.values.shape[1] != first.values.shape[1]:
            raise ValueError(f"{series.name} has {series.values.shape[1]} features, unlike the series before it")


def check_time_is_first(panel: Panel) -> None:
    longest = max(panel.series, key=len)
    steps, width = longest.values.shape
    if steps < FEWEST_STEPS <= width and not panel.roles.targets:
        raise ValueError(
            f"{longest.name} is read as {steps} steps of {width} features; if time is its last axis, move it with "
            "swapaxes(-1, -2), or if it does have so few steps, pass a data frame"
        )


def _is_labelled(item: Any) -> bool:
    return is_frame(item) or hasattr(item, "to_frame")


def _holds_steps(name: str, given: Any, width: int | None) -> bool:
    """Whether nested lists are the steps of one series, as from `frame.values.tolist()`, and not several series."""
    if not isinstance(given, (list, tuple)) or not given or not all(isinstance(row, (list, tuple)) for row in given):
        return False
    size = len(given[0])
    if not size or any(len(row) != size for row in given) or np.ndim(given[0][0]) > 0:
        return False
    if width is None and 1 < size < FEWEST_STEPS <= len(given):
        raise ValueError(
            f"{name} could be {len(given)} steps of {size} features, or {len(given)} series of {size} steps; "
            "pass one array for the first, or a list of arrays for the second"
        )
    return size == (width or 1)


def _check_index(name: str, times: Any) -> None:
    if spacing.kind_of(times) == "integer":
        steps = np.diff(times.to_numpy())
        if len(odd := np.flatnonzero((steps <= 0) | (steps != steps[:1]))):
            raise ValueError(
                f"the index of {name} is neither dates nor evenly rising integers: {times[odd[0] + 1]} follows "
                f"{times[odd[0]]}; name a time_column, or if the rows are already in order and evenly spaced, drop the "
                "index with reset_index(drop=True)"
            )
    elif times.hasnans or times.has_duplicates:
        wrong = "a missing date" if times.hasnans else f"the date {times[times.duplicated()][0]} twice"
        raise ValueError(
            f"the index of {name} has {wrong}; drop or merge those rows, or if it holds several series, name their "
            "column with id_column="
        )


def _refuse_infinity(name: str, values: Array) -> None:
    if not values.size:
        raise ValueError(f"{name} has no column of values")
    if any(np.isinf(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax)):  # without a copy
        row, feature = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{name}, step {row}, feature {feature} is infinite; mark a missing value with NaN")
