"""Whatever a caller passes gives the result of its plain form, or an error that names it and changes nothing."""

import contextlib
import copy
import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import VARIANTS, assert_same, random_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from toys import JOBS, fitted, outputs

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
REAL_TYPES = ["f4", "f8", ">f4", "f2", "i4", "i8", "u1", "O"]


def counting(*shape):
    """Small whole numbers, which every type holds exactly, and whose order matters."""
    return (np.arange(np.prod(shape, dtype=int)) * 3 % 5).reshape(shape)


def arrays_of(shapes):
    return st.builds(
        lambda shape, dtype, step: counting(*shape).astype(dtype)[::step] if shape else np.ones((), dtype),
        shapes,
        st.sampled_from([*REAL_TYPES, "?", "c8", "U1", "M8[D]"]),
        st.sampled_from([1, -1, 2]),
    )


ANYTHING = st.recursive(
    SCALARS | arrays_of(SHAPES), lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner), max_leaves=6
)
# Other ways to hold the same numbers.
DISGUISES = [
    np.ndarray.tolist,
    np.asfortranarray,
    np.ma.masked_array,
    lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: np.frombuffer(b"?" + array.tobytes(), array.dtype, offset=1).reshape(array.shape),  # and read-only
]


def plain(value):
    """The same content in Python's own lists and scalars."""
    if isinstance(value, (np.ndarray, np.generic)):
        assert value.dtype.kind not in "cM" or not (value.ndim and value.size), f"{value.dtype} was accepted"
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def floats(value):
    """The same numbers in a new float64 array."""
    assert np.asarray(plain(value)).dtype.kind not in "US", "text was taken for numbers"
    return np.array(value, float)


def accepted(call, value, names, observe=lambda: None):
    """[call(value)]; or [] if that is refused, by an error that matches `names`, and observe() is as it was."""
    before, given = observe(), repr(value)
    try:
        return [call(value)]
    except (ValueError, TypeError) as error:
        assert re.search(rf"\b({names})\b", str(error)), f"{error!r} does not name {names}"
        assert_same(observe(), before)
        return []
    finally:
        assert repr(value) == given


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


class Parts:
    """A layer with a tape, a stream and an optimiser, each of which has been used."""

    def __init__(self):
        self.x, self.layer = counting(2, 3, 2) / 4, pyrnn.GRU(2, 2, random_state=0)
        y, _, self.tape = self.layer.forward(self.x)
        self.stream, self.adam = self.layer.stream(2), pyrnn.optim.Adam(self.layer)
        self.stream.run(self.x)
        self.adam.step(self.layer.backward(self.tape, y))

    def with_last_weight(self, value):
        """The last, so that a call which fails to check first has changed the others by then."""
        return {name: w + 1 for name, w in self.layer.state_dict().items()} | {"bias_hh_l0": value}

    def observe(self):
        averages = copy.deepcopy(self.adam.averages())
        return [self.layer.state_dict(), self.layer(self.x), self.stream.state, self.adam.steps, averages]


# What the error must name, the shape of a right value, and the call.
ARRAY_ARGUMENTS = {
    "x": ("x", (2, 3, 2), lambda p, x: p.layer(x)),
    "trace": ("x", (3, 2), lambda p, x: vars(p.layer.trace(x))),
    "state": ("state", (1, 2, 2), lambda p, h: p.layer(p.x, h)),
    "dy": ("dy", (2, 3, 2), lambda p, dy: vars(p.layer.backward(p.tape, dy))),
    "dstate": ("dstate", (1, 2, 2), lambda p, dh: vars(p.layer.backward(p.tape, None, dh))),
    "weights": ("bias_hh_l0", (6,), lambda p, w: p.layer.load_state_dict(p.with_last_weight(w))),
    "gradient": ("bias_hh_l0", (6,), lambda p, d: p.adam.step(p.with_last_weight(d))),
    "stream step": ("x", (2, 2), lambda p, x: p.stream.step(x)),
    "stream block": ("block", (2, 3, 2), lambda p, x: p.stream.run(x)),
    "stream state": ("state", (1, 2, 2), lambda p, h: setattr(p.stream, "state", h)),
}


def effects(call, value):
    parts = Parts()
    return [call(parts, value), parts.observe()]


@pytest.mark.parametrize("argument", ARRAY_ARGUMENTS)
def test_an_array_may_come_in_any_form(argument):
    _, shape, call = ARRAY_ARGUMENTS[argument]
    array = counting(*shape).astype("f4")
    want = effects(call, array)
    for form in [*map(array.astype, REAL_TYPES), *(disguise(array) for disguise in DISGUISES)]:
        assert_same(effects(call, form), want)


