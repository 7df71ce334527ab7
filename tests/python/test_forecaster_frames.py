"""Long frames, covariates, calendars and backtests, in the forms that users hold them in."""

import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_same

import pyrnn
from pyrnn import Forecaster

QUICK = {"horizon": 7, "hidden_size": 4, "ensemble_size": 1, "epochs": 1, "random_state": 0}
KNOWN = ["promotion", "weather"]


def reopened(model):
    model.save(buffer := io.BytesIO())
    return pyrnn.load(io.BytesIO(buffer.getvalue()))


def shop(days, level=100.0, seed=0, end="2024-06-30"):
    rng, dates = np.random.default_rng(seed), pd.date_range(end=end, periods=days)
    promotion, weather = rng.random(days) < 0.2, rng.choice(["rain", "sun"], days)
    sales = level * (1 + 0.2 * (dates.day_of_week > 4) + 0.3 * promotion - 0.1 * (weather == "rain"))
    return pd.DataFrame({"ds": dates, "y": sales + rng.normal(size=days), "promotion": promotion, "weather": weather})


def shops():
    """The history and the last week of shops that differ in size, length and end."""
    sizes = {"east": (200, 100, 0), "new": (20, 150, 1), "west": (150, 400, 2, "2024-06-12")}
    frame = pd.concat([shop(*size).assign(unique_id=name, area=len(name)) for name, size in sizes.items()])
    is_late = frame.groupby("unique_id").cumcount(ascending=False) < 7
    return frame[~is_late].reset_index(drop=True), frame[is_late].reset_index(drop=True)


HISTORY, FUTURE = shops()


@pytest.fixture(scope="module")
def model():
    return Forecaster(known=KNOWN, quantiles=[0.1, 0.9], **QUICK).fit(HISTORY)


def test_known_covariates_are_used_for_series_of_any_size(model):
    forecast = model.predict(future=FUTURE)
    assert list(forecast) == ["unique_id", "ds", "y", 0.1, 0.9]
    assert forecast[["unique_id", "ds"]].equals(FUTURE[["unique_id", "ds"]])
    assert forecast.y.to_numpy() == pytest.approx(FUTURE.y.to_numpy(), rel=0.07)
    for same in model.predict(HISTORY, FUTURE), reopened(model).predict(future=FUTURE):
        assert same.equals(forecast)


def test_the_order_of_rows_and_columns_and_the_container_change_nothing(model):
    want, options = model.predict(future=FUTURE), model.get_params()
    history, future = (frame.sample(frac=1, random_state=0).iloc[:, ::-1] for frame in (HISTORY, FUTURE))
    assert Forecaster(**options).fit(history).predict(future=future).equals(want)
    got = Forecaster(**options).fit(pl.from_pandas(history)).predict(future=pl.from_pandas(future))
    assert got["ds"].to_list() == want.ds.to_list() and got["0.9"].to_list() == want[0.9].to_list()
    history, future = (frame.set_index(["unique_id", "ds"]) for frame in (history, future))
    assert Forecaster(**options).fit(history).predict(future=future).equals(want.set_index(["unique_id", "ds"]))
    history, future = ({key: part.loc[key] for key in ("west", "new", "east")} for part in (history, future))
    got = reopened(Forecaster(**options | {"target": "y"}).fit(history)).predict(future=future)
    assert list(got) == ["west", "new", "east"] and got["new"][0.9].to_list() == want[0.9][7:14].to_list()


