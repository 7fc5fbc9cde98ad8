"""A parameter that is needed only when another is passed."""

import re
from collections.abc import Collection, Iterator

from langchain_toolmemory.core.tool_spec import is_name
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.kinds.exclusive import given, sets_that_worked
from langchain_toolmemory.rules.kinds.required import is_switch
from langchain_toolmemory.rules.traits import Traits, Worked

_DEPENDS = re.compile(r"(?i)requir|needs?\b|together|must (?:also )?(?:be|specify|provide|pass|set)|without|dependency")


class Needs(RuleKind):
    name = "needs"
    supersedes = ("required",)

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        passed = given(call.traits)
        known = {*(call.definition.parameters if call.definition else ()), *worked.counts}
        named = {name for name in known | passed if is_name(name) and error.names(name)}
        if len(named) == 2 and len(named & passed) == 1 and _DEPENDS.search(error.text) and " or " not in error.text:
            yield Claim(self.name, min(named & passed), tuple(named - passed)), "stated"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if path in given(fix.after.traits) - given(fix.before):
            yield from (Claim(self.name, other, (path,)) for other in given(fix.before))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        sets, [needed] = sets_that_worked(tool), claim.accepts
        if (
            sets is None
            or is_switch(needed, tool)
            or any(claim.parameter in names and needed not in names for names in sets)
        ):
            return None
        declared = tool.declared(needed)
        optional = not declared.required if declared else any(needed not in names for names in sets)
        always_passed = all(claim.parameter in names for names in sets) and len(sets) > 0
        required = (own := tool.declared(claim.parameter)) and own.required
        return claim if optional and not (required or (always_passed and not own)) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return claim.parameter in (passed := given(traits)) and claim.accepts[0] not in passed

    def covers(self, claim: Claim) -> Collection[str]:
        return claim.parameter, *claim.accepts

    def sentence(self, claim: Claim) -> str:
        return f"With `{claim.parameter}`, also pass `{claim.accepts[0]}`."


KIND = Needs()
