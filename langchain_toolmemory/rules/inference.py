"""Reads rules off the evidence. Failures alone prove nothing, however many.

A rule is proven when the schema says it, the error states it, or retries that changed only that turned the same
error into a success, more often than chance would; and when no success contradicts it.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.rules.base import Claim, Ground, ToolFacts
from langchain_toolmemory.rules.evidence import RECENT_CASES, Case, Evidence, Proof, Witness
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import Traits, Worked
from langchain_toolmemory.rules.view import broken

FADES_AFTER = 90 * DAY

_RETRIES_NEEDED = 2
_BY_CHANCE = 2e-4
_LEAST_CHANCE = 0.05  # of an error that points at nothing in the call, so that two of them are never enough


class Rule(Struct, omit_defaults=True):
    claim: Claim
    text: str
    witnesses: list[Witness]
    """Those whose calls proved it."""
    failures: int
    successes: int
    calls: list[str] = []
    signatures: list[str] = []
    disclosure: int = 0
    tenant: str = ""
    """Set if only that tenant's calls were weighed."""


def infer_rules(evidence: Evidence, tool: ToolFacts) -> list[Rule]:
    newest = max((case.at for case in evidence.cases), default=0)
    cases = [case for case in evidence.cases if case.at > newest - FADES_AFTER]
    standing = _standing_claims(cases, tool)
    against = {claim: [case for case in cases if broken(claim, case.traits)] for claim in standing}
    explained = {case.call for own in against.values() if len(own) > 1 for case in own}
    explained |= {case.call for case in cases if _has_unusual_number(case.traits, tool.worked)}
    recent = cases[-RECENT_CASES:]
    unexplained = Counter(case.signature for case in recent if case.call not in explained)

    def by_chance(case: Case, claim: Claim) -> float:
        """How often this error strikes calls that look like the ones that work."""
        pointed = case.kind != "other" or not set(case.named).isdisjoint(KINDS[claim.kind].covers(claim))
        return max(evidence.failure_rate * unexplained[case.signature] / len(recent), 0 if pointed else _LEAST_CHANCE)

    proven = {
        claim: proofs for claim, proofs in standing.items() if _is_proven(claim, proofs, against[claim], by_chance)
    }
    evidence.proving = sorted({case.call for proofs in proven.values() for case, _ in proofs})
    stated = {claim for claim, proofs in proven.items() if any(ground != "retry" for _, ground in proofs)}
    return [
        _rule(claim, [case for case, _ in proofs], against[claim], tool)
        for claim, proofs in proven.items()
        if not any(_supersedes(other, claim, against[claim]) for other in proven)
        and (claim in stated or not any(_same_question(claim, other) for other in stated))
    ]


def _has_unusual_number(traits: Traits, worked: Worked) -> bool:
    """Past a limit that nobody has stated, perhaps. Such a failure was no accident."""
    return any(
        path in worked.sizes
        and not (traits.has(path, "type:string") or worked.sizes[path][0] / 2 <= high <= 2 * worked.sizes[path][1])
        for path, (_, high) in traits.sizes.items()
    )


def _same_question(one: Claim, other: Claim) -> bool:
    kind = KINDS[one.kind]
    return kind.one_answer and one.kind == other.kind and kind.question(one) == kind.question(other)


def _standing_claims(cases: Sequence[Case], tool: ToolFacts) -> dict[Claim, list[tuple[Case, Ground]]]:
    alike: dict[Claim, list[tuple[Case, Proof]]] = {}
    for case in cases:
        for proof in (proof for proof in case.proofs if proof.claim.kind in KINDS):
            alike.setdefault(replace(proof.claim, rejects=()), []).append((case, proof))
    answers: dict[object, set[tuple[str, ...]]] = {}
    for claim in alike:
        if claim.accepts and KINDS[claim.kind].one_answer:
            answers.setdefault((claim.kind, KINDS[claim.kind].question(claim)), set()).add(claim.accepts)
    standing: dict[Claim, list[tuple[Case, Ground]]] = {}
    for claim, own in alike.items():
        kind, rejects = KINDS[claim.kind], sorted({one for _, proof in own for one in proof.claim.rejects})
        disputed = kind.one_answer and len(answers.get((claim.kind, kind.question(claim)), ())) > 1
        if not disputed and (settled := kind.settle(replace(claim, rejects=tuple(rejects)), tool)):
            standing.setdefault(settled, []).extend(
                (case, proof.ground) for case, proof in own if broken(settled, case.traits)
            )
    return standing


def _is_proven(
    claim: Claim,
    proofs: Sequence[tuple[Case, Ground]],
    against: Sequence[Case],
    by_chance: Callable[[Case, Claim], float],
) -> bool:
    grounds = Counter(ground for _, ground in proofs)
    if grounds["schema"] or grounds["stated"] >= KINDS[claim.kind].statements_needed:
        return True
    retried = {case.call: case for case, ground in proofs if ground == "retry"}.values()
    for signature, retries in Counter(case.signature for case in retried).items():
        failures = max(retries, len({case.thread for case in against if case.signature == signature}))
        chance = min(by_chance(case, claim) for case in retried if case.signature == signature)
        if retries >= _RETRIES_NEEDED and chance**failures <= _BY_CHANCE:
            return True
    return False


def _supersedes(one: Claim, other: Claim, against_other: Sequence[Case]) -> bool:
    kind = KINDS[one.kind]
    related = other.kind in kind.supersedes and not set(kind.covers(one)).isdisjoint(KINDS[other.kind].covers(other))
    return related and 2 * sum(broken(one, case.traits) for case in against_other) > len(against_other)


def _rule(claim: Claim, proving: Sequence[Case], against: Sequence[Case], tool: ToolFacts) -> Rule:
    kind = KINDS[claim.kind]
    return Rule(
        claim,
        kind.sentence(claim),
        sorted({case.witness for case in proving}),
        failures=len(against),
        successes=max(tool.worked.times(path) for path in kind.covers(claim)) or tool.worked.successes,
        calls=list(dict.fromkeys(case.call for case in proving))[-3:],
        signatures=sorted({case.signature for case in proving}),
        disclosure=int(kind.disclosure(claim, tool)),
    )
