"""A date or a time in the wrong layout."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts, rewritten
from langchain_toolmemory.rules.dates import fits, layout_of, notation, reads_one_way, rewritten_date, stated_layout
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import MANY, Traits, Worked

DATE = "date:"

_NONE = "-"
_HABIT = 3
_has_digit = re.compile(r"\d").search


class DateLayout(RuleKind):
    name = "date_layout"
    prefixes = (DATE,)
    explains = ("arguments", "other", "empty")
    supersedes = ("text_form", "failing_word", "source")
    several_at_once = one_answer = True

    def of_text(self, text: str) -> Iterable[str]:
        return (DATE + ((len(text) < 50 and _has_digit(text, 0, 12) and layout_of(text)) or _NONE),)

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        if not (layout := stated_layout(error.text)):
            return
        texts = [value for value in call.values if value.text is not None]
        named = [value for value in texts if error.about(value.path, alone=False)]
        dates = [value for value in named or texts if layout_of(value.value)]
        wrong = {value.path for value in dates or named if not fits(layout_of(value.value), [layout])}
        # Two that hold the same value were both echoed.
        if len(wrong) == 1 or (dates and len({value.value for value in named}) == 1):
            yield from ((Claim(self.name, path, (layout,)), "stated") for path in wrong)

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        before, after = fix.before.named(path, DATE), fix.after.traits.named(path, DATE)
        if before and after and _NONE not in after and not all(fits(layout, after) for layout in before):
            yield Claim(self.name, path)

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        worked = [set(layout.split("|")) for layout in tool.worked.named(claim.parameter, DATE)]
        readings = [*worked, *(set(layout.split("|")) for layout in claim.accepts)]
        common = set.intersection(*readings) - {_NONE, MANY} if readings else set()
        return Claim(self.name, claim.parameter, ("|".join(sorted(common)),)) if common else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return not all(fits(layout, claim.accepts) for layout in traits.named(claim.parameter, DATE))

    def sentence(self, claim: Claim) -> str:
        return f"Write `{claim.parameter}` as {notation(claim.accepts[0])}."

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        def relaid(value: Any) -> Any:
            if not isinstance(value, str) or fits(layout_of(value), claim.accepts):
                return value
            date = rewritten_date(value, claim.accepts[0])
            return date if date and (own or reads_one_way(date, claim.accepts[0])) else value

        return dict(rewritten(args, claim.parameter, relaid))

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        usual = self.settle(Claim(self.name, path), tool)
        if (
            usual
            and not fits(trait.removeprefix(DATE), usual.accepts)
            and (failures or tool.worked.times(path) >= _HABIT)
        ):
            return f"`{path}` has only ever worked as {notation(usual.accepts[0])}."
        return None


KIND = DateLayout()
