"""Holds a call against a guideline: the rules that it breaks, its repair, and all that `check` reports."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_toolmemory.core.call import TRANSIENT
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.guidelines.audience import Audience, Sharing
from langchain_toolmemory.guidelines.lines import GuidelineVersion, Line, Reach, rule_lines
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.recording.outages import SUCCESS
from langchain_toolmemory.rules.base import CallView, Disclosure, RuleKind, ToolFacts
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.kinds.value_type import TYPE
from langchain_toolmemory.rules.schema_check import schema_violations
from langchain_toolmemory.rules.suspicions import suspicions
from langchain_toolmemory.rules.traits import Worked
from langchain_toolmemory.rules.view import broken
from langchain_toolmemory.types import Finding


def rules_for(
    sharing: Sharing, audience: Audience, guideline: GuidelineVersion | None, definition: ToolSchema | None
) -> list[Line]:
    """The lines that hints and repairs may act on."""
    if guideline is None or (definition and guideline.schema not in (None, definition.schema)):
        return []
    return [line for line in sharing.lines_for(audience, guideline) if line.claim and line.claim.kind in KINDS]


def broken_lines(lines: Iterable[Line], view: CallView) -> list[Line]:
    return [line for line in lines if isinstance(view.args, dict) and line.claim and broken(line.claim, view.traits)]


def repaired(
    args: Any, lines: Iterable[Line], definition: ToolSchema | None, audience: Audience
) -> tuple[dict[str, Any], list[str]] | None:
    """The repaired arguments and the rules that they now follow, if anything could be repaired for certain."""
    followed = []
    for line in lines if isinstance(args, dict) else ():
        if (claim := line.claim) and type(kind := KINDS[claim.kind]).repair is not RuleKind.repair:
            own = bool(line.reach and (audience.caller in line.reach.callers or audience.tenant in line.reach.tenants))
            # By `repr`, since 1.0 equals 1.
            if repr(fixed := kind.repair(claim, args, definition, own=own)) != repr(args):
                args = fixed
                followed.append(line.text)
    return (args, followed) if followed else None


def findings(
    state: ToolState,
    told: Sequence[Line],
    view: CallView,
    evidence: Evidence,
    tool: ToolFacts,
    audience: Audience,
    sharing: Sharing,
) -> list[Finding]:
    """`evidence` is the tenant's own, if there is a tenant."""
    if not isinstance(view.args, dict):
        return []
    rules = rule_lines(state.key, (rule for rule in state.rules if rule.tenant == (audience.tenant or "")))
    current = {line.id: line for line in rules}
    found = [_finding(current.get(line.id, line), line.text, published=True) for line in broken_lines(told, view)]
    settled = {line.id for line in told} | {name for name, one in state.decisions.items() if one.line is None}
    for line in broken_lines((line for line in rules if line.id not in settled), view):
        assert line.claim and line.reach
        if audience.caller in line.reach.callers and line.reach.disclosure != Disclosure.QUOTE:
            found.append(_finding(line, line.text, published=False))
        elif line.claim.kind != "limit" or not audience.caller:  # a caller could probe for another's limit
            found.append(_vague(_finding(line, "", published=False), view))
    claims = [line.claim for line in (*rules, *told) if line.claim]
    covered = {path for claim in claims if broken(claim, view.traits) for path in KINDS[claim.kind].covers(claim)}
    for path, keyword, message in schema_violations(view.args, view.definition):
        if path not in covered and not _tolerated(path, keyword, view, evidence.worked):
            covered.add(path)
            found.append(Finding(kind="schema", parameter=path, message=message, evidence="the tool's own schema"))
    # A suspicion describes the calls that worked, so it is spelt out only to those who may hear of their pattern.
    worked = (
        one.witness
        for one in state.activity.samples
        if one.code == SUCCESS and audience.tenant in (None, one.witness.tenant)
    )
    may_hear = sharing.allows(audience, tool.name, Line("rule", "", reach=Reach.of(worked)))
    for suspicion in suspicions(view, evidence, tool, claims):
        if suspicion.parameter not in covered:
            covered.add(suspicion.parameter)
            found.append(suspicion if may_hear else _vague(suspicion, view))
    return found


def repeat_findings(failures: Sequence[Step]) -> list[Finding]:
    times = sum(step.failure not in TRANSIENT for step in failures)
    message, evidence = "This exact call has already failed in this conversation.", "nothing has changed since"
    return [Finding(kind="repeat", parameter="", message=message, evidence=evidence, failures=times)] if times else []


def _finding(line: Line, message: str, *, published: bool) -> Finding:
    assert line.claim
    return Finding(
        kind=line.claim.kind,
        parameter=line.claim.parameter,
        message=message,
        evidence=line.evidence,
        published=published,
        failures=line.failures,
        successes=line.successes,
    )


def _vague(finding: Finding, view: CallView) -> Finding:
    """It names nothing that the call itself does not."""
    path = finding.parameter if view.traits.has(finding.parameter) or view.declared(finding.parameter) else ""
    return finding.model_copy(
        update={"parameter": path, "message": f"Calls like this tend to fail{path and f'; see `{path}`'}."}
    )


def _tolerated(path: str, keyword: str, view: CallView, worked: Worked) -> bool:
    """Many tools take more than their schemas say."""
    if keyword == "required":
        return worked.times_absent(path) > 0
    if keyword in ("type", "additionalProperties", "anyOf"):
        return all(worked.times(path, trait) for trait in view.traits.of.get(path, ()) if trait.startswith(TYPE))
    return False
