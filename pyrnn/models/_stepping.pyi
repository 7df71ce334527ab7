from typing import Any

from pyrnn.native import Array
from pyrnn.stream import Stream

class Stepping(Stream):
    _runs_network: bool
    _takes_nan: bool
    _reads_pairs: bool
    _largest: float
    _work: float
    _known: dict[Any, Any]
    _latest: list[tuple[Any, ...]]
    _labels: list[Any]
    _shape: tuple[int, ...]
    def __new__(cls, runner: Any, batch_size: int | None = None) -> Any: ...
    def step(self, x: Any, out: Array | None = None) -> Any:
        """Take one step, and return the prediction.

        Args:
            x: One token, or values of shape (features,).
            out: A float32 or float64 array, which is filled and returned in place of the prediction: with the numbers
                of a regression, and otherwise with the probabilities. Then a step of plain numbers allocates nothing.
        """
