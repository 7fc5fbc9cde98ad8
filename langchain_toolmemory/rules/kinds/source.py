"""An id or a name that the model made up: neither the user nor an earlier result gave it."""

from collections.abc import Iterable, Iterator

from langchain_toolmemory.core.call import NOWHERE, REQUEST, Mention
from langchain_toolmemory.recording.thread_history import is_id
from langchain_toolmemory.rules.base import Claim, Fix, RuleKind, ToolFacts
from langchain_toolmemory.rules.kinds.text_form import is_free_text
from langchain_toolmemory.rules.traits import Traits

_FROM = "from:"
_SOURCED_SUCCESSES = 3


class Source(RuleKind):
    """`accepts` is the read-only tool that supplies it, if there is one."""

    name = "source"
    prefixes = (_FROM,)
    explains = ("arguments", "other", "empty")
    supersedes = ("failing_word",)
    several_at_once = True

    def of_mention(self, mention: Mention) -> Iterable[str]:
        return (_FROM + mention.source,) if mention.source else ()

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if (
            not is_free_text(path)
            and fix.before.has(path, _FROM + NOWHERE)
            and set(fix.after.traits.named(path, _FROM)) - {NOWHERE}
        ):
            yield Claim(self.name, path)

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        sources = tool.worked.named(claim.parameter, _FROM)
        if not tool.worked.never(claim.parameter, _FROM + NOWHERE) or sum(sources.values()) < _SOURCED_SUCCESSES:
            return None
        readers = [
            name for name in sources if name not in (REQUEST, tool.name) and 5 * sources[name] >= sum(sources.values())
        ]
        best = sorted(filter(tool.only_reads, readers), key=lambda name: (-sources[name], name))[:1]
        return Claim(self.name, claim.parameter, tuple(best))

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter, _FROM + NOWHERE)

    def sentence(self, claim: Claim) -> str:
        result = f"the result of `{claim.accepts[0]}`" if claim.accepts else "an earlier result"
        return f"Do not guess `{claim.parameter.removesuffix('[]')}`: take it from the user or from {result}."

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        sourced = sum(tool.worked.named(path, _FROM).values())
        if trait == _FROM + NOWHERE and (sourced >= _SOURCED_SUCCESSES if failures else sourced >= 15 and is_id(path)):
            return f"`{path}` is in neither the request nor an earlier result, as those that worked were."
        return None


KIND = Source()
