"""The parts of the forecaster's method, on inputs whose right answer is known."""

import io

import numpy as np
import pytest

import pyrnn
from pyrnn.forecasting.method.shocks import without_shocks
from pyrnn.forecasting.method.smoothing import smoothed_forecast

SMALL = {"hidden_size": 4, "ensemble_size": 1, "random_state": 0}


@pytest.mark.parametrize("season", [2, 4, 7])
def test_smoothing_repeats_a_season_whatever_fills_the_gaps(season):
    whole = np.tile(np.arange(47.0) % season, (2, 1))
    known = np.arange(42) >= np.array([[0], [17]])
    assert smoothed_forecast(np.where(known, whole[:, :42], 9), known, season, 5) == pytest.approx(whole[:, 42:])


def test_smoothing_follows_half_a_trend_and_averages_out_noise():
    known = np.ones((200, 60), bool)
    assert smoothed_forecast(np.arange(60.0)[None], known[:1], 1, 3)[0] == pytest.approx([59.5, 60, 60.5])
    assert smoothed_forecast(np.random.default_rng(0).normal(size=(200, 60)), known, 12, 12).std() < 0.35


def test_a_spike_and_a_jump_are_taken_out_of_a_window():
    steps = np.arange(42)
    plain = steps % 7 + np.random.default_rng(0).normal(0, 0.01, 42)
    calmed, heights = without_shocks(np.array([plain, plain + 50 * (steps == 20), plain + 9 * (steps > 30)]), 7)
    assert heights == pytest.approx(np.array([[0, 0], [50, 0], [0, 9]]), abs=0.05)
    assert calmed == pytest.approx(np.array([plain, plain, plain + 9]), abs=0.05)


def test_a_history_of_one_season_is_enough():
    series = 50 + 10 * (np.arange(300) % 7) + np.random.default_rng(0).normal(size=300)
    model = pyrnn.Forecaster(horizon=7, epochs=1, **SMALL).fit(series)
    assert model.predict(series[:9]) == pytest.approx(series[9:16], abs=5)


@pytest.mark.parametrize("unit", [1, 0.01])
def test_no_sale_lies_within_an_interval(unit):
    sales = unit * np.random.default_rng(0).poisson(0.5, (100, 60, 1))
    result = pyrnn.Forecaster(quantiles=[0.1, 0.9], epochs=2, **SMALL).fit(sales[:, :50]).backtest(sales)
    assert (result.predictions.actual < result.predictions[0.1]).mean() < 0.01
    assert result.coverage[0.9] == pytest.approx(0.9, abs=0.03)


def test_smoothing_is_blended_in_where_it_helps_and_is_saved():
    """The regression has one rate of smoothing for all, which suits neither noise nor a random walk."""
    noise = np.random.default_rng(0).normal(size=(200, 30, 1))
    series = np.concatenate([noise[:100], noise[100:].cumsum(axis=1)])
    model = pyrnn.Forecaster(horizon=2, learning_rate=1e-6, **SMALL).fit(series)
    assert model._fitted.head.smoothing_share >= 0.3
    model.save(buffer := io.BytesIO())
    assert np.array_equal(pyrnn.load(io.BytesIO(buffer.getvalue())).predict(), model.predict())
