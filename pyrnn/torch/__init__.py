"""Drop-in replacements for `torch.nn.RNN`, `GRU` and `LSTM`, and for `mamba_ssm.Mamba`, that run on pyrnn's core."""

from pyrnn.optional import require

require("torch")

from pyrnn.torch.mamba import Mamba  # noqa: E402
from pyrnn.torch.modules import GRU, LSTM, RNN, accelerate  # noqa: E402

__all__ = ["GRU", "LSTM", "RNN", "Mamba", "accelerate"]
