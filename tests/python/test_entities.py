"""ManyToMany on tags that mark entities."""

import io
import itertools
import pickle
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from toys import sentences

import pyrnn
from pyrnn import nn

SMALL = {"hidden_size": 12, "embedding_size": 8, "dropout": 0.3, "random_state": 0}
QUICK = SMALL | {"epochs": 8, "learning_rate": 0.03}


def is_legal(tags, closed=False):
    for a, b in itertools.pairwise(["O", *tags, "O"]):
        goes_on = a[0] in "BI" and b[0] in "IEL" and a[1:] == b[1:]
        if not goes_on and (b[0] in "IEL" or (closed and a[0] in "BI")):
            return False
    return True


def shuffled(X):
    """Sentences whose words ask for illegal tags."""
    rng = np.random.default_rng(1)
    return [[], *(rng.permutation(words).tolist() for words in X)]


@cache
def fitted(scheme="BIO", **options):
    X, y, _ = sentences(150, scheme)
    return pyrnn.ManyToMany(**QUICK | options).fit(X, y), X, y


def has_crf(model):
    return "head.crf.transitions" in model.state_dict()


@pytest.mark.parametrize("scheme", ["BIO", "BIOES", "BILOU", "IOB1"])
@pytest.mark.parametrize("kinds", [("PER", "LOC"), ("",)])
def test_each_scheme_is_learned_as_it_is_spelled(scheme, kinds):
    X, y, spans = sentences(200, scheme, kinds)
    model = pyrnn.ManyToMany(**QUICK | {"epochs": 15}).fit(X, y)
    assert has_crf(model)
    assert (model.predict(X), model.spans(X), model.score(X, y)) == (y, spans, 1)
    assert scheme == "IOB1" or all(is_legal(tags, scheme != "BIO") for tags in model.predict(shuffled(X)))


@pytest.mark.parametrize(
    "labels", ["SML", "BS", "BM", "IO", [0, 1], ["B-PER", "NOUN"], ["L-arm", "U-turn"], ["B", "I", "E", "S", "O"]]
)
def test_other_labels_get_a_crf_only_if_asked(labels):
    y = np.random.default_rng(0).choice(list(labels), (20, 6)).tolist()
    X = [list(map(str, row)) for row in y]
    assert not has_crf(pyrnn.ManyToMany(**SMALL, epochs=1).fit(X, y))
    model = pyrnn.ManyToMany(**SMALL, epochs=1, crf=True).fit(X, y)
    assert has_crf(model) and model.score(X, y) == np.mean(np.equal(model.predict(X), y))


@pytest.mark.parametrize("scheme", ["BIO", "BIOES"])
def test_slips_and_gaps_in_the_training_tags(scheme):
    X, y, _ = sentences(150, scheme)
    rng = np.random.default_rng(0)
    messy = [[None if rng.random() < 0.3 else tag for tag in tags] for tags in y]
    slips = [["I-PER", "O", "I-LOC"], ["O", "I-RARE", "I-RARE"], ["B-PER", "I-LOC", "B-LOC"], [None] * 3]
    model = pyrnn.ManyToMany(**SMALL, learning_rate=0.02).fit([*X, *[["x", "y", "z"]] * 4, []], [*messy, *slips, []])
    assert np.isfinite(model.history_["loss"]).all() and model.score(X, y) > 0.97
    assert all(is_legal(tags, scheme != "BIO") for tags in model.predict([["x", "y", "z"], *shuffled(X)]))


def test_predictions_and_loss_are_those_of_the_crf():
    model, X, y = fitted(precision="float64")
    X, y, weights = X[:20], y[:20], model.state_dict()
    crf = nn.CRF(5, precision="float64").restrict(model.classes_)
    crf.load_state_dict({name: weights[f"head.crf.{name}"] for name in crf.state_dict()})
    logits = nn.sequences([rows @ weights["head.weight"].T + weights["head.bias"] for rows in model.transform(X)])
    assert model.predict(X) == [model.classes_[path].tolist() for path in crf.decode(logits)]
    np.testing.assert_allclose(
        np.concatenate(model.predict_proba(X)), np.concatenate(crf.marginals(logits)), atol=1e-12
    )
    total = float(crf.loss(logits, [np.searchsorted(model.classes_, tags) for tags in y])) * len(X)
    assert model.loss_and_gradients(X, y)[0] == pytest.approx(total / sum(map(len, y)))


