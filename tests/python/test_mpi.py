"""Data-parallel training on real local ranks. This file is also the program that the ranks run."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, assert_same
from toys import JOBS, Reviews, mixed, recordings, sentences, waves, words

import pyrnn

EXACT = {"hidden_size": 5, "dropout": 0.0, "precision": "float64", "batch_size": 1000, "epochs": 3, "random_state": 0}


@pytest.mark.parametrize("count", [2, 3])
def test_ranks(count):
    mpiexec = shutil.which("mpiexec", path=f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(
        [mpiexec, "-n", str(count), sys.executable, "-m", "mpi4py", __file__],
        env=os.environ | {"PYRNN_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.stdout.count("all is well") == count, done.stdout + done.stderr


def shard(comm, items):
    """Uneven: the first rank has a single sample, and so lacks most tokens and classes."""
    cuts = [0, *np.linspace(1, len(items), comm.size).astype(int)]
    return items[cuts[comm.rank] : cuts[comm.rank + 1]]


def check_updates_equal_one_process(comm):
    for name, (kind, options, make) in JOBS.items():
        X, y = make(60)
        options = options | EXACT | ({"class_weight": "balanced"} if name == "one-label" else {})
        X, y, weights = [*X, *X], y + y, 1 + np.arange(120) % 3  # twice, as a token seen once is hidden at random
        alone = kind(**options).fit(X, y, sample_weight=weights)
        together = kind(**options).fit(shard(comm, X), shard(comm, y), sample_weight=shard(comm, weights), comm=comm)
        assert together.history_["loss"] == pytest.approx(alone.history_["loss"], rel=1e-9)
        for key, array in alone.state_dict().items():
            assert_close(together.state_dict()[key], array, 1e-6)


def check_a_transcriber_equals_one_process(comm):
    (X, y), options = recordings(12, bands=9), EXACT | {"augment": False}
    alone = pyrnn.Transcriber(**options).fit(X, y)
    together = pyrnn.Transcriber(**options).fit(shard(comm, X), shard(comm, y), comm=comm)
    assert together.history_["loss"] == pytest.approx(alone.history_["loss"], rel=1e-9)


def check_a_crf_equals_one_process(comm):
    (X, y, _), options = sentences(90, "BIOES"), EXACT | {"subwords": False}
    alone = pyrnn.ManyToMany(**options).fit(X, y)
    together = pyrnn.ManyToMany(**options).fit(shard(comm, X), shard(comm, y), comm=comm)
    assert together.history_["loss"] == pytest.approx(alone.history_["loss"], rel=1e-9)
    assert_close(together.state_dict()["head.crf.transitions"], alone.state_dict()["head.crf.transitions"], 1e-6)
    calibrated = pyrnn.ManyToMany(hidden_size=8).fit(shard(comm, X), shard(comm, y), comm=comm)
    assert_same(calibrated.state_dict(), comm.bcast(calibrated.state_dict()))
    assert calibrated.score(X, y) > 0.9


def check_a_reservoir_is_one_model(comm):
    X, y = waves(240)
    for options, targets in [({}, y), ({"cell": "reservoir"}, y), ({"task": "regression"}, y + 0.5)]:
        model = pyrnn.ManyToOne(random_state=0, **options).fit(
            shard(comm, X[:120]), shard(comm, targets[:120]), comm=comm
        )
        assert_same(model.state_dict(), comm.bcast(model.state_dict()))
        assert model.score(X[120:], targets[120:]) > 0.85
        assert "reservoir of fixed filters" in model.summary() or model.task == "regression"


def check_all_end_with_one_model(comm):
    X, y = JOBS["one-label"][2](300)
    texts, (named, labels) = words(200, 0, longest=30), mixed(90)
    models = [
        pyrnn.ManyToOne(hidden_size=8).fit(shard(comm, X), shard(comm, y), comm=comm),
        pyrnn.ManyToOne(network=Reviews, loss=pyrnn.nn.cross_entropy, class_weight="balanced", epochs=2).fit(
            {name: shard(comm, value) for name, value in named.items()}, shard(comm, labels), comm=comm
        ),
        pyrnn.LanguageModel(hidden_size=8, bptt=4, epochs=10**6, max_time=0.3).fit(
            shard(comm, texts), validation_data=texts[:3], comm=comm
        ),
    ]
    for model in models:
        assert_same(model.state_dict(), comm.bcast(model.state_dict()))
    assert models[0].score(X, y) > 0.8

    with tempfile.TemporaryDirectory() as folder:
        model, path, data = (
            pyrnn.ManyToOne(hidden_size=8, epochs=4, random_state=0),
            Path(folder, "run"),
            (shard(comm, X), shard(comm, y)),
        )
        want = model.fit(*data, comm=comm).state_dict()
        model.fit(
            *data, comm=comm, checkpoint=path, callbacks=[lambda _, record: comm.rank == 1 and record["epoch"] == 2]
        )
        assert model.history_.epochs == 2
        assert_same(model.fit(*data, comm=comm, checkpoint=path).state_dict(), want)


def check_an_error_on_one_rank_ends_all(comm):
    X, y = JOBS["one-numbers"][2](10)
    model, odd = pyrnn.ManyToOne(task="regression", **EXACT), comm.rank == 1
    with pytest.raises(ValueError, match="not finite"):
        model.fit([x * np.nan for x in X] if odd else X, y, comm=comm)
    with pytest.raises(ValueError, match="disagree on the inputs' kinds"):
        model.fit(words(10, 0) if odd else X, y, comm=comm)
    with pytest.raises((ZeroDivisionError, RuntimeError), match="division by zero"):
        model.fit(X, y, comm=comm, callbacks=[lambda *_: 0 / (not odd)])
    with pytest.raises(ValueError, match="whether to pass validation_data"):
        model.fit(X, y, comm=comm, validation_data=(X, y) if odd else None)
    with pytest.raises((TypeError, RuntimeError), match="a pair"):
        model.fit(X, y, comm=comm, validation_data=(X,) if odd else (X, y))
    with pytest.raises(ValueError, match="disagree on the options"):
        model.set_params(epochs=1 + odd).fit(X, y, comm=comm)
    with pytest.raises(FloatingPointError):
        model.set_params(epochs=5, optimizer="sgd", learning_rate=1e300, clip_norm=None).fit(X, y, comm=comm)


if __name__ == "__main__":
    from mpi4py import MPI

    check_an_error_on_one_rank_ends_all(MPI.COMM_WORLD)
    check_updates_equal_one_process(MPI.COMM_WORLD)
    check_a_transcriber_equals_one_process(MPI.COMM_WORLD)
    check_a_crf_equals_one_process(MPI.COMM_WORLD)
    check_all_end_with_one_model(MPI.COMM_WORLD)
    print("all is well")
