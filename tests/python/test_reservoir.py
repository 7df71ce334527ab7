"""cell="reservoir", and what cell="auto" makes of it."""

import copy
import io
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest
from helpers import assert_close, assert_same
from sklearn.linear_model import Ridge
from toys import waves

import pyrnn
from pyrnn.data.batches import Ids, Rows
from pyrnn.models.reservoir import readout, ridge
from pyrnn.models.reservoir.overlaps import overlapping_groups

X, y = waves(90)
NEW, TRUE = waves(300, seed=1)


def parts_of(model):
    names = {name.split(".")[-2] for name in model.state_dict() if "." in name}
    return "+".join(sorted(names & {"layers", "bank"}))


def mixed_targets(series, labels):
    """Half is a frequency, which filters find, and half is the last step, which an LSTM does."""
    return labels + np.array([2 * steps[-1, 1] for steps in series])


@cache
def fitted(kind):
    if kind == "alone":
        return pyrnn.ManyToOne(random_state=0).fit(X, y)
    series, labels = waves(600)
    return pyrnn.ManyToOne(task="regression", random_state=0).fit(series, mixed_targets(series, labels))


def outputs(model, series):
    return model.predict(series) if model.task == "regression" else model.predict_proba(series)


@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("groups", [None, np.arange(20) // 3])
def test_a_ridge_and_its_left_out_predictions_are_scikit_learns(width, groups, monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.3]))
    rng = np.random.default_rng(0)
    features, targets, weights = 3 + rng.normal(size=(20, width)), rng.normal(size=(20, 2)), rng.uniform(0.5, 2, 20)
    found = ridge.fit_ridge(features, targets, weights, groups)
    theirs = Ridge(0.3 * weights @ np.square(features - np.average(features, 0, weights)).sum(axis=1) / 20)
    assert_close(features @ found.weight.T + found.bias, theirs.fit(features, targets, weights).predict(features), 1e-9)
    kept = np.arange(20) > (0 if groups is None else 2)
    wanted = theirs.fit(features[kept], targets[kept], weights[kept]).predict(features[~kept])
    assert_close(found.left_out[~kept], wanted, 1e-9)


def test_few_series_get_a_reservoir_alone_with_honest_probabilities():
    model = fitted("alone")
    assert parts_of(model) == "bank" and "ridge head, alone" in model.summary() and model.history_.epochs == 1
    assert model.score(NEW, TRUE) > 0.97
    rough = pyrnn.ManyToOne(cell="reservoir", random_state=0).fit(*waves(150, noise=1.5))
    series, labels = waves(600, seed=1, noise=1.5)
    assert rough.predict_proba(series).max(axis=1).mean() == pytest.approx(rough.score(series, labels), abs=0.08)


def test_both_together_beat_the_network_alone():
    model, (series, labels) = fitted("beside"), waves(600)
    plain = pyrnn.ManyToOne(task="regression", cell="lstm", random_state=0).fit(series, mixed_targets(series, labels))
    assert parts_of(model) == "bank+layers" and "beside a trained LSTM" in model.summary()
    assert model.score(NEW, mixed_targets(NEW, TRUE)) > plain.score(NEW, mixed_targets(NEW, TRUE))


def test_where_it_learns_nothing_the_network_is_as_if_it_had_been_named():
    series, labels = np.random.default_rng(0).normal(size=(200, 12, 1)), np.arange(200) % 2
    auto, named = (pyrnn.ManyToOne(cell=cell, random_state=0).fit(series, labels) for cell in ("auto", "lstm"))
    assert_same(auto.state_dict(), named.state_dict())


def test_a_label_set_by_the_last_step_is_still_learned():
    series = np.random.default_rng(0).normal(size=(1500, 15, 2))
    labels = series[:, -1, 0] > 0
    assert pyrnn.ManyToOne(random_state=0).fit(series[:700], labels[:700]).score(series[700:], labels[700:]) > 0.95


@pytest.mark.parametrize("options", [{"hidden_size": 8}, {"epochs": 2}])
def test_an_option_of_the_network_asks_for_the_network(options):
    assert parts_of(pyrnn.ManyToOne(**options).fit(X, y)) == "layers"


