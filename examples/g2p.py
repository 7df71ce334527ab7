"""Pronounces English words with a published model, which runs whole as a pyrnn module.

    python examples/g2p.py FOLDER activationist pyrnn

FOLDER holds checkpoint20.npz, from g2p_en (github.com/Kyubyong/g2p), beside a vocab.json with that package's lists of
"graphemes" and "phonemes".
"""

import argparse
import json
from pathlib import Path

import numpy as np

import pyrnn
from pyrnn import nn

WIDTH = 256  # of the checkpoint's vectors and states
MOST_PHONES = 20  # where g2p_en stops too
OUR_NAMES = {
    "enc_emb": "letter_vectors.weight",
    "dec_emb": "phone_vectors.weight",
    "fc_w": "head.weight",
    "fc_b": "head.bias",
} | {
    f"{part[:3]}_{kind[0]}_{side}": f"{part}.{kind}_{side}_l0"
    for part in ("encoder", "decoder")
    for kind in ("weight", "bias")
    for side in ("ih", "hh")
}


class G2P(nn.Module):
    """A GRU reads each word's letters, and another writes its phones, the likeliest at each step."""

    def __init__(self, graphemes: list[str], phonemes: list[str]) -> None:
        self.letter_ids, self.phonemes = {letter: i for i, letter in enumerate(graphemes)}, phonemes
        self.letter_vectors = nn.Embedding(len(graphemes), WIDTH)
        self.encoder = nn.GRU(WIDTH, WIDTH)
        self.phone_vectors = nn.Embedding(len(phonemes), WIDTH)
        self.decoder = nn.GRU(WIDTH, WIDTH)
        self.head = nn.Dense(WIDTH, len(phonemes))

    def forward(self, words: list[str]) -> list[list[str]]:
        unknown = self.letter_ids["<unk>"]
        letters = [[self.letter_ids.get(letter, unknown) for letter in [*word.lower(), "</s>"]] for word in words]
        _, state = self.encoder(self.letter_vectors(nn.sequences(letters)))

        spoken: list[list[str]] = [[] for _ in words]
        latest, ended = np.full(len(words), self.phonemes.index("<s>")), np.zeros(len(words), bool)
        for _ in range(MOST_PHONES):
            _, state = self.decoder(self.phone_vectors(nn.sequences(latest[:, None])), state)
            latest = self.head(state).numpy().argmax(axis=1)
            ended |= latest == self.phonemes.index("</s>")
            if ended.all():
                break
            for i in np.flatnonzero(~ended):
                spoken[i].append(self.phonemes[latest[i]])
        return spoken


def load(folder: Path) -> G2P:
    model = G2P(**json.loads((folder / "vocab.json").read_text("utf-8")))
    weights = pyrnn.read_weights(folder / "checkpoint20.npz")
    model.load_state_dict({OUR_NAMES[name]: array for name, array in weights.items()})
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", default=["activationist"])
    options = parser.parse_args()
    for word, phones in zip(options.words, load(options.folder)(options.words), strict=True):
        print(f"{word}: {' '.join(phones)}")
