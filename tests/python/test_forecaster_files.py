"""Forecasters that were saved in format version 1 must open whole, and forecast as they did.

Never rewrite the files in saved/forecasters/. The first release wrote them and the forecasts beside them, by running
this file.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyrnn
from pyrnn import storage

FOLDER = Path(__file__).parent / "saved" / "forecasters"
MONTH_END = pd.offsets.MonthEnd()


def wave(steps, phase=0):
    t = np.arange(steps) + phase
    return 1 + np.sin(2 * np.pi * t / 7) + 0.3 * np.sin(t**2.0) ** 2


def dated(values, freq, **naming):
    return pd.Series(values, pd.date_range("2001-01-01", periods=len(values), freq=freq), **naming)


CASES = {  # options, and the series; all but its last 10 steps are trained on
    "one": lambda: ({}, wave(130)),
    "relative": lambda: ({}, [wave(70), 1000 * wave(60, 2), np.r_[wave(40), np.zeros(30)]]),
    "array": lambda: ({}, np.stack([np.c_[wave(60, i), -wave(60, i + 1)] for i in range(3)])),
    "frame": lambda: ({}, pd.DataFrame({"a": dated(wave(80), "h"), "b": dated(np.r_[wave(68), np.nan], "h")})),
    "named": lambda: ({}, [dated(wave(70), MONTH_END, name="north"), dated(5 + wave(60), MONTH_END, name="south")]),
    "quantiles": lambda: ({"quantiles": [0.9, 0.01]}, np.maximum(wave(130) - 1, 0)),
    "network_alone": lambda: ({"epochs": 1}, wave(20_100)),
}


def training_part(series):
    if isinstance(series, list):
        return [each[:-10] for each in series]
    return series[:, :-10] if series.ndim == 3 else series[:-10]


def answers(model, series):
    """Forecasts of the training series, of a later one and of one at a new level."""
    risen = [each + 50 for each in series] if isinstance(series, list) else series + 50
    forecasts = [np.ravel(model.predict(history)) for history in (None, series, risen)]
    return np.concatenate(forecasts).tolist()


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_file_forecasts_as_it_did(name, tmp_path):
    model, (_, series) = pyrnn.load(FOLDER / f"{name}.safetensors"), CASES[name]()
    want = json.loads((FOLDER / f"{name}.json").read_text())
    np.testing.assert_allclose(answers(model, series), want, rtol=1e-5, atol=1e-6)
    model.save(tmp_path / "again")
    assert answers(pyrnn.load(tmp_path / "again"), series) == answers(model, series)


def test_the_series_are_saved_as_a_few_tensors(tmp_path):
    model = pyrnn.Forecaster(window=96, hidden_size=2, ensemble_size=1, epochs=1, batch_size=2048)
    model.fit(wave(500 * 200).reshape(500, 100, 2))
    model.save(tmp_path / "many")
    assert int.from_bytes((tmp_path / "many").read_bytes()[:8], "little") < 10_000  # the header's size
    np.testing.assert_array_equal(pyrnn.load(tmp_path / "many").predict(), model.predict())


RENAMED = [  # the kind of index, and a frequency's names before and since pandas 2.2
    *(("datetime", *names) for names in [("H", "h"), ("15T", "15min"), ("20L", "20ms"), ("BH", "bh"), ("M", "ME")]),
    *(("datetime", *names) for names in [("BM", "BME"), ("2Q-NOV", "2QE-NOV"), ("A-DEC", "YE-DEC"), ("MS", "MS")]),
    *(("datetime", *names) for names in [("AS-JAN", "YS-JAN"), ("SM-15", "SME-15"), ("W-SUN", "W-SUN")]),
    *(("period", *names) for names in [("H", "h"), ("M", "M"), ("Q-DEC", "Q-DEC"), ("A-DEC", "Y-DEC")]),
]


@pytest.mark.parametrize(("kind", "old", "new"), RENAMED)
def test_a_frequency_loads_under_either_name(kind, old, new, monkeypatch):
    index = (pd.period_range if kind == "period" else pd.date_range)("2001", periods=42, freq=new)
    saved = storage.read(FOLDER.parent / "Forecaster-v1.safetensors")
    monkeypatch.setattr(storage, "read", lambda path: saved)
    for name in old, new:
        saved.description["head"]["memories"][0]["calendar"].update(kind=kind, step=name, last=str(index[39]))
        model = pyrnn.load("renamed")
        assert model.predict().index.equals(index[40:])
        assert model.partial_fit(pd.Series([0.1, 0.2], index[40:])).predict().index[0] == index.shift(1)[-1]


if __name__ == "__main__":
    for name, case in CASES.items():
        options, series = case()
        fitted = pyrnn.Forecaster(horizon=3, hidden_size=3, random_state=0, **options).fit(training_part(series))
        fitted.save(FOLDER / f"{name}.safetensors")
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(fitted, series)) + "\n")
