"""A tiny model for every task, input kind and tokenizer, and what is asked of each.

To add a format version's files, run this file with the release that writes that version. It never rewrites a file.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pyrnn
from pyrnn import ManyToMany, ManyToOne, OneToMany, Seq2Seq
from pyrnn.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved" / "kinds"
# The new samples hold what a later tokenizer or scaling rule might read in another way.
TEXTS = ["the Cat sat, caf\u00e9!", "a dog\U0001f60d ran \u2014 off", "\u732b\u5750\u4e86 the dog sat\r"]
NEW_TEXTS = ["\ufeffThe DOG\U0001f60d sat\u200b, cafe\u0301!\r", "\u732b\u5750\u4e86 a cat \u2014 off\r\n"]
LISTS, NEW_LISTS = [text.split(" ") for text in TEXTS], [text.split(" ") for text in NEW_TEXTS]
SIGNALS = [np.sin(np.arange(2.0 * n)).reshape(n, 2) for n in (30, 4, 5)]
SIGNALS[0][3, 0] = -9999
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 40, 6, 6)) * np.r_[[1] * 5, 0.004]
FRAMES = [pd.DataFrame(signal, columns=["a", "b"]) for signal in SIGNALS]
TABLE = pd.DataFrame({"first": list("aba"), "second": list("ccd")})
INPUTS = {  # options, training samples and new ones
    "words": ({"tokenizer": "words"}, TEXTS, NEW_TEXTS),
    "whole-words": ({"tokenizer": "words", "subwords": False, "max_vocabulary": 5}, TEXTS, NEW_TEXTS),
    "chars": ({"tokenizer": "chars"}, TEXTS, NEW_TEXTS),
    "lists": ({}, LISTS, NEW_LISTS),
    "ids": ({"inputs": "tokens"}, [[1, 2, 3], [4, 2], [3, 3, 1]], [[2, 9, 1]]),
    "table": ({}, TABLE, TABLE[["second", "first"]]),
    "signals": ({"pooling": "mean", "cell": "gru"}, SIGNALS, SIGNALS),
    "flat": ({"pooling": "last", "cell": "rnn", "num_layers": 2}, np.eye(3), np.eye(3)[:, :1]),
    "frames": ({"precision": "float64"}, FRAMES, [frame[["b", "a"]] for frame in FRAMES]),
    "pixels": ({}, PIXELS, PIXELS[:1]),
}
STEPS = [signal[:, 1] for signal in SIGNALS]
TAGS = [[word[0] for word in words] for words in LISTS]
CASES = {f"one-{name}": (ManyToOne, options, (X, list("pnp")), new) for name, (options, X, new) in INPUTS.items()} | {
    "one-weighted": (ManyToOne, {"class_weight": "balanced"}, (TEXTS, [True, False, True]), NEW_TEXTS),
    "one-class-weights": (ManyToOne, {"class_weight": {7: 2.0}}, (TEXTS, [7, 8, 7]), NEW_TEXTS),
    "one-listed-flags": (ManyToOne, {"task": "multilabel"}, (TEXTS, [["a"], ["a", "b"], []]), NEW_TEXTS),
    "one-flags": (ManyToOne, {"task": "multilabel"}, (SIGNALS, pd.DataFrame(np.eye(3), columns=list("xyz"))), SIGNALS),
    "one-numbers": (ManyToOne, {"task": "regression", "loss": "mae"}, (TEXTS, [1.5, 2, -9999]), NEW_TEXTS),
    "steps-lists": (ManyToMany, {}, (LISTS, TAGS), NEW_LISTS),
    "steps-spaces": (ManyToMany, {}, (TEXTS, list(map(" ".join, TAGS))), NEW_TEXTS),
    "steps-chars": (ManyToMany, {}, (["ab\r", "ba"], ["xyz", "yx"]), ["e\u0301ab\r"]),
    "steps-entities": (ManyToMany, {}, (LISTS, [["O", "B-x", "I-x", "O"], ["I-x"] * 5, ["O"] * 4]), NEW_LISTS),
    "steps-padded": (ManyToMany, {"inputs": "tokens"}, ([[1, 2, 0]], [[0, 1, -100]]), [[2, 0, 0]]),
    "steps-flags": (ManyToMany, {"task": "multilabel"}, (SIGNALS, [x > 0 for x in SIGNALS]), SIGNALS[1:]),
    "steps-numbers": (ManyToMany, {"task": "regression", "bptt": 4}, (SIGNALS, STEPS), SIGNALS[1:]),
    "translate-words": (Seq2Seq, {}, (TEXTS, TEXTS[::-1]), NEW_TEXTS),
    "translate-chars": (Seq2Seq, {"attention": False, "subwords": True}, (LISTS, ["ab", "c", "cab"]), NEW_LISTS),
    "translate-lists": (Seq2Seq, {"cell": "lstm", "num_layers": 2}, (SIGNALS, TAGS), SIGNALS[1:]),
    "translate-numbers": (Seq2Seq, {"task": "regression"}, (TEXTS, np.eye(3)), NEW_TEXTS),
    "write-words": (OneToMany, {}, (PIXELS[:, 0], TEXTS), PIXELS[:, 1]),
    "write-numbers": (OneToMany, {"task": "regression"}, (FRAMES[1][:3], np.eye(3)), FRAMES[2]),
    "language-chars": (pyrnn.LanguageModel, {"max_vocabulary": 9}, ("".join(TEXTS),), NEW_TEXTS[0]),
    "language-words": (pyrnn.LanguageModel, {"tokenizer": "words"}, (TEXTS,), NEW_TEXTS),
    "language-lists": (pyrnn.LanguageModel, {}, (LISTS,), NEW_LISTS),
}


def answers(model, new):
    """The model's numbers for new samples, and its decisions."""
    if isinstance(model, pyrnn.LanguageModel):
        prompt = new if isinstance(new, str) else new[0]
        return [model.score(new)], model.generate(prompt, max_length=6, temperature=0)
    numbers, decisions = list(model.transform(new)), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # so small a model reaches max_length
        if model.task == "regression":
            numbers += list(model.predict(new))
        elif hasattr(model, "sample"):
            decisions = model.predict(new) + model.predict(new, beam_size=3)
        else:
            numbers += list(model.predict_proba(new))
            decisions = [np.asarray(row).tolist() for row in model.predict(new)]
    return np.concatenate(list(map(np.ravel, numbers))).tolist(), decisions


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (kind, options, data, new) in CASES.items():
        path = FOLDER / f"{name}-v{FORMAT_VERSION}.safetensors"
        if not path.exists():
            model = kind(hidden_size=2, embedding_size=2, epochs=4, learning_rate=0.1, random_state=0, **options)
            model.fit(*data).save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model, new)) + "\n")
