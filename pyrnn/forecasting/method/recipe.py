"""How long a forecaster trains by default."""

from pyrnn.forecasting.method.calibration import calibrate_forecasts
from pyrnn.training.recipe import Recipe

# A set of middling size, such as one long series with covariates, gains from more epochs than a large one needs.
MIDDLING = Recipe(epochs=15, fewest_updates=300, most_updates=1000)


class ForecastRecipe(Recipe):
    def automatic_epochs(self, updates_per_epoch: int, steps_per_epoch: int = 1) -> int:
        sizes = updates_per_epoch, steps_per_epoch
        return max(super().automatic_epochs(*sizes), MIDDLING.automatic_epochs(*sizes))


# `most_updates` is just over one pass through ENOUGH_WINDOWS, since calibration needs a second.
RECIPE = ForecastRecipe(epochs=5, fewest_updates=300, most_updates=2100, calibration=calibrate_forecasts, warmup=0.02)
