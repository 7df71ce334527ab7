"""Outliers, flags and rare classes are neither flattened nor erased, and shapes are not misread."""

import tracemalloc

import numpy as np
import onnxruntime
import pytest
from helpers import assert_same
from toys import reviews

import pyrnn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def held_out_score(X, y, **options):
    cut = len(X) * 3 // 4
    return pyrnn.ManyToOne(random_state=0, **options).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


@pytest.mark.parametrize(("share", "unit"), [(0.0001, 1.0), (0.01, 1e-6), (0.1, 1e6)])
def test_a_sentinel_flattens_no_feature(rng, share, unit):
    X = rng.normal(size=(2000, 20, 3))
    absent = rng.random((2000, 20)) < share
    y = np.where(absent, 0, X[:, :, 0]).sum(axis=1) > 0
    X[absent, 0] = -9999
    assert held_out_score(X * unit, y) > 0.9


def test_a_sentinel_flattens_no_flag(rng):
    X, y = np.zeros((1000, 10, 1)), rng.random(1000) < 0.5
    X[y, 4], X[::30, 8] = 1, -9999
    assert held_out_score(X, y) > 0.97


def test_the_size_of_rare_large_values_is_seen(rng):
    X, sizes = rng.normal(size=(2000, 30, 1)), rng.uniform(200, 1000, 2000) * (rng.random(2000) < 0.3)
    X[np.arange(2000), rng.integers(30, size=2000), 0] += sizes
    assert held_out_score(X, sizes, task="regression") > 0.95


@pytest.mark.parametrize("loss", ["mae", "mse"])
def test_a_sentinel_among_targets_spoils_no_others(rng, loss):
    X = rng.normal(size=(2000, 10, 1))
    y = X.sum(axis=(1, 2))
    y[7] = -99999
    assert held_out_score(X, y, task="regression", loss=loss) > 0.9


def test_a_close_up_is_saved_streamed_and_exported(rng, tmp_path):
    X = rng.normal(size=(50, 6, 2))
    X[3, 2, 1] = 1e7
    model = pyrnn.ManyToMany(task="regression", epochs=2, random_state=0).fit(X, X[:, :, 0])
    model.save(tmp_path / "model")
    assert_same(pyrnn.load(tmp_path / "model").predict(X), model.predict(X))
    assert_same(model.stream().run(X[3]), model.predict(X)[3])
    model.to_onnx(tmp_path / "model.onnx")
    state = np.zeros((1, 50, 100), "f4")
    inputs = {"x": X, "lengths": np.full(50, 6), "h0": state, "c0": state}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["predictions"], inputs)[0]
    np.testing.assert_allclose(exported[..., 0], model.predict(X), atol=1e-4)


@pytest.mark.parametrize("height", [1, 0.01])
def test_a_flag_among_many_sensors_is_seen(rng, height):
    X, y = rng.integers(0, 256, (1500, 10, 40)).astype(float), rng.random(1500) < 0.5
    X[:, :, -1] = 0
    X[y, 4, -1] = height
    assert held_out_score(X, y) > 0.95


@pytest.mark.parametrize("job", ["alone", "beside noise", "multilabel", "steps", "validated"])
def test_a_rare_class_survives_calibration(rng, job):
    X, rare, noise = rng.normal(size=(10_000, 8, 2)), np.arange(10_000) % 500 == 0, rng.integers(2, size=10_000)
    X[rare, 3:7, 0] += 6
    if job == "steps":
        y = np.zeros((10_000, 8), int)
        y[rare, 4:7] = 1
        found = pyrnn.ManyToMany(hidden_size=16, random_state=0).fit(X, y).predict(X[rare])[:, 4:7] == 1
    elif job == "multilabel":
        model = pyrnn.ManyToOne(task="multilabel", random_state=0).fit(X, np.c_[noise, rare])
        found = model.predict(X[rare])[:, 1] == 1
    else:
        y = np.where(rare, 2, noise * (job == "beside noise"))
        validation = (X[1:400] + 0.01, y[1:400]) if job == "validated" else None
        found = pyrnn.ManyToOne(random_state=0).fit(X, y, validation_data=validation).predict(X[rare]) == 2
    assert found.mean() > 0.8


def test_rare_noise_labels_raise_no_alarms(rng):
    X, y = rng.normal(size=(1500, 8, 6)), np.arange(1000) % 50 == 0
    assert pyrnn.ManyToOne(random_state=0).fit(X[:1000], y).predict_proba(X[1000:])[:, 1].max() < 0.2


