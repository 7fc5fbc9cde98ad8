"""A guideline: the lines that may be told about one tool, each with its evidence and with who taught it."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import FailureKind, ToolKey
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.digests import text_digest
from langchain_toolmemory.rules.base import Claim, Disclosure
from langchain_toolmemory.rules.evidence import Witness
from langchain_toolmemory.rules.inference import Rule
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.types import Guideline

ENOUGH_WITNESSES = 3
LineKind = Literal[
    "note", "rule", "figures", "failures", "quote", "summary", "value", "names", "heading", "example", "correction"
]
SHOWN_KINDS: tuple[LineKind, ...] = ("value", "names", "example", "correction")
"""Those that show what has worked."""


class Reach(Struct, frozen=True, omit_defaults=True):
    """Who taught a line, and what it gives away. `Sharing` decides from this who is told."""

    callers: frozenset[str] = frozenset()
    """As hashes."""
    tenants: frozenset[str] = frozenset()
    confirmed: frozenset[str] = frozenset()
    """The tenants in which three callers prove it."""
    widespread: bool = False
    """Three tenants prove it."""
    general: bool = True
    """False if it holds only in `tenants`, since the calls of all together do not bear it out."""
    disclosure: int = 0

    @staticmethod
    def of(witnesses: Iterable[Witness], disclosure: int = 0, *, general: bool = True) -> "Reach":
        distinct = set(witnesses)
        by_tenant = Counter(witness.tenant for witness in distinct)
        tenants = frozenset(filter(str.isprintable, by_tenant))
        return Reach(
            frozenset(witness.caller for witness in distinct),
            tenants,
            frozenset(tenant for tenant in tenants if by_tenant[tenant] >= ENOUGH_WITNESSES),
            len(by_tenant) >= ENOUGH_WITNESSES,
            general,
            int(disclosure),
        )


class Line(Struct, omit_defaults=True):
    kind: LineKind
    text: str
    evidence: str = ""
    parameter: str = ""
    calls: list[str] = []
    private: bool = False
    """Drawn from several callers' values at once, so it is no one of theirs."""
    id: str = ""
    """The same for the same lesson, in any store."""
    claim: Claim | None = None
    """What hints and repairs act on."""
    reach: Reach | None = None
    """None for a note, and in format 1."""
    approved: bool = False
    approved_for: frozenset[str] = frozenset()
    """Tenants; with none, everyone."""
    failures: int = 0
    successes: int = 0
    teacher: str = ""
    """For an example, a hash of the caller whose call it was."""


class Decision(Struct, omit_defaults=True):
    """An operator's word on one lesson."""

    line: Line | None = None
    """As approved. None if it was rejected."""
    disputed: str = ""
    """Why it has come back for review."""
    from_file: bool = False


class Figures(Struct, omit_defaults=True):
    rate: float
    seconds: float | None = None
    tokens: float | None = None
    score: float | None = None
    failures: list[FailureKind] = []


class GuidelineVersion(Struct, omit_defaults=True):
    tool: str
    origin: str
    version: int
    created_at: datetime
    author: str
    lines: list[Line]
    figures: Figures | None = None
    pinned: bool = False
    schema: str | None = None
    """The fingerprint of the parameters that its rules are about."""
    last_call_at: datetime | None = None

    def public(self, lines: list[Line]) -> Guideline:
        return Guideline.model_validate(replace(self, lines=lines), from_attributes=True)


def no_guideline(tool: ToolKey, schema: str | None) -> GuidelineVersion:
    return GuidelineVersion(*tool, 0, to_datetime(0), "", [], schema=schema)


def line_id(tool: ToolKey, lesson: Claim | str) -> str:
    named = (lesson.kind, lesson.parameter, lesson.accepts) if isinstance(lesson, Claim) else lesson
    return text_digest(repr((*tool, named)))[:5].hex()


def content_line(tool: ToolKey, kind: LineKind, text: str, evidence: str, call: str, caller: str) -> Line:
    """A line made of one caller's call, and so theirs. `caller` is a hash."""
    reach = Reach(frozenset([caller]), disclosure=int(Disclosure.CONTENT))
    return Line(kind, text, evidence, calls=[call], id=line_id(tool, text), reach=reach, successes=1, teacher=caller)


def home_of(claim: Claim) -> str:
    """The parameter whose description carries the rule."""
    return next(iter(KINDS[claim.kind].covers(claim)))


def rule_lines(tool: ToolKey, rules: Iterable[Rule]) -> list[Line]:
    """One line for each claim, however many tenants have proven it."""
    alike: dict[Claim, list[Rule]] = {}
    for rule in rules:
        if rule.claim.kind in KINDS:
            alike.setdefault(rule.claim, []).append(rule)
    lines = []
    for claim, own in alike.items():
        general = [rule for rule in own if not rule.tenant]
        failures, successes = (
            sum(getattr(rule, name) for rule in general or own) for name in ("failures", "successes")
        )
        witnesses = (witness for rule in own for witness in rule.witnesses)
        reach = Reach.of(witnesses, max(rule.disclosure for rule in own), general=bool(general))
        evidence = f"{failures} failed without it; {successes} succeeded with it"
        lines.append(
            Line(
                "rule",
                own[0].text,
                evidence,
                home_of(claim),
                own[0].calls,
                id=line_id(tool, claim),
                claim=claim,
                reach=reach,
                failures=failures,
                successes=successes,
            )
        )
    return lines
