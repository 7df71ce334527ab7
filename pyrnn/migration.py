"""Brings the description in an older model file up to date, so that the model behaves as it did when it was saved."""

from typing import Any

from pyrnn.forecasting.migration import OPTIONS_SINCE_1, from_version_1
from pyrnn.storage import Saved

Description = dict[str, Any]
_EXPERIENCE = 10_000  # targets; version 1 does not say how many a model learned from, so this is a middling number
_LEXICON_SINCE_1 = {"exact": True, "ignores_case": False, "for_topics": False, "pretrained": None, "pretrained_size": 0}
# The options that each class has gained, with the values under which it behaves as it did.
_VECTORS: Description = {"embeddings": None, "tune_embeddings": False}
_LABELLER: Description = _VECTORS | {"network": None, "missing": "error", "quantiles": None}
_WRITER: Description = {"length_penalty": 0.0, "label_smoothing": 0.0, "missing": "error"}
_OPTIONS_SINCE_1: dict[str, Description] = {
    "ManyToOne": _LABELLER,
    "ManyToMany": _LABELLER | {"crf": False},
    "Seq2Seq": _WRITER | _VECTORS | {"attention_scale": 1.0},
    "OneToMany": _WRITER | {"inputs": "auto"},
    "LanguageModel": {"network": None, "loss": None},
    "Forecaster": OPTIONS_SINCE_1,
}


def migrated(saved: Saved) -> Description:
    description: Description = saved.description
    for step in STEPS[saved.version - 1 :]:
        description = step(description)
    return description


def _from_version_1(description: Description) -> Description:
    name, head = description["class"], description["head"]
    if head["kind"] == "horizon":
        head = from_version_1(head, scaler=description["inputs"]["scaler"])
    elif head["kind"] == "words":
        head = _with_raw_tokenizer(head) | {"left_out": 0}
    elif head["kind"] == "classes":
        head = _with_raw_tokenizer(head)
        if description["options"]["class_weight"] == "balanced":
            head["counts"] = [_EXPERIENCE / len(head["labels"]) / weight for weight in head["class_weights"]]
    gained = _OPTIONS_SINCE_1[name] | {"layer_norm": False}
    options = {part: description[part] | gained for part in ("options", "params")}
    inputs = _one_input(description["inputs"], is_sequence=name not in ("OneToMany", "Forecaster"))
    return description | options | {"inputs": inputs, "head": head, "experience": _EXPERIENCE}


def _one_input(codec: Description, is_sequence: bool) -> Description:
    kind = "tokens" if "lexicon" in codec else "values" if is_sequence else "vector"
    if kind == "tokens":
        codec = {"lexicon": _with_raw_tokenizer(codec["lexicon"]) | _LEXICON_SINCE_1}
    return {"kinds": {"": kind}, "codecs": {"": codec}, "groups": [[""]] * is_sequence, "table": {}}


def _with_raw_tokenizer(part: Description) -> Description:
    return part | {"tokenizer": part["tokenizer"] and f"raw {part['tokenizer']}"}


STEPS = [_from_version_1]  # each leads from its version to the next