def test_new_series_new_categories_and_gaps_work(model):
    new = shop(60, 900, seed=5).assign(unique_id="north", area=5)
    new.loc[[40, 55], "weather"], new.loc[41, "area"] = ["snow", None], np.nan
    assert model.predict(new[:-7], new[-7:]).y.to_numpy() == pytest.approx(new.y[-7:].to_numpy(), rel=0.1)


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, r"\['promotion', 'weather'\] .* from 2024-06-24 .* to 2024-06-30"),
        (FUTURE.drop(columns="weather"), "weather"),
        (FUTURE.drop(16), "no row for 2024-06-08.*'west'"),
        (pd.concat([FUTURE, FUTURE[:1]]), "2024-06-24.* twice"),
    ],
)
def test_a_lacking_future_says_what_is_needed(model, future, message):
    with pytest.raises(ValueError, match=message):
        model.predict(future=future)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (HISTORY.assign(price=[f"{i % 9},5" for i in range(len(HISTORY))]), "column 'price'.*,5"),
        (HISTORY.assign(y=HISTORY.y.astype(str).str.replace(".", ",")), "column 'y'"),
        (pd.concat([HISTORY, HISTORY[5:6]]), "2023-12-19.* twice for 'east'"),
        (HISTORY.drop(columns=["unique_id", "weather"]), "id_column"),
        (HISTORY.assign(unique_id=["east ", *HISTORY.unique_id[1:]]), "'east ' and 'east', which look alike"),
        (HISTORY.assign(price=[*map(str, range(len(HISTORY) - 1)), "#DIV/0!"]), "column 'price'.*#DIV/0!"),
        (HISTORY.assign(ds=HISTORY.ds.dt.strftime("%Y%m%d").astype(int)), "dates as numbers"),
        (pd.DataFrame({"ds": [f"01/{m:02}/2024" for m in range(1, 13)], "y": 1.0}), "day or the month"),
    ],
)
def test_what_is_ambiguous_is_named(frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Forecaster(**QUICK).fit(frame)


def test_a_past_covariate_that_leads_is_used_but_never_read_after_a_cutoff():
    rng = np.random.default_rng(0)
    orders = rng.normal(size=407)
    frame = pd.DataFrame({"orders": orders[7:], "sales": 50 + 5 * orders[:-7] + 0.2 * rng.normal(size=400)})
    model = Forecaster(target="sales", **QUICK).fit(frame[:300])
    result = model.backtest(frame, stride=7)
    assert result["model"]["mae"] < 0.6
    assert_same(result.predictions.forecast[7:14].to_numpy(), model.predict(frame[:307]).to_numpy())


def test_a_backtest_has_dated_predictions_and_errors_by_series_and_step(model):
    everything = pd.concat([HISTORY, FUTURE])
    result = model.backtest(everything)
    rows, want = result.predictions, model.predict(future=FUTURE)
    assert list(rows) == ["id", "cutoff", "time", "actual", "forecast", 0.1, 0.9]
    assert_same(rows[["actual", "forecast", 0.9]].to_numpy(), np.c_[FUTURE.y, want.y, want[0.9]])
    assert rows.time.equals(FUTURE.ds) and rows.cutoff[0] == pd.Timestamp("2024-06-23")
    misses = (rows.actual - rows.forecast).abs()
    assert result.by_series.mae.to_dict() == pytest.approx(misses.groupby(rows.id).mean().to_dict())
    assert result.by_step.mae.to_numpy() == pytest.approx(misses.to_numpy().reshape(3, 7).mean(axis=0))
    assert model.backtest(everything, start=-7) == result == pickle.loads(pickle.dumps(result))
    firsts = model.backtest(everything, start="2024-06-01").predictions.groupby("id").time.min()
    assert firsts.dt.day.to_dict() == {"east": 1, "new": 12, "west": 1}


def test_the_plots_show_the_numbers(model):
    panel = model.plot(future=FUTURE, ids="west").axes[0]
    assert list(panel.lines[1].get_ydata()) == model.predict(future=FUTURE).y[14:].to_list()
    result = model.backtest(pd.concat([HISTORY, FUTURE]))
    assert list(result.plot().axes[1].lines[0].get_ydata()) == FUTURE.y[7:14].to_list()


def test_a_week_is_found_in_hourly_data_and_is_the_baseline():
    hours = np.arange(24 * 70)
    load = (
        100 + 20 * np.sin(hours * np.pi / 12) - 15 * (hours // 24 % 7 > 4) + np.random.default_rng(0).normal(size=1680)
    )
    model = Forecaster(**QUICK).fit(load[:1400])
    assert model.window_ >= 168 and model.backtest(load).season == 168


def test_intermittent_demand_adds_up_by_default():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.02, 0.5, 300)
    forecasts = Forecaster(**QUICK | {"epochs": 3}).fit(list(rng.poisson(rates, (50, 300)).T)).predict()
    assert np.mean(forecasts) == pytest.approx(rates.mean(), rel=0.15)


HOURS, DAYS = pd.date_range("2024-02-05", periods=24 * 60, freq="h"), pd.date_range("2024-01-01", periods=140)
TRADING_ENDS = pd.date_range("2017-01-01", periods=107, freq="BME")
CALENDARS = {
    "opening hours": HOURS[(HOURS.hour > 8) & (HOURS.hour < np.array([20] * 5 + [14, 0])[HOURS.day_of_week])],
    "opening hours over a clock change": HOURS[(HOURS.hour > 7) & (HOURS.hour < 18)].tz_localize("Europe/Oslo"),
    "every sixth hour over a clock change": HOURS[::6].tz_localize("Europe/Oslo"),
    "six days": DAYS[DAYS.day_of_week < 6],
    "Sunday to Thursday": DAYS[~DAYS.day_of_week.isin([4, 5])],
    "last trading days": TRADING_ENDS.where(TRADING_ENDS != "2024-03-29", pd.Timestamp("2024-03-28")),
    "the 1st and 15th": pd.date_range("2020-01-01", periods=80, freq="SMS"),
    "a skipped midnight": pd.date_range(end="2018-11-11", periods=90).tz_localize(
        "America/Sao_Paulo", nonexistent="shift_forward"
    ),
    "a repeated midnight": pd.date_range(end="2023-11-20", periods=90).tz_localize("America/Havana", ambiguous=False),
    "dates": pd.Index(DAYS.date),
    "pyarrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "pyarrow times": pd.Index(HOURS[:200], dtype="timestamp[us][pyarrow]"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on_as_it_is(name):
    index = CALENDARS[name][np.arange(len(CALENDARS[name]))]  # without its frequency
    series = pd.Series(np.arange(len(index), dtype=float), index)
    model = reopened(Forecaster(**QUICK).fit(series[:-7].drop(index[30])))
    for forecast in model.predict(), model.predict(series[:-7]), model.predict(series[-12:-7]):
        assert forecast.index.equals(index[-7:]) and forecast.index.dtype == index.dtype
    assert model.predict().to_numpy() == pytest.approx(series[-7:].to_numpy(), abs=0.5)
    assert model.backtest(series).predictions.actual.to_list() == series[-7:].to_list()


def test_series_of_one_frame_keep_their_own_calendars():
    dates = {"all": DAYS, "six": DAYS[DAYS.day_of_week < 6], "weekly": pd.date_range("2022", periods=99, freq="W-WED")}
    frame = pd.concat(pd.DataFrame({"shop": name, "day": days, "sales": 1.0}) for name, days in dates.items())
    is_late = frame.groupby("shop").cumcount(ascending=False) < 7
    model = Forecaster(id_column="shop", **QUICK).fit(frame[~is_late])
    for forecast in model.predict(), model.predict(frame[~is_late]):
        assert forecast.day.to_list() == frame.day[is_late].to_list()


def test_a_date_column_comes_back_as_it_came():
    frame = shop(90)[["ds", "y"]].rename(columns={"ds": "day"})
    want = Forecaster(**QUICK).fit(frame).predict()
    assert list(want) == ["day", "y"] and want.day[0] == pd.Timestamp("2024-07-01")
    assert_same(Forecaster(**QUICK).fit(frame.astype({"day": str})).predict().y.to_numpy(), want.y.to_numpy())
    assert Forecaster(target="y", **QUICK).fit(frame).predict().equals(want.set_index("day").y)
    got = Forecaster(**QUICK).fit(pl.from_pandas(frame).with_columns(pl.col("day").dt.date())).predict()
    assert got.row(0) == (datetime.date(2024, 7, 1), want.y[0])


@pytest.mark.parametrize("place", [-1, -4])
def test_a_sentinel_in_the_last_window_is_a_gap(place):
    coded, gapped = (shop(100).y.to_numpy().copy() for _ in range(2))
    model = Forecaster(**QUICK).fit(gapped[:80])
    coded[place], gapped[place] = -9999, np.nan
    assert_same(model.predict(coded), model.predict(gapped))
    assert model.backtest(coded) == model.backtest(gapped)
