"""Two parameters that must not have the same value."""

import re
from collections.abc import Collection, Iterator

from langchain_toolmemory.rules.base import CallView, Claim, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Worked

_SAME = "same:"
_DIFFER = re.compile(
    r"(?i)(?:should|must) (?:be different|differ)|(?:cannot|can't|not) be (?:the same|equal|identical)"
)


class Distinct(RuleKind):
    name = "distinct"
    prefixes = (_SAME,)
    supersedes = ("failing_word",)

    def of_call(self, call: CallView) -> Iterator[tuple[str, str]]:
        first: dict[str, str] = {}
        for value in call.values if len(call.values) > 1 else ():
            if value.text and (other := first.setdefault(value.text, value.path)) != value.path:
                yield min(other, value.path), _SAME + max(other, value.path)

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        pairs = {(path, other) for path in call.traits.of for other in call.traits.named(path, _SAME)}
        if len(pairs) == 1 and _DIFFER.search(error.text):
            yield Claim(self.name, min(pairs)[0], min(pairs)[1:]), "stated"

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        return claim if tool.worked.never(claim.parameter, _SAME + claim.accepts[0]) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter, _SAME + claim.accepts[0])

    def covers(self, claim: Claim) -> Collection[str]:
        return claim.parameter, *claim.accepts

    def sentence(self, claim: Claim) -> str:
        one, other = (path.removesuffix("[]") for path in (claim.parameter, *claim.accepts))
        return f"`{one}` and `{other}` must not {'share a value' if claim.parameter.endswith('[]') else 'be equal'}."


KIND = Distinct()
