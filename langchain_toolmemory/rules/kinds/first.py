"""A tool that must have been called earlier in the thread, such as a login."""

from collections.abc import Iterable, Iterator

from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.rules.base import CallView, Claim, Disclosure, Fix, RuleKind, ToolFacts
from langchain_toolmemory.rules.traits import Traits

_AFTER, _IN_THREAD = "after:", "after:<any>"


def is_fit_to_advise(other: str, fix: Fix) -> bool:
    """A page or a message can tell the model to call a tool, and then let it through. That proves only obedience."""
    return other not in fix.named or fix.failure == "auth" or effect_of(other, None, frozenset()) == "reads"


class First(RuleKind):
    name = "first"
    prefixes = (_AFTER,)
    explains = ("arguments", "other", "auth")

    def of_call(self, call: CallView) -> Iterable[tuple[str, str]]:
        return () if call.after is None else [("", _IN_THREAD), *[("", _AFTER + name) for name in call.after]]

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        new = [other for other in fix.retry.between if not fix.before.has("", _AFTER + other)]
        if not path and len(new) == 1 and is_fit_to_advise(new[0], fix):
            yield Claim(self.name, "", (new[0],))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        return claim if tool.worked.times("", _AFTER + claim.accepts[0]) >= tool.worked.times("", _IN_THREAD) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has("", _IN_THREAD) and not traits.has("", _AFTER + claim.accepts[0])

    def sentence(self, claim: Claim) -> str:
        return f"It works only after `{claim.accepts[0]}` in the same conversation."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        return Disclosure.PATTERN if tool.only_reads(claim.accepts[0]) else Disclosure.CONTENT


KIND = First()
