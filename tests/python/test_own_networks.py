"""`network=`, named inputs and a function as `loss` work with everything else that a model does."""

import copy
import io
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, assert_same, finite_differences
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from toys import JOBS, Causal, Reviews, mixed, reviews

import pyrnn
from pyrnn import nn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def reloaded(model, **code):
    model.save(buffer := io.BytesIO())
    return pyrnn.load(io.BytesIO(buffer.getvalue()), **code)


def rows(X, picked):
    return {name: value[picked] for name, value in X.items()}


@pytest.mark.parametrize("network", [None, Reviews])
def test_text_beside_numbers(network):
    X, y = mixed(1200)
    model = pyrnn.ManyToOne(network=network, random_state=0).fit(rows(X, slice(1000)), y[:1000])
    new = rows(X, slice(1000, None))
    assert model.score(new, y[1000:]) > 0.93
    as_lists = new | {"extras": new["extras"].tolist()}
    twins = reloaded(model, network=network), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    for twin, form in zip(
        twins, (dict(reversed(new.items())), pd.DataFrame(as_lists), pl.DataFrame(as_lists)), strict=True
    ):
        assert_same(twin.predict_proba(form), model.predict_proba(new))
    assert model.with_precision("int8").score(new, y[1000:]) > 0.9
    assert model.gradient_flow(new, y[1000:]).norms.shape == (2, 9)
    assert "X['extras']: vector, 2 features" in model.summary() and "LSTM(" in model.summary()
    with pytest.raises(ValueError, match="lacks the input 'extras'"):
        model.predict({"text": new["text"]})


def test_a_network_is_seeded_cloned_validated_and_resumed(tmp_path):
    (X, y), model = mixed(200), pyrnn.ManyToOne(network=Reviews, epochs=3, class_weight="balanced", random_state=0)
    whole = clone(model).fit(X, y, validation_data=(X, y)).state_dict()
    stop = [lambda _, record: record["epoch"] == 1]
    model.fit(X, y, validation_data=(X, y), checkpoint=tmp_path / "run", callbacks=stop)
    assert_same(model.fit(X, y, validation_data=(X, y), checkpoint=tmp_path / "run").state_dict(), whole)
    frame = pd.DataFrame(X | {"extras": list(X["extras"]), "unused": y})
    assert np.isfinite(cross_val_score(model.set_params(validation_fraction=0.2), frame, y, cv=2)).all()
    with pytest.raises(ValueError, match=r"pyrnn.load\(path, network=Reviews\)"):
        reloaded(model.fit(X, y))


def test_a_models_gradients_through_its_own_network():
    X, y = mixed(6)
    model = pyrnn.ManyToOne(network=Reviews, precision="float64", epochs=1, random_state=0).fit(X, y)
    weights, gradients = model.state_dict(), model.loss_and_gradients(X, y)[1]

    def loss():
        model.load_state_dict(weights)
        return model.loss_and_gradients(X, y)[0]

    for name in "network.conv.bias", "network.lstm.bias_ih_l0_reverse", "head.weight":
        assert_close(gradients[name], finite_differences(loss, weights[name]), 1e-6)


def test_a_frozen_part_stays_and_the_callers_module_is_not_trained():
    pretrained = nn.GRU(2, 4, random_state=0)
    before, (X, y) = pretrained.state_dict(), JOBS["steps-flags"][2](20)
    for part in copy.deepcopy(pretrained).freeze(), pretrained:
        model = pyrnn.ManyToMany(
            task="multilabel", network=lambda _, p=part: nn.Sequential(p), weight_decay=0.5, epochs=2
        )
        after = model.fit(X, y).state_dict()["network.0.weight_hh_l0"]
        assert np.array_equal(after, before["weight_hh_l0"]) == (part is not pretrained)
    assert_same(pretrained.state_dict(), before)


def test_tokens_beside_tags(rng):
    words, tags = ([rng.choice(list(pool), n).tolist() for n in 1 + np.arange(600) % 7] for pool in ("abc", "NV"))
    y = [[word + tag for word, tag in zip(*sample, strict=True)] for sample in zip(words, tags, strict=True)]
    model = pyrnn.ManyToMany(hidden_size=16, random_state=0).fit({"words": words, "tags": tags}, y)
    assert model.predict({"words": [["c", "a"]], "tags": [["V", "N"]]}) == [["cV", "aN"]]
    with pytest.raises(ValueError, match=r"X\['words'\]\[0\] has 2 steps and X\['tags'\]\[0\] has 1"):
        model.predict({"words": [["c", "a"]], "tags": [["V"]]})


