"""Everything about forecasting: series and their calendars, the network, the model and its backtests."""

from pyrnn.forecasting.forecaster import Forecaster

__all__ = ["Forecaster"]
