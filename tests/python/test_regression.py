"""Huber's loss, and quantiles."""

import io

import numpy as np
import onnxruntime
import pytest
from helpers import assert_close, assert_same
from peers import torch

import pyrnn
from pyrnn.training import polishing

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 4, 2))
NOISY = X[:, :, 0] + np.exp(X[:, :, 1] / 2) * rng.normal(size=(3000, 4)) / 2  # the second feature sets the spread


def test_hubers_loss_and_its_gradient_are_pytorchs():
    y = X[:50, -1, 0]
    model = pyrnn.ManyToOne(task="regression", loss="huber", hidden_size=3, epochs=1, precision="float64").fit(
        X[:50], y
    )
    outputs = torch.tensor((model.predict(X[:50]) - y.mean()) / y.std(), requires_grad=True)
    wanted = torch.nn.functional.huber_loss(outputs, torch.tensor((y - y.mean()) / y.std()))
    wanted.backward()
    loss, gradients = model.loss_and_gradients(X[:50], y)
    assert (loss, gradients["head.bias"][0]) == pytest.approx((wanted.item(), outputs.grad.sum().item()))


def test_hubers_loss_shrugs_off_wild_targets():
    y = X[:, -1, 0] + (np.arange(3000) % 20 == 0) * rng.uniform(100, 1000, 3000)
    model = pyrnn.ManyToOne(task="regression", loss="huber", hidden_size=16, random_state=0).fit(X, y)
    assert model.score(X, X[:, -1, 0]) > 0.9


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (pyrnn.ManyToOne(hidden_size=16), NOISY[:, -1]),
        (pyrnn.ManyToOne(hidden_size=16), NOISY[:, -2:] * [1, 100]),
        (pyrnn.ManyToOne(cell="reservoir"), NOISY[:, -1]),
        (pyrnn.ManyToMany(hidden_size=16), NOISY),
    ],
)
def test_quantiles_have_their_share_of_new_targets_below_them(model, y, tmp_path):
    model.set_params(task="regression", quantiles=[0.9, 0.1, 0.5], random_state=0).fit(X[:1000], y[:1000])
    predicted = model.predict(X[1000:])
    assert predicted.shape == (*y[1000:].shape, 3) and (np.diff(predicted[..., [1, 2, 0]]) >= 0).all()
    below = (y[1000:, ..., None] < predicted).reshape(-1, 3).mean(axis=0)
    assert below == pytest.approx([0.9, 0.1, 0.5], abs=0.06) and model.score(X[1000:], y[1000:]) > 0.4

    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    assert_same(pyrnn.load(file).predict(X[1000:1003]), predicted[:3])
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    fed = {"x": X[1000:1003], "lengths": np.full(3, 4)}
    fed |= {state.name: np.zeros((state.shape[0], 3, 16), "f4") for state in session.get_inputs()[2:]}
    assert_close(session.run(None, fed)[0].reshape(predicted[:3].shape), predicted[:3], 1e-4)


def test_only_a_run_without_noise_is_extended_and_it_resumes(monkeypatch, tmp_path):
    monkeypatch.setattr(polishing, "MORE_EPOCHS", 1)
    model = pyrnn.ManyToMany(task="regression", hidden_size=16, dropout=0.02, batch_size=64, random_state=0)
    planned, y = model.fit(X, NOISY).history_.epochs, X[:, :, 0].cumsum(axis=1)
    wanted, error = model.fit(X, y).state_dict(), 1 - model.score(X, y)
    assert model.history_.epochs > planned
    model.fit(X, y, checkpoint=tmp_path / "run", callbacks=[lambda _, record: record["epoch"] == planned + 1])
    assert_same(model.fit(X, y, checkpoint=tmp_path / "run").state_dict(), wanted)
    assert error < (1 - model.set_params(epochs=planned).fit(X, y).score(X, y)) / 2


def test_gates_start_to_suit_long_series():
    def longest_memory(steps, **options):
        model = pyrnn.ManyToOne(task="regression", hidden_size=4, learning_rate=1e-9, **options)
        model.fit(np.ones((2, steps, 1)), [0.0, 1.0], callbacks=[lambda *_: True])
        return 1 + np.exp(model.state_dict()["layers.bias_ih_l0"][4:8].max())

    assert longest_memory(300) == pytest.approx(300, rel=1e-3)
    assert longest_memory(10) == longest_memory(300, epochs=1) == pytest.approx(1 + np.e)


def test_they_need_a_regression():
    for options in ({"quantiles": [0.5]}, {"loss": "huber"}):
        with pytest.raises(ValueError, match="task='regression'"):
            pyrnn.ManyToOne(**options).fit(X[:4], [0, 1, 0, 1])
