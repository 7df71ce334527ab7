"""examples/g2p.py against a reading of its checkpoint in plain NumPy."""

import json
import runpy
from pathlib import Path

import numpy as np

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/g2p.py"))


def pronounce(weights, graphemes, phonemes, word):
    def step(part, token, h):
        x_r, x_z, x_n = np.split(weights[f"{part}_w_ih"] @ weights[f"{part}_emb"][token] + weights[f"{part}_b_ih"], 3)
        h_r, h_z, h_n = np.split(weights[f"{part}_w_hh"] @ h + weights[f"{part}_b_hh"], 3)
        reset, update = 1 / (1 + np.exp(-x_r - h_r)), 1 / (1 + np.exp(-x_z - h_z))
        return (1 - update) * np.tanh(x_n + reset * h_n) + update * h

    h, spoken = np.zeros(256), ["<s>"]
    for letter in [*word, "</s>"]:
        h = step("enc", graphemes.index(letter if letter in graphemes else "<unk>"), h)
    while len(spoken) <= 20 and spoken[-1] != "</s>":
        h = step("dec", phonemes.index(spoken[-1]), h)
        spoken.append(phonemes[np.argmax(weights["fc_w"] @ h + weights["fc_b"])])
    return [phone for phone in spoken[1:] if phone != "</s>"]


def test_it_says_what_numpy_says(tmp_path):
    vocabulary = {"graphemes": ["<unk>", "</s>", *"abc"], "phonemes": ["<s>", "</s>", *"PQRSTU"]}
    rng, ours = np.random.default_rng(0), EXAMPLE["G2P"](**vocabulary).params
    weights = {name: rng.normal(0, 0.2, ours[own].shape).astype("f4") for name, own in EXAMPLE["OUR_NAMES"].items()}
    np.savez(tmp_path / "checkpoint20.npz", **weights)
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    words = ["abc", "", "cab?", "b", "aaaccb", "ca"]
    expected = [pronounce(weights, **vocabulary, word=word) for word in words]
    assert len(set(map(len, expected))) > 1
    assert EXAMPLE["load"](tmp_path)(words) == expected
