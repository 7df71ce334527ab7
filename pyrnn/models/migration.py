"""Brings the description in an older model file up to date, so that the model behaves as it did when it was saved."""

from __future__ import annotations

from typing import Any

from pyrnn.models import forecaster_migration
from pyrnn.storage import Saved

Description = dict[str, Any]


def migrated(saved: Saved) -> Description:
    description: Description = saved.description
    for step in STEPS[saved.version - 1 :]:
        description = step(description)
    return description


def _from_version_1(description: Description) -> Description:
    if description["class"] == "Forecaster":
        return description | {"head": forecaster_migration.from_version_1(description["head"])}
    return description


STEPS = [_from_version_1]  # each leads from its version to the next
