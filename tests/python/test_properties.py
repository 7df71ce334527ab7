"""Whatever a caller passes gives the right result, or a ValueError or TypeError."""

import numpy as np
import pytest
from helpers import VARIANTS, assert_same, random_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from toys import JOBS, fitted

import pyrnn
from pyrnn.native import core

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-3, 6)
    | st.floats(-9, 9)
    | st.sampled_from([np.nan, np.inf, "", "a", "a b", b"a"])
)
ARRAYS = st.builds(
    lambda shape, dtype, step: np.ones(shape, dtype)[::step] if shape else np.ones((), dtype),
    SHAPES,
    st.sampled_from(["f4", "f8", ">f4", "f2", "i4", "i8", "u1", "?", "c8", "U1", "O", "M8[D]"]),
    st.sampled_from([1, -1, 2]),
)
ANYTHING = st.recursive(
    SCALARS | ARRAYS, lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner), max_leaves=6
)


def attempt(call, *arguments):
    try:
        call(*arguments)
    except (ValueError, TypeError) as error:
        assert str(error)


@seeded
@given(
    st.sampled_from(sorted(VARIANTS)),
    st.lists(st.integers(0, 9), max_size=8),
    st.integers(1, 40),
    st.integers(4, 40),
    st.data(),
)
def test_a_strided_ragged_batch_equals_its_rows(variant, lengths, inputs, hidden, data):
    options = {
        "num_layers": st.integers(1, 2),
        "bidirectional": st.booleans(),
        "precision": st.sampled_from(sorted(core.Precision.__members__)),
    }
    layer = random_layer(variant, inputs, hidden, **data.draw(st.fixed_dictionaries(options)))
    steps = [data.draw(st.sampled_from([1, -1, 2])) for _ in range(3)]
    whole = (
        np.random.default_rng(0)
        .normal(size=(16, 18, 2 * inputs))
        .astype(data.draw(st.sampled_from(["f4", "f8", ">f4", "i2"])))
    )
    x = whole[:: steps[0], :: steps[1], :: steps[2]][: len(lengths), :9, :inputs]
    y = layer(x, lengths=lengths)[0]
    assert_same(
        [y[b, :n] for b, n in enumerate(lengths)], [layer(x[b, :n].astype(float))[0] for b, n in enumerate(lengths)]
    )


@seeded
@given(ANYTHING, ANYTHING, ANYTHING)
def test_layers_streams_and_optimisers(a, b, c):
    layer = pyrnn.LSTM(2, 2)
    tape, stream = layer.forward(np.ones((2, 3, 2)))[2], layer.stream(2)
    for call, *arguments in [
        (layer, a), (layer.trace, a), (layer, np.ones((2, 3, 2)), b), (layer.forward, np.ones((2, 3, 2)), None, c),
        (layer.backward, tape, a), (layer.backward, tape, None, b), (setattr, stream, "state", b),
        (layer.load_state_dict, dict.fromkeys(layer.params, a)),
        (stream.step, a), (stream.run, a), (stream.step, np.ones((2, 2)), b), (stream.reset, c),
        (pyrnn.optim.Adam(layer).step, a), (pyrnn.optim.SGD, layer, a), (pyrnn.GRU, a, b), (layer.stream, a),
    ]:  # fmt: skip
        attempt(call, *arguments)


@seeded
@given(ANYTHING, ANYTHING, ANYTHING)
def test_the_bindings_check_every_pointer(a, b, c):
    k, x, ids, lengths = core.float32, np.ones((2, 2), "f4"), np.ones(2, "i4"), np.ones(2, "i8")
    pack = pyrnn.GRU(2, 2).pack(True)
    for call, *arguments in [
        (pack.run, a, None, lengths, b, None, -1, True, None), (pack.run, x, a, b, None, None, 1, True, None),
        (k.embed, x, a), (k.embed_backward, a, b, 2), (k.pool, x, a, True), (k.pool_backward, x, a, b),
        (core.distinct, a), (k.attend, x, lengths, a, b, c), (k.attend_backward, x, a, x, b, c),
        (k.Linear, a, b, True, core.Precision.int8), (k.dropout, a, 0.5, 0), (k.softmax_cross_entropy, a, ids, b, 1.0),
    ]:  # fmt: skip
        attempt(call, *arguments)


@pytest.mark.parametrize("name", JOBS)
def test_models(name):
    model, X, y = fitted(name, 3, epochs=1)
    fresh = type(model)(**model.get_params())

    @settings(seeded, max_examples=80)
    @given(ANYTHING, st.lists(ANYTHING, min_size=3, max_size=3), st.sampled_from(sorted(model.get_params())), SCALARS)
    def check(anything, three, option, value):
        for data in (anything, three):
            for call, *arguments in [
                (model.predict, data),
                (model.score, X, data),
                (fresh.fit, data, y),
                (fresh.fit, X, data),
            ]:
                attempt(call, *arguments)
        attempt(type(model)(**model.get_params() | {option: value}).fit, X, y)

    check()


@pytest.mark.parametrize(("kind", "data", "methods"), [
    (pyrnn.LanguageModel, "a b a", ["perplexity", "generate", "transform", "gradient_flow"]),
    (pyrnn.Forecaster, np.arange(5.0), ["predict", "score", "backtest", "partial_fit"]),
])  # fmt: skip
def test_models_without_targets(kind, data, methods):
    model = kind(hidden_size=2, epochs=1).fit(data)

    @seeded
    @given(ANYTHING)
    def check(anything):
        for call in [kind(hidden_size=2, epochs=1).fit, *(getattr(model, name) for name in methods)]:
            attempt(call, anything)

    check()
