"""A stream gives the bits of a whole-sequence call, however its input is cut."""

import copy
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import VARIANTS, assert_same, random_layer, run_python
from toys import fitted, words

import pyrnn

CUTS = [(0, 1), (1, 5), (5, 5), (5, 61), (61, 70)]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f4")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16", "int8"])
@pytest.mark.parametrize("batch", [None, 1, 29])
def test_any_chunking_equals_the_whole(variant, precision, batch):
    layer = random_layer(variant, 33, 37, num_layers=2, precision=precision)
    x = normal(70, 33) if batch is None else normal(batch, 70, 33)
    (y, state), stream = layer(x), layer.stream(batch)
    assert_same([np.concatenate([stream.run(x[..., a:b, :]) for a, b in CUTS], axis=-2), stream.state], [y, state])
    stream.reset()
    assert_same([np.stack([stream.step(x[..., t, :]) for t in range(70)], axis=-2), stream.state], [y, state])


@pytest.mark.parametrize("batch", [None, 3])
def test_a_block_that_runs_in_pieces_equals_the_whole(batch):
    layer, x = random_layer("gru", 200, 200), normal(3, 5100, 200)[slice(None) if batch else 0]
    assert_same(layer.stream(batch).run(x), layer(x)[0])


def test_state_is_copied_restored_and_reset_by_row():
    layer, x = random_layer("lstm", num_layers=2), normal(3, 9, 4)
    stream = layer.stream(batch_size=3)
    stream.run(x[:, :5])
    saved, twin, rest = stream.state, copy.deepcopy(stream), stream.run(x[:, 5:])
    stream.state = saved
    stream.reset([1])
    assert_same([twin.run(x[:, 5:]), stream.run(x[:, 5:])], [rest, np.stack([rest[0], layer(x[1, 5:])[0], rest[2]])])


def test_a_stream_outlives_its_layers_weights():
    layer, x = random_layer("gru"), normal(6, 4)
    stream, y = layer.stream(), layer(x)[0]
    pyrnn.optim.SGD(layer, 1.0).step(layer.state_dict())
    del layer
    gc.collect()
    assert_same(stream.run(x), y)


def test_thousands_of_streams_on_several_threads():
    layer, x = random_layer("lstm", 4, 64), normal(2000, 20, 4)
    streams = [layer.stream() for _ in x]
    with ThreadPoolExecutor(4) as pool:
        halves = [list(pool.map(pyrnn.stream.Stream.run, streams, part)) for part in (x[:, :9], x[:, 9:])]
    assert_same(np.concatenate(halves, axis=1), layer(x)[0])


