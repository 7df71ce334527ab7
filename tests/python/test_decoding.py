"""Greedy decoding, beam search, sampling, and the language model."""

import itertools
import math
import warnings
from collections import Counter

import numpy as np
import pytest
from helpers import assert_same
from toys import fitted, words

import pyrnn
from pyrnn import decoding


@pytest.fixture(scope="module")
def unsure():
    """Half trained, so that the likeliest first token does not always start the likeliest sequence."""
    return fitted("attention-tokens", 200, epochs=12, precision="float64")[0]


def log_probability(model, x, y):
    return -model.loss_and_gradients([x], [y])[0] * (len(y) + 1)


def beams(model, X, width, limit):
    begun = model._begin(model._encoded(X), np.arange(len(X)))
    written = decoding.beam_search(*begun, np.full(len(X), limit), width, 1.0)
    return model._fitted.head.restore(written.values, written.lengths), written.scores


def test_a_beam_of_one_is_greedy(unsure):
    X = words(50, 1)
    assert beams(unsure, X, 1, 9)[0] == unsure.predict(X, max_length=9)
    assert unsure.predict(X) == unsure.sample(X, top_k=1) == unsure.sample(X, temperature=0)


def test_a_beams_score_is_its_teacher_forced_log_probability(unsure):
    X = words(30, 1)
    for x, y, score in zip(X, *beams(unsure, X, 3, 30), strict=True):
        assert score == pytest.approx(log_probability(unsure, x, y))


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_full_beam_equals_enumeration(unsure, penalty):
    X, every = words(12, 2), ["".join(p) for n in range(4) for p in itertools.product("abcd", repeat=n)]
    best = [max(every, key=lambda y, x=x: log_probability(unsure, x, y) / (len(y) + 1) ** penalty) for x in X]
    assert unsure.predict(X, beam_size=400, max_length=3, length_penalty=penalty) == best
    assert unsure.predict(words(200, 3), beam_size=5) != unsure.predict(words(200, 3))


@pytest.mark.parametrize("width", [1, 4])
def test_a_batch_equals_its_rows_alone(unsure, width):
    X = [*words(20, 1), ""]
    assert unsure.predict(X, width) == [unsure.predict([x], width)[0] for x in X]


def test_reaching_max_length_warns_and_ending_there_does_not():
    model = pyrnn.OneToMany(hidden_size=16, random_state=0).fit([[0.0], [1.0]], ["abc", "abc"])
    for width in (1, 2):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert model.predict([[0.0]], width, max_length=3) == ["abc"]
        with pytest.warns(UserWarning, match="1 of 1 outputs reached max_length"):
            assert len(model.predict([[0.0]], width, max_length=2)[0]) <= 2


def test_sampling_follows_the_models_probabilities():
    y = ["a"] * 60 + ["b"] * 30 + ["c"] * 10
    model = pyrnn.OneToMany(hidden_size=8, dropout=0.0, batch_size=100, random_state=0).fit(np.zeros((100, 1)), y)

    def shares(**options):
        counts = Counter(model.sample(np.zeros((5000, 1)), random_state=0, **options))
        return [counts[token] / 5000 for token in "abc"]

    assert shares() == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert shares(temperature=0.5) == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.03)
    assert shares(top_k=2) == pytest.approx([2 / 3, 1 / 3, 0], abs=0.03) and shares(top_k=2)[2] == 0
    assert shares(top_p=0.8) == pytest.approx([2 / 3, 1 / 3, 0], abs=0.03) and shares(top_p=0.8)[2] == 0
    assert shares(top_p=0.5) == [1, 0, 0]


def test_tokens_spelled_like_special_ones_are_ordinary():
    y = [["<unk>", "</s>", "<s>"], ["</s>", "", "<pad>", "</s>"], []]
    assert pyrnn.OneToMany(hidden_size=16, random_state=0).fit(np.eye(3), y).predict(np.eye(3)) == y


