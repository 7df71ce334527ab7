"""Series as they come: with dead stretches, new levels, sentinels, names and odd shapes."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same

from pyrnn import Forecaster
from pyrnn.forecasting.data.sentinels import without_sentinels

QUICK = {"horizon": 7, "hidden_size": 8, "epochs": 2, "random_state": 0}


def weekly(days, level=100.0, seed=0):
    return level + 20 * (np.arange(days) % 7 >= 5) + np.random.default_rng(seed).normal(size=days)


def shop(days, level=100.0, seed=0, name=None):
    return pd.Series(weekly(days, level, seed), pd.date_range("2023-01-02", periods=days), name=name)


def fitted(series, **options):
    return Forecaster(horizon=7, hidden_size=16, random_state=0, **options).fit(series)


@pytest.mark.parametrize("unit", [1e-15, 1e12])
@pytest.mark.parametrize("dead", [0.0, 1e-7, 5.0])
def test_a_dead_stretch_spoils_no_series_in_any_unit(dead, unit):
    late, large = np.r_[np.full(42, dead), weekly(168)], 50 * weekly(210, seed=1)
    model = fitted([unit * late[:-7], unit * large[:-7]], loss="mse")
    for forecast, truth in zip(model.predict(), (late, large), strict=True):
        assert forecast / unit == pytest.approx(truth[-7:], rel=0.05)
    assert model.predict(np.full(30, unit * dead)) / unit == pytest.approx([dead] * 7, rel=0.05, abs=0)


def test_a_series_of_the_smallest_numbers_is_forecast():
    assert Forecaster(epochs=1).fit([2e-313, 0.0]).predict() == pytest.approx([0], abs=1e-310)


def test_intermittent_demand_adds_up():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.05, 1.5, 200)
    forecasts = fitted(list(rng.poisson(rates, (50, 200)).T), loss="mse").predict()
    assert np.mean(forecasts) == pytest.approx(rates.mean(), rel=0.15) and np.min(forecasts) >= 0


def test_a_feature_of_zeros_stays_zero_beside_a_tiny_one():
    series = np.c_[1e-9 * weekly(210), np.zeros(210)]
    assert fitted(series[:-7]).predict() == pytest.approx(series[-7:], rel=0.05, abs=0)


@pytest.mark.parametrize("change", [-60, 10, 60, 1000])
def test_a_lasting_change_in_level_is_followed(change):
    sales = weekly(507)
    model = fitted(sales[:350])
    recent, settled = (sales + change * (np.arange(507) >= start) for start in (490, 480))
    assert model.predict(settled[:500]) == pytest.approx(settled[500:], abs=3)
    # While the jump is still inside the window, the level is right before each single step is.
    assert model.predict(recent[:500]).mean() == pytest.approx(recent[500:].mean(), abs=0.05 * abs(change))


@pytest.mark.parametrize("start", [250, 480])
def test_a_change_in_level_within_the_training_data_is_followed(start):
    sales = weekly(507) + 60 * (np.arange(507) >= start)
    assert fitted(sales[:500]).predict() == pytest.approx(sales[500:], abs=4)


@pytest.mark.parametrize("loss", ["mae", "mse"])
@pytest.mark.parametrize(
    ("places", "codes"), [([200], -9999), ([50, 150, 250], -999), ([9, 90, 91], [1e20, -9999, 32767])]
)
def test_a_sentinel_is_a_gap_in_training(places, codes, loss):
    coded, gapped = weekly(350), weekly(350)
    coded[places], gapped[places] = codes, np.nan
    assert_same(*(Forecaster(loss=loss, **QUICK).fit(series).predict() for series in (coded, gapped)))
    assert not np.isnan(coded).any()


def test_real_peaks_and_closed_days_are_no_sentinels():
    steps, quiet = np.arange(600), 100 + np.random.default_rng(0).normal(size=600)
    for series in (
        np.where(steps % 30 == 0, 5000, quiet),
        np.where(np.isin(steps, [7, 100, 420]), 50 * quiet, quiet),
        np.where(steps % 7 >= 5, 0, quiet),
        np.r_[np.zeros(30), 1, 2, 1, 12],
    ):
        assert_same(without_sentinels(series[:, None])[:, 0], series)


def test_only_what_was_never_negative_stays_above_zero():
    falling = np.arange(100.0, 0, -1)
    signed = np.r_[-1, falling[1:]]
    model = fitted([falling, signed])
    for forecasts in model.predict(), model.predict([falling, signed]):
        assert forecasts[0] == pytest.approx([0] * 7, abs=0.5) and forecasts[0].min() == 0
        assert forecasts[1] == pytest.approx(-np.arange(7), abs=0.5)
    assert model.backtest(np.r_[falling, np.zeros(7)], start=100)["model"]["mae"] < 0.1


def test_a_short_history_is_the_same_alone_and_in_a_list():
    model, short = Forecaster(**QUICK).fit(weekly(200)), weekly(9)
    assert_same([model.predict(short), *model.predict([short])], [model.predict([weekly(200), short])[1]] * 2)


@pytest.mark.parametrize("name", [None, "sales"])
@pytest.mark.parametrize("part", [slice(None), slice(100, 200), slice(None, 403)])
def test_another_series_on_the_same_dates_is_scored_by_this_model(name, part):
    model = Forecaster(window=14, **QUICK).fit(shop(400, name="sales"))
    other = shop(403 if part.stop else 400, seed=1, name=name)[part]
    assert model.backtest(other) == model.backtest(other, start=14)


def test_a_dated_part_of_the_training_data_is_never_scored_as_new():
    model, part = Forecaster(window=14, **QUICK).fit(shop(400)), shop(400)[100:200]
    assert model.backtest(part) == Forecaster(window=14, **QUICK).fit(part[:80]).backtest(part)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("count", [2, 12])
def test_each_series_is_scored_from_its_own_end(count, named):
    shops = [shop(130 + 40 * i, seed=i, name=i if named else None) for i in range(count)]
    model = Forecaster(**QUICK).fit([s[:-30] for s in shops])
    assert [model.backtest(given).forecasts for given in (shops, shops[::-1], shops[:1])] == [24 * count] * 2 + [24]


def test_named_series_pair_by_name():
    shops = [shop(230, 100, name="north"), shop(230, 300, seed=1, name="south")]
    early, late = [s[:200] for s in shops], [s[200:] for s in shops]
    first, second = (Forecaster(**QUICK).fit(early, validation_data=given) for given in (late, late[::-1]))
    assert first.history_["validation_loss"] == pytest.approx(second.history_["validation_loss"])
    assert first.backtest(late[::-1])["model"] == pytest.approx(first.backtest(shops)["model"])
    assert first.backtest(late[1]) == first.backtest(shops[1])
    for series in shops[::-1]:  # one at a time, so the other must stay known
        assert first.partial_fit(series[200:205]).predict().equals(first.predict(series[:205]))
    assert first.backtest(shops).forecasts == 2 * 19
    with pytest.raises(ValueError, match="name"):
        first.partial_fit([s[205:210].rename(s.name + "-east") for s in shops])


def test_rows_and_a_time_axis_that_comes_last_are_read_as_meant():
    series = weekly(100)
    model = Forecaster(**QUICK).fit(series[:, None])
    for given in series[:, None].tolist(), series[None]:
        assert_same([Forecaster(**QUICK).fit(given).predict(), model.predict(given)], [model.predict()] * 2)
    assert_same(model.predict(series[None, None]), model.predict()[None])
    table = np.c_[series, -series, series]
    model = Forecaster(**QUICK).fit(table)
    assert_same(model.predict(table.tolist()), model.predict())
    for given, way_out in (table.tolist(), "pass one array"), (table.T, "swapaxes"), (table.T[None], "swapaxes"):
        with pytest.raises(ValueError, match=way_out):
            Forecaster().fit(given)


def test_a_long_series_returns_to_its_level_unless_it_has_moved_far():
    noise, series = np.random.default_rng(0).normal(size=3000), np.zeros(3000)
    for t in range(1, 3000):
        series[t] = 0.95 * series[t - 1] + noise[t]
    model = Forecaster(horizon=10, window=8, ensemble_size=1, epochs=1, random_state=0).fit(series)
    assert model.predict(6 + noise[:8] / 2)[-1] == pytest.approx(6 * 0.95**10, abs=1)
    assert model.predict(60 + noise[:8] / 2)[-1] == pytest.approx(60, abs=1)
