import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, assert_same

import pyrnn

QUICK = {"horizon": 5, "hidden_size": 8, "epochs": 2, "random_state": 0}


def wave(steps, noise=0.0, seed=0):
    t = np.arange(steps)
    return 1000 + 50 * np.sin(2 * np.pi * t / 12) + noise * np.random.default_rng(seed).normal(size=steps)


@pytest.fixture(scope="module")
def model():
    return pyrnn.Forecaster(horizon=5, random_state=0).fit(wave(400, noise=1))


def test_it_continues_the_series_in_its_own_units(model):
    np.testing.assert_allclose(model.predict(), wave(405)[400:], atol=2)
    assert_same(model.predict(), model.predict(wave(400, noise=1).tolist()))
    np.testing.assert_allclose(model.predict(wave(103)), wave(108)[103:], atol=2)


def test_histories_come_alone_in_a_list_or_in_a_batch(model):
    histories = np.stack([wave(60), wave(64)[4:]])[:, :, None]
    batch = model.predict(histories)
    assert batch.shape == (2, 5, 1)
    assert_same(
        [model.predict(histories[1]), model.predict(list(histories[:, :, 0]))], [batch[1], list(batch[:, :, 0])]
    )


@pytest.mark.parametrize("gap", [1, 4, 17])
def test_a_gap_at_the_end_counts_as_time(model, gap):
    history = np.r_[wave(100), np.full(gap, np.nan)]
    np.testing.assert_allclose(model.predict(history), wave(105 + gap)[-5:], atol=4)


def test_it_learns_through_gaps_in_several_features():
    series = np.c_[wave(600, 1), -0.001 * wave(603, 1, seed=1)[3:]]
    series[np.random.default_rng(0).random(series.shape) < 0.15] = np.nan
    series[-3:, 0] = np.nan
    forecast = pyrnn.Forecaster(horizon=5, random_state=0).fit(series).predict()
    np.testing.assert_allclose(forecast * [1, -1000], np.c_[wave(605)[600:], wave(608)[603:]], atol=8)


def test_it_learns_what_no_linear_model_can():
    x = [0.3]
    for _ in range(1500):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    errors = [
        pyrnn.Forecaster(learning_rate=rate, random_state=0).fit(x[:1200]).backtest(x)["model"]["mae"]
        for rate in (0.0, 2e-3)
    ]
    assert errors[1] < errors[0] / 2


def test_a_trend_is_extended():
    assert pyrnn.Forecaster(horizon=3, random_state=0).fit(np.arange(100.0)).predict() == pytest.approx(
        [100, 101, 102], abs=0.1
    )
    assert pyrnn.Forecaster(horizon=3, random_state=0).fit(np.full(50, 7.0)).predict() == pytest.approx(
        [7, 7, 7], abs=0.01
    )


def test_series_of_very_different_sizes_share_one_model():
    sizes = [1e-3, 1.0, 1e4]
    forecasts = (
        pyrnn.Forecaster(horizon=5, random_state=0)
        .fit([size * wave(200 + i, 1, i) for i, size in enumerate(sizes)])
        .predict()
    )
    for i, (size, forecast) in enumerate(zip(sizes, forecasts, strict=True)):
        np.testing.assert_allclose(forecast / size, wave(205 + i)[-5:], atol=3)


@pytest.mark.parametrize("steps", [200, 2000])
def test_intervals_cover_what_they_claim(steps):
    series = wave(steps + 3000, noise=10)
    model = pyrnn.Forecaster(horizon=3, quantiles=[0.9, 0.1, 0.5], random_state=0).fit(series[:steps])
    high, low, middle = model.predict().T
    assert (low < middle).all() and (middle < high).all()
    assert model.backtest(series).coverage == pytest.approx({0.9: 0.9, 0.1: 0.1, 0.5: 0.5}, abs=0.08)


def test_backtest_scores_only_unseen_steps_beside_the_naive_forecasts(model):
    series = np.r_[wave(400, noise=1), wave(460, noise=1, seed=1)[400:]]
    result, origins = model.backtest(series), range(400, 456)
    assert (result.forecasts, result.season) == (56, 12) and "seasonal_naive (12)" in repr(result)
    guesses = {
        "model": lambda t: model.predict(series[:t]),
        "last_value": lambda t: series[t - 1],
        "seasonal_naive": lambda t: series[t - 12 : t - 7],
    }
    for name, guess in guesses.items():
        errors = np.array([guess(t) - series[t : t + 5] for t in origins])
        actual, mae = np.array([series[t : t + 5] for t in origins]), np.abs(errors).mean()
        assert result[name] == pytest.approx(
            {
                "mae": mae,
                "mse": (errors**2).mean(),
                "mase": mae / np.abs(series[12:400] - series[:388]).mean(),
                "smape": np.mean(200 * np.abs(errors) / (2 * actual + errors)),
            }
        )
    assert result["model"]["mae"] < result["seasonal_naive"]["mae"] and model.score(series) > 0.99
    assert model.backtest(series[:400]) == pyrnn.Forecaster(horizon=5, random_state=0).fit(series[:320]).backtest(
        series[:400]
    )