def test_written_text_keeps_its_spacing():
    y = ['He said, "don\'t go!"', "3.14 (or so),\nshe  thought."]
    assert pyrnn.OneToMany(hidden_size=32, random_state=0).fit(np.eye(2), y).predict(np.eye(2)) == y


def test_a_regression_writes_as_many_steps_as_asked():
    model, X, _ = fitted("vector-numbers")
    assert model.predict(X).shape == (24, 4)
    assert_same(model.predict(X, length=6)[:, :4], model.predict(X))
    with pytest.raises(ValueError, match="length="):
        pyrnn.OneToMany(task="regression", epochs=1).fit(np.eye(2), [[1.0], [1.0, 2.0]]).predict(np.eye(2))


SMALL = {"hidden_size": 32, "embedding_size": 8, "random_state": 0}
VERSE = "床前明月光，疑是地上霜。举头望明月，低头思故乡。"


def test_a_language_model_continues_its_prompt():
    model = pyrnn.LanguageModel(**SMALL).fit(VERSE * 40)
    assert model.generate("霜。举头望明", 8, temperature=0) == "月，低头思故乡。"
    assert model.perplexity(VERSE * 3) < 1.2 < 5 < model.perplexity(VERSE[::-1]) < math.inf
    assert model.generate("?", 30, random_state=1) == model.generate("?", 30, random_state=1)


def test_each_text_of_a_list_starts_afresh_and_ends():
    texts = ["the cat sat.", "a dog ran off."] * 8
    model = pyrnn.LanguageModel(tokenizer="words", **SMALL).fit(texts)
    assert model.generate("a dog", temperature=0) == " ran off."
    assert model.generate("a dog ", temperature=0) == "ran off."
    assert model.generate(random_state=0) in texts
    assert 11 * model.score(texts[:2]) == pytest.approx(5 * model.score(texts[:1]) + 6 * model.score(texts[1:2]))
    assert pyrnn.LanguageModel(**SMALL).fit([text.split() for text in texts]).generate(["the"], top_k=1) == [
        "cat",
        "sat.",
    ]


def test_perplexity_carries_state_through_a_long_text():
    text, model = "".join(words(6000, 0)), pyrnn.LanguageModel(epochs=1, precision="float64", **SMALL).fit("abcd" * 20)
    weights, ids = model.state_dict(), [2 + "abcd".index(c) for c in text]
    layer = pyrnn.LSTM(8, 32, precision="float64")
    layer.load_state_dict({name: weights[f"layers.{name}"] for name in layer.params})
    logits = layer(weights["embedding.weight"][[1, *ids[:-1]]])[0] @ weights["head.weight"].T + weights["head.bias"]
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(ids)), ids]
    assert model.perplexity(text) == pytest.approx(np.exp(losses.mean()), rel=1e-10)


def test_truncation_leaves_the_loss_as_it_is():
    frozen = {"learning_rate": 0.0, "dropout": 0.0, "epochs": 1, "batch_size": 3, "precision": "float64"}
    frozen["recurrent_dropout"] = 0.0
    text = "".join(words(400, 0))
    losses = [pyrnn.LanguageModel(bptt=n, **frozen, **SMALL).fit(text).history_["loss"][0] for n in (7, None)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-12)
    losses = [fitted("steps-numbers", bptt=n, **frozen)[0].history_["loss"][0] for n in (2, None)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-12)


def test_a_wider_beam_does_not_prefer_short_outputs():
    rng = np.random.default_rng(0)
    X = [list(rng.choice(list("abcd"), 6)) for _ in range(500)]
    y = [[f"{token}{rng.integers(3)}" for token in x] if i % 25 else [] for i, x in enumerate(X)]
    model = pyrnn.Seq2Seq(hidden_size=32, epochs=20, random_state=0).fit(X, y)
    for width in 2, 5, 40:
        assert np.mean(list(map(len, model.predict(X[:50], width)))) == pytest.approx(6, abs=0.3)
    assert [] in model.predict(X[:50], 40, length_penalty=0)
