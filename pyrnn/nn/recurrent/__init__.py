"""The recurrent layers, on tensors and on plain arrays."""

from pyrnn.nn.recurrent.cells import CELLS, GRU, LSTM, RNN, MinGRU
from pyrnn.nn.recurrent.layer import Gradients, Layer, Tape, Trace

__all__ = ["CELLS", "GRU", "LSTM", "RNN", "Gradients", "Layer", "MinGRU", "Tape", "Trace"]
