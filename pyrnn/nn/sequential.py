"""One part after another."""

from collections.abc import Callable, Iterable
from typing import Any

from pyrnn.nn.module import Module
from pyrnn.nn.parameter import Parameter


class Sequential(Module):
    """Passes a tensor through its parts in turn. Of a recurrent layer's `(y, state)` it passes on `y`.

    Args:
        *parts: Modules, and functions of one tensor. They are named by their places, as in `0.weight`.

    Example:
        >>> net = nn.Sequential(nn.Conv1d(3, 8, 5), nn.relu, nn.GRU(8, 4), lambda y: nn.pool(y, "max"))
        >>> net(nn.sequences([np.ones((9, 3)), np.ones((2, 3))]))
        Tensor(2 rows, shape (4,))
    """

    def __init__(self, *parts: Callable[..., Any]) -> None:
        if wrong := [part for part in parts if not callable(part)]:
            raise TypeError(f"Sequential takes modules and functions as separate arguments, got {wrong[0]!r:.80}")
        self.parts = parts

    def forward(self, x: Any) -> Any:
        for part in self.parts:
            x = part(x)
            x = x[0] if isinstance(x, tuple) else x
        return x

    def __getitem__(self, place: int) -> Any:
        return self.parts[place]

    def _parts(self) -> Iterable[tuple[str, Module | Parameter]]:
        return ((name.removeprefix("parts."), part) for name, part in super()._parts())