@pytest.mark.parametrize("crf", [True, False])
def test_the_score_counts_entities_as_conlleval_does(crf):
    model, _, _ = fitted(crf=crf)
    X = [["PER<.", "PER>.", "and", "LOC<>."], ["PER<>.", "and"]]
    assert model.predict(X) == [["B-PER", "I-PER", "O", "B-LOC"], ["B-PER", "O"]]
    assert model.score(X, [["I-PER", "I-PER", "O", "S-LOC"], ["B-PER", "O"]]) == 1
    assert model.score(X, [["B-PER", None, "O", "B-LOC"], [None, "O"]]) == 1
    y = [["B-PER", "B-PER", "O", "B-NEW"], ["B-PER", "O"]]  # one of three is right, and there are four
    assert model.score(X, y) == pytest.approx(2 / 7)
    assert model.score(X, y, sample_weight=[1, 3]) == pytest.approx(6 / 11)


def test_on_noise_the_marginals_are_the_base_rates_but_a_rare_clear_entity_survives():
    rng = np.random.default_rng(0)
    _, y, _ = sentences(400)
    X = [rng.integers(300, size=len(tags)).astype(str).tolist() for tags in y]
    rare = [[*words, "Zed", "Zod"] for words in X[:12]], [[*tags, "B-RARE", "I-RARE"] for tags in y[:12]]
    model = pyrnn.ManyToMany(hidden_size=32, random_state=0).fit([*rare[0], *X[12:]], [*rare[1], *y[12:]])
    new = rng.integers(300, size=(100, 6)).astype(str).tolist()
    marginals = np.concatenate(model.predict_proba(new))
    rates = [np.mean(np.concatenate(y) == tag) for tag in model.classes_]
    assert marginals.max(axis=1).mean() < 0.45 and np.abs(marginals.mean(axis=0) - rates).max() < 0.07
    assert all(spans[-1] == (6, 8, "RARE") for spans in model.spans([[*words, "Zed", "Zod"] for words in new[:10]]))


def test_weights_of_samples_and_classes_tip_a_tie():
    X, y = [["a", "b"]] * 20, [["B-x", "I-x"], ["O", "O"]] * 10

    def chance(sample_weight=None, **options):
        model = pyrnn.ManyToMany(**QUICK | {"epochs": 150, "dropout": 0}, **options).fit(
            X, y, sample_weight=sample_weight
        )
        return model.predict_proba(X[:1])[0][0, 0]

    assert chance([3, 1] * 10) == pytest.approx(0.75, abs=0.02)
    assert chance(class_weight={"O": 4}) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("options", [
    {"bptt": 2, "epochs": 12}, {"precision": "bfloat16"}, {"class_weight": "balanced"},
    {"validation_fraction": 0.2, "epochs": "auto"},
])  # fmt: skip
def test_other_ways_to_train(options):
    model, X, y = fitted("BIOES", **options)
    assert has_crf(model) and model.score(X, y) > 0.97 and model.gradient_flow(X, y).verdict == "healthy"
    assert model.with_precision("int8").score(X, y) > 0.97
    assert all(is_legal(tags, closed=True) for tags in model.predict(shuffled(X)))


def test_partial_fit_from_a_first_batch_with_no_entity():
    X, y, _ = sentences(150)
    model = pyrnn.ManyToMany(**QUICK).partial_fit(X, [["O"] * len(t) for t in y], classes=np.unique(np.concatenate(y)))
    for _ in range(25):
        model.partial_fit(X, y)
    assert has_crf(model) and model.score(X, y) > 0.97


class Convolved(nn.Module):
    def __init__(self, words, extra):
        self.embed, self.conv = nn.Embedding(words, 8), nn.Conv1d(8 + extra, 16, 3)

    def forward(self, words, extra):
        return nn.relu(self.conv(nn.concat([self.embed(words), extra])))


def test_a_network_of_ones_own_with_named_inputs():
    words, y, spans = sentences(150)
    X = {"words": words, "extra": np.random.default_rng(0).normal(size=(150, 2))}
    model = pyrnn.ManyToMany(**QUICK, network=Convolved, inputs={"extra": "vector"}).fit(X, y)
    assert has_crf(model) and model.spans(X) == spans


def test_a_function_as_loss_takes_the_crfs_place():
    X, y, _ = sentences(20)
    assert not has_crf(pyrnn.ManyToMany(**SMALL, epochs=1, loss=nn.cross_entropy).fit(X, y))
    with pytest.raises(ValueError, match="loss cannot be a function"):
        pyrnn.ManyToMany(crf=True, loss=nn.cross_entropy).fit(X, y)
    with pytest.raises(ValueError, match="only to task='classification'"):
        pyrnn.ManyToMany(crf=True, task="regression").fit(X, y)
    with pytest.raises(ValueError, match="spans needs a model of tags"):
        pyrnn.ManyToMany(**SMALL, epochs=1).fit(X, X).spans(X)


