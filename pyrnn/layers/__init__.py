"""Recurrent layers: arrays in, arrays out."""

from pyrnn.layers.cells import CELLS, GRU, LSTM, RNN
from pyrnn.layers.recurrent import Gradients, Layer, Tape, Trace

__all__ = ["CELLS", "GRU", "LSTM", "RNN", "Gradients", "Layer", "Tape", "Trace"]
