"""Holds a call against a tool's rules, for one audience."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.rules.base import Audience, Rule, broken
from langchain_toolmemory.rules.evidence import values_of
from langchain_toolmemory.rules.repair import repaired
from langchain_toolmemory.rules.wording import instruction, support, vague_warning
from langchain_toolmemory.types import Finding


def findings(
    rules: Sequence[Rule],
    args: Any,
    definition: ToolSchema | None,
    audience: Audience,
    earlier: Collection[str] | None = None,
) -> list[Finding]:
    found = []
    for rule in broken(rules, values_of(args, definition), earlier) if isinstance(args, dict) else ():
        if audience.may_read(rule):
            found.append(
                Finding(kind=rule.kind, parameter=rule.parameter, message=instruction(rule), evidence=support(rule))
            )
        elif rule.limit is None or audience.caller is None or audience.may_apply(rule):  # else it could be probed for
            named = "" if rule.kind == "required" else rule.parameter
            found.append(Finding(kind=rule.kind, parameter=named, message=vague_warning(rule), evidence=support(rule)))
    return found


def repair_for(
    rules: Sequence[Rule], args: Any, definition: ToolSchema | None, audience: Audience
) -> tuple[dict[str, Any], list[str]] | None:
    """The repaired arguments and the instructions that they now follow, if anything could be repaired."""
    if not isinstance(args, dict):
        return None
    fixed, applied = repaired(args, filter(audience.may_apply, rules), definition, audience.caller)
    return (fixed, [instruction(rule) for rule in applied]) if applied else None
