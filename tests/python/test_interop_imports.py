"""Weights from PyTorch, Keras and files, compared with the outputs of the library that they came from."""

import json
import os

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import assert_close, assert_same, parts, random_layer, random_state
from torch import nn
from torch.nn.utils import parametrizations, prune

import pyrnn
from pyrnn import storage

os.environ["KERAS_BACKEND"] = "torch"
from keras import layers

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:__array__", "ignore:Layer .* mask")
X = np.random.default_rng(0).normal(size=(3, 7, 4)).astype(np.float32)


def tensors(state):
    return tuple(map(torch.from_numpy, state)) if isinstance(state, tuple) else torch.from_numpy(state)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"num_layers": 2, "bidirectional": True, "dropout": 0.2}])
@pytest.mark.parametrize(
    ("kind", "own"),
    [(nn.RNN, {}), (nn.RNN, {"nonlinearity": "relu"}), (nn.GRU, {}), (nn.LSTM, {}), (nn.LSTM, {"proj_size": 2})],
)
@torch.no_grad()
def test_from_torch(kind, own, options, dtype):
    module = kind(4, 5, batch_first=True, dtype=dtype, **own, **options).eval()
    layer = pyrnn.from_torch(module)
    state = random_state(layer, 3, np.random.default_rng(1))
    want, final = module(torch.from_numpy(X).to(dtype), tensors(state))
    module.weight_hh_l0.zero_()  # the layer has a copy
    y, ours = layer(X, state)
    for got, expected in zip([y, *parts(ours)], [want, *parts(final)], strict=True):
        assert_close(got, expected.numpy(), 1e-5 if dtype == torch.float32 else 1e-12)
    assert layer.dropout == module.dropout


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
@torch.no_grad()
def test_from_a_torch_cell(kind, bias):
    cell, state = kind(4, 5, bias), None
    for step in torch.from_numpy(X).unbind(1):
        state = cell(step, state)
    assert_close(pyrnn.from_torch(cell)(X)[0][:, -1], parts(state)[0].numpy(), 1e-5)


@torch.no_grad()
def test_from_torch_takes_narrow_parametrized_and_accelerated_modules():
    module = parametrizations.weight_norm(pyrnn.torch.GRU(4, 5), "weight_hh_l0").bfloat16()
    assert_same(pyrnn.from_torch(module).params["weight_hh_l0"], module.weight_hh_l0.float().numpy())


def test_from_torch_names_what_it_refuses():
    class Doubled(nn.GRU):
        def forward(self, x):
            return super().forward(2 * x)

    with pytest.raises(TypeError, match=r"its parts \['1'\]"):
        pyrnn.from_torch(nn.Sequential(nn.Linear(2, 4), nn.GRU(4, 5)))
    for module, problem in [
        (Doubled(4, 5), "forward of its own"),
        (prune.identity(nn.GRU(4, 5), "weight_hh_l0"), "hooks"),
        (nn.GRU(4, 5, device="meta"), "meta device"),
        (nn.RNN(4, 5, dtype=torch.complex64), "complex64"),
    ]:
        with pytest.raises(ValueError, match=problem):
            pyrnn.from_torch(module)


def built(layer):
    layer.build(X.shape)
    rng = np.random.default_rng(2)
    layer.set_weights([rng.uniform(-0.5, 0.5, w.shape) for w in layer.get_weights()])
    return layer


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize(
    ("kind", "own"),
    [
        *((layers.SimpleRNN, {"activation": name}) for name in ("tanh", "relu", "sigmoid", None)),
        (layers.GRU, {}),
        (layers.GRU, {"activation": "relu", "recurrent_activation": "hard_sigmoid", "reset_after": False}),
        (layers.LSTM, {"activation": "relu", "recurrent_activation": "hard_sigmoid"}),
        (layers.GRU, {"reset_after": False}),
        (layers.LSTM, {"dropout": 0.5, "recurrent_dropout": 0.25}),
    ],
)
def test_from_keras(kind, own, direction, use_bias):
    options = {"return_sequences": True, "return_state": True, "go_backwards": direction == "backward"}
    theirs = kind(5, use_bias=use_bias, **options, **own)
    theirs = built(layers.Bidirectional(theirs) if direction == "both" else theirs)
    layer = pyrnn.from_keras(theirs)
    state = random_state(layer, 3, np.random.default_rng(1))

    def listed(state):
        return [part[i] for i in range(layer.directions) for part in parts(state)]

    want = theirs(X, initial_state=list(map(torch.from_numpy, listed(state))))
    y, final = layer(X, state)
    for got, expected in zip([y[:, ::-1] if layer.reverse else y, *listed(final)], want, strict=True):
        assert_close(got, expected.detach().numpy(), 1e-5)
    assert layer.recurrent_dropout == own.get("recurrent_dropout", 0)


def test_a_keras_mask_is_lengths_and_a_wrapped_cell_is_a_layer():
    theirs, lengths = built(layers.Bidirectional(layers.RNN(layers.GRUCell(5), return_sequences=True))), [2, 7, 4]
    want = theirs(X, mask=torch.arange(7) < torch.tensor(lengths)[:, None])
    assert_close(pyrnn.from_keras(theirs)(X, lengths=lengths)[0], want.detach().numpy(), 1e-5)


