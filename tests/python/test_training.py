"""The training loop's options, and what it does when things go wrong."""

import io
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, assert_same
from toys import JOBS, fitted, signals, words

import pyrnn

EXACT = {"dropout": 0.0, "precision": "float64", "schedule": "constant", "batch_size": 100}


@pytest.mark.parametrize("name", ["one-numbers", "steps-numbers", "attention-tokens"])
def test_an_update_is_the_clipped_gradient(name):
    start, X, y = fitted(name, learning_rate=0.0, **EXACT)
    loss, gradients = start.loss_and_gradients(X, y)
    norm = np.sqrt(sum((g**2).sum() for g in gradients.values()))
    model = fitted(name, optimizer="sgd", learning_rate=0.5, clip_norm=norm / 4, epochs=1, **EXACT)[0]
    for key, weights in model.state_dict().items():
        assert_close(weights, start.state_dict()[key] - 0.5 * gradients[key] / 4, 1e-12)
    assert model.history_ == {
        "loss": [pytest.approx(loss)],
        "gradient_norm": [pytest.approx(norm)],
        "clipped": [1],
        "learning_rate": [0.5],
    }


def test_the_linear_schedule_falls_to_zero():
    model = fitted("one-label", epochs=4, learning_rate=0.4, batch_size=100)[0]
    assert model.history_["learning_rate"] == pytest.approx([0.4, 0.3, 0.2, 0.1])


