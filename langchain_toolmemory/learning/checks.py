"""Holds a call against a tool's rules, for one audience."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from langchain_toolmemory.core.definition import Definition
from langchain_toolmemory.learning.evidence import values_of
from langchain_toolmemory.learning.repair import repaired
from langchain_toolmemory.learning.rules import Audience, Rule, RuleKind, broken
from langchain_toolmemory.learning.wording import instruction, support, vague_warning


class Finding(Struct, frozen=True):
    """One reason why a call will probably fail."""

    kind: RuleKind
    parameter: str
    message: str
    evidence: str

    def __str__(self) -> str:
        return self.message


def findings(
    rules: Sequence[Rule],
    args: Any,
    definition: Definition | None,
    audience: Audience,
    earlier: Collection[str] | None = None,
) -> list[Finding]:
    found = []
    for rule in broken(rules, values_of(args, definition), earlier) if isinstance(args, dict) else ():
        if audience.may_read(rule):
            found.append(Finding(rule.kind, rule.parameter, instruction(rule), support(rule)))
        elif rule.limit is None or audience.caller is None or audience.may_apply(rule):  # else it could be probed for
            named = "" if rule.kind == "required" else rule.parameter
            found.append(Finding(rule.kind, named, vague_warning(rule), support(rule)))
    return found


def repair_for(
    rules: Sequence[Rule], args: Any, definition: Definition | None, audience: Audience
) -> tuple[dict[str, Any], list[str]] | None:
    """The repaired arguments and the instructions that they now follow, if anything could be repaired."""
    if not isinstance(args, dict):
        return None
    fixed, applied = repaired(args, filter(audience.may_apply, rules), definition, audience.caller)
    return (fixed, [instruction(rule) for rule in applied]) if applied else None
