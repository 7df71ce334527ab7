"""Every kind of model in ONNX Runtime, at other batch sizes and lengths than its trace had."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import toys
from deployed import FORECASTERS, SMALL, TRANSCRIBING, answers, forecaster, model_and_samples
from helpers import assert_close

import pyrnn
from pyrnn import nn


def opened(path):
    """A function that runs the graph, with zeros for any state that is not given; and the metadata."""
    onnx.checker.check_model(path)
    session = onnxruntime.InferenceSession(path)

    def run(**given):
        batch = len(next(iter(given.values())))
        for each in session.get_inputs():
            if each.name not in given:
                given[each.name] = np.zeros([batch if size == "batch" else size for size in each.shape], "f4")
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, given), strict=True))

    return run, {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


def padded(samples, filler):
    array = np.full((len(samples), max(map(len, samples)) + 2, *np.shape(samples[0])[1:]), filler)
    for row, sample in zip(array, samples, strict=True):
        row[: len(sample)] = sample
    return array, np.array(list(map(len, samples)))


@pytest.mark.parametrize("name", ["normed", "flags", "mamba", "mingru", "both-mamba", "own", "ahead", *TRANSCRIBING])
def test_a_model_of_values(name, tmp_path):
    model, X = model_and_samples(name)
    model.to_onnx(tmp_path / "model.onnx")
    samples = [X[0], X[1][:1], X[2][:5]]
    x, lengths = padded(samples, np.nan)
    outputs = opened(tmp_path / "model.onnx")[0](x=x, lengths=lengths)
    for got, steps, sample in zip(
        outputs["probabilities"], outputs.get("output_lengths", lengths), samples, strict=True
    ):
        assert_close(got[:steps] if got.ndim == 2 else got[None], answers(model, sample), 1e-5)


class Convolving(nn.Module):
    def __init__(self, size):
        self.embed, self.rest = nn.Embedding(size, 3), toys.Causal(3)

    def forward(self, ids):
        return self.rest(self.embed(ids))


@pytest.mark.parametrize("options", [{}, {"cell": "mamba"}, {"cell": "mingru"}, {"network": Convolving}], ids=str)
def test_a_language_model_goes_on_from_its_state(options, tmp_path):
    model = pyrnn.LanguageModel(**SMALL, **options).fit("".join(toys.words(40, 0)))
    model.to_onnx(tmp_path / "model.onnx")
    (run, metadata), stream, text = opened(tmp_path / "model.onnx"), model.stream(), "abdcaab"
    ids = [1, *map(metadata["vocabulary"].index, text)]
    first = run(ids=np.array([[*ids[:3], 0]]), lengths=np.array([3]))
    state = {"state": first["next_state"]} if options else {"h0": first["h"], "c0": first["c"]}
    rest = run(ids=np.array([ids[3:]]), lengths=np.array([5]), **state)
    want = [stream.step(token, out=np.empty(6)) for token in text]
    assert_close(rest["probabilities"][0], want[2:], 1e-5)


@pytest.mark.parametrize("cell", ["lstm", "gru", "mamba"])
@pytest.mark.parametrize("job", ["attention-tokens", "plain-tokens", "attention-numbers", "vector-tokens"])
def test_a_model_that_writes(job, cell, tmp_path):
    model, X, _ = toys.fitted(job, 60, cell=cell, num_layers=2, epochs=6)
    (encode, source), (decode, target) = map(opened, model.to_onnx(tmp_path / "model.onnx"))
    if job == "vector-tokens":
        encoded = encode(x=X[:5])
    elif job == "attention-numbers":
        encoded = encode(**dict(zip(["x", "lengths"], padded(X[:5], np.nan), strict=True)))
    else:
        ids, lengths = padded([list(map(source["vocabulary"].index, word)) for word in X[:5]], 0)
        encoded = encode(ids=ids, lengths=lengths)
    if job == "attention-numbers":
        for want in np.swapaxes(model.predict(X[:5], length=3), 0, 1):
            step = decode(**encoded)
            assert_close(step["predictions"], want, 1e-5)
            encoded["state"] = step["next_state"]
        return
    outputs, total, previous = model.sample(X[:5], random_state=0), np.zeros(5), np.ones(5, np.int64)
    tokens, lengths = padded([[*map(target["classes"].index, output), 1] for output in outputs], 1)
    for t, column in enumerate(tokens.T):
        step = decode(**encoded, previous=previous)
        total += np.log(step["probabilities"][np.arange(5), column]) * (t < lengths)
        encoded["state"], previous = step["next_state"], column.copy()
    assert_close(total, model.log_probability(X[:5], outputs), 1e-5)


@pytest.mark.parametrize("name", FORECASTERS)
def test_a_forecaster(name, tmp_path):
    model, histories, covariates, want = forecaster(name)
    model.to_onnx(tmp_path / "model.onnx")
    given = {"history": histories} | ({} if covariates is None else {"covariates": covariates})
    for got, expected in zip(opened(tmp_path / "model.onnx")[0](**given)["forecast"], want, strict=True):
        assert_close(got, expected, 1e-5)


@pytest.mark.parametrize("name", ["array", "quantiles", "relative"])
def test_a_forecaster_of_format_version_1(name, tmp_path):
    model = pyrnn.load(Path(__file__).parent / f"saved/forecasters/{name}.safetensors")
    model.to_onnx(tmp_path / "model.onnx")
    history = np.random.default_rng(0).normal(5, 1, (3, model.window_, model._fitted.head.width))
    got = opened(tmp_path / "model.onnx")[0](history=history)["forecast"]
    assert_close(got, np.reshape(model.predict(history), got.shape), 1e-5)


def test_a_module_with_rows_of_several_axes(tmp_path):
    class Tables(nn.Module):
        def __init__(self):
            self.dense, self.norm = nn.Dense(5, 3), nn.LayerNorm(3)

        def forward(self, x):
            return nn.softmax(self.norm(self.dense(nn.concat([x, nn.tanh(x[..., 1:])]))))

    module, x = Tables(), np.random.default_rng(0).normal(size=(4, 2, 3)).astype("f4")
    module.to_onnx(tmp_path / "model.onnx", nn.tensor(x[:1]))
    assert_close(
        opened(tmp_path / "model.onnx")[0](x=x.reshape(4, 6))["y"], module(nn.tensor(x)).numpy().reshape(4, 6), 1e-5
    )


def test_an_input_cannot_take_a_name_that_the_graph_needs(tmp_path):
    model = pyrnn.ManyToOne(**SMALL).fit({"probabilities": np.ones((2, 5, 3))}, [0, 1])
    with pytest.raises(ValueError, match="'probabilities'"):
        model.to_onnx(tmp_path / "model.onnx")
