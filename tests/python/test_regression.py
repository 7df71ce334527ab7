"""Huber's loss, and quantiles."""

import io

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import assert_close, assert_same

import pyrnn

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


def test_they_need_a_regression():
    for options in ({"quantiles": [0.5]}, {"loss": "huber"}):
        with pytest.raises(ValueError, match="task='regression'"):
            pyrnn.ManyToOne(**options).fit(X[:4], [0, 1, 0, 1])
