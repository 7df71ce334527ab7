"""The way to matplotlib, which is optional."""

from typing import Any


def new_figure(panels: int) -> tuple[Any, Any]:
    """A figure, and its panels side by side."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    figure, axes = pyplot.subplots(1, panels, figsize=(2.5 + 3 * panels, 3.6), layout="constrained", squeeze=False)
    for panel in axes[0]:
        panel.grid(alpha=0.3)
    return figure, axes[0]
