"""What a model is told after a call has failed."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from langchain_toolmemory.core.context import Step
from langchain_toolmemory.types import Finding

HINT = "Hint: "

_FINDINGS_TOLD = 3


def hints_for(found: Sequence[Finding], tool: str, args: Any, steps: Sequence[Step]) -> list[str]:
    told = [finding.message for finding in found[:_FINDINGS_TOLD]]
    if any(step.failed and (step.tool, step.args) == (tool, args) for step in steps):
        told.append("This exact call has already failed in this conversation.")
    return told


def nearest_tool(name: str, real: Sequence[str]) -> list[str]:
    by_lower = {other.lower(): other for other in real}
    return [
        f"The nearest real tool is `{by_lower[match]}`."
        for match in get_close_matches(name.lower()[:200], by_lower, 1, 0.5)
    ]
