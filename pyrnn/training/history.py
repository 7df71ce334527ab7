"""The record of a training run."""

from __future__ import annotations

import math
from typing import Any

from pyrnn.plotting import new_figure


class History(dict[str, list[float]]):
    """A value an epoch for each of:

    loss             the mean training loss, with dropout on
    gradient_norm    the mean norm of the gradient, before clipping
    clipped          the share of the updates that clipping shortened
    learning_rate    at the epoch's last update
    validation_loss  if there is validation data
    """

    @property
    def epochs(self) -> int:
        return len(self.get("loss", ()))

    def record(self, values: dict[str, float]) -> None:
        epochs = self.epochs
        for name in self | values:
            self.setdefault(name, [math.nan] * epochs).append(values.get(name, math.nan))

    def plot(self) -> Any:
        """Draws the losses, the gradient norm and the share of clipped updates, and returns the matplotlib figure."""
        figure, axes = new_figure(3)
        panels = {
            "loss": ["loss", "validation_loss"],
            "gradient norm": ["gradient_norm"],
            "share of updates clipped": ["clipped"],
        }
        for panel, (title, names) in zip(axes, panels.items(), strict=True):
            for name in filter(self.__contains__, names):
                panel.plot(range(1, self.epochs + 1), self[name], marker=".", label=name.replace("_", " "))
            panel.set(title=title, xlabel="epoch")
            panel.xaxis.get_major_locator().set_params(integer=True)
        axes[0].legend()
        axes[1].set_yscale("log")
        axes[2].set_ylim(-0.05, 1.05)
        return figure
