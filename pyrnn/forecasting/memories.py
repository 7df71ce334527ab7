"""What a forecaster keeps of the series it was trained on: enough to continue each, and to recognise it."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.forecasting.data.calendar import Calendar, plain_label, restored_label
from pyrnn.forecasting.data.series import Layout, Series
from pyrnn.forecasting.seasons import naive_error
from pyrnn.native import Array

LANDMARK = 16  # steps at each end of a series; enough that no other matches them by chance
WAYPOINTS = 32  # single steps in between, by which a dated part from the middle is recognised
ROUNDING = 1e-3  # of the values' range: what a trip through a text file may change
AGREEMENT = 0.9  # the share of values that must match; the rest may have been revised
FEW = 8  # training series; among more, comparing each with each would take quadratic time
MOST_ENDS = 10_000  # places where an undated series is tested for the training data's end, to bound the time
TRAINING_SERIES = "the training series"


@dataclass(slots=True)
class Memory:
    end: Series
    length: int
    places: Array  # of the first LANDMARK steps, and of the waypoints
    samples: Array  # the values there
    naive_error: Array  # each target's, which MASE divides by

    @classmethod
    def of(cls, series: Series, window: int, season: int, continued: Memory | None = None) -> Memory:
        """If the series `continued` an earlier one, it is led by that one's last window."""
        end = series.tail(max(window, LANDMARK))
        end.name = TRAINING_SERIES
        if continued:
            return replace(continued, end=end, length=continued.length + len(series) - continued.lead(window))
        places = _kept_places(len(series))
        return cls(end, len(series), places, series.values[places].astype(float), naive_error(series.values, season))

    def lead(self, window: int) -> int:
        """How many of its steps lead a series that is joined to it."""
        return min(window, len(self.end))

    def is_continued_by(self, series: Series, window: int) -> bool:
        """Whether the series' dates, or else its shortness, say that it follows straight on."""
        if (new := series.steps_since(self.end)) is not None:
            return new == len(series)
        return len(series) <= window and not self._starts(series)

    def joined(self, series: Series, window: int) -> Series:
        values, covariates = np.concatenate([self.end.values[-window:], series.values]), series.covariates
        if covariates is not None and self.end.covariates is not None:
            covariates = np.concatenate([self.end.covariates[-window:], covariates])
        return replace(series, values=values, covariates=covariates, was_negative=self.end.was_negative)

    def recognised_steps(self, series: Series) -> int:
        """How many of the series' first steps are, by their values, this training data."""
        if (end := self._dated_end(series)) is not None:
            matches = self._matches(series, end)
            return min(end, len(series)) if matches.size and matches.mean() > AGREEMENT else 0
        if self._starts(series):
            return min(len(series), self.length)
        if not _varies(self.end.values):
            return 0
        near = _close(series.values, self.end.values[-1], self.end.values).all(axis=1)
        ends = (np.flatnonzero(near)[:MOST_ENDS] + 1).tolist()
        return next((end for end in ends if self._ends_at(series, end)), 0)

    def presumed_steps(self, series: Series, horizon: int) -> int:
        """The same for a series that was not recognised. Its dates decide if they leave something to forecast, as it
        may be the training data revised; or if no value can be compared. Otherwise it is another series."""
        end = self._dated_end(series)
        if end is None or end - self.length >= len(series):
            return 0
        if end + horizon <= len(series) or not self._matches(series, end).size:
            return min(end, len(series))
        return 0

    def _starts(self, series: Series) -> bool:
        start = self.samples[self.places < LANDMARK]
        return _alike(series.values[: len(start)], start) and (_varies(start) or self._ends_at(series, self.length))

    def _dated_end(self, series: Series) -> int | None:
        """The step of the series, maybe beyond its last, at which the training data ended; None without dates."""
        new = series.steps_since(self.end)
        return None if new is None else max(len(series) - new, 0)

    def _matches(self, series: Series, end: int) -> Array:
        """Whether the series has each value that is kept from its dates. Shared zeros and gaps say nothing."""
        places = np.concatenate([self.places - self.length, np.arange(-len(self.end), 0)]) + end
        kept = np.concatenate([self.samples, self.end.values])
        shared = (places >= 0) & (places < len(series))
        values, known = series.values[places[shared]], kept[shared]
        telling = (np.nan_to_num(values) != 0) | (np.nan_to_num(known) != 0)
        return np.asarray(_close(values, known, kept)[telling & ~np.isnan(known)])

    def _ends_at(self, series: Series, end: int) -> bool:
        steps = min(end, len(self.end))
        return (
            end <= len(series)
            and steps >= min(len(self.end), 4)  # fewer could match by chance
            and _alike(series.values[end - steps : end], self.end.values[-steps:])
        )


