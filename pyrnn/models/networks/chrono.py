"""Starts an LSTM's gates to suit the length of its sequences, after Tallec and Ollivier's chrono initialisation."""

import numpy as np

from pyrnn.nn import LSTM, Module

FEWEST_STEPS = 100  # the usual start reaches across shorter sequences, and learns faster from their last steps


def lengthen_memory(layers: Module, steps: float) -> None:
    """Half of the units keep what they read for up to so many steps. With all of them, short patterns were missed."""
    if not isinstance(layers, LSTM) or steps < FEWEST_STEPS:
        return
    hidden, slow = layers.hidden_size, layers.hidden_size // 2
    forget_biases = np.log(np.linspace(1, steps - 1, slow))
    biases = {name: bias.copy() for name, bias in layers.weights.items() if name.startswith("bias_ih")}
    for bias in biases.values():
        bias[:slow], bias[hidden : hidden + slow] = -forget_biases, forget_biases  # as little comes in as is forgotten
    layers.assign(biases)
