"""What several test files share."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import pyrnn

CELLS = ["rnn", "gru", "lstm"]
VARIANTS = {
    "tanh": (pyrnn.RNN, {}),
    "relu": (pyrnn.RNN, {"activation": "relu"}),
    "sigmoid": (pyrnn.RNN, {"activation": "sigmoid"}),
    "identity": (pyrnn.RNN, {"activation": "identity", "bias": False}),
    "gru": (pyrnn.GRU, {}),
    "gru-reset-before": (pyrnn.GRU, {"reset_after": False}),
    "lstm": (pyrnn.LSTM, {}),
    "lstm-peephole": (pyrnn.LSTM, {"peephole": True}),
    "lstm-projected": (pyrnn.LSTM, {"proj_size": 3, "peephole": True}),
    "gru-normed": (pyrnn.GRU, {"layer_norm": True}),
    "gru-reset-before-normed": (pyrnn.GRU, {"layer_norm": True, "reset_after": False}),
    "lstm-normed": (pyrnn.LSTM, {"layer_norm": True}),
    "gru-relu": (pyrnn.GRU, {"activation": "relu", "reset_after": False}),
    "gru-hard": (pyrnn.GRU, {"activation": "sigmoid", "recurrent_activation": "steep_hard_sigmoid"}),
    "lstm-hard": (pyrnn.LSTM, {"activation": "identity", "recurrent_activation": "hard_sigmoid"}),
    "mingru": (pyrnn.nn.MinGRU, {}),
}


def random_layer(variant, inputs=4, hidden=5, seed=0, **options):
    """A layer none of whose weights or biases is zero."""
    kind, own = VARIANTS[variant]
    if variant == "mingru":
        options.pop("recurrent_dropout", None)  # it has no recurrent product
    layer, rng = kind(inputs, hidden, random_state=seed, **own, **options), np.random.default_rng(seed)
    layer.load_state_dict({name: rng.uniform(-1, 1, w.shape) / hidden**0.5 for name, w in layer.params.items()})
    return layer


def random_state(layer, batch, rng):
    passes = layer.num_layers * layer.directions
    h, c = (
        rng.normal(size=(passes, batch, n)).astype(layer.dtype)
        for n in (layer.proj_size or layer.hidden_size, layer.hidden_size)
    )
    return (h, c) if layer.cell == "lstm" else h


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def rows_of(state, rows):
    return tuple(part[:, rows] for part in state) if isinstance(state, tuple) else state[:, rows]


def assert_close(got, want, tolerance):
    """Within `tolerance` of the tensor's largest value."""
    assert np.shape(got) == np.shape(want)
    assert np.abs(np.subtract(got, want)).max(initial=0) <= tolerance * np.abs(want).max(initial=0)


def assert_same(got, want):
    """Equal to the bit, through any nesting of lists, tuples and dicts."""
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        assert_same(list(got.values()), [want[name] for name in got])
    elif isinstance(want, (list, tuple)):
        for a, b in zip(got, want, strict=True):
            assert_same(a, b)
    else:
        np.testing.assert_array_equal(got, want)


def finite_differences(loss, array, step=1e-6):
    """The gradient of loss() with respect to `array`, which it reads."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        value = array[index]
        array[index] = value + step
        above = loss()
        array[index] = value - step
        gradient[index] = (above - loss()) / (2 * step)
        array[index] = value
    return gradient


def allow_memory(more):
    """Limits this process, on Linux, to so many more bytes. Mapped files do not count."""
    import resource

    limit = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 + more
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def run_python(*arguments, timeout=300, **environment):
    """Runs Python in a process of its own, and returns what it printed."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shared_library(source, folder):
    """Compiles C++ source, and returns the library's path."""
    path = str(folder / "library.so")
    subprocess.run(["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path], input=source, text=True, check=True)
    return path
