"""Reasons to expect a failure that fall short of proof. `check` reports them; a model never hears them in advance."""

from collections.abc import Iterator, Sequence

from langchain_toolmemory.rules.base import CallView, Claim, ToolFacts
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import PRESENT
from langchain_toolmemory.rules.view import broken
from langchain_toolmemory.types import Finding

_HABIT_OF_PRESENCE = 8
_KIND_OF = {prefix: kind for kind in KINDS.values() for prefix in kind.prefixes} | {f"{PRESENT}:": KINDS["forbidden"]}


def suspicions(call: CallView, evidence: Evidence, tool: ToolFacts, proven: Sequence[Claim]) -> Iterator[Finding]:
    worked = evidence.worked
    # A failure that a proven rule accounts for casts no doubt on its other traits.
    cases = [case for case in evidence.cases if case.kind != "auth"]
    open_cases = [case for case in cases if not any(broken(claim, case.traits) for claim in proven)]
    for path, own in call.traits.of.items():
        for trait in dict.fromkeys(own):
            kind = _KIND_OF.get(f"{trait.partition(':')[0]}:")
            if kind and worked.never(path, trait):
                failures = len({case.thread for case in open_cases if case.traits.has(path, trait)})
                if message := kind.suspicion(path, trait, failures, tool):
                    yield _finding(kind.name, path, message, failures, worked.times(path))
    for path in worked.counts:
        declared, failures = tool.declared(path), sum(case.traits.lacks(path) for case in open_cases)
        habit = worked.times(path) >= (2 if failures else _HABIT_OF_PRESENCE) and not worked.times_absent(path)
        if habit and path and not path.endswith("[]") and call.traits.lacks(path) and not declared:
            yield _finding("required", path, f"No call without `{path}` has worked.", failures, worked.times(path))
    if not worked.successes and len(cases) >= 2:
        yield _finding("never_worked", "", "No call to this tool has worked yet.", len(cases), 0)


def _finding(kind: str, path: str, message: str, failures: int, successes: int) -> Finding:
    evidence = f"unproven: {failures} failed like this; {successes} succeeded otherwise"
    return Finding(
        kind=kind,
        parameter=path,
        message=message,
        evidence=evidence,
        published=False,
        failures=failures,
        successes=successes,
    )