@dataclass
class Memories:
    """Those of the latest `fit` or `partial_fit`, and those of named series that only earlier calls were given."""

    latest: list[Memory]
    earlier: list[Memory]

    def paired(self, series: list[Series]) -> list[Memory | None]:
        """Each series' own memory: by its label, or else by its place if no label says otherwise."""
        named, claimed = self.by_label, {s.label for s in series}
        pairs = [named.get(s.label) for s in series]
        if len(series) == len(self.latest):
            for i, (s, memory) in enumerate(zip(series, self.latest, strict=True)):
                label = memory.end.label
                is_free = s.label is None and not (label in named and label in claimed)
                if pairs[i] is None and (label in (None, s.label) or is_free):
                    pairs[i] = memory
        return pairs

    @cached_property
    def calendars(self) -> dict[str | None, Calendar]:
        return {label: memory.end.calendar for label, memory in self.by_label.items() if memory.end.calendar}

    @cached_property
    def spacings(self) -> list[Calendar]:
        """A calendar of each spacing that the training series had."""
        calendars = (memory.end.calendar for memory in self.latest + self.earlier)
        return list({calendar.spacing: calendar for calendar in calendars if calendar}.values())

    def followed_by(self, latest: list[Memory]) -> Memories:
        replaced = {memory.end.label for memory in latest} if self.by_label else set()
        return Memories(latest, [memory for label, memory in self.by_label.items() if label not in replaced])

    def seen_steps(self, series: list[Series], horizon: int) -> list[int]:
        """How many of each series' first steps were training data."""
        everything = self.latest + self.earlier
        by_start = {memory.samples[0].tobytes(): memory for memory in everything}
        seen = []
        for s, paired in zip(series, self.paired(series), strict=True):
            own = paired or everything[0]
            alike = by_start.get(s.values[0].astype(float).tobytes(), own)
            likely = everything if len(everything) <= FEW else [own] if alike is own else [own, alike]
            seen.append(max(memory.recognised_steps(s) for memory in likely) or own.presumed_steps(s, horizon))
        return seen

    def describe(self) -> dict[str, Any]:
        """The numbers of all series are joined into a few arrays, which are saved as tensors."""
        everything = self.latest + self.earlier
        if not everything:
            return {}
        ends = [memory.end for memory in everything]
        calendars, calendar_numbers = _distinct([end.calendar for end in ends])
        layouts, layout_numbers = _distinct([end.layout for end in ends])
        covariates = [end.covariates for end in ends if end.covariates is not None]
        return {
            "latest": len(self.latest),
            "lengths": np.array([memory.length for memory in everything], np.int64),
            "ends": np.concatenate([end.values for end in ends]),
            "end_counts": np.array([len(end) for end in ends], np.int64),
            "places": np.concatenate([memory.places for memory in everything], dtype=np.int64),
            "samples": np.concatenate([memory.samples for memory in everything]),
            "sample_counts": np.array([len(memory.places) for memory in everything], np.int64),
            "flat": np.array([end.flat for end in ends], bool),
            "was_negative": np.array([end.ever_negative() for end in ends]),
            "naive_errors": np.array([memory.naive_error for memory in everything]),
            "covariates": np.concatenate(covariates) if covariates else None,
            "keys": [plain_label(end.key) for end in ends] if any(end.key is not None for end in ends) else None,
            "calendars": calendars,
            "layouts": layouts,
            "numbers": np.array([calendar_numbers, layout_numbers, [end.end for end in ends]], np.int64),
        }

    @classmethod
    def from_description(cls, saved: dict[str, Any]) -> Memories:
        width = saved["ends"].shape[1:]
        if len(width) != 1 or saved["samples"].shape[1:] != width or saved["was_negative"].shape[1:] != width:
            raise ValueError("a training series must be (time, features)")
        calendars = [described and Calendar(**described) for described in saved["calendars"]]
        layouts = [described and Layout(**described) for described in saved["layouts"]]
        values, covariates = _split(saved["ends"], saved["end_counts"]), saved["covariates"]
        ends = [
            Series(steps, TRAINING_SERIES, flat, inputs, calendars[calendar], end, layouts[layout], key, was_negative)
            for steps, flat, inputs, calendar, layout, end, key, was_negative in zip(
                values,
                saved["flat"].tolist(),
                [None] * len(values) if covariates is None else _split(covariates, saved["end_counts"]),
                *saved["numbers"].tolist(),
                [None] * len(values) if saved["keys"] is None else map(restored_label, saved["keys"]),
                saved["was_negative"],
                strict=True,
            )
        ]
        if not all(isinstance(end.calendar, Calendar) == isinstance(end.layout, Layout) for end in ends):
            raise ValueError("a calendar and a layout go together")
        everything = [
            Memory(end, checks.integer("length", length, high=2**63), places, samples, error)
            for end, length, places, samples, error in zip(
                ends,
                saved["lengths"].tolist(),
                *(_split(saved[key], saved["sample_counts"]) for key in ("places", "samples")),
                saved["naive_errors"],
                strict=True,
            )
        ]
        latest = checks.integer("the number of series", saved["latest"], high=len(everything))
        return cls(everything[:latest], everything[latest:])

    @cached_property
    def by_label(self) -> dict[str | None, Memory]:
        """A label that several series share, such as "sales", names none of them."""
        everything = self.latest + self.earlier
        labels = [memory.end.label for memory in everything]
        counts = Counter(labels)
        return {label: m for label, m in zip(labels, everything, strict=True) if label and counts[label] == 1}


