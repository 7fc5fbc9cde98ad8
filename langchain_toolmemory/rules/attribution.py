"""Works out what may have made a call fail, from its traits, its error, and the retry that worked."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from langchain_toolmemory.core.call import Call, Retry
from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.core.string_formats import fits, is_date
from langchain_toolmemory.core.tool_spec import is_name, leaf_name, parent_path
from langchain_toolmemory.recording.failure_kinds import Complaint, FailureKind, complaint_in, kind_of
from langchain_toolmemory.recording.outages import CODES, SUCCESS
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
    Kind,
    Suspect,
    Value,
    Witness,
    Worked,
    lacks,
)

MAX_KINDS = 30
MAX_SUSPECTS = 80
MAX_WITNESSES = 8
FADES_AFTER = 90 * DAY

_REJECTION_WORDS = {"unexpected", "unknown", "unrecognized", "extra", "additional", "unsupported"}


class Lead(NamedTuple):
    path: str
    trait: str
    blamed: bool = False
    size: float | None = None
    stated: float | str | None = None


def note_failure(evidence: Evidence, call: Call, values: list[Value], category: FailureKind, caller: str) -> None:
    at = call.started_at.timestamp()
    name = kind_of(call.error or call.status, [value.value for value in values])
    kind = evidence.kinds.pop(name, None) or Kind(category, evidence.calls - 1)
    kind.count += 1
    if len(evidence.kinds) >= MAX_KINDS:  # the rarest of the older half
        del evidence.kinds[min(list(evidence.kinds)[: MAX_KINDS // 2], key=lambda old: evidence.kinds[old].count)]
    evidence.kinds[name] = kind

    if category in ("outage", "rate_limit", "unknown_tool") or not isinstance(call.args, dict):
        return
    complaint = complaint_in(call.error or "")
    leads = [
        *(lead for value in values for lead in _trait_leads(evidence, value, complaint)),
        *(lead for value in values for lead in _size_leads(evidence, value, complaint)),
        *_absence_leads(evidence, values, complaint),
        *_order_leads(evidence, call, complaint),
    ]
    leads = [lead for lead in (_as_allowed(evidence, lead, category) for lead in leads) if lead]
    leads = [lead for lead in leads if lead.blamed] or leads
    for lead in {lead[:2]: lead for lead in leads}.values():
        _accuse(evidence, lead.path, lead.trait, Witness(call.id, caller, *lead[2:]), at).kind = name
    _trim(evidence, at)


def note_retry(evidence: Evidence, call: Call, retry: Retry, caller: str) -> None:
    at = call.started_at.timestamp()
    accused = [
        (path, witness)
        for path, suspects in evidence.suspects.items()
        for suspect in suspects.values()
        for witness in suspect.witnesses
        if witness.call == retry.of and path in retry.changed
    ]
    asked_for = {leaf_name(path) for path, witness in accused if witness.blamed and path in retry.added}
    # With several changes, any of them may have been the one that mattered.
    changed = set(retry.changed) - {parent_path(path) for path in retry.changed}
    if len({path.removesuffix("[]") for path in changed}) == 1:
        for _, witness in accused:
            witness.blamed = True
        for path in changed.intersection(retry.added):
            if not path.endswith("[]") and not evidence.times_absent(path) and not accused and _refused(evidence):
                _accuse(evidence, path, ABSENT, Witness(retry.of, caller, blamed=True), at)
    for old, new in retry.renamed.items():
        # If both are real parameters, the retry may have asked a different question: an order's id for a user's.
        misnamed = new in asked_for or (_refused(evidence) and not evidence.declares(old))
        if misnamed and not evidence.times_worked(old, PRESENT):
            _accuse(evidence, old, RENAMED + new, Witness(retry.of, caller, blamed=True), at)
    for tool in retry.between if call.caller and not retry.changed else ():
        if evidence.preceded_by.get(tool, 0) >= 0.9 * evidence.successes:
            _accuse(evidence, "", WITHOUT + tool, Witness(retry.of, caller, len(retry.between) == 1), at)


def suspects_without(evidence: Evidence, callers: Collection[str]) -> dict[str, dict[str, Suspect]]:
    """What stands on the word of the other callers."""
    left: dict[str, dict[str, Suspect]] = {}
    for path, suspects in evidence.suspects.items():
        for trait, suspect in suspects.items():
            if others := [witness for witness in suspect.witnesses if witness.caller not in callers]:
                left.setdefault(path, {})[trait] = Suspect(len(others), suspect.last_at, witnesses=others)
    return left


def _refused(evidence: Evidence) -> bool:
    """Whether the tool's latest failure could have been the call's own fault."""
    return evidence.outcomes.rstrip(SUCCESS)[-1:] in (CODES["arguments"], CODES["other"])


def _as_allowed(evidence: Evidence, lead: Lead, category: FailureKind) -> Lead | None:
    """Only some causes fit each category. That nothing was found, say, rarely means that the call was malformed."""
    if lead.trait.startswith(WITHOUT):
        return None if category == "timeout" else lead
    if category == "timeout":
        return Lead(lead.path, ABOVE, size=lead.size) if lead.trait == ABOVE and not lead.stated else None
    if category == "empty":
        stray = lead.trait == PRESENT and not evidence.declares(lead.path)
        return Lead(*lead[:2]) if stray or lead.trait.startswith(FORMAT) else None
    return None if category == "auth" else lead


def _points_at(complaint: Complaint, value: Value) -> bool:
    echoed = isinstance(value.value, str) and len(value.value) > 2 and value.value in complaint.text
    return (echoed and "input_value={" not in complaint.text) or leaf_name(value.path).lower() in complaint.words


def _trait_leads(evidence: Evidence, value: Value, complaint: Complaint) -> Iterator[Lead]:
    path, blamed = value.path, _points_at(complaint, value)
    known = evidence.times_worked(path, PRESENT)
    if not known and not path.endswith("[]"):
        rejected = leaf_name(path).lower() in complaint.words and not _REJECTION_WORDS.isdisjoint(complaint.words)
        if rejected or evidence.times_absent(path) or not evidence.successes:
            yield Lead(path, PRESENT, rejected and not (complaint.expected_type or complaint.expected_layout))
    for trait in value.traits[1:]:
        stated: str | None = None
        near_miss = (trait, complaint.expected_type) == (f"{TYPE}number", "integer")
        if trait.startswith(TYPE) and (blamed or near_miss) and complaint.expected_type:
            stated = complaint.expected_type if not _satisfies(trait, complaint.expected_type) else None
        elif trait.startswith(FORMAT) and (layout := complaint.expected_layout):
            form = trait.removeprefix(FORMAT)
            stated = layout if (blamed or is_date(form)) and not fits(form, [layout]) else None
        if trait.startswith(FORMAT) and not stated and evidence.times_worked(path, VARIED):
            continue
        # A trait that used to work is accused only on the error's word: the service may have changed.
        if not evidence.times_worked(path, trait) or (stated and blamed):
            yield Lead(path, trait, blamed or bool(stated), stated=stated)
            if known:
                return  # a wrong type explains a strange format


def _satisfies(trait: str, expected: str) -> bool:
    return trait == TYPE + expected or (trait == f"{TYPE}integer" and expected == "number")


def _size_leads(evidence: Evidence, value: Value, complaint: Complaint) -> Iterator[Lead]:
    if (size := value.size) is None:
        return
    worked, number = evidence.worked.get(value.path, Worked()), not isinstance(value.value, str | list)
    item = value.path.endswith("[]")  # an error that names a list is about the list
    named = leaf_name(value.path).lower() in complaint.words and not item
    for trait, sign, reach in ((ABOVE, 1, worked.high), (BELOW, -1, worked.low)):
        nearer = [limit for limit in complaint.numbers if sign * limit < sign * size]
        stated = [limit for limit in nearer if reach is None or sign * limit >= sign * reach]
        limit = sign * max(sign * limit for limit in stated) if stated else None
        if isinstance(value.value, str) and not (named and limit and complaint.words & _LENGTH_WORDS):
            continue
        if (reach is None or sign * size > sign * reach) and (number or trait == ABOVE):
            yield Lead(value.path, trait, named or (number and not item and size in complaint.numbers), size, limit)


_LENGTH_WORDS = {"characters", "chars", "length", "long"}


def _absence_leads(evidence: Evidence, values: list[Value], complaint: Complaint) -> Iterator[Lead]:
    declared = evidence.definition.parameters if evidence.definition else {}
    known = [path for path in {**declared, **evidence.worked} if not path.endswith("[]")]
    for path in known:
        name = leaf_name(path)
        if lacks(values, path) and (name in complaint.missing or not evidence.times_absent(path)):
            blamed = name in complaint.missing or name.lower() in complaint.words
            if blamed or path in evidence.worked or not evidence.successes:
                yield Lead(path, ABSENT, blamed, stated="missing" if name in complaint.missing else None)
    for name in set(complaint.missing) - {leaf_name(path) for path in known} if not declared else ():
        if is_name(name) and lacks(values, name) and not evidence.successes:
            yield Lead(name, ABSENT, True, stated="missing")


def _order_leads(evidence: Evidence, call: Call, complaint: Complaint) -> Iterator[Lead]:
    for tool, count in evidence.preceded_by.items() if call.caller else ():
        if count >= 0.9 * evidence.successes and tool not in call.after:
            yield Lead("", WITHOUT + tool, tool.lower() in complaint.words)


def _accuse(evidence: Evidence, path: str, trait: str, witness: Witness, at: float) -> Suspect:
    suspect = evidence.suspects.setdefault(path, {}).setdefault(trait, Suspect())
    witnesses = [earlier for earlier in suspect.witnesses if earlier.call != witness.call]
    suspect.failures += len(witnesses) == len(suspect.witnesses)
    witnesses.append(witness)
    if len(witnesses) > MAX_WITNESSES:  # one caller's repeats must not crowd the others out
        callers = [earlier.caller for earlier in witnesses]
        del witnesses[callers.index(max(callers, key=callers.count))]
    suspect.witnesses, suspect.last_at = witnesses, max(suspect.last_at, at)
    return suspect


def _trim(evidence: Evidence, now: float) -> None:
    ranked = sorted(
        (suspect.last_at > now - FADES_AFTER, min(suspect.failures, 3), suspect.last_at, path, trait)
        for path, suspects in evidence.suspects.items()
        for trait, suspect in suspects.items()
    )
    for *_, path, trait in ranked[:-MAX_SUSPECTS]:
        del evidence.suspects[path][trait]
        if not evidence.suspects[path]:
            del evidence.suspects[path]
