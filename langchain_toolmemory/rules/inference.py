"""Reads rules off the evidence. A suspect becomes a rule once enough speaks against it and a way out is known."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import get_args

from langchain_toolmemory.core.string_formats import TEXT, fits, is_date
from langchain_toolmemory.core.tool_spec import child_path, parent_path
from langchain_toolmemory.rules.attribution import FADES_AFTER
from langchain_toolmemory.rules.base import FACETS, Rule, RuleKind, unit_of
from langchain_toolmemory.rules.evidence import (
    ABOVE,
    ABSENT,
    BELOW,
    FORMAT,
    PRESENT,
    RENAMED,
    TYPE,
    VARIED,
    WITHOUT,
    Evidence,
    Suspect,
    Worked,
)

MAX_RULES = 60

_UNBLAMED_FAILURES = 3
_OVERTURNING_FAILURES = 3
_HABIT_OF_TYPE = 4
_HABIT_OF_DATE = 3
_HABIT_OF_PRESENCE = 8


def infer_rules(evidence: Evidence) -> list[Rule]:
    rules: list[Rule] = []
    for path, every in evidence.suspects.items():
        suspects = {trait: s for trait, s in every.items() if s.last_at > evidence.last_at - FADES_AFTER}
        rules += _form_rules(evidence, path, suspects)
        for trait, suspect in suspects.items():
            if rule := _rule_against(evidence, path, trait, suspect):
                rules.append(_backed(rule, evidence, [suspect]))
    renamed = {rule.parameter for rule in rules if rule.kind == "rename"}
    rules = [rule for rule in rules if rule.kind != "never" or rule.parameter not in renamed]
    rules.sort(key=lambda rule: (get_args(RuleKind).index(rule.kind), rule.parameter, rule.accepted))
    covered = {(rule.kind, rule.parameter) for rule in rules}
    return [*rules, *(habit for habit in _habits(evidence) if (habit.kind, habit.parameter) not in covered)][:MAX_RULES]


def _convincing(suspect: Suspect, alternatives: int) -> bool:
    if any(witness.blamed for witness in suspect.witnesses):
        return alternatives > 0
    return suspect.failures >= _UNBLAMED_FAILURES and alternatives >= _UNBLAMED_FAILURES


def _rule_against(evidence: Evidence, path: str, trait: str, suspect: Suspect) -> Rule | None:
    blamed = sum(witness.blamed for witness in suspect.witnesses)
    seen = evidence.times_worked(path, PRESENT)
    if trait.startswith(RENAMED):
        return Rule("rename", path, [trait.removeprefix(RENAMED)])
    if trait.startswith(WITHOUT):
        tool = trait.removeprefix(WITHOUT)
        enough = blamed >= 2 or (suspect.failures >= _UNBLAMED_FAILURES and evidence.successes >= 5)
        return Rule("first", "", [tool]) if enough else None
    if trait == PRESENT and (blamed or _convincing(suspect, evidence.times_absent(path))):
        return Rule("never", path)
    if trait == ABSENT:
        stated = sum(witness.stated is not None for witness in suspect.witnesses)
        if evidence.times_absent(path) > 0:
            return Rule("required", path) if stated >= _OVERTURNING_FAILURES else None
        return Rule("required", path) if stated or _convincing(suspect, seen) else None
    return _limit_rule(evidence, path, trait, suspect) if trait in (ABOVE, BELOW) else None


def _limit_rule(evidence: Evidence, path: str, trait: str, suspect: Suspect) -> Rule | None:
    sign, worked = (1 if trait == ABOVE else -1), evidence.worked.get(path, Worked())
    reach = worked.high if trait == ABOVE else worked.low
    traits = worked.traits or evidence.suspects[path]
    rule = Rule("maximum" if trait == ABOVE else "minimum", path, unit=unit_of(traits))
    # A number that differs between failures is a balance or a count, and is somebody's data.
    stated = {witness.stated for witness in suspect.witnesses}
    if len(stated) == 1 and isinstance(limit := stated.pop(), int | float):
        believable = suspect.failures >= 2 or any(witness.blamed for witness in suspect.witnesses)
        if believable and (reach is None or sign * reach <= sign * limit):
            rule.limit = limit
            return rule
    if reach is None or rule.unit == "characters" or suspect.failures < 2:
        return None
    if not _convincing(suspect, evidence.times_worked(path, PRESENT)):
        return None
    # One digit only: what has worked is some caller's own value.
    rule.limit = float(Context(1, ROUND_FLOOR if sign > 0 else ROUND_CEILING).create_decimal(str(reach)))
    rule.fails_from = sign * min(sign * (witness.size or 0) for witness in suspect.witnesses)
    return rule if math.isfinite(rule.limit) else None


def _form_rules(evidence: Evidence, path: str, suspects: dict[str, Suspect]) -> Iterator[Rule]:
    for kind, facet in FACETS.items():
        worked = _worked_forms(evidence, path, facet)
        guilty: dict[str, Suspect] = {}
        asked_for: set[str] = set()
        for trait, suspect in suspects.items():
            if not trait.startswith(facet):
                continue
            form = trait.removeprefix(facet)
            stated = {witness.stated for witness in suspect.witnesses if isinstance(witness.stated, str)}
            if form in worked and suspect.failures < _OVERTURNING_FAILURES:
                continue
            others = sum(count for other, count in worked.items() if other != form)
            if stated or _convincing(suspect, others):
                guilty[form] = suspect
                asked_for |= stated
        accepted = _settled([form for form in worked if form not in guilty], asked_for)
        rejected = sorted(form for form in guilty if form in worked or not fits(form, accepted) or "|" not in form)
        if kind == "format" and not all(map(is_date, accepted)):
            # Text varies freely, so one odd failure proves little; and "free text" is no instruction.
            rejected = [form for form in rejected if guilty[form].failures >= 2 and form != "varied"]
            if len(accepted) > 3 or (TEXT in rejected and sum(worked.values()) < 3):
                continue
        if not rejected or not accepted:
            continue
        uniform = len(accepted) == 1 and sum(worked.values()) >= 10 and accepted != [TEXT]
        closed = kind == "type" or (kind == "format" and (uniform or all(map(is_date, accepted))))
        yield _backed(
            Rule(kind, path, accepted, rejected, sorted(worked), closed), evidence, [guilty[form] for form in rejected]
        )


def _worked_forms(evidence: Evidence, path: str, facet: str) -> dict[str, int]:
    traits = evidence.worked[path].traits if path in evidence.worked else {}
    return {trait.removeprefix(facet): count for trait, count in traits.items() if trait.startswith(facet)}


def _settled(worked: list[str], asked_for: set[str]) -> list[str]:
    """What works, with an ambiguous date replaced by the reading that something else confirms."""
    certain = [form for form in worked if "|" not in form and form != "null"]
    if len(asked_for) == 1 and not certain and (not worked or worked == ["null"] or fits(min(asked_for), worked)):
        certain = list(asked_for)
    return sorted({*certain, *(form for form in worked if form == "null" or not fits(form, certain))})


def _habits(evidence: Evidence) -> Iterator[Rule]:
    for path, worked in evidence.worked.items():
        seen = worked.traits.get(PRESENT, 0)
        types, formats = _worked_forms(evidence, path, TYPE), _worked_forms(evidence, path, FORMAT)
        habits = []
        if seen >= _HABIT_OF_TYPE and len(types.keys() - {"null"}) == 1:
            optional = evidence.times_absent(path) > 0 or seen < _HABIT_OF_PRESENCE
            habits.append(Rule("type", path, sorted({*types, *(["null"] if optional else [])}), closed=True))
        layouts = _settled(list(formats), set())
        if sum(formats.values()) >= _HABIT_OF_DATE and len(layouts) == 1 and VARIED not in worked.traits:
            habits += [Rule("format", path, layouts, closed=True)] if is_date(layouts[0]) else []
        if seen >= _HABIT_OF_PRESENCE and not path.endswith("[]") and not evidence.times_absent(path):
            declared = evidence.definition.parameters.get(path) if evidence.definition else None
            habits += [Rule("required", path)] if declared is None or declared.required else []
        yield from (_backed(habit, evidence, []) for habit in habits)


def _backed(rule: Rule, evidence: Evidence, suspects: list[Suspect]) -> Rule:
    witnesses = [witness for suspect in suspects for witness in suspect.witnesses]
    about = child_path(parent_path(rule.parameter), rule.accepted[0]) if rule.kind == "rename" else rule.parameter
    without_it = rule.kind in ("never", "first")
    rule.successes = evidence.successes if without_it else evidence.times_worked(about, PRESENT)
    rule.failures = sum(suspect.failures for suspect in suspects)
    rule.calls = [witness.call for witness in witnesses[-3:]]
    rule.callers = sorted({witness.caller for witness in witnesses})
    rule.failure_kinds = sorted({suspect.kind for suspect in suspects})
    own = is_parameter(evidence, rule.parameter)
    rule.plain = rule.kind == "first" or (own and rule.kind != "rename" and rule.limit is None)
    rule.from_error = rule.kind == "required" and not own and not rule.successes
    return rule


def is_parameter(evidence: Evidence, path: str) -> bool:
    """With no schema, a top-level name that has worked; a deeper one may be the key of a free-form mapping."""
    if evidence.definition:
        return evidence.declares(path) or evidence.declares(path.removesuffix("[]"))
    return "." not in path and path in evidence.worked