@pytest.mark.parametrize("kind", ["alone", "beside"])
def test_it_has_the_same_bits_in_any_batch_and_after_loading(kind):
    model, series = fitted(kind), [*NEW[:5], np.zeros((0, 2)), np.ones((1, 2)), np.ones((700, 2))]
    together, threads, file = outputs(model, series), pyrnn.get_num_threads(), io.BytesIO()
    assert_same(np.concatenate([outputs(model, [each]) for each in series]), together)
    try:
        pyrnn.set_num_threads(3)
        assert_same(outputs(model, series), together)
    finally:
        pyrnn.set_num_threads(threads)
    model.save(file)
    file.seek(0)
    loaded = pyrnn.load(file)
    assert loaded.cell == "auto" and loaded.summary() == model.summary()
    assert_same(outputs(loaded, series), together)
    for precision, tolerance in [("float64", 1e-3), ("bfloat16", 0.03), ("int8", 0.05)]:
        assert_close(outputs(model.with_precision(precision), series), together, tolerance)


@pytest.mark.parametrize("kind", ["alone", "beside"])
def test_onnx_runtime_agrees(kind, tmp_path):
    model, series = fitted(kind), [*NEW[:4], NEW[4][:1]]
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    padded = np.array([np.pad(each, ((0, 45 - len(each)), (0, 0)), constant_values=9) for each in series])
    fed = {"x": padded, "lengths": np.array([len(each) for each in series])}
    fed |= {state.name: np.zeros((2, 5, 64), "f4") for state in session.get_inputs() if state.name not in fed}
    assert_close(session.run(None, fed)[0].squeeze(), outputs(model, series), 1e-4)


@pytest.mark.parametrize("kind", ["alone", "beside"])
def test_the_other_methods_work(kind):
    model = copy.deepcopy(fitted(kind))
    targets = TRUE if kind == "alone" else mixed_targets(NEW, TRUE)
    before = model.score(NEW, targets)
    assert model.transform(NEW[:3]).shape == (3, len(model.get_feature_names_out()))
    assert model.loss_and_gradients(NEW[:9], targets[:9])[1]["head.weight"].any()
    assert model.gradient_flow(NEW[:9], targets[:9]).reach > 5
    for rows in (slice(1), slice(1, 4), slice(4, 100)):
        assert model.partial_fit(NEW[rows], targets[rows]).score(NEW, targets) > before - 0.01
    with pytest.raises(ValueError, match="bidirectional"):
        model.stream()


def test_partial_fit_can_unlearn():
    model = copy.deepcopy(fitted("alone"))
    for _ in range(20):
        model.partial_fit(NEW[:200], (TRUE[:200] + 1) % 3)
    assert model.score(NEW[200:], (TRUE[200:] + 1) % 3) > 0.9


def test_a_stream_of_chunks_is_nearly_as_good_as_one_fit():
    series, labels = waves(400, noise=1.2)
    new, true = waves(500, seed=1, noise=1.2)
    model = pyrnn.ManyToOne(cell="reservoir", random_state=0)
    at_once = model.fit(series, labels).score(new, true)
    model = pyrnn.ManyToOne(cell="reservoir", random_state=0)
    for first in range(0, 400, 40):
        model.partial_fit(series[first : first + 40], labels[first : first + 40])
    assert model.score(new, true) > at_once - 0.04 and model.history_.epochs == 10
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(model.score(new, true), abs=0.1)


def test_fine_tune_adds_a_class_and_keeps_the_old_ones():
    old, new = np.flatnonzero(y != 1), np.flatnonzero(y == 1)
    model = pyrnn.ManyToOne(random_state=0).fit([X[i] for i in old], y[old])
    predicted = model.fine_tune([X[i] for i in new], y[new]).predict(NEW)
    assert parts_of(model) == "bank" and model.classes_.tolist() == [0, 1, 2]
    assert all((predicted == TRUE)[label == TRUE].mean() > 0.85 for label in range(3))


