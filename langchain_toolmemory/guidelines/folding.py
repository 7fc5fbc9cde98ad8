"""Adds calls to a tool's evidence, and says whose rules they may have changed."""

from collections.abc import Iterable, Mapping

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.core.caller import is_alone, tenant_of
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.lines import Decision
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.rules.base import CallView, Claim
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.rules.view import broken, view_of_call

_SETTLED_AFTER = 64


def fold(state: ToolState, found: Mapping[str, Evidence], executed: Iterable[Call]) -> set[str]:
    """Returns the tenants whose rules may have changed; the empty name stands for all calls together."""
    definition, schema, changed = state.activity.definition, state.activity.schema, set[str]()
    claims: dict[str, list[Claim]] = {}
    for rule in state.rules:
        claims.setdefault(rule.tenant, []).append(rule.claim)
    approved = [one for one in state.decisions.values() if one.line and one.line.claim]
    for call in executed:
        if call.schema not in (None, schema) or (call.failed and is_alone(call.caller or "")):
            continue
        view, witness = view_of_call(call, definition), witness_of(call.caller or call.id)
        for tenant in ("", witness.tenant):
            if own := found.get(tenant):
                own.add(call, view, witness)
                # Once a tool is well known, a plain success seldom shows anything new.
                if (
                    own.cases
                    and tenant not in changed
                    and (
                        call.failed
                        or call.retry
                        or own.worked.successes < _SETTLED_AFTER
                        or own.worked.successes % _SETTLED_AFTER == 0
                        or any(broken(claim, view.traits) for claim in claims.get(tenant, ()))
                    )
                ):
                    changed.add(tenant)
        if approved and not call.failed:
            dispute(approved, call, view)
    return changed


def dispute(decisions: Iterable[Decision], success: Call, view: CallView) -> None:
    for decision in decisions:
        line = decision.line
        applies = line and (not line.approved_for or tenant_of(success.caller) in line.approved_for)
        if line and applies and line.claim and broken(line.claim, view.traits):
            decision.disputed = "a call that breaks it has worked"
