"""A tool that must have been called on the same thing, as a file is read before it is edited."""

import re
from collections.abc import Collection, Iterable, Iterator

from langchain_toolmemory.core.call import Mention
from langchain_toolmemory.rules.base import Claim, Disclosure, Fix, RuleKind, ToolFacts
from langchain_toolmemory.rules.kinds.first import is_fit_to_advise
from langchain_toolmemory.rules.traits import Traits

_USED, _ANY = "used:", "used:<any>"
_ABOUT_ORDER = re.compile(r"(?i)\bfirst\b|\bbefore\b|\byet\b|not been \w+")


class SameEntityFirst(RuleKind):
    name = "same_entity_first"
    prefixes = (_USED,)
    supersedes = ("first",)

    def of_mention(self, mention: Mention) -> Iterable[str]:
        return [_ANY, *[_USED + name for name in mention.used_by]]

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        # Having read a file, a model often changes its edit too. The error then has to be about order.
        for own in fix.after.mentions if not path or _ABOUT_ORDER.search(fix.signature) else ():
            new = set(fix.after.traits.named(own, _USED)) - set(fix.before.named(own, _USED))
            if len(new) == 1 and own not in fix.retry.changed and is_fit_to_advise(min(new), fix):
                yield Claim(self.name, own, tuple(new), (path,))

    def covers(self, claim: Claim) -> Collection[str]:
        return claim.parameter, "", *claim.rejects

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        path = claim.parameter
        always = tool.worked.times(path, _USED + claim.accepts[0]) >= tool.worked.times(path, _ANY)
        return Claim(self.name, path, claim.accepts) if always else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter, _ANY) and not traits.has(claim.parameter, _USED + claim.accepts[0])

    def sentence(self, claim: Claim) -> str:
        return f"It works only after `{claim.accepts[0]}` on the same `{claim.parameter}`."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        return Disclosure.PATTERN if tool.only_reads(claim.accepts[0]) else Disclosure.CONTENT

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        other = trait.removeprefix(_USED)
        if trait != _ANY and failures >= 2 and tool.worked.times(path) >= 2 and not tool.only_reads(other):
            return f"It has never worked after `{other}` on the same `{path}`."
        return None


KIND = SameEntityFirst()
