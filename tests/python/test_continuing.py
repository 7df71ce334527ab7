"""A model is never left worse than it looks: by `partial_fit`, by a failed `fit`, or by foreign weights."""

import copy
import io
import itertools
import threading

import numpy as np
import pytest
from helpers import assert_same
from toys import fitted, reviews

import pyrnn
from pyrnn.training import loop, updates


def levels(count, seed):
    X = np.random.default_rng(seed).normal(size=(count, 10, 2))
    return X, np.digitize(X[:, :, 0].mean(axis=1), [-0.2, 0, 0.2])


def reloaded(model):
    model.save(buffer := io.BytesIO())
    return pyrnn.load(io.BytesIO(buffer.getvalue()))


@pytest.fixture(scope="module", params=["fitted", "streamed"])
def trained(request):
    model = pyrnn.ManyToOne(random_state=0)
    if request.param == "fitted":
        return model.fit(*levels(2000, 0))
    for seed in range(400):
        model.partial_fit(*levels(32, 100 + seed), classes=range(4))
    return model


def test_a_stream_is_learned_from_scratch_about_as_well(trained):
    assert trained.score(*levels(2000, 1)) > 0.88


@pytest.mark.parametrize("chunk", [1, 5, 25])
@pytest.mark.parametrize("copied", [copy.deepcopy, reloaded])
def test_a_few_right_samples_of_one_class_do_no_harm(trained, copied, chunk):
    model, (X, y) = copied(trained), levels(400, 2)
    for rows in np.flatnonzero(y == 1)[:25].reshape(-1, chunk):
        model.partial_fit(X[rows], y[rows])
    assert model.score(*levels(2000, 1)) > trained.score(*levels(2000, 1)) - 0.03


def test_a_lasting_change_is_followed(trained):
    model = reloaded(trained)
    for seed in range(30):
        X, y = levels(200, 10 + seed)
        model.partial_fit(X[:, :, ::-1], y)
    X, y = levels(1000, 1)
    assert model.score(X[:, :, ::-1], y) > 0.8


def test_balanced_weights_follow_the_whole_stream():
    X, options = levels(40, 0)[0], {"class_weight": "balanced", "learning_rate": 0.0, "random_state": 0}
    model = pyrnn.ManyToOne(**options).partial_fit(X[:10], [0] * 10, classes=[0, 1])
    model = reloaded(model).partial_fit(X[10:], [1] * 30)
    plain = pyrnn.ManyToOne(**options | {"class_weight": None}).partial_fit(X[:10], [0] * 10, classes=[0, 1])
    ratios = [model.loss_and_gradients(X[:1], [k])[0] / plain.loss_and_gradients(X[:1], [k])[0] for k in (0, 1)]
    assert ratios == pytest.approx([40 / 2 / 10, 40 / 2 / 30])


@pytest.mark.parametrize("failing_update", [0, 3])
def test_a_fit_that_runs_out_of_memory_leaves_the_model_as_it_was(monkeypatch, failing_update):
    (model, X, y), update = fitted("one-label", epochs=5), updates.Updater.update
    before, fresh = model.predict_proba(X), type(model)(**model.get_params())

    def failing(*arguments):
        if next(calls) == failing_update:
            raise MemoryError
        update(*arguments)

    monkeypatch.setattr(updates.Updater, "update", failing)
    for refitted in model, fresh:
        calls = itertools.count()
        with pytest.raises(MemoryError):
            refitted.set_params(random_state=1).fit(X, y)
    assert_same(model.predict_proba(X), before)
    assert model.history_.epochs == 5 and not hasattr(fresh, "classes_")


def test_only_true_stops_training():
    (model, X, y), log = fitted("one-label", epochs=3), io.StringIO()
    assert model.fit(X, y, callbacks=[lambda _, record: log.write(str(record)), lambda m, _: m]).history_.epochs == 3
    assert model.fit(X, y, callbacks=[lambda *_: np.float32(1) > 0]).history_.epochs == 1


@pytest.mark.parametrize(("reading", "updates_made"), [(0, 100), (20, 80), (500, 50)])
def test_max_time_is_kept_and_leaves_room_to_train(monkeypatch, reading, updates_made):
    """On a clock by which an update takes a second."""
    (model, X, y), now = fitted("one-label"), [0.0]

    def taking(seconds, function):
        def timed(*arguments):
            now[0] += seconds
            return function(*arguments)

        return timed

    monkeypatch.setattr(loop.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(updates.Updater, "update", taking(1, updates.Updater.update))
    monkeypatch.setattr(type(model), "_read", taking(reading, type(model)._read))
    rates = model.set_params(epochs=10**9, max_time=100).fit(X, y).history_["learning_rate"]
    assert rates == pytest.approx(model.learning_rate * (1 - np.arange(updates_made) / updates_made))
    with pytest.raises(ValueError, match="too few to learn from"):
        model.set_params(max_time=2).fit(X, y)
    assert model.history_.epochs == updates_made


def test_weights_load_only_where_they_mean_the_same(tmp_path):
    (X, y), path = reviews(40, ["awful", "lovely"]), tmp_path / "other.safetensors"
    model = pyrnn.ManyToOne(epochs=1, subwords=False).fit(X, y)
    for other in ([x.replace("awful", "dire") for x in X], y), (X, y + 1):
        pyrnn.ManyToOne(epochs=1, subwords=False).fit(*other).save(path)
        with pytest.raises(ValueError, match="another vocabulary"):
            model.load_state_dict(path)
    (twin := pyrnn.ManyToOne(epochs=2, subwords=False).fit(X, y)).save(path)
    model.load_state_dict(path)
    assert_same(model.predict_proba(X), twin.predict_proba(X))


def test_what_another_thread_packs_during_an_update_does_not_last(monkeypatch):
    layer, packed, changed = pyrnn.GRU(2, 3), threading.Event(), threading.Event()
    make_pack, x = layer._make_pack, np.ones((4, 2))

    def slowly(trainable):
        pack = make_pack(trainable)
        packed.set()
        changed.wait()
        return pack

    monkeypatch.setattr(layer, "_make_pack", slowly)
    (reader := threading.Thread(target=layer, args=[x])).start()
    packed.wait()
    layer.load_state_dict({name: 0 * weights for name, weights in layer.state_dict().items()})
    changed.set()
    reader.join()
    assert not layer(x)[0].any()
