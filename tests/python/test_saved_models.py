"""Models that earlier releases saved must open and predict as they did.

Never rewrite the files in saved/. To add a format version's own, run this file and saved_kinds.py with its release.
"""

import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import saved_kinds

import pyrnn
from pyrnn import storage
from pyrnn.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
TEXTS, SERIES = (
    ["the Cat sat", "a dog ran off", "the dog sat"],
    pd.Series(np.sin(np.arange(40)), pd.bdate_range("2020-01-01", periods=40)),
)
SIGNALS = [np.sin(np.arange(2.0 * n)).reshape(n, 2) for n in (3, 4, 5)]
CASES = {  # options, training data, and what is asked
    "ManyToOne": ({"embedding_size": 3}, (TEXTS, [7, 8, 7]), lambda m: m.predict_proba(["the cats ran"]) * m.classes_),
    "ManyToMany": (
        {"task": "regression"},
        (SIGNALS, [x.sum(axis=1) for x in SIGNALS]),
        lambda m: m.predict(SIGNALS[:1]),
    ),
    "Seq2Seq": (
        {"embedding_size": 3},
        (TEXTS, ["猫坐", "狗跑了", "狗坐"]),
        lambda m: m.loss_and_gradients(["a dog"], ["狗跑"])[0],
    ),
    "OneToMany": ({"task": "regression"}, (np.eye(3), SIGNALS), lambda m: m.predict([[0, 1, 1]], length=2)),
    "LanguageModel": ({"embedding_size": 3}, (TEXTS,), lambda m: m.perplexity(["the dog ran"])),
    "Forecaster": ({"horizon": 2, "quantiles": [0.1, 0.9]}, (SERIES,), lambda m: m.predict().loc["2020-02-27"]),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.safetensors")), ids=lambda path: path.stem)
def test_it_opens_and_predicts_as_it_did(path):
    model = pyrnn.load(path)
    np.testing.assert_allclose(
        CASES[type(model).__name__][2](model), json.loads(path.with_suffix(".json").read_text()), rtol=1e-4
    )


@pytest.mark.parametrize("path", sorted(saved_kinds.FOLDER.glob("*.safetensors")), ids=lambda path: path.stem)
def test_every_kind_answers_as_it_did_and_again_once_saved_anew(path, tmp_path):
    _, _, data, new = saved_kinds.CASES[path.stem.rpartition("-")[0]]
    numbers, decisions = json.loads(path.with_suffix(".json").read_text())
    pyrnn.load(path).save(tmp_path / "again")
    for model in pyrnn.load(path), pyrnn.load(tmp_path / "again"):
        got = saved_kinds.answers(model, new)
        np.testing.assert_allclose(got[0], numbers, rtol=1e-4, atol=1e-6)
        assert got[1] == decisions
        assert model.partial_fit(*data).history_.epochs == 5
        assert model.fine_tune(*data).history_.epochs == 9


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_every_earlier_version_has_its_files(version):
    for folder, names in (FOLDER, CASES), (saved_kinds.FOLDER, saved_kinds.CASES):
        assert {path.stem for path in folder.glob(f"*-v{version}.safetensors")} == {f"{n}-v{version}" for n in names}


def altered(node):
    """Copies of a description with one thing wrong."""
    yield from (None, "text", -1, [], [[]], {})
    if isinstance(node, dict):
        for key, value in node.items():
            yield {k: v for k, v in node.items() if k != key}
            yield from (node | {key: wrong} for wrong in altered(value))
    elif isinstance(node, list) and node:
        yield node[1:]
        yield from ([wrong, *node[1:]] for wrong in altered(node[0]))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("anew", [False, True])
def test_a_wrong_description_is_refused_or_harmless(name, anew, monkeypatch, tmp_path):
    path = FOLDER / f"{name}-v1.safetensors"
    if anew:
        pyrnn.load(path).save(path := tmp_path / "again")
    saved = storage.read(path)
    refused = 0
    for wrong in altered(saved.description):
        monkeypatch.setattr(storage, "read", lambda path, wrong=wrong: saved._replace(description=wrong))
        try:
            model = pyrnn.load("altered")
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(ValueError, TypeError):  # it may describe a model of other data
            CASES[name][2](model) if name != "Forecaster" else model.predict()
    assert refused > 200


if __name__ == "__main__":
    for name, (options, data, ask) in CASES.items():
        target = FOLDER / f"{name}-v{FORMAT_VERSION}.safetensors"
        if not target.exists():
            fitted = getattr(pyrnn, name)(hidden_size=3, epochs=5, random_state=0, **options).fit(*data)
            fitted.save(target)
            target.with_suffix(".json").write_text(json.dumps(np.asarray(ask(fitted)).tolist()) + "\n")
