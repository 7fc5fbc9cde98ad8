"""Decides who is told what. Descriptions, hints, repairs, notes and the summariser all ask `Sharing.allows`.

The reader's settings apply, so a worker that shares little is never handed a line by one that shares more.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection

from langchain_toolmemory.core.caller import tenant_of
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.guidelines.lines import SHOWN_KINDS, GuidelineVersion, Line
from langchain_toolmemory.rules.base import Disclosure
from langchain_toolmemory.rules.evidence import Witness
from langchain_toolmemory.store.counters import read_counter
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import counters
from langchain_toolmemory.types import Guideline

SharingOption = Literal["patterns", "tenant", "everything"]
MAX_RULE_LINES = MAX_EXAMPLES = 8
_HEADING = Line("heading", "Earlier calls for other requests, to show which names exist (… hides a value):")


class Audience(NamedTuple):
    caller: str | None = None
    """As a hash."""
    tenant: str | None = None

    @staticmethod
    def of(caller: str | None) -> "Audience":
        return Audience(witness_of(caller).caller, tenant_of(caller)) if caller else STRANGER


STRANGER = Audience()


@lru_cache(maxsize=16_384)
def witness_of(caller: str) -> Witness:
    # Not keyed, so that erasure still finds it in a dump that another store has loaded.
    hashed = hashlib.blake2b(caller.encode(), digest_size=8).hexdigest()
    return Witness(hashed, str(tenant_of(caller) or f"\t{hashed}"))


class Sharing:
    def __init__(self, sharing: SharingOption, review: bool, quote_errors: ToolNames) -> None:
        self.option, self.review, self._quote_errors = sharing, bool(review), quote_errors

    @property
    def everything(self) -> bool:
        return self.option == "everything"

    def allows(self, audience: Audience, tool: str, line: Line) -> bool:
        if line.approved and (not line.approved_for or audience.tenant in line.approved_for):
            return True
        if (reach := line.reach) is None:
            return line.kind == "note"
        if self.review or (line.private and not self.everything):
            return False
        if reach.disclosure == Disclosure.QUOTE and not (self.everything or tool in self._quote_errors):
            return False
        if audience.caller in reach.callers or (self.option != "patterns" and audience.tenant in reach.tenants):
            return True
        if reach.disclosure == Disclosure.PATTERN and audience.tenant in reach.confirmed:
            return True
        common = reach.disclosure == Disclosure.PATTERN and reach.widespread
        return reach.general and (common or self.everything or line.kind == "quote")

    def holds_back(self, tool: str, line: Line) -> bool:
        """Whether approval would take it to anybody new."""
        if line.reach and not line.reach.general:
            return not all(self.allows(Audience(None, tenant), tool, line) for tenant in line.reach.tenants)
        return not self.allows(STRANGER, tool, line)

    def lines_for(self, audience: Audience, guideline: GuidelineVersion, *, past: bool = False) -> list[Line]:
        """Format 1's lines were never proven, so they show only where pinned, or in the `past`."""
        old_lines = guideline.pinned or past
        return [
            line
            for line in guideline.lines
            if self.allows(audience, guideline.tool, line)
            or (old_lines and not (line.reach or line.approved) and (self.everything or not line.private))
        ]

    def told(self, audience: Audience, guideline: GuidelineVersion, own: Sequence[Line] = ()) -> list[Line]:
        """What goes into a description, and the corrections that hints use. `own` are the audience's own lines."""
        lines = self.lines_for(audience, guideline)
        lines += [line for line in own if not guideline.pinned and self.allows(audience, guideline.tool, line)]
        rules = sorted(
            (line for line in lines if line.kind == "rule" and not line.approved), key=lambda line: -line.failures
        )
        told = [line for line in lines if line.kind not in SHOWN_KINDS and line not in rules[MAX_RULE_LINES:]]
        for kind in SHOWN_KINDS:
            chosen = _richest([line for line in lines if line.kind == kind])
            told += [_HEADING, *chosen[:MAX_EXAMPLES]] if chosen and kind == "example" else chosen
        return told

    def guideline_for(self, audience: Audience, guideline: GuidelineVersion, own: Sequence[Line] = ()) -> Guideline:
        return guideline.public([line for line in self.told(audience, guideline, own) if line.kind != "correction"])


def _richest(lines: Sequence[Line]) -> list[Line]:
    """Everyone's, the tenant's and the caller's own lines overlap, so only the fullest set joins those approved."""
    sets: dict[object, list[Line]] = {}
    for line in lines:
        if not line.approved:
            sets.setdefault((line.private, bool(line.reach and line.reach.tenants)), []).append(line)
    fullest = max(sets.values(), key=lambda own: sum(len(line.text) for line in own), default=[])
    approved = {line.id: line for line in lines if line.approved}
    return [*approved.values(), *(line for line in fullest if line.id not in approved)]


_SETTINGS = "sharing"
_CHOICES: list[tuple[SharingOption, bool]] = list(product(get_args(SharingOption), (False, True)))


def store_settings(db: Database, connection: Connection, sharing: Sharing) -> None:
    """Only so that the command line can show what agents are told. No agent reads them."""
    db.upsert(connection, counters, [{"name": _SETTINGS, "value": _CHOICES.index((sharing.option, sharing.review))}])


def stored_settings(db: Database) -> tuple[SharingOption, bool]:
    with db.read() as connection:
        return _CHOICES[read_counter(db, connection, _SETTINGS)]
