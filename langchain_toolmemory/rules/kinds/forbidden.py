"""A parameter that the tool does not take."""

import re
from collections.abc import Iterator

from langchain_toolmemory.core.tool_spec import leaf_name
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.kinds.required import is_safeguard
from langchain_toolmemory.rules.traits import PRESENT, Traits, Worked

_REFUSED = re.compile(
    r"(?i)(?:unexpected|unknown|unrecogni[sz]ed|unsupported|extra|additional) (?:keyword|argument|parameter|field"
    r"|key|propert|input|option)"
)


class Forbidden(RuleKind):
    name = "forbidden"

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        for path in call.traits.of:
            if _REFUSED.search(said := error.about(path)) and (error.from_validator or leaf_name(path) in said):
                yield Claim(self.name, path), "stated"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        # Otherwise it may have been the value that was wrong, not the parameter.
        certain = fix.after.definition or fix.before.has(path, "type:boolean")
        if certain and fix.before.has(path) and not fix.after.traits.has(path):
            yield Claim(self.name, path)

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        path = claim.parameter
        unfit = tool.declared(path) or is_safeguard(path) or path.endswith("[]")
        return claim if tool.worked.never(path, PRESENT) and not unfit else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter)

    def sentence(self, claim: Claim) -> str:
        return f"Do not pass `{claim.parameter}`."

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        unknown = trait == PRESENT and tool.worked.times_absent(path) > 0 and not tool.declared(path)
        return f"No call with `{path}` has worked." if unknown and failures >= 2 else None


KIND = Forbidden()
