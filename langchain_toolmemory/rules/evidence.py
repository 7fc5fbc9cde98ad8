"""What one tool's calls have shown, in bounded space: the traits of its successes, and its failures as cases."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import TRANSIENT, Call, FailureKind, Retry
from langchain_toolmemory.core.tool_spec import ToolSchema, leaf_name, parent_path
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground
from langchain_toolmemory.rules.error_parsing import ParsedError, call_signature
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import MANY, SEEN_ONLY, Traits, Worked, hashed

RECENT_CASES = 60

_OLDER_CASES = 80
_PROOFS_OF_ONE_CLAIM = 30
_MAX_TRAITS = 200
_PERSONAL = tuple(prefix for kind in KINDS.values() if kind.personal for prefix in kind.prefixes)


class Witness(NamedTuple):
    """Whose call it was: a hash of the caller, and the tenant's name. With no tenant, a caller is one of their own."""

    caller: str
    tenant: str


class Proof(Struct, array_like=True):
    claim: Claim
    ground: Ground


class Case(Struct, omit_defaults=True):
    """One failure that the call itself may have caused."""

    call: str
    witness: Witness
    thread: str
    at: float
    kind: FailureKind
    signature: str
    traits: Traits
    named: list[str] = []
    """The parameters, tools and words of the call that the error repeats."""
    proofs: list[Proof] = []
    text: str = ""
    """The start of the error, until a retry has been held against it."""


class Evidence(Struct, omit_defaults=True):
    worked: Worked = msgspec.field(default_factory=Worked)
    cases: list[Case] = []
    failure_rate: float = 0.0
    """A moving mean."""
    calls: int = 0
    proving: list[str] = []
    """The cases behind today's rules. They outlast the others, since a rule that works stops the failures."""

    def add(self, call: Call, view: CallView, witness: Witness) -> None:
        suspect = call.failed and call.failure_kind not in (*TRANSIENT, "unknown_tool") and isinstance(call.args, dict)
        self.calls += 1
        self.failure_rate += (suspect - self.failure_rate) / min(self.calls, 100)
        if suspect:
            self._add_failure(call, view, witness)
        elif not call.failed:
            self.worked.add(view.traits)
            if call.retry and (case := next((case for case in self.cases if case.call == call.retry.of), None)):
                _add_retry(case, view, call.retry)

    def prune(self, calls: Collection[str]) -> None:
        """Of a call that has left the log, only what proves a rule is kept."""
        self.cases = [case for case in self.cases if case.call not in calls or case.call in self.proving]
        for case in (case for case in self.cases if case.call in calls):
            claimed = {word for proof in case.proofs for word in proof.claim.accepts}
            case.text, case.named = "", [name for name in case.named if not name.startswith(SEEN_ONLY)]
            for own in case.traits.of.values():
                own[:] = [one for one in own if not one.startswith(SEEN_ONLY) or one[len(SEEN_ONLY) + 1 :] in claimed]

    def without(self, callers: Collection[str], logged: "Evidence", definition: ToolSchema | None) -> "Evidence":
        """For a log that no longer holds every call: today's proofs, less anything that may be these callers' own.

        A count drawn from somebody's value keeps its name only if `logged`, the rest of the log, shows it too.
        """
        cases = [case for case in self.cases if case.call in self.proving and case.witness.caller not in callers]
        known = {"", *logged.worked.counts, *(definition.parameters if definition else ())}
        known.update(path for case in cases for path in case.traits.of)
        counts: dict[str, dict[str, int]] = {}
        for path in known & self.worked.counts.keys():
            own = counts[path] = {}
            for trait, count in self.worked.counts[path].items():
                if trait.startswith(_PERSONAL) and not logged.worked.times(path, trait):
                    trait = f"{trait.partition(':')[0]}:{MANY}"
                own[trait] = own.get(trait, 0) + count
        worked = Worked(self.worked.successes, counts, logged.worked.sizes, self.worked.filter)
        return replace(self, worked=worked, cases=cases)

    def _add_failure(self, call: Call, view: CallView, witness: Witness) -> None:
        message, kind = call.error or "", call.failure_kind or "other"
        error, signature = ParsedError(message, kind, view.values), call_signature(call)
        words = {word.lower() for word in re.findall(r"[^\W\d_]+", error.text)}
        named = [path for path in view.traits.of if error.about(path, alone=False)]
        named += [
            trait
            for own in view.traits.of.values()
            for trait in own
            if trait.startswith(SEEN_ONLY) and trait[len(SEEN_ONLY) + 1 :] in words
        ]
        proofs = [
            Proof(*stated)
            for one in KINDS.values()
            if kind in one.explains
            for stated in one.stated(view, error, self.worked)
        ]
        traits = Traits({path: own[:_MAX_TRAITS] for path, own in view.traits.of.items()}, view.traits.sizes)
        thread, at = hashed(repr(call.conversation if call.caller else call.id)), call.started_at.timestamp()
        case = Case(call.id, witness, thread, at, kind, signature, traits, named, proofs[:8], error.text[:300])
        alike = [
            old
            for old in self.cases
            if (old.thread, old.signature, old.traits) == (thread, signature, traits) and old.text
        ]
        if len(alike) > 1:  # a loop must not crowd out the other callers' cases
            self.cases.remove(alike[-1])
        self.cases.append(case)
        self._trim()

    def _trim(self) -> None:
        older = [case for case in self.cases[:-RECENT_CASES] if case.proofs]
        if len(older) > _OLDER_CASES:
            claims = Counter(case.proofs[0].claim for case in older)
            [(commonest, count)] = claims.most_common(1)
            if count > _PROOFS_OF_ONE_CLAIM:
                alike = [case for case in older if case.proofs[0].claim == commonest]
                tenants = Counter(case.witness.tenant for case in alike)
                older.remove(max(alike, key=lambda case: tenants[case.witness.tenant]))
            else:
                older.remove(min(older, key=lambda case: case.call in self.proving))
        self.cases[:-RECENT_CASES] = older


def _add_retry(case: Case, view: CallView, retry: Retry) -> None:
    """A retry proves a claim only if it changed nothing else."""
    text, case.text = case.text.lower(), ""
    named = {*case.named, *(name for name in (*retry.between, *retry.renamed.values()) if name.lower() in text)}
    case.named += [path for path in retry.added if leaf_name(path).lower() in text]
    fix, leaves = (
        Fix(case.traits, view, retry, case.kind, named, case.signature),
        set(retry.changed) - set(map(parent_path, retry.changed)),
    )
    for kind in (kind for kind in KINDS.values() if case.kind in kind.explains):
        claims = [claim for path in retry.changed or [""] for claim in kind.retried(fix, path)]
        together = [path for claim in claims for path in kind.covers(claim)]
        case.proofs += [
            Proof(claim, "retry")
            for claim in dict.fromkeys(claims)
            if all(_within(leaf, together if kind.several_at_once else kind.covers(claim)) for leaf in leaves)
        ][:8]


def _within(path: str, others: Iterable[str]) -> bool:
    return any(path == other or path.startswith((f"{other}.", f"{other}[")) for other in others if other)
