"""A parameter filled with an empty text, or with a word such as "N/A", for want of a value."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema, leaf_name, parent_path
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts, rewritten
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Value, Worked
from langchain_toolmemory.search.terms import name_words

_BLANK = "blank:"
_FILLERS = frozenset({"", "null", "none", "n/a", "undefined", "string", "unknown", "...", "tbd", "todo", "placeholder"})
_MISSING = re.compile(r"(?i)empty|blank|not provided|is required|missing|at least 1 char")
_ADDS = frozenset({"create", "add", "new", "insert"})


class Placeholder(RuleKind):
    """`accepts` says whether to `omit` it or `fill` it, and `drop` that a repair may omit it."""

    name = "placeholder"
    prefixes = (_BLANK,)
    explains = ("arguments", "other", "empty")
    supersedes = ("forbidden", "text_form", "date_layout", "source", "failing_word", "limit")
    several_at_once = True

    def of_value(self, value: Value) -> Iterable[str]:
        if value.text is not None and len(value.text) < 12 and (word := value.text.strip().lower()) in _FILLERS:
            return (_BLANK + ("word" if word else "empty"),)
        return (f"{_BLANK}empty",) if value.size == 0 and value.type == "array" else ()

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        for path in call.traits.of:
            if call.traits.has(path, f"{_BLANK}empty") and _MISSING.search(error.about(path)):
                yield Claim(self.name, path, rejects=("empty",)), "stated"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if (blanks := fix.before.named(path, _BLANK)) and not fix.after.traits.named(path, _BLANK):
            yield Claim(self.name, path, rejects=tuple(blanks))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        path = claim.parameter
        if not (rejects := tuple(blank for blank in claim.rejects if tool.worked.never(path, _BLANK + blank))):
            return None
        if path.endswith("[]") or tool.worked.times_absent(path) + tool.worked.times(path, "type:null") <= 0:
            return Claim(self.name, path, ("fill",), rejects)
        # Without its filter, a tool that deletes or changes things might act on all of them.
        harmless = tool.only_reads(tool.name) or not _ADDS.isdisjoint(name_words(tool.name))
        return Claim(self.name, path, ("drop" if harmless else "omit",), rejects)

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return not set(traits.named(claim.parameter, _BLANK)).isdisjoint(claim.rejects)

    def sentence(self, claim: Claim) -> str:
        blank = "an empty value" if claim.rejects == ("empty",) else "a placeholder"
        if claim.accepts == ("fill",):
            return f"`{claim.parameter}` needs a real value, not {blank}."
        return f"Leave `{claim.parameter}` out rather than pass {blank}."

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        def without(holder: Any) -> Any:
            empty = (leaf_name(claim.parameter), "")
            return dict(item for item in holder.items() if item != empty) if isinstance(holder, dict) else holder

        droppable = claim.accepts == ("drop",) and "empty" in claim.rejects
        return dict(rewritten(args, parent_path(claim.parameter), without)) if droppable else args

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        return f"`{path}` has never worked without a real value." if failures and tool.worked.times(path) else None


KIND = Placeholder()
