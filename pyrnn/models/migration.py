"""Brings the description in an older model file up to date, so that the model behaves as it did when it was saved."""

from __future__ import annotations

from typing import Any

from pyrnn.models import forecaster_migration
from pyrnn.storage import Saved

Description = dict[str, Any]
_EXPERIENCE = 10_000  # targets; version 1 does not say how many a model learned from, so this is a middling number


def migrated(saved: Saved) -> Description:
    description: Description = saved.description
    for step in STEPS[saved.version - 1 :]:
        description = step(description)
    return description


def _from_version_1(description: Description) -> Description:
    inputs, head = description["inputs"], description["head"]
    added = {"length_penalty": 0.0} if description["class"] in ("Seq2Seq", "OneToMany") else {}
    if "lexicon" in inputs:
        inputs = {"lexicon": _with_raw_tokenizer(inputs["lexicon"]) | {"exact": True}}
    if head["kind"] == "horizon":
        head = forecaster_migration.from_version_1(head)
    elif head["kind"] == "words":
        head = _with_raw_tokenizer(head) | {"left_out": 0}
    elif head["kind"] == "classes":
        head = _with_raw_tokenizer(head)
        if description["options"]["class_weight"] == "balanced":
            head["counts"] = [_EXPERIENCE / len(head["labels"]) / weight for weight in head["class_weights"]]
    options = {name: description[name] | added for name in ("options", "params")}
    return description | options | {"inputs": inputs, "head": head, "experience": _EXPERIENCE, "table_shape": {}}


def _with_raw_tokenizer(part: Description) -> Description:
    return part | {"tokenizer": part["tokenizer"] and f"raw {part['tokenizer']}"}


STEPS = [_from_version_1]  # each leads from its version to the next
