"""Rules about a tool's arguments, and which of them a call breaks."""

from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct

from langchain_toolmemory.core.string_formats import fits
from langchain_toolmemory.rules.evidence import CHOICE, FORMAT, TYPE, Value, lacks

RuleKind = Literal["rename", "required", "never", "type", "format", "value", "maximum", "minimum", "first"]

CALLERS_TO_SHARE = 3
FACETS: dict[RuleKind, str] = {"type": TYPE, "format": FORMAT, "value": CHOICE}


class Rule(Struct, omit_defaults=True):
    kind: RuleKind
    parameter: str
    accepted: list[str] = []
    """Types, formats or schema values that work; for a rename the right name; for `first` the other tool."""
    rejected: list[str] = []
    worked: list[str] = []
    """Forms that have ever worked. A repair leaves them alone."""
    closed: bool = False
    """Whether anything not accepted breaks it, rather than only what has been seen to fail."""
    limit: float | None = None
    fails_from: float | None = None
    """The nearest size that has failed, when the tool has not stated its limit. Never shown."""
    unit: str = ""
    failures: int = 0
    """0 for a habit: nothing has failed, but many successes all agree."""
    successes: int = 0
    calls: list[str] = []
    callers: list[str] = []
    failure_kinds: list[str] = []
    plain: bool = False
    """It names nothing but the tool's own parameters, types and formats."""
    from_error: bool = False
    """Only an error's text vouches for the parameter's name."""

    @property
    def corroborated(self) -> bool:
        return len(self.callers) >= CALLERS_TO_SHARE


class Audience(Struct, frozen=True):
    """Who is being told: decides which rules may be spelled out for them, or applied to their calls."""

    shares_everything: bool
    caller: str | None = None

    def may_read(self, rule: Rule) -> bool:
        if self.shares_everything or rule.plain or (rule.corroborated and not rule.from_error):
            return True
        # A limit is drawn from other callers' successes too.
        return self.caller in rule.callers and rule.limit is None

    def may_apply(self, rule: Rule) -> bool:
        return self.shares_everything or rule.corroborated or self.caller in rule.callers


def broken(rules: Iterable[Rule], values: list[Value], earlier: Collection[str] | None = None) -> list[Rule]:
    """`earlier` is the tools that have succeeded in the thread, if that is known."""
    found = [rule for rule in rules if _breaks(rule, values, earlier)]
    renamed = {name for rule in found if rule.kind == "rename" for name in (rule.parameter, *rule.accepted)}
    return [rule for rule in found if rule.kind == "rename" or rule.parameter not in renamed]


def _breaks(rule: Rule, values: list[Value], earlier: Collection[str] | None) -> bool:
    if rule.kind == "first":
        return earlier is not None and rule.accepted[0] not in earlier
    if rule.kind == "required":
        return lacks(values, rule.parameter)
    return any(value.path == rule.parameter and offends(rule, value) for value in values)


def offends(rule: Rule, value: Value) -> bool:
    if rule.limit is not None:
        if value.size is None or unit_of(value.traits) != rule.unit:
            return False
        sign = 1 if rule.kind == "maximum" else -1
        if rule.fails_from is None:
            return sign * value.size > sign * rule.limit
        return sign * value.size >= sign * rule.fails_from
    if (facet := FACETS.get(rule.kind)) is None:
        return True
    form = next((trait.removeprefix(facet) for trait in value.traits if trait.startswith(facet)), None)
    if form is None or form in rule.rejected:
        return form is not None
    if rule.kind == "type" and form in ("null", "integer", "number"):
        # Null is often how a model leaves a parameter out, and a fraction is seldom an accident.
        harmless = "number" in rule.accepted or (type(value.value) is float and value.value % 1 != 0)
        if rule.failures if form == "null" else (harmless and not _NUMBERS.isdisjoint(rule.accepted)):
            return False
    return rule.closed and not fits(form, rule.accepted)


def unit_of(traits: Collection[str]) -> str:
    if not _NUMBER_TRAITS.isdisjoint(traits):
        return ""
    return "items" if f"{TYPE}array" in traits else "characters"


_NUMBERS = {"integer", "number"}
_NUMBER_TRAITS = {TYPE + name for name in _NUMBERS}
