"""What one tool's calls have shown so far, in bounded space. Rules are read off it.

A call is a set of traits: for each parameter its presence, type, format and, if the schema lists values,
which one. A trait of a failed call that has never worked becomes a suspect. A success clears the suspects
that it shares.
"""

import math
from typing import Any

from msgspec import Struct

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.core.string_formats import format_of
from langchain_toolmemory.core.tool_spec import MAX_PATHS, ToolSchema, leaf_name, parent_path, values_by_path
from langchain_toolmemory.recording.failure_kinds import FailureKind
from langchain_toolmemory.recording.outages import CODES
from langchain_toolmemory.redaction.preview import CUT, json_type
from langchain_toolmemory.redaction.scanner import MASK

RECENT_CALLS = 200
MAX_TRAITS = 24

PRESENT, ABSENT, ABOVE, BELOW, VARIED = "present", "absent", "above", "below", "format:varied"
TYPE, FORMAT, CHOICE, RENAMED, WITHOUT = "type:", "format:", "choice:", "renamed:", "without:"
OFF_LIST = f"{CHOICE}?"

_SHAPES = {f"<{name}>": name for name in ("string", "integer", "number", "boolean", "array", "object", "null")}


class Witness(Struct, omit_defaults=True):
    """One failure that speaks against a trait."""

    call: str
    caller: str
    """A keyed hash."""
    blamed: bool = False
    """The error pointed at this parameter, or the retry that worked changed it alone."""
    size: float | None = None
    stated: float | str | None = None
    """The limit, type or layout that the error asked for."""


class Suspect(Struct, omit_defaults=True):
    failures: int = 0
    last_at: float = 0.0
    kind: str = ""
    witnesses: list[Witness] = []


class Worked(Struct, omit_defaults=True):
    """A parameter in successful calls."""

    traits: dict[str, int] = {}
    low: float | None = None
    high: float | None = None


class Kind(Struct, omit_defaults=True):
    category: FailureKind
    after_calls: int
    count: int = 0


class Evidence(Struct, omit_defaults=True):
    definition: ToolSchema | None = None
    calls: int = 0
    last_at: float = 0.0
    outcomes: str = ""
    log_seconds: float | None = None
    log_tokens: float | None = None
    kinds: dict[str, Kind] = {}
    successes: int = 0
    """Since the schema last changed, like the three fields below."""
    worked: dict[str, Worked] = {}
    suspects: dict[str, dict[str, Suspect]] = {}
    preceded_by: dict[str, int] = {}
    summarized_calls: int = 0
    summarized_at: float = 0.0
    summarized_rate: float | None = None

    @property
    def schema(self) -> str | None:
        return self.definition.schema if self.definition else None

    @property
    def invented(self) -> bool:
        """No such tool exists: a model made the name up, perhaps from a caller's words."""
        return bool(self.outcomes) and not self.outcomes.strip(CODES["unknown_tool"])

    def declares(self, path: str) -> bool:
        return self.definition is not None and path in self.definition.parameters

    def times_worked(self, path: str, trait: str) -> int:
        worked = self.worked.get(path)
        return worked.traits.get(trait, 0) if worked else 0

    def times_absent(self, path: str) -> int:
        parent = parent_path(path)
        chances = self.times_worked(parent, f"{TYPE}object") if parent else self.successes
        return chances - self.times_worked(path, PRESENT)


class Value(Struct, gc=False):
    path: str
    value: Any
    traits: tuple[str, ...]
    size: float | None


def values_of(args: Any, definition: ToolSchema | None) -> list[Value]:
    values = []
    for path, value in values_by_path(args, definition):
        size: float | None = None
        traits: tuple[str, ...]
        if type(value) is not str:
            kind = json_type(value)
            traits = PRESENT, TYPE + kind
            size = len(value) if kind == "array" else value if kind in ("integer", "number") else None
        elif value == MASK or value.startswith(CUT):
            traits = (PRESENT,)
        elif value in _SHAPES:
            traits = PRESENT, TYPE + _SHAPES[value]
        else:
            traits, size = (PRESENT, "type:string", FORMAT + format_of(value)), len(value)
        declared = definition.parameters.get(path) if definition else None
        if declared and declared.choices and size is not None:
            traits = *traits[:2], CHOICE + str(value) if str(value) in declared.choices else OFF_LIST
        values.append(Value(path, value, traits, size))
    return values


