"""Mamba, minGRU and layer norm: against other implementations, in pieces, and in the models."""

import copy
import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from helpers import assert_close, assert_same, random_layer
from peers import torch

import pyrnn
from pyrnn import nn
from pyrnn.nn.carry import Carry

CELLS = {"mamba": {"cell": "mamba"}, "mingru": {"cell": "mingru"}, "normed": {"cell": "lstm", "layer_norm": True}}
each_cell = pytest.mark.parametrize("options", CELLS.values(), ids=CELLS)


def random_mamba(width=5, **options):
    block, rng = nn.Mamba(width, d_state=3, d_conv=3, bias=True, random_state=0, **options), np.random.default_rng(0)
    block.load_state_dict({name: rng.uniform(-0.7, 0.7, w.shape) for name, w in block.state_dict().items()})
    return block


def ragged(width, lengths=(4, 0, 7, 1)):
    rng = np.random.default_rng(1)
    return [rng.normal(size=(length, width)) for length in lengths]


@pytest.mark.parametrize(("width", "steps"), [(5, 9), (20, 300)])  # the longer has several segments
def test_mamba_matches_mambapy(width, steps):
    torch.manual_seed(0)
    mambapy = importlib.import_module("mambapy.mamba")
    theirs = mambapy.MambaBlock(mambapy.MambaConfig(width, n_layers=1, d_state=6, pscan=False))
    ours = pyrnn.torch.Mamba(width, d_state=6)
    ours.load_state_dict(theirs.state_dict())
    x, dy = torch.randn(3, steps, width, requires_grad=True), torch.randn(3, steps, width)
    results = []
    for block in ours, theirs:
        y, weights = block(x), [weight for _, weight in sorted(block.named_parameters())]
        results.append([y.detach(), *torch.autograd.grad(y, [x, *weights], dy)])
    for got, want in zip(*results, strict=True):
        assert_close(got.numpy(), want.numpy(), 2e-5)


def test_min_gru_matches_mingru_pytorch():
    torch.manual_seed(0)
    theirs, ours = (
        importlib.import_module("minGRU_pytorch").minGRU(6).double(),
        nn.MinGRU(6, 6, bias=False, precision="float64"),
    )
    x, dy = (
        torch.randn(3, 11, 6, dtype=torch.float64, requires_grad=True),
        np.random.default_rng(0).normal(size=(3, 11, 6)),
    )
    weight = theirs.to_hidden_and_gate.weight  # its candidate comes first
    ours.load_state_dict({"weight_ih_l0": weight.detach().roll(6, 0).numpy()})
    want = theirs(x)
    want.backward(torch.from_numpy(dy))
    y, _, tape = ours.forward(x.detach().numpy())
    gradients = ours.backward(tape, dy)
    assert_close(y, want.detach().numpy(), 1e-12)
    assert_close(gradients.x, x.grad.numpy(), 1e-12)
    assert_close(gradients.params["weight_ih_l0"], weight.grad.roll(6, 0).numpy(), 1e-12)


def test_a_normed_lstm_matches_a_pytorch_loop():
    layer, x = random_layer("lstm-normed", 3, 7, precision="float64"), np.random.default_rng(0).normal(size=(2, 6, 3))
    p = {name.removesuffix("_l0"): torch.tensor(w, requires_grad=True) for name, w in layer.params.items()}

    def norm(v, which):
        return torch.nn.functional.layer_norm(v, v.shape[1:], p[f"gain_{which}"], p[f"bias_{which}"])

    h = c = torch.zeros(2, 7, dtype=torch.float64)
    for step in torch.from_numpy(x).unbind(1):
        i, f, g, o = (norm(step @ p["weight_ih"].T, "ih") + norm(h @ p["weight_hh"].T, "hh")).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * norm(c, "c").tanh()
    (h.sum() + c.sum()).backward()
    gradients = layer.backward(layer.forward(x)[2], None, (np.ones((1, 2, 7)),) * 2).params
    for name, weight in p.items():
        assert_close(gradients[f"{name}_l0"], weight.grad.numpy(), 1e-10)


def test_mambas_gradients_match_finite_differences():
    class Twice(nn.Module):
        """The second pass starts from the first one's state, and the loss reads the last."""

        def __init__(self):
            self.front, self.mamba = nn.Dense(2, 5, random_state=0), random_mamba()

    def loss(network):
        y, state = network.mamba(network.front(nn.sequences(ragged(2))))
        y, (steps, h) = network.mamba(y, state)
        return nn.sum(y * y) + nn.sum(nn.tanh(steps)) + nn.sum(nn.tanh(h))

    assert nn.check_gradients(Twice(), loss) < 1e-6


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16", "int8"])
def test_mamba_has_the_same_bits_alone_in_pieces_and_on_any_threads(precision):
    block, x = random_mamba(40).with_precision(precision), ragged(40, [300, 0, 150, 1])
    pyrnn.set_num_threads(1)
    whole = block(nn.sequences(x))[0].numpy()
    pyrnn.set_num_threads(7)
    assert_same(block(nn.sequences(x))[0].numpy(), whole)
    assert_same(block(nn.sequences(x[:1]))[0].numpy(), whole[:1])
    carry, pieces = Carry(block), []
    for piece in np.split(x[0], [1, 2, 9, 200]):
        with carry:
            pieces += block(nn.sequences([piece]))[0].numpy()
    assert_same(np.concatenate(pieces), whole[0])