@pytest.mark.parametrize("argument", ARRAY_ARGUMENTS)
def test_anything_in_place_of_an_array(argument):
    names, shape, call = ARRAY_ARGUMENTS[argument]

    @settings(seeded, max_examples=80)
    @given(ANYTHING | arrays_of(st.just(shape)))
    def check(value):
        parts = Parts()
        for result in accepted(lambda value: call(parts, value), value, names, parts.observe):
            if value is not None:
                is_ragged = names == "x" and isinstance(value, (list, tuple))
                clean = [floats(item) for item in value] if is_ragged else floats(value)
                assert_same([result, parts.observe()], effects(call, clean))

    check()


@seeded
@given(ANYTHING | st.lists(st.integers(-1, 3), min_size=2, max_size=2))
def test_anything_in_place_of_lengths_or_rows(value):
    p = Parts()
    for y, _ in accepted(lambda lengths: p.layer(p.x, None, lengths), value, "lengths", p.observe):
        live = np.arange(3) < floats([3, 3] if value is None else value)[:, None]
        assert_same(y, p.layer(p.x)[0] * live[..., None])
    want = p.stream.state
    for _ in accepted(p.stream.reset, value, "rows", p.observe):
        if value is None or np.size(value):
            want[0][slice(None) if value is None else np.array(plain(value))] = 0
        assert_same(p.stream.state, want)


@seeded
@given(ANYTHING | arrays_of(st.just((2, 2))))
def test_anything_in_place_of_a_streams_output(value):
    p, out = Parts(), copy.deepcopy(value)
    x = p.x[:, 0]
    for y in accepted(lambda _: p.stream.step(x, out), None, "out", p.observe):
        assert out is None or y is out
        assert_same(y, Parts().stream.step(x))


@seeded
@given(ANYTHING)
def test_anything_in_place_of_a_setting(value):
    layer = pyrnn.GRU(2, 2)
    for name, make in [
        *((name, lambda **option: pyrnn.GRU(**layer.options() | option)) for name in layer.options()),
        *((name, lambda **option: pyrnn.optim.SGD(layer, **option)) for name in ("learning_rate", "clip_norm")),
        ("batch_size", layer.stream),
    ]:
        for made in accepted(lambda value, name=name, make=make: make(**{name: value}), value, name):
            assert getattr(made, name) == value


@seeded
@given(ANYTHING, ANYTHING, ANYTHING)
def test_the_bindings_check_every_pointer(a, b, c):
    k, x, ids, lengths = core.float32, np.ones((2, 2), "f4"), np.ones(2, "i4"), np.ones(2, "i8")
    pack, moves = pyrnn.GRU(2, 2).pack(True), np.ones((3, 3), "f4")
    dense = pyrnn.nn.Dense(1, 1).pack(True)
    for call, *arguments in [
        (pack.run, a, lengths, b, None, -1, None, True, None), (pack.run, x, b, None, None, 1, a, True, None),
        (k.embed, x, a), (k.embed_backward, a, b, 2), (k.pool, 2, x, a), (k.pool_backward, 2, x, a, b),
        (core.distinct, a), (k.attend, x, lengths, a, b, c), (k.attend_backward, x, a, x, b, c),
        (k.Linear, a, b, True, core.Precision.int8), (k.dropout, a, 0.5, 0), (k.softmax_cross_entropy, a, ids, b, 1.0),
        (k.crf_loss, a, x, lengths, ids, b, 1.0), (k.crf_loss, moves, a, b, c, None, 1.0),
        (k.crf_marginals, moves, a, b), (k.crf_decode, a, x, b),
        (k.apply, 1, a), (k.apply, b, x), (k.apply_backward, 1, x, a), (k.combine, 0, a, b), (k.combine, 3, x, a),
        (k.sum_across, a), (k.total, a), (k.concatenate, (x, a)), (k.concatenate, b), (k.softmax, a),
        (k.softmax_backward, x, a), (k.layer_norm, x, a, b, 1.0), (k.layer_norm, a, x[0], x[0], 1.0),
        (k.layer_norm_backward, x, x[0], a, b), (k.transpose_each, a), (k.tapped_rows, a, lengths, 3, 1, 1, -1),
        (k.ctc, x, lengths, a, b, c), (k.ctc, a, b, ids, lengths, None),
        (k.convolve_frames, dense, x, a, 2, 1, b), (k.convolve_frames, dense, a, ids[:, None], b, c, 1),
        (k.convolve_frames_backward, dense, x, ids[:, None], 2, 1, 1, a, b),
        (k.conv2d, dense, a, 1, 2, 1), (k.conv2d, dense, x, a, b, c), (k.conv2d_backward, dense, x, 1, 2, 1, a),
        (k.max_pool2d, a, 1, 2, 1), (k.max_pool2d, x, a, b, c), (k.max_pool2d_backward, x, 1, 2, 1, a, b),
        (k.filter_bank, x, a, np.ones((20, 2), "f4")), (k.filter_bank, a, lengths, b), (k.filter_responses, x, a),
    ]:  # fmt: skip
        with contextlib.suppress(ValueError, TypeError):  # users never call these, so only a crash is wrong
            call(*arguments)


