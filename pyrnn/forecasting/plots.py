"""Pictures of forecasts and backtests."""

from typing import Any

import numpy as np

from pyrnn.forecasting.data.calendar import local_clock
from pyrnn.forecasting.data.series import Series
from pyrnn.native import Array
from pyrnn.optional import require

MOST_PANELS = 4  # unless the caller names more
MOST_STEPS = 400  # in a backtest's panel; more would blur
ACTUAL, FORECAST = "0.25", "C0"


def chosen(ids: list[Any], wanted: Any) -> list[int]:
    """The places of the wanted ids, or of the first few."""
    if wanted is None:
        return list(range(min(len(ids), MOST_PANELS)))
    wanted = wanted if isinstance(wanted, list) else [wanted]
    if absent := [each for each in wanted if each not in ids]:
        raise ValueError(f"ids has {absent}, but the series are {ids[:10]}" + " and more" * (len(ids) > 10))
    return [ids.index(each) for each in wanted]


def plot_forecasts(series: list[Series], forecasts: Array, quantiles: list[float], targets: list[str] | None) -> Any:
    """`series` are the ends to draw, and `forecasts` is (series, horizon, targets, 1 + quantiles)."""
    horizon, width = forecasts.shape[1:3]
    lanes = [(i, j) for i in range(len(series)) for j in range(width)][: max(len(series), 2 * MOST_PANELS)]
    figure, panels = _stacked_panels(len(lanes))
    for panel, (i, j) in zip(panels, lanes, strict=True):
        each, places = series[i], (series[i].end + 1 - len(series[i]), series[i].end + 1 + horizon)
        times = _drawable(each.calendar.times(*places)) if each.calendar else np.arange(1 - len(each), 1 + horizon)
        panel.plot(times[:-horizon], each.values[:, j], color=ACTUAL, linewidth=1, label="history")
        _draw_forecast(panel, times[-horizon:], forecasts[i, :, j], quantiles)
        names = [each.key] * (each.label is not None) + [targets[j] if targets else j] * bool(targets or width > 1)
        _finish(panel, names)
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False)
    return figure


def plot_backtest(backtest: Any, quantiles: list[float], wanted: Any) -> Any:
    rows, ids = backtest.predictions, list(backtest.by_series.dropna(how="all").index)
    rows = rows[rows["id"].isin([ids[i] for i in chosen(ids, wanted)])]
    keys, horizon = [key for key in ("id", "target") if key in rows], len(backtest.by_step)
    lanes = list(rows.groupby(keys, sort=False))[: max(rows["id"].nunique(), MOST_PANELS)]
    figure, panels = _stacked_panels(len(lanes) + 1)
    for panel, (names, lane) in zip(panels, lanes, strict=False):
        lane = _end_to_end(lane, horizon).tail(max(MOST_STEPS, horizon))
        times = _drawable(require("pandas").Index(lane["time"]))
        panel.plot(times, lane["actual"], color=ACTUAL, linewidth=1, label="actual", zorder=3)
        _draw_forecast(panel, times, lane[["forecast", *quantiles]].to_numpy(), quantiles)
        _finish(panel, list(names[len(ids) == 1 :]))
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False)
    errors = panels[-1]
    errors.plot(backtest.by_step["mae"], marker=".", color=FORECAST, label="model")
    errors.axhline(backtest["seasonal_naive"]["mae"], color=ACTUAL, linestyle=":", label="seasonal naive, all steps")
    errors.set(xlabel="steps ahead", ylabel="mean absolute error")
    errors.set_ylim(0, 1.15 * errors.get_ylim()[1])
    errors.xaxis.get_major_locator().set_params(integer=True)
    errors.legend(loc="lower right", ncols=2)
    return figure


def _end_to_end(lane: Any, horizon: int) -> Any:
    """The latest forecast, and the earlier ones that do not overlap."""
    cutoffs, last_times = lane["cutoff"].iloc[::horizon], lane["time"].iloc[horizon - 1 :: horizon]
    kept: list[Any] = []
    for cutoff, last_time in zip(cutoffs[::-1], last_times[::-1], strict=True):
        if not kept or last_time <= kept[-1]:
            kept.append(cutoff)
    return lane[lane["cutoff"].isin(kept)]


def _draw_forecast(panel: Any, times: Any, values: Array, quantiles: list[float]) -> None:
    """The outermost quantiles make a band, then the next two, and so on. One that is left over is a line."""
    panel.plot(times, values[:, 0], color=FORECAST, marker="." if len(times) < 30 else None, label="forecast")
    order = sorted(range(len(quantiles)), key=quantiles.__getitem__)
    for low, high in zip(order[: len(order) // 2], order[::-1], strict=False):
        label, depth = f"{quantiles[low]:g} to {quantiles[high]:g}", 0.15 + 0.1 * order.index(low)
        panel.fill_between(
            times, values[:, 1 + low], values[:, 1 + high], color=FORECAST, alpha=depth, lw=0, label=label
        )
    if len(order) % 2 and quantiles[middle := order[len(order) // 2]] != 0.5:
        panel.plot(times, values[:, 1 + middle], color=FORECAST, linestyle="--", label=f"{quantiles[middle]:g}")


def _stacked_panels(count: int) -> tuple[Any, Any]:
    figure, axes = require("matplotlib.pyplot").subplots(
        count, figsize=(9, 0.6 + 2.3 * count), layout="constrained", squeeze=False
    )
    for panel in axes[:, 0]:
        panel.grid(alpha=0.3)
    return figure, axes[:, 0]


def _finish(panel: Any, names: list[Any]) -> None:
    dates = require("matplotlib.dates")
    panel.set_title(", ".join(map(str, names)), loc="left")
    if isinstance(locator := panel.xaxis.get_major_locator(), dates.AutoDateLocator):
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _drawable(times: Any) -> Any:
    if hasattr(times, "total_seconds"):
        return times.total_seconds().to_numpy()
    return (local_clock(times) if hasattr(times, "year") else times).to_numpy()
