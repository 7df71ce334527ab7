"""A model's stream runs in the core, and gives what `predict` does."""

import tracemalloc

import numpy as np
import pytest
import toys
from deployed import SMALL, STREAMING, answers, model_and_samples, of_series
from helpers import assert_close, assert_same

import pyrnn
from pyrnn import nn


def steps_of(sample):
    return [row for _, row in sample.iterrows()] if hasattr(sample, "iterrows") else list(sample)


@pytest.mark.parametrize("precision", ["float32", "float64", "int8"])
@pytest.mark.parametrize("name", STREAMING)
def test_each_step_gives_the_prediction_so_far(name, precision):
    model, samples = model_and_samples(name)
    model, sample = model.with_precision(precision), samples[0]
    stream, steps = model.stream(), steps_of(sample)
    assert stream._runs_network
    want = model.predict([sample[: t + 1] for t in range(len(steps))])
    want = [each[-1] for each in want] if isinstance(model, pyrnn.ManyToMany) else list(want)
    for _ in range(2):  # the second time, it knows the tokens
        assert_same([stream.step(x) for x in steps], want)
        stream.reset()
    assert_same(list(stream.run(sample[:2])) + list(stream.run(sample[2:-1])), want[:-1])
    out = np.empty(stream.output_size)
    assert stream.step(steps[-1], out=out) is out
    assert_close(out, answers(model, sample)[-1], 1e-6)


@pytest.mark.parametrize("name", ["numbers", "own", "mamba"])
def test_a_batch_resets_by_row(name):
    model, X = model_and_samples(name)
    X, stream = np.tile(X, (3, 1, 1))[:29], model.stream(29)
    stream.run(X[:, :5])
    stream.reset([1, 27])
    saved, rest = stream.state, [stream.step(X[:, t].copy()) for t in range(5, 9)]
    for row in 0, 1, 27, 28:
        alone = model.stream().run(X[row, 5 * (row in (1, 27)) : 9])
        assert_same([each[row] for each in rest], list(alone[-4:]))
    stream.state = saved
    assert_same(stream.step(X[:, 5]), rest[0])


def test_a_step_into_out_allocates_nothing():
    model, X = model_and_samples("numbers")
    step, x, out = model.stream().step, X[0, 0], np.empty(2, "f4")
    tracemalloc.start()
    step(x, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == 0
    assert_close(out, model.predict(X[:1])[0][0], 1e-7)


@pytest.mark.parametrize(
    ("x", "out", "message"),
    [
        (np.array([1.0, np.nan]), None, "not finite"),
        ([1e300, 1.0], None, "too far"),
        (np.ones(3), None, "2 feature"),
        (1.0, None, "2 feature"),
        ([1.0, "a"], None, "X"),
        (np.ones(2), np.empty(3), "of 2 number"),
        (np.ones(2), np.empty(2, int), "float32 or float64"),
    ],
)
def test_bad_input_changes_nothing(x, out, message):
    stream = model_and_samples("numbers")[0].stream()
    before = stream.state
    with pytest.raises((ValueError, TypeError), match=message):
        stream.step(x, out)
    assert_same(stream.state, before)


def test_an_overflow_is_an_error():
    model, X = of_series(pyrnn.ManyToMany, cell="rnn", activation="identity", **SMALL)
    model.load_state_dict({name: 1e15 + weights for name, weights in model.state_dict().items()})
    for feed in model.stream().run, lambda x: list(map(model.stream().step, x)):
        with pytest.raises(FloatingPointError, match="overflowed"):
            feed(X[0])


def test_named_inputs():
    X, y = toys.mixed(30)
    model = pyrnn.ManyToOne(bidirectional=False, **SMALL).fit(X, y)
    stream = model.stream()
    for word in X["text"][0].split():
        stream.step({"text": word, "extras": X["extras"][0]})
    assert_same(stream.probabilities, model.predict_proba(X)[0])


class Squared(nn.Module):
    square = staticmethod(nn.custom_op(np.square, lambda gradient, x: 2 * x * gradient))

    def __init__(self, size, embeds=False):
        self.front, self.gru = (nn.Embedding if embeds else nn.Dense)(size, 8), nn.GRU(8, 16)

    def forward(self, x):
        y, _ = self.gru(self.front(x))
        return y + self.square(y)


def test_a_network_that_calls_python_streams_too():
    model, X = of_series(pyrnn.ManyToMany, network=Squared, epochs=2, random_state=0)
    stream = model.stream()
    stream.run(X[1])
    stream.reset()
    stream.run(X[0, :-1])
    assert_same(stream.copy().step(X[0, -1]), model.predict(X[:1])[0][-1])
    writer = pyrnn.LanguageModel(network=lambda size: Squared(size, embeds=True), random_state=0).fit("aab" * 100)
    assert writer.generate("aaba", 5, temperature=0) == "abaab"
    assert writer.stream().run("aabaa")[-1] == "b"


@pytest.mark.parametrize("cell", ["gru", "lstm", "mamba"])
def test_writing_does_not_depend_on_the_threads(cell):
    model, X, _ = toys.fitted("attention-tokens", 300, hidden_size=64, cell=cell)
    results = []
    for threads in 1, 5:
        pyrnn.set_num_threads(threads)
        results.append([model.predict(X), model.sample(X, top_p=0.9, random_state=0), model.predict(X[:1])])
    assert results[0] == results[1]


def test_a_network_that_reads_across_steps_by_itself_is_refused():
    class Averaging(pyrnn.nn.Module):
        def __init__(self, features):
            self.gru = pyrnn.nn.GRU(features, 4)

        def forward(self, x):
            return pyrnn.nn.pool(self.gru(x)[0], "sum") / pyrnn.nn.tensor(x.lengths[:, None].astype("f4"))

    model = pyrnn.ManyToOne(network=Averaging, epochs=1, random_state=0).fit(np.ones((2, 5, 3)), [0, 1])
    with pytest.raises(ValueError, match="cannot stream"):
        model.stream()


def test_a_step_with_a_text_column_may_be_a_list_or_a_dict():
    model, (frame, _) = model_and_samples("messy")
    row, want = frame.iloc[0], model.predict_proba([frame[:1]])[0][0]
    for step in row.tolist(), dict(reversed(row.to_dict().items())):
        assert_close(model.stream().step(step, out=np.empty(2)), want, 1e-5)


def test_a_text_of_words_may_start_with_a_new_line():
    model = pyrnn.LanguageModel(hidden_size=8, tokenizer="words", random_state=0).fit("a b\nc d\n" * 100)
    known, unknown = (model.stream().step(word, out=np.empty(len(model.classes_))) for word in ("\n", "zebra"))
    assert not np.allclose(known, unknown)