def test_validation_is_the_latest_part_and_leaks_nothing():
    series, options = wave(200, 1), QUICK | {"epochs": 1, "validation_fraction": 0.25}
    changed = np.r_[series[:150], 3 * series[150:]]
    first, second = (pyrnn.Forecaster(**options).fit(s) for s in (series, changed))
    assert_same(first.predict(series), second.predict(series))
    assert_same(second.predict(), second.predict(changed))
    assert first.history_["validation_loss"] != second.history_["validation_loss"]


INDEXES = {
    "days": pd.date_range("2020-01-01", periods=105, name="day"),
    "business days": pd.bdate_range("2020-01-01", periods=105),
    "month ends": pd.date_range("2001-01-31", periods=105, freq="ME"),
    "hours across a clock change": pd.date_range("2021-03-23 22:00", periods=105, freq="h", tz="Europe/Oslo"),
    "days at a fixed offset": pd.date_range("2020-01-01T00:00+05:30", periods=105),
    "periods": pd.period_range("2001Q1", periods=105, freq="Q"),
    "durations": pd.timedelta_range(0, periods=105, freq="20ms"),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_time_index_is_sorted_filled_and_continued(index, tmp_path):
    values = wave(100, 1)
    messy = pd.Series(values, index[:100], name="load").drop(index[[7, 50, 51]]).sample(frac=1, random_state=0)
    pyrnn.Forecaster(**QUICK).fit(messy).save(tmp_path / "m")
    values[[7, 50, 51]] = np.nan
    want = pyrnn.Forecaster(**QUICK).fit(pd.Series(values, index[:100])).predict().set_axis(index[100:])
    for forecast in (pyrnn.load(tmp_path / "m").predict(), pyrnn.load(tmp_path / "m").predict(messy)):
        assert (forecast.index == want.index).all() and (forecast.name, forecast.index.name) == ("load", index.name)
        assert_same(forecast.to_numpy(), want.to_numpy())


def test_frames_keep_their_columns():
    frame = pd.DataFrame({"a": wave(100), "b": -wave(100)}, index=range(1900, 2000))
    model = pyrnn.Forecaster(quantiles=[0.1, 0.9], **QUICK).fit(frame)
    forecast = model.predict(frame[["b", "a"]])
    assert list(forecast.index) == list(range(2000, 2005)) and forecast.equals(model.predict())
    assert_close(forecast["b"].to_numpy(), model.predict(pl.DataFrame(frame[["b", "a"]].to_dict("list")))[:, 1], 0)


DAYS = pd.Series(wave(100), INDEXES["days"][:100])
BAD_SERIES = [
    (DAYS.to_frame("load").assign(city="Oslo"), "column 'city'"),
    (DAYS.reset_index().assign(due=DAYS.index), "time_column"),
    (DAYS.set_axis([f"week {i}" for i in range(100)]), "to_datetime"),
    (DAYS.reset_index(drop=True)[::-1], "evenly rising"),
    (pd.concat([DAYS, DAYS[3:4]]), "2020-01-04.* twice"),
    (DAYS.set_axis(DAYS.index + pd.to_timedelta(np.arange(100) ** 2, unit="s")), "not evenly spaced"),
    (np.r_[wave(99), np.inf], "step 99, feature 0 is infinite"),
    (np.full(100, np.nan), "has no values"),
    (wave(5), "need at least"),
    (pl.DataFrame({"city": ["Oslo"] * 100, "load": wave(100)}), "column 'city'"),
    (pd.Series(wave(100), np.arange(100, dtype="u4")[::-1]), "evenly rising"),
    ([wave(50), np.ones((50, 2))], r"series\[1\] has 2 features"),
]


@pytest.mark.parametrize(("series", "message"), BAD_SERIES)
def test_bad_series_are_named(series, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pyrnn.Forecaster(**QUICK).fit(series)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (np.ones((4, 100)), "a batch is a 3-D"),
        (DAYS[::2], "as in fit"),
        (DAYS * np.nan, "no recent value"),
    ],
)
def test_bad_histories_are_named(history, message):
    with pytest.raises(ValueError, match=message):
        pyrnn.Forecaster(**QUICK).fit(DAYS).predict(history)


