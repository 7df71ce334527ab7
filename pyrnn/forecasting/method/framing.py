"""Puts windows of any level, size and unit on one footing, from their own past alone."""

from dataclasses import dataclass

import numpy as np

from pyrnn.export.arrays import rows_at
from pyrnn.forecasting.lanes import Cut, bridge_gaps
from pyrnn.forecasting.method.covariates import Covariates
from pyrnn.forecasting.method.shocks import without_shocks
from pyrnn.native import Array

INTERMITTENT = 0.2  # of a window's values; with more zeros than this, the median lies far below the mean
LIFT = 0.02  # of a window's size, is added before a root or a logarithm, so that a zero has one
LEAST_SPREAD = 0.05  # of the usual spread, is added to a window's own, so that a stuck value still has a unit
LARGEST_CHANGE = 20  # window spreads for each window's length ahead; a trend makes 3.5, and fast growth over 10
WIDEST_WEIGHT = 3.0  # times the usual one, so that an outlier does not take over
STEADY_RANGE = 3.0  # a window keeps its target's usual unit unless its own differs by more than this factor
FAR_FROM_HOME = 4.5  # deviations from the usual level; there a series has moved for good, and nothing pulls it back
LARGEST_RISE = 1e4  # times a window's size, under a logarithm, whose inverse could overflow


@dataclass
class Transform:
    """Box-Cox of each row over its unit. A power of 1 changes only the unit."""

    units: Array  # a column
    curved: Array  # a column: whether each row takes the power
    power: float

    def apply(self, values: Array) -> Array:
        plain = values / self.units
        if self.power == 1:
            return plain
        lifted = np.maximum(plain, 0) + LIFT
        return np.where(self.curved, lifted**self.power / self.power if self.power else np.log(lifted), plain)

    def invert(self, values: Array) -> Array:
        """`values` is (rows, steps, outputs)."""
        if self.power != 1:
            if self.power:
                lifted = np.maximum(values * self.power, 0) ** (1 / self.power)
            else:
                lifted = np.exp(np.minimum(values, np.log(LARGEST_RISE)))
            values = np.where(self.curved[:, :, None], lifted - LIFT, values)
        return values * self.units[:, :, None]


@dataclass
class Frame:
    """Some windows as changes from their last value, in units of their own spread. Arrays of one number are columns."""

    changes: Array  # (rows, window)
    targets: Array  # (rows, horizon), with NaN for a gap
    covariates: Array  # scaled: (columns, rows, window + horizon)
    effects: Array  # of those, (rows, window + horizon)
    origins: Array
    units: Array
    transform: Transform
    sizes: Array  # the mean absolute value, over the usual one
    spreads: Array  # over the size, and over the usual such ratio
    known: Array  # (rows, window): False for a gap
    shocks: Array  # two columns
    levels: Array  # the last value's height above the usual level; no column unless the series is steady
    intermittent: Array
    shares: Array  # in training: the spread over the lane's extent, and over the usual such ratio

    @property
    def observed(self) -> Array:
        """The share of each window that was no gap."""
        return np.asarray(self.known.mean(axis=1, keepdims=True))

    def weights(self, for_mean: Array) -> Array:
        """For a median each lane counts alike, and within one a miss counts by its size, as in MASE. A lane's extent
        knows the future, though, which would bias a mean; so there a miss counts by its size alone."""
        weights = np.where(for_mean, self.spreads * self.sizes, self.shares)
        return np.clip(weights, 1 / WIDEST_WEIGHT**2, WIDEST_WEIGHT)

    def restore(self, outputs: Array) -> Array:
        """From changes, (rows, horizon, outputs), to the series' own units."""
        shifts = self.origins + self.effects[:, self.changes.shape[1] :]
        return self.transform.invert(shifts[:, :, None] + self.units[:, :, None] * outputs)


