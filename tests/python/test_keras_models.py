"""Whole Keras models, compared with Keras's own outputs."""

import os
import pickle
import sys

import numpy as np
import onnxruntime
import pytest
from helpers import assert_close

import pyrnn
from pyrnn import nn

os.environ["KERAS_BACKEND"] = "torch"
import keras
from keras import layers as L

pytestmark = pytest.mark.filterwarnings("ignore:__array__", "ignore:Layer .* mask")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 11, 3)).astype(np.float32)
IDS = np.array([[3, 1, 4, 1, 5, 0, 0], [0, 0, 2, 6, 5, 3, 5], [8, 0, 0, 7, 0, 2, 0], [1, 2, 3, 4, 5, 6, 7]])
ALL = {"return_sequences": True}


def scrambled(model):
    """With no weight at its first value, and variances above 0."""
    model.set_weights([RNG.uniform(0.3 if "variance" in w.name else -0.7, 0.7, w.shape) for w in model.weights])
    return model


def check(model, *inputs):
    ours, want = pyrnn.from_keras(scrambled(model)), model(list(inputs) if len(inputs) > 1 else inputs[0])
    got = pickle.loads(pickle.dumps(ours))(*inputs)
    for mine, theirs in zip(*(each if isinstance(each, list) else [each] for each in (got, want)), strict=True):
        assert_close(np.asarray(mine), theirs.detach().numpy(), 2e-5)
    return ours


OF_VALUES = {
    "tutorial": lambda: [L.LSTM(5, activation="relu", **ALL), L.Dropout(0.5), L.LSTM(4), L.Dense(2, "softmax")],
    "denoiser": lambda: [
        L.Dense(4, "tanh"),
        L.GRU(5, "relu", "hard_sigmoid", reset_after=False, **ALL),
        L.Dense(2, "sigmoid"),
    ],
    "convolution": lambda: [L.Conv1D(4, 3, activation="elu"), L.BatchNormalization(), L.MaxPooling1D(2), L.GRU(3)],
    "causal": lambda: [
        L.Conv1D(4, 2, padding="causal", dilation_rate=3),
        L.LayerNormalization(),
        L.GlobalAveragePooling1D(),
    ],
    "flattened": lambda: [L.Conv1D(2, 4, strides=3), L.AveragePooling1D(2, 1), L.Flatten(), L.Dense(2, "hard_sigmoid")],
    "backwards": lambda: [L.SimpleRNN(4, go_backwards=True, **ALL), L.TimeDistributed(L.Dense(3, "silu")), L.ReLU()],
    "autoencoder": lambda: [L.Bidirectional(L.GRU(3), merge_mode="sum"), L.RepeatVector(5), L.LSTM(2, **ALL)],
    "normalized": lambda: [
        L.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]),
        L.Activation("tanh"),
        L.GlobalMaxPooling1D(),
    ],
}


@pytest.mark.parametrize("name", OF_VALUES)
def test_a_sequential_model_is_imported_and_exported(name, tmp_path):
    ours = check(keras.Sequential([keras.Input((11, 3)), *OF_VALUES[name]()]), X)
    ours.to_onnx(tmp_path / "model.onnx", nn.sequences(X[:1]))
    got = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["y"], {"x": X, "x_lengths": np.full(4, 11)})
    assert_close(got[0], np.asarray(ours(X)), 1e-5)


@pytest.mark.parametrize("steps", [8, 9, 10])
@pytest.mark.parametrize("padding", ["valid", "same", "causal"])
@pytest.mark.parametrize(("size", "stride"), [(1, 2), (2, 1), (3, 2), (4, 3), (5, 2)])
def test_windows_start_where_those_of_keras_do(size, stride, padding, steps):
    check(keras.Sequential([keras.Input((steps, 3)), L.Conv1D(2, size, stride, padding)]), X[:, :steps])
    if padding != "causal":
        check(keras.Sequential([keras.Input((steps, 3)), L.MaxPooling1D(size, stride, padding)]), X[:, :steps])


OF_TEXT = {
    "classifier": lambda: [L.SpatialDropout1D(0.3), L.Bidirectional(L.LSTM(3)), L.Dense(1, "sigmoid")],
    "tagger": lambda: [L.Bidirectional(L.GRU(3, **ALL)), L.TimeDistributed(L.Dense(2, "softmax"))],
    "held": lambda: [L.LSTM(3, **ALL), L.Dense(2), L.GlobalMaxPooling1D()],
    "backwards": lambda: [L.GRU(3, go_backwards=True, **ALL), L.GRU(2, **ALL)],
    "bag": lambda: [L.LayerNormalization(), L.GlobalAveragePooling1D()],
    "convolution": lambda: [L.Conv1D(3, 3, padding="same"), L.SimpleRNN(2)],
}


@pytest.mark.parametrize("mask_zero", [False, True])
@pytest.mark.parametrize("name", OF_TEXT)
def test_masks_follow_keras(name, mask_zero):
    check(keras.Sequential([keras.Input((None,)), L.Embedding(9, 4, mask_zero=mask_zero), *OF_TEXT[name]()]), IDS)


def test_a_keras_that_passes_masks_on_in_another_way_is_noticed(monkeypatch):
    model = keras.Sequential([keras.Input((None,)), L.Embedding(9, 4, mask_zero=True), L.GRU(2)])
    monkeypatch.setattr(model.layers[0], "compute_mask", lambda *inputs, **options: None)
    with pytest.raises(ValueError, match="masks on in another way"):
        pyrnn.from_keras(scrambled(model))