def test_automatic_epochs_suit_the_size_of_the_data():
    epochs = pyrnn.ManyToOne._recipe.automatic_epochs
    assert [epochs(-(-samples // 32)) for samples in (40, 10_000, 1_000_000)] == [250, 4, 1]
    X, y = (words(40, 0), words(200, 1))
    model = pyrnn.ManyToOne(random_state=0).fit(X, ["a" in w for w in X])
    assert model.score(y, ["a" in w for w in y]) > 0.9


def test_a_weight_is_as_good_as_copies():
    X = words(30, 0)
    y, copies = [list(w[::-1]) for w in X], np.random.default_rng(0).integers(0, 4, 30)
    copies[:10] = np.maximum(copies[:10], 1)

    def train(rows, **weights):
        model = pyrnn.ManyToMany(
            hidden_size=5, subwords=False, optimizer="sgd", learning_rate=0.0, random_state=0, **EXACT
        )
        model.partial_fit(X, y).set_params(learning_rate=0.5)
        return model.partial_fit([X[i] for i in rows], [y[i] for i in rows], **weights).state_dict()

    repeated = train(np.repeat(np.arange(30), copies))
    for name, weights in train(range(30), sample_weight=copies).items():
        assert_close(weights, repeated[name], 1e-8)


@pytest.mark.parametrize(("class_weight", "share"), [(None, 0.1), ("balanced", 0.5), ({True: 3}, 0.25)])
def test_class_weights_shift_the_probabilities(class_weight, share):
    model = pyrnn.ManyToOne(hidden_size=4, class_weight=class_weight, random_state=0).fit(
        ["a"] * 200, np.arange(200) < 20
    )
    assert model.predict_proba(["a"])[0, 1] == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("count", [40, 300, 1500])
@pytest.mark.parametrize("seed", range(2))
def test_noise_is_predicted_near_chance(count, seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{i}" for i in rng.integers(500, size=8)) for _ in range(count + 200)]
    for X in (texts, rng.normal(size=(count + 200, 8, 6))):
        model = pyrnn.ManyToOne(hidden_size=32, random_state=seed).fit(X[:count], rng.permutation(count) % 2)
        assert model.predict_proba(X[count:]).max(axis=1).mean() < 0.62


@pytest.mark.parametrize("seed", range(3))
def test_a_handful_of_samples_is_still_learned(seed):
    X, y = (
        [f"{word} film" for word in ["good", "bad", "great", "awful", "nice", "poor", "fine", "superb"]],
        [1, 0, 1, 0, 1, 0, 1, 1],
    )
    assert pyrnn.ManyToOne(random_state=seed).fit(X, y).score(X, y) == 1


def test_a_clear_signal_is_predicted_with_confidence():
    model, X, _ = fitted("one-label", 400, hidden_size=32, embedding_size=16, epochs="auto")
    assert model.predict_proba(X).max(axis=1).mean() > 0.9


def test_validation_keeps_the_best_weights_and_stops_early():
    X, rng = signals(60, 0), np.random.default_rng(0)
    y, held_out = rng.normal(size=60), (signals(60, 1), rng.normal(size=60))
    model = pyrnn.ManyToOne(task="regression", dropout=0.0, random_state=0).fit(X, y, validation_data=held_out)
    losses = model.history_["validation_loss"]
    assert len(losses) < 250 and model.loss_and_gradients(*held_out)[0] == pytest.approx(min(losses)) != losses[-1]
    assert model.set_params(epochs=70).fit(X, y, validation_data=held_out).history_.epochs == 70


@pytest.mark.parametrize("seed", range(5))
def test_a_validation_fraction_leaves_every_class_in_training(seed):
    y = ["common"] * 20 + ["rare", "rarer", "rarest"]
    model = pyrnn.ManyToOne(epochs=1, validation_fraction=0.5, random_state=seed).fit(words(23, 0), y)
    assert list(model.classes_) == sorted(set(y)) and np.isfinite(model.history_["validation_loss"]).all()


def test_scaling_and_vocabulary_come_from_the_training_data_alone():
    model, X, y = fitted("one-numbers", epochs=1)
    assert_same(model.state_dict(), model.fit(X, y, validation_data=([1e3 * x for x in X], y)).state_dict())


def test_callbacks_see_each_epoch_and_can_stop():
    model, X, y = fitted("one-label")
    seen = []
    model.set_params(epochs=9).fit(
        X, y, callbacks=[lambda m, r: r["epoch"] == 3, lambda m, r: seen.append((m.score(X, y), r["loss"]))]
    )
    assert [loss for _, loss in seen] == model.history_["loss"] and len(seen) == 3


def test_partial_fit_goes_on_learning_and_keeps_its_classes():
    make, model = JOBS["one-label"][2], pyrnn.ManyToOne(hidden_size=16, dropout=0.0, random_state=0)
    model.partial_fit(["abcd", "abcd"], ["a", "a"], classes=list("abcd"))
    for seed in range(40):
        model.partial_fit(*make(200, seed))
    assert model.score(*make(200, 99)) > 0.95 and model.history_.epochs == 41
    with pytest.raises(ValueError, match="'e', not one of the classes"):
        model.partial_fit(["e"], ["e"])


def test_bptt_sets_the_memory_of_training():
    X = np.random.default_rng(0).normal(size=(2, 400_000, 8)).astype("f4")
    model = pyrnn.ManyToMany(task="regression", hidden_size=2, bptt=1000, epochs=1)
    tracemalloc.start()
    model.fit(X, X[:, :, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("rate", [3.0, 1e3, 1e20])
def test_divergence_is_explained_and_leaves_working_weights(rate):
    X = np.random.default_rng(0).normal(size=(64, 40, 2))
    model = pyrnn.ManyToOne(
        cell="rnn",
        activation="identity",
        task="regression",
        optimizer="sgd",
        learning_rate=rate,
        clip_norm=None,
        random_state=0,
    )
    with pytest.raises(FloatingPointError, match=r"epoch \d+, batch \d+.*learning_rate below.*clip_norm"):
        model.fit(X, X[:, 0, 0])
    assert np.isfinite(model.predict(X)).all()


def test_progress_suits_a_log_and_a_terminal(capsys, monkeypatch):
    fitted("one-label")
    assert capsys.readouterr() == ("", "")
    fitted("one-label", epochs=200, verbose=True)
    log = capsys.readouterr().err
    assert "\r" not in log and 20 <= log.count("\n") <= 21 and "epoch 200/200, loss" in log
    monkeypatch.setattr(sys, "stderr", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda self: True})())
    fitted("one-label", verbose=True)
    assert "\rManyToOne: 100%" in terminal.getvalue()