@pytest.mark.parametrize("kind", [pyrnn.ManyToOne, pyrnn.ManyToMany, pyrnn.Seq2Seq])
def test_rows_of_one_text_are_those_texts(kind):
    texts, labels = reviews(30, ["awful", "lovely"])
    y = labels if kind is pyrnn.ManyToOne else texts
    rows, options = [[text] for text in texts], {"hidden_size": 4, "epochs": 1, "random_state": 0}
    model = kind(**options).fit(texts, y)
    assert_same(model.transform(rows), model.transform(texts))
    assert_same(kind(**options).fit(rows, rows if kind is pyrnn.Seq2Seq else y).state_dict(), model.state_dict())
    assert pyrnn.LanguageModel(**options).fit(rows).score(rows) == pyrnn.LanguageModel(**options).fit(texts).score(
        texts
    )


def test_sentences_are_not_tokens_unless_said_to_be():
    texts, y = reviews(30, ["awful", "lovely"])
    chinese = reviews(30, "差好", filler=list("这家店的饭菜今天"), gap="")[0]
    for X in (
        [(t, "the same") for t in texts],
        [[f"{t} {k}" for k in range(1 + i % 7)] for i, t in enumerate(texts)],
        np.c_[chinese, chinese],
    ):
        with pytest.raises(ValueError, match=r"X\[0\].*whole text.*inputs='tokens'"):
            pyrnn.ManyToOne(epochs=1).fit(X, y)
        assert len(pyrnn.ManyToOne(epochs=1, inputs="tokens").fit(X, y).predict(X)) == 30
    events = [["add to the cart", "New York", "pay by credit card"] * (1 + i % 4) for i in range(30)]
    assert len(pyrnn.ManyToOne(epochs=1).fit(events, y).predict(events)) == 30


def test_single_steps_are_not_taken_for_sequences(rng):
    X = rng.normal(size=(20, 30, 1))
    model = pyrnn.ManyToMany(task="regression", epochs=1).fit(X, X)
    for call in lambda: model.predict(X[0]), lambda: model.predict(X[0].tolist()), lambda: model.fit(X[0], X[0]):
        with pytest.raises(ValueError, match=r"for one sequence write \[X\]"):
            call()
    assert model.predict(X[:, :1]).shape == (20, 1, 1)
    with pytest.raises(ValueError, match=r"X.transpose\(0, 2, 1\)"):
        pyrnn.ManyToOne().fit(X.transpose(0, 2, 1), np.arange(20) % 2)
    assert pyrnn.ManyToOne(inputs="values", epochs=1).fit(X.transpose(0, 2, 1), np.arange(20) % 2).n_features_in_ == 1


def test_minus_100_is_padding_among_class_numbers(rng):
    X, options = rng.integers(1, 9, (64, 12)), {"inputs": "tokens", "epochs": 1, "random_state": 0}
    y = np.where(np.arange(12) < 4, X % 2, -100)
    model = pyrnn.ManyToMany(**options).fit(X, y)
    assert_same(model.state_dict(), pyrnn.ManyToMany(**options).fit(X, np.where(y < 0, None, y)).state_dict())
    assert model.score(X, y) == (model.predict(X) == y)[:, :4].mean()
    assert_same(pyrnn.Seq2Seq(**options).fit(X, y).state_dict(), pyrnn.Seq2Seq(**options).fit(X, y[:, :4]).state_dict())
    assert pyrnn.ManyToMany(**options).fit(X, 100 * (X % 3 - 1)).classes_.tolist() == [-100, 0, 100]


def test_many_labels_take_little_memory(rng):
    X = rng.normal(size=(20_000, 2, 2))
    listed = [[i % 3000, 3000 + i % 2] for i in range(20_000)]
    model = pyrnn.ManyToOne(task="multilabel", hidden_size=2, epochs=1, batch_size=128, learning_rate=0.1)
    tracemalloc.start()
    model.fit(X, listed).predict(X), model.score(X, listed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 3000  # less than a byte for each


def test_one_long_sequence_is_learned_in_pieces(rng):
    x = rng.normal(size=200_000)
    model = pyrnn.ManyToMany(task="regression", hidden_size=8, random_state=0).fit([x], [np.roll(x, 2)])
    assert model.history_.epochs < 50 and model.score([x[:5000]], [np.roll(x[:5000], 2)]) > 0.8