def samples_in_other_forms(samples):
    """The same samples in other containers, and each of them in other forms."""
    forms = [tuple(samples), pd.Series(list(samples), range(7, 7 + len(samples)), object)]
    forms.append(forms[-1].to_numpy())
    if isinstance(samples[0], str):
        return [*forms, np.array(samples), pd.Series(samples, dtype="string"), pl.Series(samples)]
    if isinstance(samples[0], np.ndarray):
        return forms + [[disguise(sample) for sample in samples] for disguise in DISGUISES]
    return [*forms, [tuple(sample) for sample in samples]]


def unfitted_copy(model, **options):
    return type(model)(**model.get_params() | options)


@pytest.mark.parametrize("name", JOBS)
def test_samples_may_come_in_any_form(name):
    model, X, y = fitted(name, 6, epochs=1)
    for form in samples_in_other_forms(X):
        assert_same(outputs(model, form), outputs(model, X))
        assert_same(unfitted_copy(model).fit(form, y).state_dict(), model.state_dict())
    for form in samples_in_other_forms(y):
        assert model.score(X, form) == model.score(X, y)
        assert_same(unfitted_copy(model).fit(X, form).state_dict(), model.state_dict())


@pytest.mark.parametrize("name", JOBS)
def test_anything_in_place_of_samples(name):
    original, X, y = fitted(name, 3, epochs=1)

    @settings(seeded, max_examples=60)
    @given(ANYTHING | st.lists(ANYTHING, min_size=3, max_size=3) | st.lists(SCALARS, min_size=3, max_size=3))
    def check(data):
        for names, call in [
            ("X", lambda model, data: outputs(model, data)),
            ("y|labels", lambda model, data: model.score(X, data)),
            ("X", lambda model, data: model.fit(data, y).state_dict()),
            ("y|labels", lambda model, data: model.fit(X, data).state_dict()),
            ("X", lambda model, data: model.partial_fit(data, y).state_dict()),
            ("y|labels", lambda model, data: model.partial_fit(X, data).state_dict()),
            ("sample_weight", lambda model, data: model.fit(X, y, sample_weight=data).state_dict()),
        ]:
            check_model_call(original, call, data, names, lambda model: outputs(model, X))

    check()


def check_model_call(original, call, data, names, ask):
    model = copy.deepcopy(original)
    for result in accepted(partial(call, model), data, names, lambda: [model.state_dict(), ask(model)]):
        if has_a_plain_form(data, 1 if isinstance(model, pyrnn.Forecaster) else 2):
            assert_same(result, call(copy.deepcopy(original), plain(data)))


def has_a_plain_form(value, axes):
    """No list holds an empty array's shape. Beyond so many axes an array has features, where lists are more samples."""
    if isinstance(value, (list, tuple)):
        return all(has_a_plain_form(item, 1) for item in value)
    return np.size(value) > 0 and np.ndim(value) <= axes


@pytest.mark.parametrize("name", JOBS)
def test_anything_in_place_of_an_option(name):
    original, X, y = fitted(name, 3, epochs=1)

    @settings(seeded, max_examples=80)
    @given(st.sampled_from(sorted(original.get_params())), SCALARS)
    def check(option, value):
        model = copy.deepcopy(original)
        for _ in accepted(lambda value: model.set_params(**{option: value}).fit(X, y), value, option, model.state_dict):
            assert model.get_params()[option] is value
            assert all(np.isfinite(weights).all() for weights in model.state_dict().values())

    check()


@pytest.mark.parametrize(("kind", "data", "names", "calls"), [
    (pyrnn.LanguageModel, "a b a", "text|prompt", [
        lambda model, text: model.perplexity(text),
        lambda model, text: model.transform(text),
        lambda model, text: model.generate(text, max_length=5, random_state=0),
        lambda model, text: repr(model.gradient_flow(text)),
    ]),
    (pyrnn.Forecaster, np.arange(5.0), "series|history", [
        lambda model, series: model.predict(series),
        lambda model, series: model.score(series),
        lambda model, series: repr(model.backtest(series)),
    ]),
], ids=["text", "series"])  # fmt: skip
def test_anything_in_place_of_a_text_or_series(kind, data, names, calls):
    original = kind(hidden_size=2, epochs=1, random_state=0).fit(data)
    fits = [lambda model, new: model.fit(new).state_dict(), lambda model, new: model.partial_fit(new).state_dict()]

    @seeded
    @given(ANYTHING)
    def check(value):
        for call in calls + fits:
            check_model_call(original, call, value, names, lambda model: calls[0](model, data))

    check()
