"""A language model's defaults must not learn a small text by heart."""

import numpy as np

import pyrnn


def babble(length, seed, letters="abcd"):
    """No model can score better than -log(4) on this, but by memorising it."""
    return "".join(np.random.default_rng(seed).choice(list(letters), length))


def test_it_is_no_surer_of_noise_than_chance():
    model = pyrnn.LanguageModel(random_state=0).fit(babble(3000, 0))
    assert model.perplexity(babble(3000, 1)) < 4.4


def test_fine_tuning_on_a_few_lines_keeps_the_language():
    model = pyrnn.LanguageModel(hidden_size=128, epochs=1, random_state=0).fit(babble(30_000, 0))
    assert model.fine_tune(babble(200, 2)).perplexity(babble(3000, 1)) < 4.4
