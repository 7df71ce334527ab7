from typing import Any

import numpy as np

from pyrnn.native import Array, core

class Stream:
    input_size: int
    output_size: int
    batch_size: int | None
    dtype: np.dtype[Any]
    state: Any
    def __init__(self, pack: core.Pack, batch_size: int | None = None) -> None: ...
    def step(self, x: Any, out: Array | None = None) -> Array: ...
    def run(self, block: Any, out: Array | None = None) -> Array: ...
    def reset(self, rows: Any = None) -> None: ...
    def copy(self) -> Stream: ...
