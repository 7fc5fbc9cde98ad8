"""Two parameters that cannot be passed together."""

import re
from collections.abc import Collection, Iterator

from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import MANY, Traits, Worked

GIVEN = "given:"
"""The trait that lists a call's top-level parameters, leaving out nulls."""

_EXCLUDES = re.compile(
    r"(?i)mutually exclusive|together|not both|(?:specify|use|pass|provide|set|have) both|at the same time|simultaneous"
    r"|(?:only|exactly|at most) one of|(?:cannot|can't|not) be (?:used|combined) with|incompatible with|conflicts with"
)
_NEEDS_BOTH = re.compile(
    r"(?i)(?:must|should) (?:both )?be \w+ together|must (?:specify|provide|pass|set) both|required together"
)


def sets_that_worked(tool: ToolFacts) -> list[set[str]] | None:
    """None if there have been too many to keep."""
    found = tool.worked.named("", GIVEN)
    return None if MANY in found else [set(names.split()) for names in found]


def given(traits: Traits) -> set[str]:
    return {name for names in traits.named("", GIVEN) for name in names.split()}


class Exclusive(RuleKind):
    name = "exclusive"
    prefixes = (GIVEN,)
    personal = True
    supersedes = ("forbidden",)

    def of_call(self, call: CallView) -> Iterator[tuple[str, str]]:
        names = [
            value.path
            for value in call.values
            if value.value is not None and "." not in value.path and "[" not in value.path
        ]
        yield "", GIVEN + " ".join(sorted(names))

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        named = sorted(name for name in given(call.traits) if error.names(name))
        if len(named) == 2 and _EXCLUDES.search(error.text) and not _NEEDS_BOTH.search(error.text):
            yield Claim(self.name, named[0], (named[1],), ("stated",)), "stated"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if path in given(fix.before) - (kept := given(fix.after.traits)):
            yield from (Claim(self.name, min(path, other), (max(path, other),)) for other in kept)

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        pair, sets = set(self.covers(claim)), sets_that_worked(tool)
        if sets is None or any(pair <= names for names in sets):
            return None
        each_works = pair <= set().union(*sets)
        return Claim(self.name, claim.parameter, claim.accepts) if each_works or claim.rejects else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return given(traits).issuperset(self.covers(claim))

    def covers(self, claim: Claim) -> Collection[str]:
        return claim.parameter, *claim.accepts

    def sentence(self, claim: Claim) -> str:
        return f"Pass `{claim.parameter}` or `{claim.accepts[0]}`, not both."


KIND = Exclusive()
