import numpy as np
import pandas as pd
import pyrnn

days = pd.date_range("2024-01-01", periods=400)
noise = np.random.default_rng(0).normal(size=400)
sales = pd.Series(100 + 20 * (days.dayofweek >= 5) + noise, days, name="sales")  # made up

model = pyrnn.Forecaster(horizon=7, quantiles=[0.1, 0.5, 0.9], random_state=0).fit(sales[:350])
print(model.predict())  # the 7 days after the training series, a column for each quantile
print(model.predict(sales))  # the 7 days after this history
print(model.backtest(sales))  # beside the last-value and seasonal-naive forecasts
