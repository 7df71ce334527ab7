import torch

import pyrnn

model = torch.nn.ModuleDict({"rnn": torch.nn.GRU(8, 16, bidirectional=True), "head": torch.nn.Linear(32, 3)})
pyrnn.torch.accelerate(model)  # or build it with pyrnn.torch.GRU

y, h = model["rnn"](torch.randn(20, 4, 8))
model["head"](y).sum().backward()

import numpy as np

layer = pyrnn.from_torch(model["rnn"])
y, h = layer(np.ones((4, 20, 8), np.float32), lengths=[20, 3, 0, 11])

np.savez("checkpoint.npz", **{name: tensor.numpy() for name, tensor in model.state_dict().items()})

layer = pyrnn.GRU(8, 16, bidirectional=True)
layer.load_state_dict(pyrnn.read_weights("checkpoint.npz", prefix="rnn."))

import re


# The changelog's upgrade step for n-grams: these two functions, and the first branch of token_ids.
def ngram_ids(token, table):
    lower = token.lower()
    marked = f"<{lower}>"
    ngrams = [marked] + [f"<<{shape_of(token)}>>"] * (lower != token)
    for size in range(3, min(6, len(marked))):
        starts = range(len(marked) - size + 1)
        ngrams += [marked[i : i + size] for i in starts if i < 7 or i >= len(starts) - 7]
    return [table[ngram] for ngram in ngrams if ngram in table]


def shape_of(token):
    kinds = "".join("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token)
    return re.sub(r"(.)\1+", r"\1", kinds)


def token_ids(tokens, metadata):
    if metadata["subwords"] == "ngrams":
        steps = [ngram_ids(token, metadata["ngram_ids"]) for token in tokens]
        return [step + [-1] * (44 - len(step)) for step in steps]
    known = {token: i for i, token in enumerate(metadata["vocabulary"])}
    if not metadata["subwords"]:
        return [known.get(token, 0) for token in tokens]
    steps = []
    for before, token in zip(["", *tokens], tokens):
        if metadata["subwords"] == "pairs":
            spellings = [before + token]
        else:
            lower = token.lower()
            shape = "".join("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token)
            spellings = [lower, re.sub(r"(.)\1+", r"\1", shape)]
            spellings += [lower[:n] for n in (1, 2, 3)] + [lower[-n:] for n in (1, 2, 3, 4)]
        steps.append([known.get(token, 0)] + [ids.get(s, -1) for ids, s in zip(metadata["subword_ids"], spellings)])
    return steps

import json

import onnxruntime

reviews = [["a", "fine", "film"], ["a", "dull", "film"], ["fine", "acting"], ["dull", "acting"]]
classifier = pyrnn.ManyToOne(random_state=0).fit(reviews, ["good", "bad", "good", "bad"])
classifier.to_onnx("classifier.onnx")

session = onnxruntime.InferenceSession("classifier.onnx")
metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
tokens = ["Fine", "film"]
inputs = {"ids": np.array([token_ids(tokens, metadata)]), "lengths": np.array([len(tokens)])}
inputs |= {s.name: np.zeros((s.shape[0], 1, s.shape[2]), np.float32) for s in session.get_inputs()[2:]}
(probabilities,) = session.run(["probabilities"], inputs)
assert np.allclose(probabilities, classifier.predict_proba([tokens]), atol=1e-5)
print(metadata["classes"][probabilities.argmax()])
