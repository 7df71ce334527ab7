import matplotlib
import numpy as np
import pytest
from peers import torch
from toys import JOBS, fitted

import pyrnn

matplotlib.use("Agg")
X, Y = np.random.default_rng(0).normal(size=(6, 40, 2)), np.arange(6.0)
PLAIN = {"task": "regression", "hidden_size": 5, "epochs": 1, "random_state": 0}


@pytest.mark.parametrize(
    ("gain", "verdict", "reach"), [(0.5, "vanishing", 14), (1.0, "healthy", 40), (1.3, "exploding", 40)]
)
def test_a_linear_network_scales_its_gradient_by_its_gain(gain, verdict, reach):
    model = pyrnn.ManyToOne(cell="rnn", activation="identity", **PLAIN).fit(X, Y)
    model.load_state_dict(
        {name: gain * np.eye(5) if "weight_hh" in name else w for name, w in model.state_dict().items()}
    )
    flow = model.gradient_flow(X, Y)
    np.testing.assert_allclose(flow.norms / flow.norms[:, :1], [gain ** np.arange(40)] * 2, rtol=1e-5)
    assert (flow.verdict, flow.reach) == (verdict, reach) and verdict in repr(flow)


def test_an_lstms_norms_match_autograd():
    model = pyrnn.ManyToOne(bidirectional=False, **PLAIN).fit(X, Y)
    w = {name.split(".")[1]: torch.tensor(array, dtype=torch.double) for name, array in model.state_dict().items()}
    h = c = torch.zeros(6, 5, dtype=torch.double, requires_grad=True)
    states = []
    for x in torch.tensor((X - X.mean(axis=(0, 1))) / X.std(axis=(0, 1))).unbind(1):
        i, f, g, o = (x @ w["weight_ih_l0"].T + h @ w["weight_hh_l0"].T + w["bias_ih_l0"] + w["bias_hh_l0"]).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states += [h, c]
    loss = ((h @ w["weight"].T + w["bias"])[:, 0] - torch.tensor((Y - Y.mean()) / Y.std())).square().sum()
    norms = torch.stack(torch.autograd.grad(loss, states)).norm(dim=-1).view(40, 2, 6).flip(0).numpy()
    flow = model.gradient_flow(X, Y)
    np.testing.assert_allclose([flow.hidden_norms[0], flow.cell_norms[0]], norms.mean(axis=2).T, rtol=1e-9)
    np.testing.assert_allclose(flow.norms[0], np.linalg.norm(norms, axis=1).mean(axis=1), rtol=1e-9)


@pytest.mark.parametrize("name", JOBS)
def test_every_mode_reports_its_flow(name):
    model, inputs, y = fitted(name, num_layers=2)
    before, flow = model.state_dict(), model.gradient_flow(inputs, y)
    assert len(flow.norms) == sum(
        "weight_hh" in key for key in before if key.startswith("decoder" if "vector" in name else "layers")
    )
    assert "vector" in name or flow.norms.shape[1] == max(map(len, inputs))
    assert (flow.norms[-1] > 0).all()


def test_a_tagger_is_probed_at_its_last_real_target():
    y = np.where(np.arange(40) < 30, X[:, :, 0], np.nan)
    model = pyrnn.ManyToMany(**PLAIN).fit(X, y)
    np.testing.assert_array_equal(model.gradient_flow(X, y).norms, model.gradient_flow(X[:, :30], y[:, :30]).norms)


def test_the_language_model_and_the_forecaster_report_their_flow():
    assert pyrnn.LanguageModel(hidden_size=4, epochs=1).fit("abc" * 200).gradient_flow("abc" * 256).norms.shape == (
        1,
        256,
    )
    assert (pyrnn.Forecaster(window=16, epochs=2).fit(X[0]).gradient_flow(X[0]).norms > 0).all()


def test_the_plots_show_the_numbers():
    model = pyrnn.ManyToOne(**PLAIN | {"epochs": 3}).fit(X, Y)
    flow = model.gradient_flow(X, Y)
    assert list(flow.plot().axes[0].lines[1].get_ydata()) == list(flow.norms[1])
    assert list(model.history_.plot().axes[1].lines[0].get_ydata()) == model.history_["gradient_norm"]
