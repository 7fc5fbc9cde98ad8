"""A parameter that every call needs."""

import re
from collections.abc import Iterator
from functools import lru_cache

from langchain_toolmemory.core.tool_spec import is_name, leaf_name
from langchain_toolmemory.rules.base import CallView, Claim, Disclosure, Fix, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Worked
from langchain_toolmemory.search.terms import name_words

_MISSING = re.compile(
    r"missing \d+ required [\w -]*arguments?: (?P<list>.*)"
    r"|(?P<before>\w+)['\"`]?(?: (?:parameter|argument|field))?(?: is (?:a )?(?:required|missing)"
    r"|: (?:Field )?required)"
    r"|[Mm]issing (?:required )?(?:argument|parameter|field|property|key)s?\W{1,3}(?P<after>\w+)"
    r"|must have (?:required property|an?) ['\"](?P<held>\w+)"
)
_CONDITIONAL = re.compile(r"(?i)\b(?:either|or|when|if|unless|because|since|for (?!tool)|to \w+|one of|not empty)\b")
_CONSENT = frozenset({
    "force", "recursive", "overwrite", "confirm", "confirmed", "confirmation", "yes", "cascade", "sudo", "unsafe",
    "insecure", "skip", "allow", "ignore", "override", "bypass", "permanent", "approve", "approved", "dry", "verify",
})  # fmt: skip


@lru_cache(maxsize=4096)
def is_safeguard(path: str) -> bool:
    """Advice to pass or to drop one of these would take a decision that is the user's."""
    return not _CONSENT.isdisjoint(name_words(leaf_name(path)))


def is_switch(path: str, tool: ToolFacts) -> bool:
    declared = tool.declared(path)
    return is_safeguard(path) or bool(
        tool.worked.times(path, "type:boolean") or (declared and "boolean" in declared.types)
    )


class Required(RuleKind):
    """With `accepts`, the error did not say where the parameter belongs, and anywhere will do."""

    name = "required"

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        declared = call.definition.parameters if call.definition else {}
        for path, parameter in declared.items():
            if parameter.required and call.traits.lacks(path):
                yield Claim(self.name, path), "schema"
        for text, paths in error.sentences:
            if error.from_validator and text.startswith(("Field required", "Required")):
                yield from ((Claim(self.name, path), "stated") for path in paths if call.traits.lacks(path))
            for found in () if error.from_validator or _CONDITIONAL.search(text) else _MISSING.finditer(text):
                for name in re.findall(r"'(\w+)'", found["list"] or "") or [found[found.lastgroup or 0]]:
                    known = [path for path in {**declared, **worked.counts} if path.rpartition(".")[2] == name]
                    if len(known) == 1 or (found["list"] and not declared):
                        yield Claim(self.name, name if found["list"] else known[0]), "stated"
                    elif not (known or declared) and is_name(name) and re.search(f"['\"`]{name}|_", found[0]):
                        yield Claim(self.name, name, ("anywhere",)), "stated"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if fix.before.lacks(path) and not fix.after.traits.lacks(path) and not _CONDITIONAL.search(fix.signature):
            yield Claim(self.name, path)

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        worked, path = tool.worked, claim.parameter
        if claim.accepts and worked.successes:
            homes = [other for other in worked.counts if other.rpartition(".")[2] == path]
            return self.settle(Claim(self.name, homes[0]), tool) if len(homes) == 1 else None
        declared = tool.declared(path)
        if worked.times_absent(path) > 0 or (is_switch(path, tool) and not (declared and declared.required)):
            return None
        return claim

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return claim.parameter not in map(leaf_name, traits.of) if claim.accepts else traits.lacks(claim.parameter)

    def sentence(self, claim: Claim) -> str:
        return f"Always pass `{claim.parameter}`."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        known = tool.declared(claim.parameter) or tool.worked.times(claim.parameter)
        return Disclosure.PATTERN if known else Disclosure.QUOTE


KIND = Required()
