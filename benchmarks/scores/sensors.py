"""Classifying and regressing series of numbers, beside the tools that are made for each job.

None of these sets has a dev split, so `--split dev` holds out a part of the training data, which the seed picks.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import pyrnn
from benchmarks.scores.trial import Job, Scores, Trial
from pyrnn.native import Array

FOLDS = 5
WINDOW, LONGEST_LIFE = 30, 125  # cycles of an engine; wear does not show earlier than that
TRANSIENT = 50  # steps of the Silverbox that its benchmark does not score


def classify_ucr(trial: Trial) -> Scores:
    """The times are of `fit` and `predict` together, summed over the sets."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    def run(model: Any, X: Array, y: Array, new: Array, true: Array) -> tuple[float, float]:
        started = trial.clock()
        predicted = model.fit(X, y).predict(new)
        return float(np.mean(predicted == true)), trial.clock() - started

    ours, theirs = [], []
    for path in sorted((trial.data / "ucr").glob("*.npz")):
        X, y, new, true = _ucr_split(path, trial)
        by_channel = [np.ascontiguousarray(part.swapaxes(1, 2)) for part in (X, new)]
        rocket = MiniRocketClassifier(n_jobs=pyrnn.get_num_threads(), random_state=trial.seed)
        # Each runs twice, and the second counts. Numba compiles in the first.
        ours.append([run(pyrnn.ManyToOne(random_state=trial.seed), X, y, new, true) for _ in range(2)][-1])
        theirs.append([run(rocket, by_channel[0], y, by_channel[1], true) for _ in range(2)][-1])
        yield path.stem, ours[-1][0]
        yield f"MiniRocket's {path.stem}", theirs[-1][0]
    (accuracy, trial.seconds), (their_accuracy, their_seconds) = np.sum(ours, axis=0), np.sum(theirs, axis=0)
    yield "mean accuracy", accuracy / len(ours)
    yield "MiniRocket's mean accuracy", their_accuracy / len(theirs)
    yield "seconds", trial.seconds
    yield "MiniRocket's seconds", their_seconds


def _ucr_split(path: Path, trial: Trial) -> tuple[Array, Array, Array, Array]:
    with np.load(path) as file:
        X, y = file["X_train"], file["y_train"]
        if trial.split == "test":
            return X, y, file["X_test"], file["y_test"]
    is_aside = np.argsort(np.argsort(y, kind="stable")) % FOLDS == trial.seed % FOLDS
    return X[~is_aside], y[~is_aside], X[is_aside], y[is_aside]


def predict_engine_life(trial: Trial) -> Scores:
    from lightgbm import LGBMRegressor

    X, y, new, true = _engine_split(trial)
    model = trial.fit(pyrnn.ManyToOne(task="regression"), X, y)
    yield "RMSE", _rmse(model.predict(new), true)
    trees = LGBMRegressor(n_jobs=pyrnn.get_num_threads(), verbose=-1).fit(_means_and_slopes(X), y)
    yield "LightGBM's RMSE", _rmse(trees.predict(_means_and_slopes(new)), true)


def _engine_split(trial: Trial) -> tuple[Array, Array, Array, Array]:
    with np.load(trial.data / "cmapss_fd001" / "engines.npz") as file:
        engines, unfinished, lives = list(_engines(file["train"])), list(_engines(file["test"])), file["test_rul"]
    if trial.split == "test":
        new = np.array([cycles[-WINDOW:] for cycles in unfinished])
    else:
        new, lives = _windows(engines[trial.seed % FOLDS :: FOLDS])
        del engines[trial.seed % FOLDS :: FOLDS]
        is_near_the_end = lives < 150  # as the test engines are
        new, lives = new[is_near_the_end], lives[is_near_the_end]
    X, y = _windows(engines)
    return X, np.minimum(y, LONGEST_LIFE), new, np.minimum(lives, LONGEST_LIFE)


def _engines(rows: Array) -> Iterator[Array]:
    """Each one's settings and sensors, without its number and the cycle's."""
    return (rows[rows[:, 0] == unit, 2:] for unit in np.unique(rows[:, 0]))


def _windows(engines: list[Array]) -> tuple[Array, Array]:
    """All of them, and the cycles that were left after each."""
    windows = [sliding_window_view(cycles, WINDOW, axis=0).swapaxes(1, 2) for cycles in engines]
    return np.concatenate(windows), np.concatenate([np.arange(len(own))[::-1] for own in windows])


def _means_and_slopes(windows: Array) -> Array:
    times = np.arange(WINDOW) - (WINDOW - 1) / 2
    return np.hstack([windows.mean(axis=1), np.einsum("t,ntc->nc", times / (times @ times), windows)])


def simulate_silverbox(trial: Trial) -> Scores:
    with np.load(trial.data / "silverbox" / "signals.npz") as file:
        train, scored = file["train"], {name: file[f"test_{name}"] for name in ("multisine", "arrow")}
    if trial.split == "dev":
        train, aside = np.split(train, [len(train) * (FOLDS - 1) // FOLDS])
        scored = {"multisine": aside}
    model = trial.fit(pyrnn.ManyToMany(task="regression", bptt=200), [train[:, :1]], [train[:, 1]])
    for name, signals in scored.items():
        (simulated,) = model.predict([signals[:, :1]])
        yield f"{name} RMSE in mV", 1000 * _rmse(simulated[TRANSIENT:], signals[TRANSIENT:, 1])


def _rmse(predicted: Array, true: Array) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - true))))


JOBS: dict[str, Job] = {"ucr": classify_ucr, "cmapss_fd001": predict_engine_life, "silverbox": simulate_silverbox}
