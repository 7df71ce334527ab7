"""The record of a training run."""

import math
from typing import Any

from pyrnn.plotting import new_figure


class History(dict[str, list[float]]):
    """A fitted model's `history_`: a dict of lists, with a value for each epoch.

    - "loss" is the mean training loss, with dropout on.
    - "gradient_norm" is the mean norm of the gradient, before clipping.
    - "clipped" is the share of the updates that clipping shortened.
    - "learning_rate" is that of the epoch's last update.
    - "validation_loss" is there if there is validation data.

    Example:
        >>> history = pyrnn.ManyToOne(epochs=3).fit(["good", "bad"], [1, 0]).history_
        >>> history.epochs, len(history["loss"])
        (3, 3)
    """

    @property
    def epochs(self) -> int:
        """How many epochs have finished."""
        return len(self.get("loss", ()))

    def record(self, values: dict[str, float]) -> None:
        """Adds an epoch. A name that some epochs lack has NaN in those."""
        epochs = self.epochs
        for name in self | values:
            self.setdefault(name, [math.nan] * epochs).append(values.get(name, math.nan))

    def plot(self) -> Any:
        """Draws the losses, the gradient norm and the share of clipped updates, and returns the matplotlib figure.

        Example:
            >>> figure = pyrnn.ManyToOne(epochs=3).fit(["good", "bad"], [1, 0]).history_.plot()
            >>> figure.savefig("history.png")
        """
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