def test_a_step_into_out_allocates_nothing():
    layer, x, out = random_layer("lstm", 500, 500), normal(500), np.empty(500, "f4")
    step = layer.stream().step
    tracemalloc.start()
    assert step(x, out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == 0
    block = normal(40, 500)
    assert_same(layer(block)[0], layer.stream().run(block, out=block))


STREAM = pyrnn.LSTM(4, 5).stream()
BAD_CALLS = [
    (lambda: pyrnn.GRU(4, 5, bidirectional=True).stream(), "depends on the sequence's last step"),
    (lambda: fitted("one-numbers")[0].stream(), "bidirectional=False"),
    (lambda: pyrnn.GRU(4, 5).stream(0), "batch_size"),
    (lambda: STREAM.step(normal(5)), r"x must have shape \(4\), got \(5,\)"),
    (lambda: STREAM.run(normal(4)), r"block must have shape \(time, 4\)"),
    (lambda: STREAM.step(normal(4), np.empty(5)), "out must be a writeable, contiguous float32"),
    (lambda: STREAM.reset([3]), "rows must pick"),
    (lambda: setattr(STREAM, "state", (normal(1, 4), normal(1, 5))), "state must have shape"),
    (lambda: fitted("steps-numbers")[0].stream().step([1.0, np.nan]), "not finite"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("pooling", ["last", "mean", "max"])
@pytest.mark.parametrize("name", ["one-label", "one-numbers"])
def test_many_to_one_answers_for_the_sequence_so_far(name, pooling):
    model, X, _ = fitted(name, bidirectional=False, pooling=pooling)
    x = "".join(X) if name == "one-label" else np.concatenate(X)
    stream, want = model.stream(), model.predict([x[: t + 1] for t in range(30)])
    assert_same(
        [stream.step(x[0]), stream.run(x[1:1]), stream.run(x[1:20]), stream.copy().run(x[20:30])],
        [want[0], want[:0], want[1:20], want[20:]],
    )
    if name == "one-label":
        assert_same(stream.probabilities, model.predict_proba([x[:20]])[0])


@pytest.mark.parametrize("name", ["steps-labels", "steps-numbers", "steps-flags"])
def test_many_to_many_streams_in_a_batch_and_keeps_its_weights(name):
    model, X, y = fitted(name, bidirectional=False)
    pair = [x[:3] for x in X if len(x) >= 3][:2]
    stream, want = model.stream(batch_size=2), model.predict(pair)
    model.partial_fit(X, y)
    steps = [stream.step([x[t] for x in pair]) for t in range(3)]
    assert_same(np.stack(steps, axis=1).tolist(), [list(row) for row in want])
    stream.reset(0)
    assert_same(list(stream.run(pair)[0]), list(want[0]))


def test_a_language_models_stream_gives_its_perplexity():
    text = "".join(words(40, 0))
    model = pyrnn.LanguageModel(hidden_size=8, epochs=3).fit(text)
    stream, total = model.stream(), 0.0
    for token in text:
        total += np.log(stream.probabilities[model.classes_.index(token)])
        guess = stream.step(token)
    assert total / len(text) == pytest.approx(model.score(text), rel=1e-5)
    assert guess == model.generate(text, 1, temperature=0)


def test_a_stream_of_words_takes_a_text_in_pieces():
    model = pyrnn.LanguageModel(hidden_size=8, epochs=3, tokenizer="words").fit("the cat sat, the dog ran. " * 20)
    whole, pieces = model.stream(), model.stream()
    whole.run("the cat sat, the")
    pieces.run("the cat")
    with pytest.raises(ValueError, match="with no space"):
        pieces.step("sat")
    pieces.step(" sat")
    pieces.run(", the")
    assert_same(pieces.probabilities, whole.probabilities)


def test_a_mean_over_millions_of_steps_does_not_drift():
    model, _, _ = fitted("one-numbers", bidirectional=False, hidden_size=2)
    stream, x = model.stream(), np.full((3_000_000, 2), 7.0, "f4")
    settled = model.transform([x[:4000]]) * 2 - model.transform([x[:2000]])  # the start cancels
    np.testing.assert_allclose(model.transform([x]), settled, rtol=1e-4)
    assert_same(stream.run(x)[-1], model.predict([x])[0])


def test_a_batched_step_takes_an_array_of_tokens():
    model, _, _ = fitted("one-label")
    assert_same(model.stream(2).step(np.array(["a", "c"])), model.predict(["a", "c"]))


def test_cython_code_can_cimport_a_nogil_step(tmp_path, monkeypatch):
    pytest.importorskip("Cython")
    monkeypatch.chdir(tmp_path)
    Path("user.pyx").write_text("""
from pyrnn.stream cimport Stream

def run(Stream stream, const float[:, ::1] x, float[:, ::1] y):
    cdef Py_ssize_t t
    with nogil:
        for t in range(x.shape[0]):
            stream.advance(&x[t, 0], &y[t, 0])
""")
    package_parent = str(Path(pyrnn.__file__).parents[1])  # site-packages, or a clone that is installed editable
    run_python("-m", "Cython.Build.Cythonize", "-3", "-i", "user.pyx", PYTHONPATH=package_parent, CFLAGS="-O0")
    script = """
import numpy as np, pyrnn, user
layer, x, y = pyrnn.GRU(3, 8), np.ones((5, 3), "f4"), np.empty((5, 8), "f4")
user.run(layer.stream(), x, y)
print((y == layer(x)[0]).all())
"""
    assert run_python("-c", script) == "True\n"
