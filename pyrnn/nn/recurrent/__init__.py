"""The recurrent layers, on tensors and on plain arrays."""

from pyrnn.nn.recurrent.cells import CELLS, GRU, LSTM, RNN
from pyrnn.nn.recurrent.layer import Gradients, Layer, Tape, Trace

__all__ = ["CELLS", "GRU", "LSTM", "RNN", "Gradients", "Layer", "Tape", "Trace"]
