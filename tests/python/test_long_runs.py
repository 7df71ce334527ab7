"""Checkpoints, Ctrl-C, and data that does not fit in memory."""

import sys

import numpy as np
import pytest
from helpers import assert_same, run_python
from toys import JOBS, fitted, words

import pyrnn
from pyrnn.training import checkpoint, updates

SMALL = {"hidden_size": 6, "recurrent_dropout": 0.1, "batch_size": 16}
RUNS = {
    "calibrated": (pyrnn.ManyToOne(**SMALL), JOBS["one-label"][2](300)),
    "validated": (pyrnn.Seq2Seq(epochs=20, validation_fraction=0.2, **SMALL), JOBS["plain-tokens"][2](400)),
    "carried state": (pyrnn.LanguageModel(bptt=7, epochs=10, **SMALL), ["".join(words(400, 0))]),
    "forecast": (pyrnn.Forecaster(quantiles=[0.1], **SMALL), [np.random.default_rng(0).normal(size=300)]),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_killed_again_and_again_resumes_to_the_same_bits(name, tmp_path, monkeypatch):
    model, data = RUNS[name]
    model.set_params(random_state=3).fit(*data)
    want, history, update = model.state_dict(), model.history_, updates.Updater.update
    countdown, kills = [], 0

    def mortal(*arguments):
        update(*arguments)  # so that work is lost
        countdown.pop()

    monkeypatch.setattr(updates.Updater, "update", mortal)
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda self, epoch_ended: len(countdown) % 23 == 5)
    while True:
        countdown[:] = range(61)
        try:
            model.fit(*data, checkpoint=tmp_path / "run")
            break
        except IndexError:
            kills += 1
            model.set_params(random_state=None)  # the file has the seed
    assert kills >= 3 and model.history_ == history
    assert_same(model.state_dict(), want)
    assert_same(model.fit(*data, checkpoint=tmp_path / "run").state_dict(), want)


def test_a_checkpoint_from_another_run_is_refused_and_kept(tmp_path):
    (model, X, y), path = fitted("one-numbers"), tmp_path / "run"
    before = model.fit(X, y, checkpoint=path).predict(X), path.read_bytes()
    with pytest.raises(ValueError, match="the data changed"):
        model.fit(X[::-1], y[::-1], checkpoint=path)
    with pytest.raises(ValueError, match="learning_rate changed"):
        model.set_params(learning_rate=0.1).fit(X, y, checkpoint=path)
    assert_same((model.predict(X), path.read_bytes()), before)
    with pytest.raises(ValueError, match="is a checkpoint"):
        pyrnn.load(path)
    model.save(path)
    with pytest.raises(ValueError, match="is a saved model"):
        model.fit(X, y, checkpoint=path)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
def test_ctrl_c_leaves_a_usable_model():
    script = """
import os, signal, threading, numpy as np, pyrnn, toys
model, X, y = toys.fitted("steps-numbers")
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    model.set_params(epochs=10**9).fit(X, y)
except KeyboardInterrupt:
    print(np.isfinite(model.partial_fit(X, y).score(X, y)))
"""
    assert run_python("-c", script) == "True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
def test_a_memory_map_may_exceed_memory_and_too_large_a_size_raises(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f4", (3000, 50, 500)).flush()  # 300 MB, sparse on disk
    script = f"""
import helpers, numpy as np, pyrnn
X = np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")
helpers.allow_memory(100_000_000)
model = pyrnn.ManyToOne(hidden_size=2, epochs=1, validation_fraction=0.1).fit(X, np.arange(3000) % 2)
print(len(model.predict(X)))
endless = np.broadcast_to(np.float32(0), (10**6, 10**9, 1))
for call in (lambda: pyrnn.LSTM(5, 60_000), lambda: pyrnn.GRU(1, 64)(endless)):
    try:
        call()
    except MemoryError:
        print("refused")
"""
    assert run_python("-c", script, PYRNN_NUM_THREADS="2").split() == ["3000", "refused", "refused"]


def test_a_stopped_run_stays_stopped_while_its_callback_says_so(tmp_path):
    (model, X, y), path = fitted("one-numbers", epochs=5), tmp_path / "run"
    whole, stop = model.state_dict(), [lambda _, record: record["epoch"] == 2]
    stopped = model.fit(X, y, callbacks=stop, checkpoint=path).state_dict()
    assert_same(model.fit(X, y, callbacks=stop, checkpoint=path).state_dict(), stopped)
    assert_same(model.fit(X, y, checkpoint=path).state_dict(), whole)


def test_a_checkpoint_that_cannot_be_written_leaves_the_model_as_it_was(tmp_path):
    model, X, y = fitted("one-numbers")
    before = model.state_dict(), dict(model.history_)
    with pytest.raises(FileNotFoundError):
        model.fit(X, y, checkpoint=tmp_path / "absent" / "run")
    assert_same((model.state_dict(), dict(model.history_)), before)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
def test_a_forecaster_reads_a_memory_map_in_place(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f4", (500_000, 100)).flush()  # 200 MB
    script = f"""
import helpers, numpy as np, pyrnn, pyrnn.forecasting.windows
pyrnn.forecasting.windows.MOST_WINDOWS = 2000
series = np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")
helpers.allow_memory(150_000_000)
model = pyrnn.Forecaster(horizon=2, window=8, hidden_size=2, epochs=1).fit(series)
print(model.predict().shape, model.backtest(series, start=100_000, stride=10_000).forecasts)
"""
    assert run_python("-c", script, PYRNN_NUM_THREADS="2") == "(2, 100) 40\n"


def test_an_output_that_cannot_fit_is_refused_before_it_is_written():
    model, X, _ = fitted("vector-numbers")
    with pytest.raises(MemoryError):
        model.predict(np.tile(X, (1000, 1)), length=2**30)
