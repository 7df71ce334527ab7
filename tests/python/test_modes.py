"""Every mode learns, with right gradients."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import CELLS, assert_close, assert_same, finite_differences, run_python
from toys import JOBS, fitted, words

import pyrnn

EXAMPLES = Path(__file__).parents[2] / "examples"


def check_gradients(model, *data):
    rng = np.random.default_rng(0)
    weights = {name: rng.uniform(-0.8, 0.8, array.shape) for name, array in model.state_dict().items()}

    def loss_and_gradients():
        model.load_state_dict(weights)
        return model.loss_and_gradients(*data)

    gradients = loss_and_gradients()[1]
    assert list(gradients) == list(weights)
    for name, array in weights.items():
        numeric = finite_differences(lambda: loss_and_gradients()[0], array)
        np.testing.assert_allclose(gradients[name], numeric, rtol=1e-5, atol=1e-8, err_msg=name)
        assert numeric.any(), name


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("name", JOBS)
def test_gradients_match_finite_differences(name, cell):
    model, X, y = fitted(name, 5, cell=cell, hidden_size=2, embedding_size=3, num_layers=2, precision="float64")
    check_gradients(model, X, y)


@pytest.mark.parametrize("cell", CELLS)
def test_language_model_and_forecaster_gradients(cell):
    small = {"cell": cell, "hidden_size": 2, "precision": "float64", "epochs": 1}
    texts, series = words(4, 0), np.random.default_rng(0).normal(size=(20, 2))
    check_gradients(pyrnn.LanguageModel(embedding_size=3, **small).fit(texts), texts)
    check_gradients(
        pyrnn.Forecaster(horizon=2, window=6, quantiles=[0.2], loss="mse", ensemble_size=2, **small).fit(series), series
    )


def test_gradients_with_subwords_and_class_weights():
    X, y = [["Red", "reds", "red"], ["bed", "Red"]], [["a", None, "b"], ["b", "a"]]
    model = pyrnn.ManyToMany(hidden_size=2, embedding_size=2, class_weight={"a": 3}, precision="float64", epochs=1)
    check_gradients(model.fit(X, y), X, y)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("name", JOBS)
def test_every_cell_learns_every_job(name, cell):
    kind, options, make = JOBS[name]
    model = kind(cell=cell, hidden_size=48, embedding_size=16, dropout=0.0, random_state=0, **options).fit(*make(1500))
    assert model.score(*make(200, seed=1)) > 0.85


@pytest.mark.parametrize("name", JOBS)
def test_a_batch_has_the_loss_and_gradients_of_its_samples(name):
    model, X, y = fitted(name, 6, precision="float64", num_layers=2)
    extra = name.endswith("tokens")  # the end is a target too
    counts = [1 if name.startswith("one") else np.size(list(target)) + extra for target in y]
    alone = [model.loss_and_gradients(X[i : i + 1], y[i : i + 1]) for i in range(6)]
    loss, gradients = model.loss_and_gradients(X, y)
    assert loss == pytest.approx(np.average([one[0] for one in alone], weights=counts))
    for key, gradient in gradients.items():
        assert_close(gradient, np.average([one[1][key] for one in alone], axis=0, weights=counts), 1e-12)


def test_a_bidirectional_summary_joins_the_two_last_states():
    X = [np.random.default_rng(n).normal(size=(n, 3)) for n in (2, 5, 3)]
    model = pyrnn.ManyToOne(cell="gru", hidden_size=4, pooling="last", epochs=1).fit(X, [0, 1, 0])
    layer, steps = pyrnn.GRU(3, 4, bidirectional=True), np.concatenate(X)
    layer.load_state_dict({name: model.state_dict()[f"layers.{name}"] for name in layer.params})
    ys, _ = layer([(x - steps.mean(axis=0)) / steps.std(axis=0) for x in X])
    assert_close(model.transform(X), [np.r_[y[-1, :4], y[0, 4:]] for y in ys], 1e-6)


def test_a_numeric_series_never_sees_its_future_and_tokens_do():
    model, X, _ = fitted("steps-numbers")
    assert_same(model.predict([X[0][:1]])[0], model.predict([X[0]])[0][:1])
    first, second = fitted("steps-labels")[0].predict_proba(["ab", "ac"])
    assert (first[0] != second[0]).all()


def test_a_sequence_longer_than_a_batch_is_read_in_one_pass():
    model, X, _ = fitted("steps-numbers")
    long = np.random.default_rng(0).normal(size=(20_000, 2))
    together = model.predict([X[0], long, X[1]])
    assert_same(
        [together[0], together[1][:9000], together[2]], [model.predict([x])[0] for x in (X[0], long[:9000], X[1])]
    )


@pytest.mark.parametrize("seed", range(3))
def test_context_tells_the_fruit_from_the_company(seed):
    example = runpy.run_path(str(EXAMPLES / "apple.py"))
    sentences, tags = example["training_data"]()
    assert not {s.lower().replace("!", " !") for s in example["UNSEEN"]} & set(sentences)
    assert example["with_context"](sentences, tags, seed) == ["fruit", "company"]
    assert len(set(example["without_context"](sentences, tags))) == 1


def test_the_demo_learns_from_real_data():
    scores = [
        float(line.split()[2].strip(",")) for line in run_python(EXAMPLES / "demo.py").splitlines() if "score" in line
    ]
    assert len(scores) == 5 and min(scores) > 0.7


def test_chinese_is_read_and_written_by_character():
    rng, digits = np.random.default_rng(0), "零一二三四五六七八九"
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    numbers = [rng.integers(10, size=rng.integers(1, 4)) for _ in range(2000)]
    english, chinese = (
        [" ".join(names[d] for d in n) + "." for n in numbers],
        ["".join(digits[d] for d in n) + "。" for n in numbers],
    )
    small = {"hidden_size": 48, "epochs": 12, "random_state": 0}
    assert pyrnn.Seq2Seq(**small).fit(english, chinese).predict(["four two."]) == ["四二。"]
    assert pyrnn.Seq2Seq(**small).fit(chinese, english).predict(["七零一。"]) == ["seven zero one."]