class Siamese(nn.Module):
    def __init__(self, left, right):
        self.embed, self.gru = nn.Embedding(left, 16), nn.GRU(16, 16)

    def forward(self, left, right):
        u, v = (nn.pool(self.gru(self.embed(text))[0], "max") for text in (left, right))
        return nn.concat([u * v, nn.abs(u - v)])


@pytest.mark.parametrize("network", [None, Siamese])
def test_a_pair_of_sentences(network):
    texts, cues = reviews(2400, ["awful", "lovely"])
    X, y = pd.DataFrame({"left": texts[:1200], "right": texts[1200:]}), cues[:1200] == cues[1200:]
    assert pyrnn.ManyToOne(network=network, random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_writers_take_named_inputs(rng):
    words, styles = rng.choice(["ab", "cd", "da"], 300).tolist(), rng.choice(["up", "low"], 300)
    y = [word.upper() if style == "up" else word for word, style in zip(words, styles, strict=True)]
    for kind, word_kind in (pyrnn.Seq2Seq, "tokens"), (pyrnn.OneToMany, "category"):
        model = kind(hidden_size=16, inputs={"word": word_kind}, random_state=0).fit(
            {"word": words, "style": styles}, y
        )
        assert reloaded(model).predict({"word": ["cd", "ab"], "style": ["up", "low"]}) == ["CD", "ab"]


def sensor_frames(rng, count):
    frames = [pd.DataFrame({"flow": rng.normal(size=6), "mode": rng.choice(["idle", "run"], 6)}) for _ in range(count)]
    return frames, [(frame.flow > 0) == (frame["mode"] == "run") for frame in frames]


def test_a_text_column_among_sensors_is_a_category(rng):
    X, y = sensor_frames(rng, 300)
    model = reloaded(pyrnn.ManyToMany(hidden_size=16, random_state=0).fit(X, y))
    new = pd.DataFrame({"mode": ["run", "run", "idle", "never seen"], "flow": [1.0, -1, -1, 0]})
    assert model.predict([new])[0][:3] == model.predict([pl.from_pandas(new)])[0][:3] == [True, False, True]
    stream = model.stream()
    assert [stream.step(row) for _, row in new.iterrows()] == model.predict([new])[0]


@pytest.mark.parametrize("cells", [
    ["1,5", "2,25", "n/a"], ["12 kW", "3 kW", "4 kW"], ["2024-01-05", "2024-01-06", "?"],
    ["5 Jan 2024"] * 3, [1.5, "broken", 2.5],
])  # fmt: skip
def test_numbers_and_dates_as_text_are_no_category(cells):
    frame = pd.DataFrame({"flow": [1.0, 2, 3], "other": cells})
    for X, y in ([frame, frame], [0, 1]), (frame.assign(flow=[[1.0], [2.0, 3.0], [0.0]]), [0, 1, 0]):
        with pytest.raises(TypeError, match=r"'other'.*numbers or dates"):
            pyrnn.ManyToOne().fit(X, y)


def test_missing_values_are_indicated(rng):
    X, y = rng.normal(size=(600, 8, 2)), rng.random(600) < 0.5
    X[y, 3, 1] = np.nan
    with pytest.raises(ValueError, match=r"step 3, feature 1 is nan.*missing='indicate'"):
        pyrnn.ManyToOne().fit(X, y)
    model = reloaded(pyrnn.ManyToOne(missing="indicate", random_state=0).fit(X[:400], y[:400]))
    assert model.score(X[400:], y[400:]) > 0.97
    named = {"steps": X[:, :, :1], "site": np.where(y, None, "north")}
    assert pyrnn.ManyToOne(missing="indicate", random_state=0).fit(named, y).score(named, y) == 1


def test_a_causal_network_streams_and_trains_under_bptt(rng):
    X = rng.normal(size=(64, 40, 2))
    y = np.roll(X[:, :, 0], 3, axis=1)
    options = {"task": "regression", "network": Causal, "random_state": 0}
    model = pyrnn.ManyToMany(bptt=7, **options).fit(X, y)
    assert model.score(X, y) > 0.85
    stream = model.stream(2)
    stream.run(X[2:4])
    stream.reset([0, 1])
    assert_same(np.hstack([stream.run(X[:2, :1]), stream.run(X[:2, 1:9]), stream.run(X[:2, 9:])]), model.predict(X[:2]))


def test_annotations_may_name_what_is_not_imported():
    class Annotated(nn.Module):
        def __init__(self, features: Width):  # noqa: F821
            self.gru = nn.GRU(features, 3)

        def forward(self, x: Tensor):  # noqa: F821
            return nn.pool(self.gru(x)[0], "last")

    model = pyrnn.ManyToOne(network=Annotated, epochs=1).fit(np.ones((2, 5, 3)), [0, 1])
    assert "GRU" in str(model.summary()) and repr(Annotated(2)).startswith("Annotated")


class ReadsItsState(nn.Module):
    def __init__(self, features):
        self.lstm = nn.LSTM(features, 3, num_layers=2)

    def forward(self, x):
        y, (_, c) = self.lstm(x)
        return nn.concat([c, nn.pool(y, "sum")])


def test_a_stream_gives_the_answer_so_far_of_a_network_that_pools(rng):
    X = rng.normal(size=(8, 6, 2))
    model = pyrnn.ManyToOne(task="regression", network=ReadsItsState, epochs=1).fit(X, X[:, 0, 0])
    assert_same(model.stream().run(X[0]), model.predict([X[0, :steps] for steps in range(1, 7)]))


def test_a_language_model_of_ones_own():
    def network(tokens):
        return nn.Sequential(nn.Embedding(tokens, 8), nn.Conv1d(8, 16, 3, causal=True), nn.relu)

    model = pyrnn.LanguageModel(network=network, bptt=5, random_state=0).fit("aabbbc" * 100)
    assert reloaded(model, network=network).generate("caa", max_length=9, temperature=0) == "bbbcaabbb"
    with pytest.raises(ValueError, match=r"Sequential.1: .* looks ahead"):
        pyrnn.LanguageModel(network=lambda n: nn.Sequential(nn.Embedding(n, 8), nn.Conv1d(8, 8, 3))).fit("abc")


@pytest.mark.parametrize(("kind", "options", "parts", "message"), [
    (pyrnn.ManyToOne, {}, [nn.Dense(2, 4)], r"Sequential: forward must return a row for each sample.*nn.pool"),
    (pyrnn.ManyToMany, {}, [lambda x: nn.pool(x, "max")], r"a row for each step.*leave out the pooling"),
    (pyrnn.ManyToMany, {}, [nn.Conv1d(2, 4, 3, stride=2)], r"same lengths.*7 and 4 steps"),
    (pyrnn.ManyToMany, {}, [nn.Dense(2, 4), nn.GRU(5, 3)], r"Sequential.1: GRU takes rows of shape \(5,\).*\(4,\)"),
    (pyrnn.ManyToMany, {"bptt": 2}, [nn.GRU(2, 3, bidirectional=True)], r"Sequential.0: .*bidirectional=False"),
    (pyrnn.ManyToMany, {"bptt": 2}, [lambda x: x - nn.pool(x, "mean")], "looks ahead"),
    (pyrnn.ManyToMany, {"loss": lambda outputs, targets: outputs}, [nn.Dense(2, 4)], "loss must return.*nn.mean"),
])  # fmt: skip
def test_mistakes_are_named(kind, options, parts, message):
    X = np.ones((4, 5, 2))
    with pytest.raises(ValueError, match=message):
        model = kind(task="regression", network=lambda size: nn.Sequential(*parts), **options)
        model.fit(X, X[:, 0] if kind is pyrnn.ManyToOne else X)


def test_mistakes_in_the_inputs_are_named():
    X, y = mixed(10)
    with pytest.raises(ValueError, match=r"takes \['text', 'extras'\].*has the inputs \['text'\]"):
        pyrnn.ManyToOne(network=Reviews).fit({"text": X["text"]}, y)
    with pytest.raises(ValueError, match=r"X\['text'\] has 10 samples, but X\['extras'\] has 9"):
        pyrnn.ManyToOne().fit(X | {"extras": X["extras"][1:]}, y)
    with pytest.raises(TypeError, match="already built"):
        pyrnn.ManyToOne(network=Reviews(5, 2)).fit(X, y)
    with pytest.raises(ValueError, match=r"Reviews.conv: .*looks ahead.*causal=True"):
        pyrnn.ManyToOne(network=Reviews, epochs=1).fit(X, y).stream()
    frame = pd.DataFrame({"text": X["text"], "label": y})
    with pytest.raises(ValueError, match="y itself as its column 'label'"):
        pyrnn.ManyToOne().fit(frame, frame.label)


@pytest.mark.parametrize("name", JOBS)
def test_a_function_as_loss_equals_the_built_in_one(name, rng):
    kind, options, make = JOBS[name]
    (X, y), task = make(20), options.get("task", "classification")
    function = getattr(
        nn,
        {"classification": "cross_entropy", "multilabel": "binary_cross_entropy"}.get(task)
        or options.get("loss", "mse"),
    )
    if name in ("steps-labels", "steps-numbers"):
        y = [[None, *targets[1:]] for targets in y]
    options = options | {"hidden_size": 5, "epochs": 2, "precision": "float64", "random_state": 0}
    options |= {"class_weight": "balanced"} if name in ("one-label", "steps-labels") else {}
    arguments = {"sample_weight": rng.integers(1, 4, 20), "validation_data": (X, y)}
    built_in, own = kind(**options).fit(X, y, **arguments), kind(**options | {"loss": function}).fit(X, y, **arguments)
    for key, weights in own.state_dict().items():
        assert_close(weights, built_in.state_dict()[key], 1e-9)
    for key in "loss", "validation_loss":
        assert own.history_[key] == pytest.approx(built_in.history_[key])
    assert reloaded(own, loss=function).partial_fit(X, y).score(X, y) == own.partial_fit(X, y).score(X, y)
    with pytest.raises(ValueError, match=r"pyrnn.load\(path, loss="):
        reloaded(own).partial_fit(X, y)


def test_a_loss_of_ones_own_changes_what_is_learned(rng):
    def ninth_decile(outputs, targets):
        return nn.mean(0.9 * nn.relu(targets - outputs) + 0.1 * nn.relu(outputs - targets))

    X, y = rng.normal(size=(2000, 4, 1)), rng.normal(size=2000)
    model = pyrnn.ManyToOne(task="regression", loss=ninth_decile, dropout=0.0, hidden_size=4, random_state=0).fit(X, y)
    assert (model.predict(X) > y).mean() == pytest.approx(0.9, abs=0.02)


class EveryOperation(nn.Module):
    def __init__(self, steps, extras, site):
        self.site, self.first = nn.Embedding(site, 3), nn.Dense(extras, 8, tanh=True)
        self.conv, self.norm = nn.Conv1d(steps + 3, 4, 4, stride=2, dilation=2), nn.LayerNorm(4)
        self.lstm, self.gru = nn.LSTM(4, 4, num_layers=2), nn.GRU(4, 2, bidirectional=True)
        self.query = nn.Parameter(np.arange(4, dtype="f4"))

    def forward(self, steps, extras, site):
        x, first = self.norm(nn.silu(self.conv(nn.concat([steps, self.site(site)])))), self.first(extras)
        (y, (h, _)), (z, _) = self.lstm(x, (first, 1 - first)), self.gru(x * self.query + first[..., :4])
        y = nn.attend(y, z) + nn.softmax(z) / (2 + nn.sigmoid(y)) + nn.softmax(y, over="steps")
        pooled = [nn.pool(nn.log(nn.exp(y) + nn.abs(z)), how) for how in ("mean", "max", "sum", "last")]
        return nn.concat([*pooled, h, nn.attend(self.query, z), nn.attend(first[..., 4:], x)])


def test_a_network_of_ones_own_is_exported(rng, tmp_path):
    lengths = np.array([9, 0, 4, 1, 6])
    padded, extras = rng.normal(size=(5, 9, 2)), rng.normal(size=(5, 3))
    extras[2, 1] = np.nan
    X = {"steps": [x[:n] for x, n in zip(padded, lengths, strict=True)], "extras": extras, "site": list("aabab")}
    model = pyrnn.ManyToOne(network=EveryOperation, missing="indicate", epochs=2, random_state=0).fit(X, list("xyzxy"))
    model.to_onnx(tmp_path / "model.onnx")
    padded[np.arange(9) >= lengths[:, None]] = 1e9
    inputs = {"steps": padded, "steps_lengths": lengths, "extras": extras, "site": np.array([2, 2, 3, 2, 3])}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(exported, model.predict_proba(X), atol=1e-5)
    square = nn.custom_op(np.square, lambda gradient, x: 2 * x * gradient)
    model = pyrnn.ManyToMany(task="regression", network=lambda size: nn.Sequential(square), epochs=1).fit(
        padded, padded
    )
    with pytest.raises(ValueError, match="custom_op cannot be exported"):
        model.to_onnx(tmp_path / "model.onnx")
