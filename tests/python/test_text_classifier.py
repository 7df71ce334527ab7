"""The default classifier of text reads n-grams, learns from few samples, and stays honest."""

import numpy as np
import pytest

import pyrnn
from pyrnn.data import _spelling, subwords

SMALL = {"hidden_size": 8, "embedding_size": 32, "random_state": 0}
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def made_up_words(count, rng):
    return ["".join(rng.choice(SYLLABLES, 3)) for _ in range(count)]


def test_the_ngrams_of_a_word():
    assert _spelling.ngrams_of("cat") == ["<cat>", "<ca", "cat", "at>", "<cat", "cat>"]
    assert _spelling.ngrams_of("Cat")[:2] == ["<cat>", "<<Xx>>"]
    assert len(_spelling.ngrams_of("A" + "bcdefg" * 1000)) == 44


def test_many_classes_are_learned_from_three_samples_each_and_from_new_forms():
    rng = np.random.default_rng(0)
    stems, fillers = made_up_words(40, rng), made_up_words(20, rng)

    def texts(endings):
        return [" ".join([*rng.choice(fillers, 3), stem + ending]) for ending in endings for stem in stems]

    model = pyrnn.ManyToOne(**SMALL).fit(texts(["", "s", "ed"]), stems * 3)
    assert model.score(texts(["ing"]), stems) > 0.9


def test_labels_that_are_noise_give_probabilities_near_chance():
    rng = np.random.default_rng(0)
    words = made_up_words(500, rng)
    texts = [" ".join(rng.choice(words, 6)) for _ in range(800)]
    model = pyrnn.ManyToOne(**SMALL).fit(texts[:600], rng.integers(4, size=600))
    assert model.predict_proba(texts[600:]).max(axis=1).mean() < 0.4


def test_the_table_of_ngrams_is_bounded(monkeypatch):
    monkeypatch.setattr(subwords, "MOST_NGRAMS", 100)
    texts = [f"{word} here" for word in made_up_words(200, np.random.default_rng(0))]
    model = pyrnn.ManyToOne(epochs=1, **SMALL).fit(texts, [0, 1] * 100)
    assert model.state_dict()["embedding.weight"].shape == (102, 32)


def test_without_subwords_the_head_reads_only_the_layers():
    model = pyrnn.ManyToOne(epochs=1, subwords=False, **SMALL).fit(["good film", "bad film"], [1, 0])
    assert model.state_dict()["head.weight"].shape == (2, 16)


@pytest.mark.parametrize(("X", "rate"), [([["a", "b"]], 0.5), (np.ones((1, 2, 3)), 0.3)])
def test_a_taggers_dropout_suits_its_input(X, rate):
    automatic, given = (pyrnn.ManyToMany(dropout=d, epochs=2, **SMALL).fit(X, [[0, 1]]) for d in ("auto", rate))
    np.testing.assert_array_equal(automatic.predict_proba(X), given.predict_proba(X))
    with pytest.raises(TypeError, match="dropout"):
        pyrnn.ManyToOne(dropout="auto").fit(X, [0])
