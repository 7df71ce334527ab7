"""Pretrained vectors: reading their files, and what they do for a model."""

import gzip

import numpy as np
import pytest

import pyrnn
from pyrnn.data.vectors import read_vectors

GOOD, BAD = ["good", "great", "fine", "lovely", "superb", "nice"], ["bad", "awful", "poor", "nasty", "grim", "dire"]
NOISE = np.random.default_rng(0).normal(size=(12, 4)) * 0.1
VECTORS = {word: noise + (1 if word in GOOD else -1) for word, noise in zip(GOOD + BAD, NOISE, strict=True)}
X, Y = [f"{a} {word} film" for word in GOOD[:4] + BAD[:4] for a in ("a", "one", "some")], ["+"] * 12 + ["-"] * 12


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("name", ["vectors.txt", "vectors.txt.gz"])
def test_usual_files(header, end, name, tmp_path):
    text = f"{header}the 1 2\nNew York -3 4e-1\n猫 5 6\n".replace("\n", end).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    words, vectors = read_vectors(tmp_path / name)
    assert words == ["the", "New York", "猫"]
    np.testing.assert_allclose(vectors, [[1, 2], [-3, 0.4], [5, 6]], rtol=1e-6)


@pytest.mark.parametrize("line", ["cat 1", "cat 1 x", "cat 1 nan"])
def test_a_broken_line_is_named(line, tmp_path):
    (tmp_path / "vectors.txt").write_text(f"a 1 2\nb 3 4\n{line}\nc 5 6\n")
    with pytest.raises(ValueError, match="line 3"):
        read_vectors(tmp_path / "vectors.txt")


@pytest.mark.parametrize("tune", [False, True])
def test_words_that_only_the_vectors_know_count(tune, tmp_path):
    pyrnn.ManyToOne(embeddings=VECTORS, tune_embeddings=tune, random_state=0).fit(X, Y).save(tmp_path / "model")
    model = pyrnn.load(tmp_path / "model")
    assert model.predict(["a superb film", "a Nice film", "a grim film", "a DIRE film"]).tolist() == list("++--")
    factors = model.state_dict()["pretrained.weight"] / np.array(list(VECTORS.values()))
    assert np.allclose(factors, factors[-1, 0], rtol=1e-4) != tune


def test_a_loaded_model_with_vectors_goes_on_learning(tmp_path):
    pyrnn.ManyToOne(embeddings=VECTORS, random_state=0).fit(X, Y).save(tmp_path / "model")
    model = pyrnn.load(tmp_path / "model").partial_fit(X, Y).fine_tune(["the weather today"] * 4, ["0"] * 4)
    assert model.predict(["a superb film", "the weather today"]).tolist() == ["+", "0"]


def test_vectors_of_another_language_are_refused():
    with pytest.raises(ValueError, match="none of the tokens"):
        pyrnn.ManyToOne(embeddings={"猫": [1.0, 2.0]}).fit(X, Y)