def _split(joined: Array, counts: Array) -> list[Array]:
    if counts.sum() != len(joined) or counts.min() < 1:
        raise ValueError("the training series' values do not match their counts")
    return np.split(joined, np.cumsum(counts)[:-1])


@lru_cache(maxsize=1024)  # so that series of one length share the array
def _kept_places(length: int) -> Array:
    waypoints = np.arange(LANDMARK, length, max(LANDMARK, 1 + length // WAYPOINTS))
    return np.concatenate([np.arange(min(LANDMARK, length)), waypoints])


def _distinct(parts: list[Any]) -> tuple[list[Any], list[int]]:
    """The fields of each distinct calendar or layout, and each part's number among them."""
    distinct = {id(part): part for part in parts}
    numbers = {identity: number for number, identity in enumerate(distinct)}
    return [part and asdict(part) for part in distinct.values()], [numbers[id(part)] for part in parts]


def _close(values: Array, known: Array, sample: Array) -> Array:
    with np.errstate(invalid="ignore"):
        reach = np.nan_to_num(np.fmax.reduce(sample) - np.fmin.reduce(sample))
    return np.asarray((np.abs(values - known) <= ROUNDING * reach) | (np.isnan(values) & np.isnan(known)))


def _alike(values: Array, known: Array) -> bool:
    return values.shape == known.shape and bool(_close(values, known, known).mean() > AGREEMENT)


def _varies(values: Array) -> bool:
    """Values that are mostly one run, as of zeros, identify nothing: a quarter of the steps must bring a change."""
    return bool((np.diff(values, axis=0) != 0).mean() > 0.25) if len(values) > 1 else False
