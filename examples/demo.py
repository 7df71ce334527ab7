"""The four sequence modes and transcription, each learning from real data that scikit-learn and sktime ship.

Japanese vowels: Kudo, Toyama and Shimbo. Digits: Alpaydin and Kaynak. Both are from the UCI repository.
"""

import time
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sktime.datasets import load_japanese_vowels

import pyrnn

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
Data = tuple[Any, Any]


def vowels(split: str) -> Data:
    frame, speakers = load_japanese_vowels(split=split, return_X_y=True)
    return [np.column_stack(row) for row in frame.to_numpy()], [f"speaker {speaker}" for speaker in speakers]


def digits(split: str) -> Data:
    """The held-out images are the last 400."""
    images, labels = load_digits(return_X_y=True)
    part = slice(-400) if split == "train" else slice(-400, None)
    return images[part].reshape(-1, 8, 8), labels[part]


def numbers(split: str, count: int) -> tuple[list[Any], list[Any]]:
    """Strips of two to four digits side by side, as sequences of pixel columns; and their digits."""
    (images, labels), rng = digits(split), np.random.default_rng(0)
    picks = [rng.integers(len(images), size=rng.integers(2, 5)) for _ in range(count)]
    return [np.hstack(images[pick]).T for pick in picks], [labels[pick] for pick in picks]


def tagged_columns(split: str, count: int) -> Data:
    strips, labels = numbers(split, count)
    return strips, ["".join(str(digit) * 8 for digit in number) for number in labels]


def spoken_numbers(split: str, count: int) -> Data:
    strips, labels = numbers(split, count)
    return strips, [" ".join(NAMES[digit] for digit in number) for number in labels]


def written_numbers(split: str, count: int) -> Data:
    strips, labels = numbers(split, count)
    return strips, ["".join(map(str, number)) for number in labels]


def spelled_digits(split: str) -> Data:
    images, labels = digits(split)
    return images, [NAMES[label] for label in labels]


def show(title: str, model: Any, train: Data, test: Data) -> None:
    print(f"\n{title}\n  {model!r}")
    started = time.perf_counter()
    model.fit(*train)
    print(f"  held-out score {model.score(*test):.3f}, after {time.perf_counter() - started:.1f} s")
    for row in range(0, 300, 100):
        print(f"  predicted {model.predict([test[0][row]])[0]!r:36} truth {test[1][row]!r}")


def main() -> None:
    pyrnn.show_config()
    show(
        "Many-to-one: who spoke this vowel? (accuracy)",
        pyrnn.ManyToOne(cell="rnn", random_state=0),
        vowels("train"),
        vowels("test"),
    )
    show(
        "Many-to-many: which digit is each pixel column part of? (accuracy a column)",
        pyrnn.ManyToMany(cell="gru", hidden_size=64, bidirectional=True, random_state=0),
        tagged_columns("train", 2000),
        tagged_columns("test", 400),
    )
    show(
        "Encoder-decoder: read a handwritten number aloud (exact match)",
        pyrnn.Seq2Seq(hidden_size=64, batch_size=32, random_state=0),
        spoken_numbers("train", 5000),
        spoken_numbers("test", 400),
    )
    show(
        "One-to-many: spell the digit in an image (exact match)",
        pyrnn.OneToMany(random_state=0),
        spelled_digits("train"),
        spelled_digits("test"),
    )
    show(
        "Transcription: write down a handwritten number, never told where its digits lie (1 - digit error)",
        pyrnn.Transcriber(hidden_size=48, num_layers=1, epochs=6, random_state=0),
        written_numbers("train", 2000),
        written_numbers("test", 400),
    )


if __name__ == "__main__":
    main()
