"""A thing in the wrong state, as an earlier result reported it: an order that is no longer pending."""

import re
from collections.abc import Iterable, Iterator

from langchain_toolmemory.core.call import Mention
from langchain_toolmemory.rules.base import CallView, Claim, Disclosure, Ground, RuleKind, ToolFacts, quoted
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Worked

_STATUS = "status:"
_WANTED = re.compile(r"(?i)\b(?:non-|not (?:in |an? )?|no longer |only (?:an? )?|must be (?:in )?)['\"]?([a-z_]{3,24})")


class EntityStatus(RuleKind):
    """`accepts` is `only` and the one status that works, or `not` and one that fails."""

    name = "status"
    prefixes = (_STATUS,)
    personal = True

    def of_mention(self, mention: Mention) -> Iterable[str]:
        return (_STATUS + mention.status,) if mention.status else ()

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        for path, mention in call.mentions.items():
            wanted = {word.lower() for word in _WANTED.findall(error.text)} - {"be"}
            if mention.status and mention.status not in wanted:
                yield from ((Claim(self.name, path, ("only", word)), "stated") for word in wanted)
                if not wanted and re.search(
                    rf"(?i)\b(?:already|is|been|an?) {re.escape(mention.status)}\b", error.text
                ):
                    yield Claim(self.name, path, ("not", mention.status)), "stated"

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        how, word = claim.accepts
        if how == "only":
            return claim if list(tool.worked.named(claim.parameter, _STATUS)) == [word] else None
        return claim if tool.worked.never(claim.parameter, _STATUS + word) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        how, word = claim.accepts
        return any((given == word) == (how == "not") for given in traits.named(claim.parameter, _STATUS))

    def sentence(self, claim: Claim) -> str:
        how, word = claim.accepts
        verb = {"only": "works only", "not": "fails"}[how]
        return f"It {verb} while the status of `{claim.parameter}` is {quoted(word)}."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        return Disclosure.CONTENT

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        if failures and tool.worked.named(path, _STATUS) and not tool.only_reads(tool.name):
            return f"It has never worked while the status of `{path}` was {quoted(trait.removeprefix(_STATUS))}."
        return None


KIND = EntityStatus()