def test_fine_tune_moves_a_regression_to_the_new_data():
    model = pyrnn.ManyToOne(cell="reservoir", task="regression", random_state=0).fit(X, y)
    assert model.fine_tune(NEW[:60], TRUE[:60] + 1).score(NEW[60:], TRUE[60:] + 1) > 0.8


def test_a_watched_run_has_epochs_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(pyrnn.ManyToOne, "_recipe", replace(pyrnn.ManyToOne._recipe, fewest_updates=60))
    model, path = pyrnn.ManyToOne(task="regression", random_state=0), tmp_path / "run"
    wanted = model.fit(X, y).state_dict()
    for stop in (3, model.history_.epochs - 1):
        model.fit(X, y, checkpoint=path, callbacks=[lambda _, record, stop=stop: record["epoch"] == stop])
        assert model.history_.epochs == stop and parts_of(model) == "layers"
    assert_same(model.fit(X, y, checkpoint=path).state_dict(), wanted)
    validated = pyrnn.ManyToOne(random_state=0).fit(X, y, validation_data=(NEW[:50], TRUE[:50]))
    assert len(validated.history_["validation_loss"]) > 3 and validated.score(NEW, TRUE) > 0.97


def test_weights_decide_between_clashing_labels():
    series, labels = X + X, np.r_[y, (y + 1) % 3]
    model = pyrnn.ManyToOne(cell="reservoir", random_state=0)
    assert model.fit(series, labels, sample_weight=np.repeat([9, 1], len(X))).score(NEW, TRUE) > 0.85
    assert (model.set_params(class_weight={0: 1, 1: 1, 2: 0}).fit(X, y).predict(NEW) != 2).mean() > 0.95


def test_other_tasks_and_inputs(monkeypatch):
    monkeypatch.setattr(readout, "LARGEST_PART", 50)
    model = pyrnn.ManyToOne(cell="reservoir", random_state=0, task="multilabel")
    assert model.fit(X, np.c_[y > 0, y > 1]).score(NEW, np.c_[TRUE > 0, TRUE > 1]) > 0.9
    wild = np.where(np.arange(len(y)) % 15, y, y + 30.0 + np.arange(len(y)))
    assert model.set_params(task="regression", loss="huber").fit(X, wild).score(NEW, TRUE) > 0.85
    gappy = [np.where(np.arange(len(each))[:, None] % 9 == 4, np.nan, each) for each in X]
    named = {"series": gappy, "age": np.arange(len(y)) % 7}
    assert pyrnn.ManyToOne(cell="reservoir", missing="indicate").fit(named, y).score(named, y) > 0.95
    flat = pyrnn.ManyToOne(cell="reservoir").fit(np.zeros((4, 20, 1)), [0, 1, 0, 1])
    assert_close(flat.predict_proba(np.ones((1, 3, 1))), [[0.5, 0.5]], 1e-3)


def test_sliding_windows_are_grouped_by_recording():
    def groups_of(windows):
        steps = windows.reshape(-1, 1)
        return overlapping_groups(Rows(steps, Ids(np.arange(len(steps), dtype="i4"), np.full(len(windows), 12))))

    recordings = np.random.default_rng(0).normal(size=(50, 18))
    windows = np.lib.stride_tricks.sliding_window_view(recordings, 12, axis=1)[:, ::3].reshape(-1, 12)
    assert_same(groups_of(windows), 1 + np.arange(150) // 3)
    assert groups_of(recordings[:, :12]) is None and groups_of(np.zeros((9, 12))) is None


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (pyrnn.ManyToOne(cell="reservoir"), (["a b", "c d"], [0, 1]), "reads sequences of numbers"),
        (pyrnn.ManyToOne(cell="reservoir", loss=pyrnn.nn.cross_entropy), (X, y), "least squares"),
        (pyrnn.ManyToOne(cell="lstm+reservoir"), (X, y), "cell='auto'"),
        (pyrnn.ManyToMany(cell="reservoir"), (X, X), "cell must be"),
    ],
)
def test_what_it_cannot_do_is_explained(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
