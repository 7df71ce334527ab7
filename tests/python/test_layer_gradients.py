"""The layers against the equations and against finite differences."""

import copy

import numpy as np
import pytest
import reference
from helpers import VARIANTS, assert_close, finite_differences, parts, random_layer, random_state

LENGTHS = [4, 0, 6, 1]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("direction", [{}, {"bidirectional": True}, {"reverse": True}], ids=str)
@pytest.mark.parametrize("layers", [1, 3])
def test_outputs_follow_the_equations(variant, direction, layers):
    rng = np.random.default_rng(0)
    layer = random_layer(variant, 7, 19, num_layers=layers, precision="float64", **direction)
    x, state = [rng.normal(size=(n, 7)) for n in LENGTHS], random_state(layer, 4, rng)
    for y, final, *_ in (layer(x, state), layer.forward(x, state)):
        for b in range(len(x)):
            want_y, *want_state = reference.run(layer, x[b], parts(state)[0][:, b], parts(state)[-1][:, b])
            assert_close(y[b], want_y, 1e-13)
            for got, want in zip(parts(final), want_state, strict=False):
                assert_close(got[:, b], want, 1e-13)


@pytest.mark.parametrize("activation", ["tanh", "relu", "sigmoid"])
def test_elman_gradients_follow_the_bptt_equations(activation):
    rng = np.random.default_rng(1)
    layer = random_layer(activation, 3, 11, precision="float64")
    x, dy, p = rng.normal(size=(450, 3)), rng.normal(size=(450, 11)), layer.params
    want = reference.elman_bptt(
        p["weight_ih_l0"], p["weight_hh_l0"], p["bias_ih_l0"] + p["bias_hh_l0"], activation, x, dy
    )
    got = layer.backward(layer.forward(x)[2], dy).params
    for name, gradient in zip(["weight_ih_l0", "weight_hh_l0", "bias_ih_l0"], want, strict=True):
        assert_close(got[name], gradient, 1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_every_gradient_matches_finite_differences(variant, dropout):
    rng = np.random.default_rng(2)
    options = {"num_layers": 2, "bidirectional": True, "dropout": dropout, "recurrent_dropout": dropout}
    layer = random_layer(variant, 2, 4, precision="float64", **options)
    x, dy = rng.normal(size=(4, 6, 2)), rng.normal(size=(4, 6, layer.output_size))
    state, dstate, weights = random_state(layer, 4, rng), random_state(layer, 4, rng), layer.state_dict()

    def loss():
        twin = copy.deepcopy(layer)  # so that every call draws the same masks
        twin.load_state_dict(weights)
        y, final, _ = twin.forward(x, state, LENGTHS)
        return (y * dy).sum() + sum((a * b).sum() for a, b in zip(parts(final), parts(dstate), strict=True))

    twin = copy.deepcopy(layer)
    grads = twin.backward(twin.forward(x, state, LENGTHS)[2], dy, dstate)
    pairs = [(grads.x, x), *zip(parts(grads.state), parts(state), strict=True)]
    for got, array in pairs + [(grads.params[name], weights[name]) for name in weights]:
        assert_close(got, finite_differences(loss, array), 1e-6)
