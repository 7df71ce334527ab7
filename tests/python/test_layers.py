"""The layers' manners: padding, state, strides, tapes, extreme numbers and bad input."""

import copy
import pickle

import numpy as np
import pytest
from helpers import VARIANTS, assert_close, assert_same, parts, random_layer, random_state, rows_of

import pyrnn

each_variant = pytest.mark.parametrize("variant", VARIANTS)
each_cell = pytest.mark.parametrize("variant", ["tanh", "gru", "lstm"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f4")


def everything(layer, x, dy, state=None, lengths=None):
    y, final, tape = layer.forward(x, state, lengths)
    grads = layer.backward(tape, dy)
    return [y, final, grads.x, grads.state, grads.params]


@each_variant
@pytest.mark.parametrize("padding", [0, 1e6, np.nan])
def test_padding_changes_nothing(variant, padding):
    layer, lengths = random_layer(variant, num_layers=2, bidirectional=True), [3, 0, 6, 2]
    x, dy, state = normal(4, 7, 4), normal(4, 7, layer.output_size), random_state(layer, 4, np.random.default_rng(0))
    layer(normal(4, 7, 4, seed=1))
    padded = np.arange(7) >= np.array(lengths)[:, None]
    x[padded] = dy[padded] = padding
    y, final, dx, dstate, params = everything(layer, x, dy, state, lengths)
    assert y.shape[1] == 7 and not y[padded].any() and not dx[padded].any()
    alone = [everything(layer, x[b, :n], dy[b, :n], rows_of(state, b)) for b, n in enumerate(lengths)]
    for b, n in enumerate(lengths):
        assert_same([y[b, :n], rows_of(final, b), dx[b, :n], rows_of(dstate, b)], alone[b][:4])
    for name, gradient in params.items():
        assert_close(gradient, sum(one[4][name] for one in alone), 1e-5)


@each_cell
def test_empty_sequences_pass_their_state_through(variant):
    layer = random_layer(variant, num_layers=2)
    state = random_state(layer, 2, np.random.default_rng(0))
    y, final, tape = layer.forward(normal(2, 3, 4), state, [0, 0])
    grads = layer.backward(tape, np.ones_like(y), state)
    assert_same([final, grads.state], [state, state])
    assert not y.any() and not any(g.any() for g in grads.params.values())
    assert layer(normal(0, 3, 4))[0].shape == (0, 3, 5)
    assert layer([])[0] == []
    assert [len(y) for y in layer([[], normal(2, 4)])[0]] == [0, 2]


@each_variant
def test_chunks_equal_one_call(variant):
    layer, x = random_layer(variant, num_layers=2), normal(3, 10, 4)
    state, pieces = None, []
    for start, stop in [(0, 1), (1, 5), (5, 5), (5, 10)]:
        y, state = layer(x[:, start:stop], state)
        pieces.append(y)
    assert_same([np.concatenate(pieces, axis=1), state], list(layer(x)))


@each_cell
def test_a_layer_holds_no_state_and_survives_copying(variant):
    layer, a = random_layer(variant), normal(2, 5, 4)
    first = layer(a)
    kept = copy.deepcopy(first)
    layer(normal(2, 5, 4, seed=1))
    assert_same(first, kept)
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_same(twin(a), kept)


def unaligned(x):
    raw = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    raw[...] = x
    return raw


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "reversed features": lambda x: x[..., ::-1].copy()[..., ::-1],
    "sliced": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "time first": lambda x: x.swapaxes(0, 1).copy().swapaxes(0, 1),
    "unaligned": unaligned,
    "read-only": read_only,
    "byte-swapped": lambda x: x.astype(">f4"),
    "float64": lambda x: x.astype("f8"),
    "objects": lambda x: x.astype(object),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_equals_a_contiguous_copy(layout):
    layer, x, dy, h = random_layer("gru"), normal(3, 6, 4), normal(3, 6, 5), normal(1, 3, 5)
    assert_same(everything(layer, layout(x), layout(dy), layout(h)), everything(layer, x, dy, h))


def test_broadcast_and_memory_mapped_input(tmp_path):
    layer, x = random_layer("lstm"), np.broadcast_to(normal(4), (3, 6, 4))
    np.save(tmp_path / "x.npy", x)
    assert_same([layer(x), layer(np.load(tmp_path / "x.npy", mmap_mode="r"))], [layer(x.copy())] * 2)


@each_cell
def test_a_tape_owns_what_it_needs(variant):
    layer, x, dy = random_layer(variant, num_layers=2), normal(2, 5, 4), normal(2, 5, 5)
    state = random_state(layer, 2, np.random.default_rng(0))
    y, final, tape = layer.forward(x, state)
    before = layer.backward(tape, dy)
    for array in (x, y, *parts(state), *parts(final)):
        array *= 0
    pyrnn.optim.SGD(layer, 1.0).step(before)
    assert_same(vars(layer.backward(tape, dy)), vars(before))
    assert layer.backward(tape, dy, input_gradient=False).x is None
    with pytest.raises(ValueError, match="another layer"):
        random_layer(variant, num_layers=2).backward(tape, dy)


def test_params_are_live_and_read_only():
    layer, x = random_layer("gru"), normal(2, 3, 4)
    view, copied, y = layer.params["weight_hh_l0"], layer.state_dict()["weight_hh_l0"], layer(x)[0]
    pyrnn.optim.Adam(layer).step(layer.backward(layer.forward(x)[2], y))
    assert (view != copied).any() and (layer(x)[0] != y).any()
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1


def test_first_weights():
    weights = pyrnn.LSTM(3, 33, random_state=1).state_dict()
    for block in np.split(weights["weight_hh_l0"], 4):
        assert_close(block @ block.T, np.eye(33), 1e-6)
    assert_same(weights["bias_ih_l0"] + weights["bias_hh_l0"], np.repeat([0, 1, 0, 0], 33))
    assert_same(pyrnn.LSTM(3, 33, random_state=1).state_dict(), weights)


@pytest.mark.parametrize("variant", ["tanh", "sigmoid", "gru", "lstm"])
@pytest.mark.parametrize("size", [88, 89, 1e4, 1e30, -88, -89, -1e4, -1e30])
def test_huge_pre_activations_saturate(variant, size):
    layer = random_layer(variant, 1, 37)
    layer.load_state_dict({name: np.full(w.shape, float(name == "weight_ih_l0")) for name, w in layer.params.items()})
    y, _, dx, _, params = everything(layer, np.full((1, 1), size), np.ones((1, 37)))
    high, low = {"tanh": (1, -1), "sigmoid": (1, 0), "gru": (0, -1), "lstm": (np.tanh(1), 0)}[variant]
    np.testing.assert_allclose(y, high if size > 0 else low, atol=1e-6)
    assert all(np.isfinite(gradient).all() for gradient in (dx, *params.values()))


def test_tanh_keeps_its_relative_accuracy_near_zero():
    layer, x = pyrnn.RNN(1, 1, bias=False), np.geomspace(1e-30, 10, 500, dtype="f4")
    layer.load_state_dict({"weight_ih_l0": [[1]], "weight_hh_l0": [[0]]})
    np.testing.assert_allclose(layer(x[:, None])[0][:, 0], np.tanh(x.astype(float)), rtol=1e-6)


@each_variant
def test_a_nan_shows_in_its_own_sequence_alone(variant):
    x = normal(2, 4, 4)
    x[0, 2, 1] = np.nan
    y = random_layer(variant)(x)[0]
    assert np.isnan(y[0, 2:]).all() and np.isfinite(y[0, :2]).all() and np.isfinite(y[1]).all()


@pytest.mark.parametrize("option", ["dropout", "recurrent_dropout"])
def test_dropout_differs_between_calls_and_repeats_with_the_seed(option):
    x, (layer, twin) = normal(8, 5, 4), (random_layer("lstm", num_layers=2, **{option: 0.5}) for _ in range(2))
    first, second = layer.forward(x)[0], layer.forward(x)[0]
    assert (first != second).any()
    assert_same([twin.forward(x)[0], twin.forward(x)[0]], [first, second])
    assert_same(layer(x), random_layer("lstm", num_layers=2)(x))


def test_recurrent_dropout_holds_its_mask_over_time():
    layer = pyrnn.RNN(1, 500, activation="identity", bias=False, recurrent_dropout=0.5, random_state=0)
    layer.load_state_dict({"weight_ih_l0": np.zeros((500, 1)), "weight_hh_l0": np.eye(500) / 2})
    y = layer.forward(np.zeros((2, 6, 1)), np.ones((1, 2, 500)))[0]
    assert set(y.ravel()) == {0, 1} and (y == y[:, :1]).all() and (y[0] != y[1]).any() and 0.4 < y.mean() < 0.6


def test_recurrent_dropout_spares_the_state_that_a_gru_carries():
    layer = pyrnn.GRU(1, 50, recurrent_dropout=0.5, random_state=0)
    layer.load_state_dict({name: np.full(w.shape, 50.0 * (name == "bias_ih_l0")) for name, w in layer.params.items()})
    assert_close(layer.forward(np.zeros((6, 1)), np.full((1, 50), 0.25))[0], np.full((6, 50), 0.25), 1e-6)


def test_trace_gives_the_states_and_gates():
    layer, x, lengths = random_layer("lstm", num_layers=2, bidirectional=True), normal(3, 6, 4), [6, 0, 4]
    trace, (y, (_, c)) = layer.trace(x, lengths=lengths), layer(x, lengths=lengths)
    assert_same(np.concatenate(trace.hidden[2:], axis=-1), y)
    assert_same([trace.cell[0, 2, 3], trace.cell[3, 2, 0]], [c[0, 2], c[3, 2]])
    assert_close(trace.gates["output"] * np.tanh(trace.cell), trace.hidden, 1e-6)
    assert_same(layer.trace([x[2, :4]]).gates["forget"][0], trace.gates["forget"][:, 2, :4])
    assert random_layer("tanh").trace(x[0]).hidden.shape == (1, 6, 5)


def test_with_precision_and_repr():
    layer = random_layer("gru-reset-before", num_layers=2)
    wide = layer.with_precision("float64")
    assert repr(wide) == "GRU(input_size=4, hidden_size=5, num_layers=2, precision='float64', reset_after=False)"
    assert wide(normal(3, 4))[0].dtype == "f8"
    assert_close(layer(normal(3, 4))[0], wide(normal(3, 4))[0], 1e-5)


GRU = pyrnn.GRU(4, 5)
BAD_CALLS = [
    (lambda: GRU(normal(2, 3, 5)), r"\(batch, time, 4\).*\(2, 3, 5\)"),
    (lambda: GRU([normal(3, 4), normal(3, 2)]), r"x\[1\] must have shape \(3, 4\)"),
    (lambda: GRU(normal(2, 3, 4), lengths=[1, 4]), r"lengths\[1\] is 4"),
    (lambda: GRU(normal(2, 3, 4), lengths=[-1, 2]), r"lengths\[0\] is -1"),
    (lambda: GRU(normal(2, 3, 4), lengths=[1]), "each of x's 2 rows"),
    (lambda: GRU(normal(2, 3, 4), lengths=[1.5, 2]), "integers"),
    (lambda: GRU(normal(1, 3, 4), normal(1, 4, 5)), r"state must have shape \(1, 1, 5\)"),
    (lambda: GRU(normal(3, 4) * 1j), "real numbers"),
    (lambda: GRU("text"), "real numbers"),
    (lambda: GRU(None), "x must"),
    (lambda: pyrnn.LSTM(4, 5)(normal(3, 4), normal(1, 5)), r"pair \(h, c\)"),
    (lambda: GRU.backward(GRU.forward(normal(2, 3, 4))[2], normal(2, 4, 5)), r"dy must have shape \(2, 3, 5\)"),
    (lambda: GRU.backward(None, None), "tape must"),
    (lambda: GRU.load_state_dict({"weight": 1}), r"missing \['weight_ih_l0'.*unexpected \['weight'\]"),
    (lambda: GRU.load_state_dict(pyrnn.GRU(4, 6).state_dict()), r"must have shape \(15, 4\)"),
    (lambda: GRU.load_state_dict({name: w * np.nan for name, w in GRU.params.items()}), "not finite"),
    (lambda: pyrnn.GRU(4, 0), "hidden_size must be from 1"),
    (lambda: pyrnn.GRU(4, 10**6), "hidden_size must be from 1 to 65536"),
    (lambda: pyrnn.GRU(4.0, 5), "input_size must be an integer"),
    (lambda: pyrnn.LSTM(4, 5, proj_size=5), "proj_size must be from 0 to 4"),
    (lambda: pyrnn.RNN(4, 5, activation="gelu"), "'tanh', 'relu'"),
    (lambda: pyrnn.optim.Adam(GRU, learning_rate=-1), "learning_rate"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_an_optimiser_refuses_a_gradient_that_is_not_finite():
    layer = random_layer("gru")
    before, optimizer = layer.state_dict(), pyrnn.optim.Adam(layer)
    with pytest.raises(FloatingPointError, match="not finite"):
        optimizer.step(before | {"bias_hh_l0": np.full(15, np.inf)})
    assert_same(layer.state_dict(), before)
    assert pyrnn.optim.SGD(layer, clip_norm=1).step({name: w * 1e30 for name, w in before.items()}) > 1e29
