"""How well a photograph shows a retina."""

from typing import Any, NamedTuple

from raypipe.actors.traces import Traces


class Grade(NamedTuple):
    quality: float
    gradable: bool
    reason: str | None


def grade(field: dict[str, Any], traces: Traces, length: float) -> Grade:
    return Grade(1.0, True, None)
