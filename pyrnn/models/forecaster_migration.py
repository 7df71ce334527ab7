"""What a forecaster of format version 1 left unsaid."""

from typing import Any


def from_version_1(head: dict[str, Any]) -> dict[str, Any]:
    return head