ODD_INDEXES = {
    "a week from Sunday": {
        "freq": pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu", holidays=["2020-05-21"])
    },
    "long office hours": {"freq": pd.offsets.BusinessHour(start="08:00", end="20:00")},
    "the 15th": {"freq": pd.DateOffset(months=1), "start": "2020-01-15"},
    "an unnamed zone": {"tz": datetime.timezone(datetime.timedelta(hours=-5), "EST5")},
    "dateutil's zone": {"tz": "dateutil/Europe/Paris", "start": "2020-12-17"},
    "a century in nanoseconds": {"freq": "YS", "unit": "ns"},
}


@pytest.mark.parametrize("options", ODD_INDEXES.values(), ids=ODD_INDEXES)
def test_unusual_calendars_go_on_as_they_began(options, tmp_path):
    index = pd.date_range(**{"start": "2020-01-01", "periods": 105} | options)
    series = pd.Series(wave(100), index[:100])
    pyrnn.Forecaster(**QUICK).fit(series).save(tmp_path / "m")
    assert all((pyrnn.load(tmp_path / "m").predict(history).index == index[100:]).all() for history in (None, series))


def test_a_skipped_hour_a_lost_frequency_and_nested_labels():
    nights = pd.date_range(end="2021-03-26 02:30", periods=100, tz="Europe/Paris")
    assert list(pyrnn.Forecaster(**QUICK).fit(pd.Series(wave(100), nights)).predict().index.day) == [27, 28, 29, 30, 31]
    months = pd.DatetimeIndex(list(pd.date_range("2001-01-15", periods=100, freq=pd.DateOffset(months=1))))
    frame = pd.DataFrame({("a", "x"): wave(100), ("a", "y"): wave(100)}, months)
    forecast = pyrnn.Forecaster(**QUICK).fit(frame).predict()
    assert forecast.columns.equals(frame.columns) and forecast.index[0] == pd.Timestamp("2009-05-15")


def test_backtest_recognises_training_data_that_was_cut_rounded_or_revised():
    noise = 1e7 + np.random.default_rng(0).normal(size=260)
    model, revised = (
        pyrnn.Forecaster(window=10, **QUICK).fit(noise[:200]),
        noise + 5 * np.isin(np.arange(260), [3, 195]),
    )
    assert [model.backtest(s).forecasts for s in (noise, noise.round(4), revised, noise[150:], noise[200:])] == [
        56,
        56,
        56,
        56,
        46,
    ]
    assert model.backtest(noise[:150]).forecasts == 26 and model.backtest(noise, start=250).forecasts == 6
    counts = np.r_[np.arange(280) % 7, np.zeros(20), np.arange(50) % 3, np.zeros(50)]
    assert pyrnn.Forecaster(window=10, **QUICK).fit(counts[:300]).backtest(counts).forecasts == 96
    assert pyrnn.Forecaster(**QUICK).fit(DAYS[:80]).backtest(DAYS[20:] + 1).forecasts == 16
    assert pyrnn.Forecaster(**QUICK).fit(noise[:60]).backtest(noise[:60]).forecasts == 8


def test_a_short_series_continues_the_training_data_and_does_not_cripple_others():
    series = wave(160, 1)
    model = pyrnn.Forecaster(**QUICK).fit(series[:150], validation_data=series[150:]).partial_fit(series[150:155])
    assert_same(model.predict(), model.predict(series[:155]))
    long, short = pyrnn.Forecaster(**QUICK).fit([series, series[:6]]).predict()
    assert np.abs(long - wave(165)[160:]).max() < 3 and np.isfinite(short).all()
    assert model.predict(np.empty((0, 50, 1))).shape == (0, 5, 1)


def test_intervals_hold_on_plenty_of_data():
    series = wave(21_000, noise=1)
    model = pyrnn.Forecaster(horizon=3, quantiles=[0.1, 0.9], ensemble_size=1, random_state=0).fit(series[:20_000])
    result = model.backtest(series)
    assert result["model"]["mae"] < result["seasonal_naive"]["mae"]
    assert result.coverage == pytest.approx({0.1: 0.1, 0.9: 0.9}, abs=0.05)
