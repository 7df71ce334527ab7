"""Seeded damage to what our own readers read: each either answers, or raises a clear error."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
import toys
from deployed import forecaster, model_and_samples
from test_saved_models import altered

import pyrnn
from pyrnn import storage
from pyrnn.data.vectors import read_vectors

VECTORS = "3 2\nthe 1 2\nNew York -3 4e-1\n猫 5 6\n".encode()
PIECES = [
    b"",
    b" ",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"-",
    b".",
    b"e",
    b"nan",
    b"1e999",
    b"9" * 30,
    b"\xef\xbb\xbf",
]


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.txt.gz"])
def test_a_damaged_file_of_vectors(name, tmp_path):
    rng, read = np.random.default_rng(0), 0
    for case in range(600):
        is_packed, inside = name.endswith(".gz"), case % 2
        content = bytearray(gzip.compress(VECTORS, mtime=0) if is_packed and not inside else VECTORS)
        for start in rng.integers(len(content), size=rng.integers(1, 4)):
            content[start : start + rng.integers(4)] = PIECES[rng.integers(len(PIECES))]
        (tmp_path / name).write_bytes(gzip.compress(content) if is_packed and inside else content)
        with contextlib.suppress(ValueError):
            words, vectors = read_vectors(tmp_path / name)
            assert len(words) == len(vectors) > 0 and np.isfinite(vectors).all()
            read += 1
    assert 20 < read < 500


CELLS = [None, np.nan, np.inf, "", "text", "1,5", -1, 1e300, 2**70, True, pd.NaT, pd.Timestamp("1700-01-01"), [1]]


def damaged(frame, rng):
    row, column, frame = rng.integers(len(frame)), frame.columns[rng.integers(frame.shape[1])], frame.copy()
    how = rng.integers(6)
    if how < 2:
        values = frame[column].tolist()
        values[row] = CELLS[rng.integers(len(CELLS))]
        return frame.assign(**{column: pd.Series(values, dtype=object if how else None)})
    if how == 2:
        return frame.drop(columns=column) if row % 2 else pd.concat([frame, frame[column]], axis=1)
    if how == 3:
        return frame.astype({column: [str, "category", object][row % 3]})
    return frame.iloc[rng.integers(len(frame), size=row)] if how == 4 else frame.iloc[rng.permutation(len(frame))[:row]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_long_frame():
    rng, days, answered = np.random.default_rng(0), pd.date_range("2024-01-01", periods=30), 0
    frame = pd.DataFrame(
        {"unique_id": np.repeat(["a", "b"], 30), "ds": np.tile(days, 2), "y": rng.random(60), "heat": rng.random(60)}
    )
    options = {"horizon": 2, "window": 4, "target": "y", "hidden_size": 2, "ensemble_size": 1, "epochs": 1}
    model = pyrnn.Forecaster(**options).fit(frame)
    for case in range(150):
        given = damaged(frame, rng)
        with contextlib.suppress(ValueError, TypeError):
            forecast = pyrnn.Forecaster(**options).fit(given).predict() if case % 3 == 0 else model.predict(given)
            assert np.isfinite(
                np.asarray(forecast["y"] if isinstance(forecast, pd.DataFrame) else forecast, float)
            ).all()
            answered += 1
    assert 20 < answered < 130


def new_model(name):
    """One that format version 1 could not hold, and a question for it."""
    if name == "dated":
        future = pd.DataFrame({"price": 0.5, "kind": "a"}, pd.date_range("2024-06-09", periods=5))
        return forecaster(name)[0], lambda model: model.predict(future=future)
    if name == "named":
        X, y = toys.mixed(12)
        return pyrnn.ManyToOne(hidden_size=2, embedding_size=2, epochs=1).fit(X, y), lambda model: model.predict(X)
    model, samples = model_and_samples(name)
    return model, lambda model: model.predict(samples[:1])


@pytest.mark.parametrize("name", ["crf", "mamba", "messy", "named", "reservoir", "picture", "video", "dated"])
def test_a_wrong_description_of_a_new_kind_of_model(name, monkeypatch, tmp_path):
    (model, ask), rng, refused = new_model(name), np.random.default_rng(0), 0
    model.save(tmp_path / "model")
    saved = storage.read(tmp_path / "model")
    descriptions = list(altered(saved.description))
    for place in rng.permutation(len(descriptions))[:250]:
        monkeypatch.setattr(storage, "read", lambda path, i=place: saved._replace(description=descriptions[i]))
        try:
            loaded = pyrnn.load("altered")
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(ValueError, TypeError):  # it may describe a model of other data
            ask(loaded)
    assert refused > 100