def tanh(x):
    """Not Keras's, whatever its name."""
    return x


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: layers.LSTM(5, recurrent_activation="tanh", activation="gelu"), "'gelu'.*'tanh'"),
        (lambda: layers.SimpleRNN(5, activation=tanh), "custom tanh"),
        (lambda: layers.GRU(5, dtype="mixed_float16"), "float16"),
        (lambda: layers.Bidirectional(layers.GRU(5), merge_mode="sum"), "merge_mode='sum'"),
        (lambda: layers.Bidirectional(layers.GRU(5), backward_layer=layers.LSTM(5, go_backwards=True)), "in cell"),
        (lambda: layers.Bidirectional(layers.GRU(5, go_backwards=True), backward_layer=layers.GRU(5)), "go_backwards"),
        (lambda: layers.RNN([layers.GRUCell(5), layers.GRUCell(5)]), "StackedRNNCells"),
        (lambda: layers.Dense(5), "got Dense"),
    ],
)
def test_from_keras_names_what_it_refuses(make, problem):
    theirs = built(make())
    with pytest.raises((TypeError, ValueError), match=problem):
        pyrnn.from_keras(theirs)


@pytest.mark.parametrize("both", [False, True])
def test_a_time_major_layer_of_keras_2_is_refused(both):
    theirs = built(layers.Bidirectional(layers.GRU(5)) if both else layers.GRU(5))
    part = theirs.backward_layer if both else theirs
    part.time_major = False
    pyrnn.from_keras(theirs)
    part.time_major = True
    with pytest.raises(ValueError, match=r"time_major=True.*swap the first two axes"):
        pyrnn.from_keras(theirs)


def test_an_unbuilt_keras_layer_is_refused():
    with pytest.raises(ValueError, match="no weights yet"):
        pyrnn.from_keras(layers.GRU(5))


WRITERS = {
    "safetensors": lambda path, state: safetensors.torch.save_file({n: tensors(w) for n, w in state.items()}, path),
    "npz": lambda path, state: np.savez(path, **state),
    "json": lambda path, state: path.write_text(json.dumps({name: w.tolist() for name, w in state.items()})),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_weights_from_a_file(kind, tmp_path):
    path, state, layer = tmp_path / f"w.{kind}", random_layer("lstm").state_dict(), pyrnn.LSTM(4, 5)
    for source in path, str(path):
        WRITERS[kind](path, state)
        layer.load_state_dict(source)
        assert_same(layer.state_dict(), state)

    WRITERS[kind](path, {f"rnn.{name}": w for name, w in state.items()} | {"steps": np.arange(2)})
    assert_same(pyrnn.read_weights(path, "rnn."), state)
    with pytest.raises(ValueError, match=r"missing \['weight_ih_l0.*unexpected.*steps"):
        layer.load_state_dict(path)
    with pytest.raises(ValueError, match=r"starts with 'lstm\.'; it has rnn.bias_hh_l0, .*rnn.weight_ih_l0, steps$"):
        pyrnn.read_weights(path, "lstm.")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="cannot read weights"):
        layer.load_state_dict(path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_safetensors_are_widened(dtype, tmp_path):
    state, layer = nn.GRU(4, 5, dtype=dtype).state_dict(), pyrnn.GRU(4, 5)
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    layer.load_state_dict(tmp_path / "w.safetensors")
    assert_same(layer.state_dict(), {name: w.float().numpy() for name, w in state.items()})


def test_no_pickle_is_loaded(tmp_path):
    torch.save(nn.GRU(4, 5).state_dict(), tmp_path / "w.pt")
    np.savez(tmp_path / "w.npz", weight=np.array([1.0], object))
    for name in "w.pt", "w.npz":
        with pytest.raises(ValueError, match="pickle"):
            pyrnn.read_weights(tmp_path / name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cells_live_parameters_load_into_a_layer(dtype):
    cell, layer = nn.GRUCell(4, 5).to(dtype), pyrnn.GRU(4, 5)
    layer.load_state_dict(dict(cell.named_parameters()))
    assert_same(layer.state_dict(), pyrnn.from_torch(cell).state_dict())


def test_nested_json_is_named_as_modules_are(tmp_path):
    weights = random_layer("gru").state_dict()
    (tmp_path / "w.json").write_text(json.dumps({"net": {"rnn": {name: w.tolist() for name, w in weights.items()}}}))
    assert_same(pyrnn.read_weights(tmp_path / "w.json", prefix="net.rnn."), weights)


def test_a_wrong_prefix_finds_the_recurrent_weights_among_many(tmp_path):
    names = [f"block{i}.{kind}" for i in range(300) for kind in ("bias", "weight")] + ["tail.rnn.weight_hh_l0"]
    np.savez(tmp_path / "w.npz", **dict.fromkeys(names, np.zeros(1)))
    with pytest.raises(ValueError, match=r"it has tail.rnn.weight_hh_l0, block0.bias, block1.bias, .* and 561 more$"):
        pyrnn.read_weights(tmp_path / "w.npz", "rnn.")


def test_only_a_model_files_bulk_data_is_left_out(tmp_path):
    path, arrays = tmp_path / "w.safetensors", {"weight": np.ones(2), "data/series": np.zeros(3)}
    WRITERS["safetensors"](path, arrays)
    assert_same(pyrnn.read_weights(path), arrays)
    storage.write(path, {}, arrays)
    assert_same(pyrnn.read_weights(path), {"weight": arrays["weight"]})