def lacks(values: list[Value], path: str) -> bool:
    parent = parent_path(path)
    if not parent:  # an error names a missing field, but seldom says where it belongs
        return not any(leaf_name(value.path) == path for value in values)
    holders = sum(value.path == parent and isinstance(value.value, dict) for value in values)
    return holders > sum(value.path == path for value in values)


def note_call(evidence: Evidence, call: Call, code: str) -> None:
    evidence.calls += 1
    evidence.outcomes = evidence.outcomes[1 - RECENT_CALLS :] + code
    if call.status != "success":
        return
    # A mean until there are enough calls, then a moving one.
    weight = max(1 / (evidence.successes + 1), 0.02)
    if call.duration is not None:
        evidence.log_seconds = _moved(evidence.log_seconds, call.duration + 1e-3, weight)
    if call.tokens is not None:
        evidence.log_tokens = _moved(evidence.log_tokens, call.tokens + 1e-3, weight)


def note_success(evidence: Evidence, call: Call, values: list[Value]) -> bool:
    """Returns whether the call showed anything new."""
    evidence.successes += 1
    news = evidence.successes <= 64 or evidence.successes % 64 == 0
    for value in values:
        path, size = value.path, value.size
        worked = evidence.worked.get(path)
        if worked is None:
            if len(evidence.worked) >= MAX_PATHS:
                continue
            worked = evidence.worked[path] = Worked()
        counts = worked.traits
        for trait in value.traits:
            if trait in counts:
                counts[trait] += 1
                continue
            trait = VARIED if len(counts) >= MAX_TRAITS and trait.startswith(FORMAT) else trait
            news |= trait not in counts
            counts[trait] = counts.get(trait, 0) + 1
        if size is not None and not (worked.low is not None and worked.low <= size <= (worked.high or 0)):
            worked.low = size if worked.low is None else min(worked.low, size)
            worked.high = size if worked.high is None else max(worked.high, size)
    for name in call.after:
        if name in evidence.preceded_by or len(evidence.preceded_by) < MAX_TRAITS:
            evidence.preceded_by[name] = evidence.preceded_by.get(name, 0) + 1
    return (bool(evidence.suspects) and _clear_suspects(evidence, call, values)) or news


def _clear_suspects(evidence: Evidence, call: Call, values: list[Value]) -> bool:
    cleared = False
    for path, suspects in list(evidence.suspects.items()):
        own = [value for value in values if value.path == path]
        for trait, suspect in list(suspects.items()):
            if trait in (ABOVE, BELOW):
                sign = 1 if trait == ABOVE else -1
                reach = max((sign * value.size for value in own if value.size is not None), default=-math.inf)
                left = [witness for witness in suspect.witnesses if sign * (witness.size or 0) > reach]
                cleared |= len(left) < len(suspect.witnesses)
                suspect.failures -= len(suspect.witnesses) - len(left)
                suspect.witnesses, innocent = left, not left
            elif trait == ABSENT:
                innocent = lacks(values, path)
            elif trait.startswith(WITHOUT):
                innocent = bool(call.caller) and trait.removeprefix(WITHOUT) not in call.after
            else:
                innocent = any(trait in value.traits or trait.startswith(RENAMED) for value in own)
            if innocent:
                del suspects[trait]
                cleared = True
        if not suspects:
            del evidence.suspects[path]
    return cleared


def _moved(mean: float | None, value: float, weight: float) -> float:
    return math.log(value) if mean is None else mean + weight * (math.log(value) - mean)