def test_inputs_and_outputs_in_dicts_go_by_name():
    title, body = keras.Input((None,), name="title"), keras.Input((None,), name="body")
    read = [L.GRU(2)(L.Embedding(9, 4, mask_zero=True)(x)) for x in (title, body)]
    model = scrambled(keras.Model({"title": title, "body": body}, {"own": read[0], "gap": L.Subtract()(read)}))
    ours, given = pyrnn.from_keras(model), {"title": IDS, "body": IDS[::-1].copy()}
    for name, want in model.predict_on_batch(given).items():
        assert_close(ours(given)[name].numpy(), want, 2e-5)
    with pytest.raises(ValueError, match="one dict of"):
        ours(*given.values())


@pytest.mark.parametrize("join", [L.Add, L.Concatenate])
@pytest.mark.parametrize("mask_zero", [False, True])
def test_joined_inputs_whose_masks_differ(join, mask_zero):
    inputs = [keras.Input((7,)), keras.Input((7,))]
    joined = join()([L.Embedding(9, 4, mask_zero=True)(inputs[0]), L.Embedding(9, 4, mask_zero=mask_zero)(inputs[1])])
    inner, outer = keras.Model(inputs, L.GRU(2)(joined)), [keras.Input((7,)), keras.Input((7,))]
    check(keras.Model(outer, inner(outer)), IDS, IDS[::-1].copy())


def test_one_id_a_sample():
    check(keras.Sequential([keras.Input((), dtype="int32"), L.Embedding(9, 4), L.GaussianDropout(0.5)]), IDS[:, 0])


def test_a_mask_value_is_found_in_widened_data():
    x = np.where((IDS > 0)[..., None], X[:, :7], -9.9).astype("f4")
    check(keras.Sequential([keras.Input((7, 3)), L.Masking(-9.9), L.GRU(3)]), x.astype(float))


def test_a_masking_layer():
    check(keras.Sequential([keras.Input((7, 3)), L.Masking(), L.LSTM(3, **ALL)]), X[:, :7] * (IDS > 0)[..., None])


def test_a_functional_model_with_shared_and_nested_parts():
    source, target, extras = keras.Input((None,)), keras.Input((None,)), keras.Input((3,))
    embed, inner = L.Embedding(9, 4, mask_zero=True), keras.Sequential([keras.Input((None, 6)), L.Dense(6)])
    summary, h, c, back_h, back_c = L.Bidirectional(L.LSTM(3, return_state=True))(embed(source))
    first = [L.Concatenate()([h, back_h]), L.Concatenate()([c, back_c])]
    y = L.LSTM(6, **ALL)(embed(target), initial_state=first)
    outputs = [L.GRU(2)(L.Add()([y, inner(y)])), L.Average()([summary, L.Dense(6)(extras)])]
    check(keras.Model([source, target, extras], outputs), IDS, IDS[::-1, :5].copy(), X[:, 0])


def test_an_imported_model_takes_ragged_batches_and_trains(tmp_path):
    model = keras.Sequential(
        [keras.Input((None,)), L.Embedding(9, 4, mask_zero=True), L.GRU(3, **ALL), L.MaxPooling1D(2, 1)]
    )
    ours = check(model, IDS)
    assert_close(ours(nn.sequences([IDS[0, :4], IDS[1]])).numpy()[0], ours(IDS[:1, :4]).numpy()[0], 0)
    assert nn.check_gradients(ours, lambda: nn.mean(nn.tanh(ours(IDS)))) < 1e-6
    with pytest.raises(ValueError, match="a Keras mask cannot be exported"):
        ours.to_onnx(tmp_path / "model.onnx", nn.sequences(IDS[3:]))


def test_the_hard_sigmoid_of_keras_2_is_steeper(monkeypatch):
    layer = L.GRU(2, recurrent_activation="hard_sigmoid")
    layer.build((None, None, 3))
    monkeypatch.setattr(sys.modules["keras"], "__version__", "2.15.0")
    assert pyrnn.from_keras(layer).recurrent_activation == "steep_hard_sigmoid"


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: L.Lambda(lambda x: x, name="mine"), "'mine'.*no Lambda"),
        (lambda: L.Dense(2, "gelu"), "activation='gelu'"),
        (lambda: L.Conv1D(3, 2, groups=3), "groups=3"),
        (lambda: L.LayerNormalization(axis=1), "axis="),
        (lambda: L.ReLU(max_value=6), "max_value=6"),
        (lambda: L.GlobalMaxPooling1D(keepdims=True), "keepdims=True"),
        (lambda: L.Dense(2, dtype="mixed_float16"), "float16"),
        (lambda: L.GRU(2, stateful=True), "stateful=True"),
    ],
)
def test_what_cannot_be_reproduced_is_named(make, problem):
    with pytest.raises(ValueError, match=problem):
        pyrnn.from_keras(keras.Sequential([keras.Input((11, 3), batch_size=4), make()]))


def test_other_graphs_are_refused():
    x = keras.Input((5, 3))
    for model, problem in [
        (keras.Sequential([L.GRU(2)]), "no graph yet"),
        (keras.Model(x, L.Dropout(0.5)(x, training=True)), "called with training"),
        (keras.Model(x, x * 2), "Multiply"),
        (keras.Model(x, x + keras.ops.sin(x)), "Add|Sin"),
    ]:
        with pytest.raises(ValueError, match=problem):
            pyrnn.from_keras(model)
