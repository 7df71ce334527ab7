"""Which columns of a frame name the series, give the time, are forecast, and help to forecast."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyrnn.forecasting.data.tables import Table
from pyrnn.native import Array
from pyrnn.options import Options

LARGEST = 1e30  # covariate; a larger one can only stand for a gap, and would overflow float32
USUAL_ID, USUAL_TIME, USUAL_TARGET = "unique_id", "ds", "y"
MOST_CATEGORIES = 100  # of a column, since each takes an input at every step; rarer ones are read like one never seen


@dataclass
class Roles:
    """Columns go by their labels as text. Covariates are sorted, so that their order in a frame changes nothing."""

    targets: list[str] | None = None  # None if the training data had no column names
    known: list[str] = field(default_factory=list)
    past: list[str] = field(default_factory=list)  # also those that are constant for each series
    categories: dict[str, list[str]] = field(default_factory=dict)  # of the covariates that are not numbers

    @property
    def covariates(self) -> list[str]:
        return self.known + self.past

    @classmethod
    def learn(cls, tables: list[Table], keys: list[str], options: Options) -> Roles:
        """`keys` are the first table's id and time columns."""
        first, known = tables[0], names_in(options.known)
        columns = [column for column in first.labels if column not in keys]
        is_usual = keys == [USUAL_ID, USUAL_TIME] and USUAL_TARGET in columns
        others = [column for column in columns if column not in known]
        targets = names_in(options.target) or ([USUAL_TARGET] if is_usual else others)
        for option, named in ("target", targets), ("known", known):
            if absent := [column for column in named if column not in columns]:
                raise ValueError(f"{option} names {absent}, but the columns of values in {first.name} are {columns}")
        if not targets or len({*targets, *known}) < len(targets + known):
            raise ValueError(f"{first.name} needs a target, and each column one role; got {targets} and known={known}")
        for column in filter(first.holds_text, targets):
            raise TypeError(
                f"{first.place_of(column)} is not numeric (it holds {_least_numeric(first, column)!r}), so it cannot "
                "be forecast; convert it to numbers, name it as id_column or time_column, or say what to forecast "
                "with target="
            )
        roles = cls(targets, sorted(known), sorted(set(others) - set(targets)))
        for table in tables:
            require_columns(table, roles.covariates)
        for column in roles.covariates:
            if any(table.holds_text(column) for table in tables):
                roles.categories[column] = _usual_categories(tables, column)
        return roles

    def read_covariates(self, table: Table, columns: list[str]) -> Array:
        """(rows, columns). A category is its number, and one that training lacked is a gap."""
        require_columns(table, columns)
        values = np.empty((len(table), len(columns)))
        for i, column in enumerate(columns):
            if column in self.categories:
                numbers = {category: number for number, category in enumerate(self.categories[column])}
                codes, found = table.categories(column, check=False)
                values[:, i] = np.array([*(numbers.get(category, np.nan) for category in found), np.nan])[codes]
            else:
                values[:, i] = table.numbers([column])[:, 0]
            if len(rows := np.flatnonzero(np.abs(values[:, i]) > LARGEST)):
                place = f"{table.place_of(column)} is {values[rows[0], i]} in row {rows[0]}"
                raise ValueError(f"{place}, which is too large to scale; mark a missing value with NaN")
        return values


def key_columns(table: Table, options: Options, has_time_index: bool) -> tuple[list[str], str | None]:
    """The id column if there is one, and the time column."""
    ids = names_in(options.id_column) or [USUAL_ID]
    ids = [column for column in ids if column in table.labels]
    if options.time_column is not None:
        return ids, str(options.time_column) if str(options.time_column) in table.labels else None
    if USUAL_TIME in table.labels:
        return ids, USUAL_TIME
    dated = [] if has_time_index else [c for c in table.labels if c not in ids and table.holds_dates(c)]
    if len(dated) > 1:
        raise ValueError(f"{table.name} has dates in the columns {dated}; say which is the time with time_column=")
    return ids, dated[0] if dated else None


def names_in(option: Any) -> list[str]:
    return [] if option is None else list(map(str, option)) if isinstance(option, list) else [str(option)]


def require_columns(table: Table, columns: list[str]) -> None:
    if absent := [column for column in columns if column not in table.labels]:
        raise ValueError(f"{table.name} must have the columns {absent}, got {list(table.labels)}")


def _usual_categories(tables: list[Table], column: str) -> list[str]:
    counts: Counter[str] = Counter()
    for table in tables:
        codes, found = table.categories(column, check=True)
        for category, count in zip(found, np.bincount(codes[codes >= 0], minlength=len(found)), strict=True):
            counts[category] += int(count)
    return sorted(sorted(counts, key=lambda category: (-counts[category], category))[:MOST_CATEGORIES])


def _least_numeric(table: Table, column: str) -> Any:
    cells = table.factorize(column)[1].to_list()
    odd = (cell for cell in cells if not str(cell).lstrip("-").replace(".", "", 1).isdigit())
    return next(odd, cells[0] if cells else None)
