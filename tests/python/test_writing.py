"""What the models that write can tell about their outputs, and how they copy."""

import itertools

import numpy as np
import pytest

import pyrnn


@pytest.fixture(scope="module")
def reverser():
    words = ["".join(letters) for n in (2, 3, 4) for letters in itertools.product("abcd", repeat=n)]
    return pyrnn.Seq2Seq(hidden_size=32, epochs=25, random_state=0).fit(words, [word[::-1] for word in words])


def payments(count, seed):
    rng = np.random.default_rng(seed)
    names = ["".join(rng.choice(list("bcdfgaeiou"), 6)).title() for _ in range(count)]
    amounts, asks = rng.integers(1, 5000, count), rng.random(count) < 0.5
    X = [
        f"ask {n} for {a} euros" if ask else f"send {a} euros to {n}"
        for n, a, ask in zip(names, amounts, asks, strict=True)
    ]
    return X, [f"{'charge' if ask else 'pay'} {n} EUR {a}" for n, a, ask in zip(names, amounts, asks, strict=True)]


@pytest.fixture(scope="module")
def payer():
    return pyrnn.Seq2Seq(hidden_size=32, epochs=20, random_state=0).fit(*payments(600, 0))


def test_nbest_gives_distinct_outputs_with_their_log_probabilities(reverser):
    X = ["abc", "dd", "cadb"]
    for x, pairs in zip(X, reverser.nbest(X, 4), strict=True):
        outputs, scores = zip(*pairs, strict=True)
        assert outputs[0] == x[::-1]
        assert len(set(outputs)) == 4
        assert list(scores) == sorted(scores, reverse=True)
        np.testing.assert_allclose(reverser.log_probability([x] * 4, list(outputs)), scores, atol=1e-4)


def test_probabilities_of_all_outputs_sum_to_one(reverser):
    outputs = ["".join(letters) for n in range(6) for letters in itertools.product("abcd", repeat=n)]
    assert 0.99 < np.exp(reverser.log_probability(["abc"] * len(outputs), outputs)).sum() < 1.0001


def test_a_language_models_log_probability_is_its_score():
    model = pyrnn.LanguageModel(hidden_size=8, epochs=2, max_vocabulary=3, random_state=0).fit(["anna", "bob", "carl"])
    texts = ["banana", "", "xl"]
    totals = model.log_probability(texts)
    assert totals.sum() / sum(len(text) + 1 for text in texts) == pytest.approx(model.score(texts), rel=1e-5)
    assert totals[2] == pytest.approx(model.log_probability(["xl"])[0], rel=1e-5)


def test_attention_weights_show_the_reversal(reverser):
    short, long, empty = reverser.attention_weights(["ab", "abcd", "ab"], ["ba", "dcba", ""])
    assert (short.shape, long.shape, empty.shape) == ((2, 2), (4, 4), (0, 2))
    np.testing.assert_allclose(long.sum(axis=1), 1)
    assert long[0] @ np.arange(4) > long[-1] @ np.arange(4) + 1
    np.testing.assert_allclose(reverser.attention_weights(["abcd"])[0], long, atol=1e-5)


def test_no_attention_is_an_error():
    with pytest.raises(ValueError, match="attention=False"):
        pyrnn.Seq2Seq(attention=False, epochs=1).fit(["ab"], ["ba"]).attention_weights(["ab"], ["ba"])


def test_unknown_names_and_numbers_are_copied(payer, tmp_path):
    payer.save(tmp_path / "model")
    model, asked = pyrnn.load(tmp_path / "model"), ["send 750 euros to Quill", "ask Zoë for 123456 euros"]
    assert model.predict(asked) == model.predict(asked, beam_size=3) == ["pay Quill EUR 750", "charge Zoë EUR 123456"]
    assert model.score(*payments(50, 1)) == 1
    assert model.log_probability(asked[:1], ["pay Quill EUR 750"])[0] > np.log(0.9)


def test_an_empty_slot_is_never_written(payer):
    for pairs in payer.nbest(["send euros to", "send 750 euros"], 5):
        assert all(output.isascii() for output, _ in pairs)
    assert all(token.isascii() for token in payer.vocabulary_)


@pytest.mark.parametrize(
    ("split", "options"), [(str.split, {}), (str, {"subwords": True}), (str, {"target_tokenizer": "chars"})]
)
def test_copying_in_other_forms(split, options):
    X, y = ([split(text) for text in texts] for texts in payments(600, 0))
    model = pyrnn.Seq2Seq(hidden_size=32, epochs=25, random_state=0, **options).fit(X, y)
    assert model.predict([split("send 750 euros to Quill")]) == [split("pay Quill EUR 750")]


def test_the_attention_plot_names_the_tokens(payer):
    panel = payer.plot_attention("send 750 euros to Quill").axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["send", "750", "euros", "to", "Quill"]
    assert [label.get_text().strip() for label in panel.get_yticklabels()] == ["pay", "Quill", "EUR", "750"]