@dataclass
class Framing:
    """The fields are plain, to be saved."""

    window: int
    season: int
    usual_sizes: Array  # of each target's windows
    zero_sizes: Array  # the size that a window of zeros is taken to have: above 0 for targets that are intermittent
    effect_weights: Array  # (targets, expanded cycles and known columns)
    usual_spread: float = 1.0  # over the size
    usual_share: float = 1.0  # a window's spread, over its lane's extent
    power: float = 1.0
    relative: bool = False  # effects grow with a window's size, as they always do under a power below 1
    homes: Array | None = None  # for a steady series: each target's usual level, its deviation, and the usual unit

    def transformed(self, cut: Cut) -> tuple[Transform, Array, Array]:
        """The rows' transform, their sizes, and whether they are intermittent."""
        pasts = cut.values[:, : self.window]
        known = ~np.isnan(pasts)
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        sizes = np.abs(pasts).sum(axis=1, keepdims=True, where=known) / counts
        sizes = np.where(sizes > 0, sizes, rows_at(self.zero_sizes, cut.features)[:, None])
        is_signed = (pasts < 0).any(axis=1, keepdims=True)
        intermittent = ((pasts == 0).sum(axis=1, keepdims=True) > INTERMITTENT * counts) & ~is_signed
        usual = rows_at(self.usual_sizes, cut.features)[:, None]
        units = np.where(sizes > 0, sizes, usual) if self.relative else usual
        return Transform(units, ~(intermittent | is_signed), self.power), sizes, intermittent

    def frame(self, cut: Cut, covariates: Covariates) -> Frame:
        window, (transform, sizes, intermittent) = self.window, self.transformed(cut)
        scaled, rest = covariates.scaled(cut.covariates, window), transform.apply(cut.values)
        effects = np.where(
            sizes == 0, 0, covariates.effect(scaled, self.effect_weights, cut.features)
        )  # the dead stay so
        rest -= effects
        pasts, shocks = without_shocks(_filled(rest[:, :window], self.season), self.season)
        origins, own_sizes = pasts[:, -1:], sizes / transform.units
        units = pasts.std(axis=1, keepdims=True) + LEAST_SPREAD * self.usual_spread * own_sizes
        heights = np.empty((len(pasts), 0))
        if self.homes is not None:
            heights, units = _from_home(origins, units, rows_at(self.homes, cut.features))
        units = np.where(intermittent, np.maximum(units, own_sizes), units)
        divisors = np.where(units > 0, units, np.inf)
        # A window that is all but flat says nothing about the size of what follows, so in its unit a change can be of
        # any size. Such changes are capped, or they would outweigh all other windows.
        cap = LARGEST_CHANGE * max(1, rest.shape[1] / window - 1) * np.where(intermittent, 5, 1)
        return Frame(
            changes=(pasts - origins) / divisors,
            targets=np.clip((rest[:, window:] - origins) / np.where(units > 0, units, np.nan), -cap, cap),
            covariates=scaled,
            effects=effects,
            origins=origins,
            units=units,
            transform=transform,
            sizes=sizes / rows_at(self.usual_sizes, cut.features)[:, None],
            spreads=units / np.where(own_sizes > 0, own_sizes, np.inf) / self.usual_spread,
            known=~np.isnan(cut.values[:, :window]),
            shocks=shocks / divisors,
            levels=heights / divisors,
            intermittent=intermittent,
            shares=self._shares(units * transform.units, cut.extents),
        )

    def _shares(self, spreads: Array, extents: Array | None) -> Array:
        if extents is None:
            return np.ones_like(spreads)
        shares = spreads / np.where(np.isfinite(extents) & (extents > 0), extents, np.nan) / self.usual_share
        return np.nan_to_num(shares, nan=1)


def homes_of(frame: Frame, features: Array, targets: int) -> Array:
    """`Framing.homes`, from windows that were framed without them."""
    homes = np.zeros((targets, 3))
    for feature in np.unique(features):
        origins, units = frame.origins[features == feature], frame.units[features == feature]
        homes[feature] = origins.mean(), origins.std(), np.median(units)
    return homes


def _from_home(origins: Array, units: Array, homes: Array) -> tuple[Array, Array]:
    """Each row's height above its usual level, which fades out far from there; and its unit."""
    level, deviation, usual_unit = (homes[:, i, None] for i in range(3))
    distances = np.abs(origins - level) / np.where(deviation > 0, deviation, 1)
    nearness = np.clip(FAR_FROM_HOME - distances, 0, 1) * (deviation > 0)
    return (origins - level) * nearness, np.clip(usual_unit, units / STEADY_RANGE, units * STEADY_RANGE)


def _filled(pasts: Array, season: int) -> Array:
    """Without gaps. A series that is shorter than the window is led by copies of its first season."""
    filled, window = bridge_gaps(pasts), pasts.shape[1]
    short = np.flatnonzero(np.isnan(pasts[:, 0]))
    if len(short) and season > 1:
        firsts, steps = np.isnan(pasts[short]).argmin(axis=1)[:, None], np.arange(window)
        is_copied = (steps < firsts) & (firsts + season <= window)
        sources = np.where(is_copied, firsts + (steps - firsts) % season, steps)
        filled[short] = np.take_along_axis(filled[short], sources, axis=1)
    return filled
