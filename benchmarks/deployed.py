"""What a fitted model adds to its layer's step, and one short sample through a model from Keras."""

import os
from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import Call, fastest

CALLS = 500
SIZES = (1, 16), (8, 32), (32, 64)  # inputs, hidden


def run_steps(threads: int, options: Namespace) -> list[Record]:
    records = isolated(1, _measure_steps)
    rows = ([r["model"], *map(report.duration, r["seconds"]), report.times(r["ratio"])] for r in records)
    report.table("One step from Python", ["model", "the model", "its bare layer", "ratio"], rows)
    return records


def run_keras(threads: int, options: Namespace) -> list[Record]:
    records = isolated(1, _measure_keras)
    rows = ([r["model"], *map(report.duration, r["seconds"]), report.times(r["ratio"])] for r in records)
    report.table("One sample of 20 steps", ["model", "Keras on JAX", "pyrnn", "speed-up"], rows)
    return records


def _repeat(call: Any, *arguments: Any) -> None:
    for _ in range(CALLS):
        call(*arguments)


def _record(name: str, many_steps: Call, layer: Any, steps: int = CALLS) -> Record:
    bare = partial(_repeat, layer.stream().step, np.ones(layer.input_size, "f4"))
    whole, alone = fastest({"model": many_steps, "layer": bare}).values()
    return {"model": name, "seconds": [whole / steps, alone / CALLS], "ratio": whole / steps / (alone / CALLS)}


def _measure_steps() -> list[Record]:
    rng, records = np.random.default_rng(0), []
    for inputs, hidden in SIZES:
        X, options = rng.normal(size=(8, 10, inputs)).astype("f4"), {"hidden_size": hidden, "epochs": 1}
        models = {
            "regression": pyrnn.ManyToMany(task="regression", **options).fit(X, X[:, :, 0]),  # type: ignore[arg-type]
            "classifier": pyrnn.ManyToOne(bidirectional=False, **options).fit(X, np.arange(8) % 4),  # type: ignore[arg-type]
        }
        for name, model in models.items():
            steps = partial(_repeat, model.stream().step, X[0, 0])
            records.append(_record(f"{name}, LSTM {inputs}, {hidden}", steps, model._fitted.network.layers))
    text = "".join(map(chr, rng.integers(32, 97, 2000)))
    for hidden in 64, 256:
        writer = pyrnn.LanguageModel(hidden_size=hidden, epochs=1).fit(text)
        layer = writer._fitted.network.layers
        records.append(
            _record(f"language model, LSTM 64, {hidden}", partial(_repeat, writer.stream().step, "A"), layer)
        )
        records.append(_record("the same, `generate`", partial(writer.generate, "A", CALLS), layer))
    translator = pyrnn.Seq2Seq(epochs=40, random_state=0).fit([text[:10]], [text[:200]])
    written = len(translator.predict([text[:10]])[0])
    decode = partial(translator.predict, [text[:10]])
    return [
        *records,
        _record("greedy `Seq2Seq()`, with attention", decode, translator._fitted.network.decoder, written),
    ]


def _measure_keras() -> list[Record]:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    layers, rng, records = keras.layers, np.random.default_rng(0), []
    cases = {
        "LSTM 32, dense": (
            [keras.Input((20, 8)), layers.LSTM(32), layers.Dense(1)],
            rng.normal(size=(1, 20, 8)).astype("f4"),
        ),
        "embedding, bidirectional GRU 32, dense": (
            [
                keras.Input((20,), dtype="int32"),
                layers.Embedding(5000, 32, mask_zero=True),
                layers.Bidirectional(layers.GRU(32)),
                layers.Dense(2, "softmax"),
            ],
            rng.integers(5000, size=(1, 20), dtype="i4"),
        ),
    }
    for name, (parts, x) in cases.items():
        model = keras.Sequential(parts)
        module = pyrnn.from_keras(model)
        np.testing.assert_allclose(module(x).numpy(), model.predict_on_batch(x), atol=1e-5)
        calls = {
            "batch": partial(model.predict_on_batch, x),
            "call": partial(model, x),
            "predict": partial(model.predict, x, verbose=0),
        }
        *theirs, ours = fastest(calls | {"pyrnn": partial(_predicted, module, x)}).values()
        records.append({"model": name, "seconds": [min(theirs), ours], "ratio": min(theirs) / ours})
    return records


def _predicted(module: pyrnn.nn.Module, x: np.ndarray) -> Any:
    return module(x).numpy()