def test_mambas_gradients_do_not_depend_on_how_threads_share_channels():
    block, x, results = random_mamba(40, precision="float64"), nn.sequences(ragged(40, [300])), []
    for count in 1, 5:
        pyrnn.set_num_threads(count)
        with nn.Tape() as tape:
            results.append(tape.gradients(nn.mean(nn.tanh(block(x)[0])), block))
    for name, gradient in results[0].items():
        assert_close(results[1][name], gradient, 1e-10)


def test_torch_mamba_goes_on_from_its_cache():
    torch.manual_seed(0)
    block, x = pyrnn.torch.Mamba(6, layer_idx=0), torch.randn(2, 7, 6)
    cache, pieces = SimpleNamespace(key_value_memory_dict={}, seqlen_offset=0), []
    for piece in x.split([4, 1, 1, 1], dim=1):
        pieces.append(block(piece, cache))
        cache.seqlen_offset += piece.shape[1]
    assert torch.equal(torch.cat(pieces, dim=1), block(x))
    assert torch.equal(copy.deepcopy(block)(x), block(x))


def test_mambas_rates_and_the_gains_do_not_decay():
    network = nn.Sequential(random_mamba(), random_layer("lstm-normed"))
    before = network.state_dict()
    pyrnn.optim.SGD(network, weight_decay=1.0).step({name: np.zeros_like(w) for name, w in before.items()})
    kept = {name.partition(".")[2] for name, w in network.state_dict().items() if np.array_equal(w, before[name])}
    assert kept == {"A_log", "D", "dt_proj.bias", "gain_ih_l0", "gain_hh_l0", "gain_c_l0"}


@each_cell
@pytest.mark.parametrize("job", ["one-label", "steps-labels", "attention-tokens", "vector-tokens"])
def test_the_models_learn_and_reload(options, job, tmp_path):
    model, X, y = toys.fitted(job, 200, hidden_size=24, embedding_size=12, epochs=30, dropout=0.0, **options)
    assert model.score(X, y) > 0.8
    model.save(tmp_path / "model")
    assert_same(pyrnn.load(tmp_path / "model").predict(X), model.predict(X))


@each_cell
def test_a_beam_reorders_the_decoders_states(options):
    model, X, _ = toys.fitted("attention-tokens", 60, epochs=8, **options)
    for source, found in zip(X[:5], model.nbest(X[:5], 3), strict=True):
        outputs, scores = zip(*found, strict=True)
        assert_close(model.log_probability([source] * len(found), list(outputs)), scores, 1e-4)


@each_cell
def test_a_language_model_carries_its_state(options):
    model = pyrnn.LanguageModel(hidden_size=16, epochs=60, bptt=20, random_state=0, **options).fit("aabbab" * 100)
    assert model.generate("aabbabaab", max_length=9, temperature=0) == "babaabbab"
    assert "".join(model.stream().run("aabbabaabbab")[-4:]) == "baba"


@each_cell
def test_a_forecaster_takes_them(options):
    series = 10 + np.sin(np.arange(300) * np.pi / 6)
    forecast = pyrnn.Forecaster(horizon=6, ensemble_size=1, random_state=0, **options).fit(series[:-6]).predict()
    assert_close(forecast, series[-6:], 0.02)


@pytest.mark.parametrize("shape", [(48, 12), (12, 48), (16, 16)])
def test_muons_first_step_keeps_the_gradients_directions_and_evens_their_sizes(shape):
    rng, dense = np.random.default_rng(0), nn.Dense(shape[1], shape[0], bias=False, precision="float64")
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    before = dense.state_dict()["weight"]
    pyrnn.optim.Muon(dense, 1.0).step({"weight": left * np.geomspace(1, 0.1, min(shape)) @ right})
    step = left.T @ (before - dense.params["weight"]) @ right.T
    assert_close(step, np.diag(np.diag(step)), 1e-9)
    assert 0 < np.diag(step).max() < 2.5 * np.diag(step).min()


def test_muon_leaves_the_rest_to_adam():
    with nn.seeded(0):
        network = nn.Sequential(nn.Embedding(9, 9), nn.Dense(9, 9), nn.Dense(9, 9))
    twin, rng = copy.deepcopy(network), np.random.default_rng(0)
    gradients = {name: rng.normal(size=w.shape) for name, w in network.state_dict().items()}
    pyrnn.optim.Muon(network, 0.1, exclude=[network[2]]).step(gradients)
    pyrnn.optim.Adam(twin, 0.1).step(gradients)
    assert [name for name, w in twin.params.items() if not np.array_equal(w, network.params[name])] == ["1.weight"]