def test_a_very_long_sequence_is_one_path():
    X, y, _ = sentences(2500, "BIOES")
    X, y = [list(itertools.chain(*X)), X[0]], [list(itertools.chain(*y)), y[0]]
    model = pyrnn.ManyToMany(**SMALL, bidirectional=False, epochs=40, learning_rate=0.05).fit(X, y)
    assert len(X[0]) > 10_000 and model.score(X, y) > 0.99
    assert all(is_legal(tags, closed=True) for tags in model.predict(shuffled(X)))


@pytest.mark.parametrize("crf", [True, False])
def test_a_saved_or_pickled_model_is_the_same(crf):
    (model, X, y), file = fitted("BIOES", crf=crf), io.BytesIO()
    model.save(file)
    for twin in pyrnn.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(*(np.concatenate(m.predict_proba(shuffled(X))) for m in (model, twin)))
        assert twin.score(X, y) == model.score(X, y) and twin.spans(X) == model.spans(X)


def test_a_run_resumes_from_its_checkpoint(tmp_path):
    def stop(model, record):
        if model.history_.epochs == 90:  # after the calibration was measured
            raise KeyboardInterrupt

    (X, y, _), path = sentences(150), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        pyrnn.ManyToMany(**SMALL).fit(X, y, checkpoint=path, callbacks=[stop])
    resumed, whole = pyrnn.ManyToMany(**SMALL).fit(X, y, checkpoint=path), pyrnn.ManyToMany(**SMALL).fit(X, y)
    np.testing.assert_equal(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize("scheme", ["BIO", "BIOES"])
def test_a_stream_gives_what_predict_does_for_the_sequence_so_far(scheme):
    model, X, _ = fitted(scheme, bidirectional=False)
    words = list(itertools.chain(*shuffled(X)))[:30]
    prefixes = [words[: n + 1] for n in range(30)]
    expected, stream = [tags[-1] for tags in model.predict(prefixes)], model.stream()
    assert stream.probabilities.sum() == pytest.approx(1) and not len(stream.run([]))
    for word, tag, marginals in zip(words, expected, model.predict_proba(prefixes), strict=True):
        stream = stream.copy()
        assert stream.step(word) == tag
        np.testing.assert_allclose(stream.probabilities, marginals[-1], atol=1e-5)
    pair = model.stream(batch_size=2)
    pair.run([words[:7], words[7:14]])
    pair.reset(1)
    assert [tags.tolist() for tags in pair.run([words[7:], words[:23]])] == [expected[7:], expected[:23]]


@pytest.mark.parametrize("scheme", ["BIO", "BIOES"])
@pytest.mark.parametrize("lengths", [[1], [7, 0, 30, 2], [3000, 1]])
def test_onnx_gives_the_marginals_and_the_best_path(scheme, lengths, tmp_path):
    rng, (_, y, _) = np.random.default_rng(0), sentences(30, scheme)
    model = pyrnn.ManyToMany(**SMALL, epochs=1).fit([rng.normal(size=(len(tags), 3)) for tags in y], y)
    model.load_state_dict({k: rng.normal(size=w.shape) if "head" in k else w for k, w in model.state_dict().items()})
    model.to_onnx(tmp_path / "tagger.onnx")
    onnx.checker.check_model(tmp_path / "tagger.onnx", full_check=True)
    x = rng.normal(size=(len(lengths), max(lengths), 3))
    session, X = (
        onnxruntime.InferenceSession(tmp_path / "tagger.onnx"),
        [r[:n] for r, n in zip(x, lengths, strict=True)],
    )
    zeros = np.zeros((1, len(lengths), 12), np.float32)
    probabilities, _, _, paths = session.run(None, {"x": x, "lengths": np.array(lengths), "h0": zeros, "c0": zeros})
    for i, (n, tags, marginals) in enumerate(zip(lengths, model.predict(X), model.predict_proba(X), strict=True)):
        assert model.classes_[paths[i, :n]].tolist() == tags and (paths[i, n:] == -1).all()
        np.testing.assert_allclose(probabilities[i], np.pad(marginals, ((0, max(lengths) - n), (0, 0))), atol=1e-5)
