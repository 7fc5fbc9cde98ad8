"""This process's copy of the rules and guidelines, so that an agent's path reads them without a query."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cachebox import LRUCache
from msgspec.structs import replace
from sqlalchemy import Connection, or_, select

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.guidelines.render import GuidelineVersion, rules_in_force
from langchain_toolmemory.guidelines.repository import EDITION, REWRITTEN, ROLLED_BACK, decode_guideline, decode_rules
from langchain_toolmemory.rules.base import Rule
from langchain_toolmemory.store.counters import SCRUBS
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import counters, guidelines, tools

GuidelineSet = Mapping[ToolKey, GuidelineVersion]

_STALE_AFTER = 2.0


class Snapshot(NamedTuple):
    """Replaced whole and never changed, so readers need no lock."""

    edition: int = -1
    rolled_back: int = 0
    rewritten: int = 0
    scrubs: int = 0
    guidelines: GuidelineSet = {}
    rules: Mapping[ToolKey, list[Rule]] = {}

    def in_force(self, key: ToolKey) -> list[Rule]:
        return rules_in_force(self.rules.get(key, []), self.guidelines.get(key))


class SnapshotCache:
    def __init__(self, db: Database, *, shares_everything: bool) -> None:
        self._db, self._shares_everything = db, shares_everything
        self.on_scrub: Callable[[], None] = lambda: None
        self.current = Snapshot()
        self._loaded_at = 0.0
        self._editions: LRUCache[int, GuidelineSet] = LRUCache(256)
        self._numbers = select(counters.c.name, counters.c.value).where(
            db.in_workspace(counters), counters.c.name.in_([EDITION, ROLLED_BACK, REWRITTEN, SCRUBS])
        )

    @property
    def stale(self) -> bool:
        """True until polling has begun, and while it fails."""
        return self.current.edition < 0 or time.monotonic() > self._loaded_at + _STALE_AFTER

    def refresh(self) -> None:
        with self._db.read() as connection:
            self.load(connection)

    def load(self, connection: Connection) -> None:
        old = self.current
        numbers = dict(connection.execute(self._numbers).all())
        edition, rolled_back, rewritten, scrubs = (
            numbers.get(name, 0) for name in (EDITION, ROLLED_BACK, REWRITTEN, SCRUBS)
        )
        self._loaded_at = time.monotonic()
        if (edition, scrubs) == (old.edition, old.scrubs):
            return
        base = (
            old if (rolled_back, rewritten) == (old.rolled_back, old.rewritten) else Snapshot()
        )  # else rows may be gone
        changed = self._as_of(connection, edition, guidelines.c.edition > base.edition)
        query = select(tools.c.tool, tools.c.origin, tools.c.rules).where(
            self._db.in_workspace(tools), tools.c.edition > max(base.edition, 0)
        )
        rules = {ToolKey(name, origin): decode_rules(text) or [] for name, origin, text in connection.execute(query)}
        current = {**base.guidelines, **changed} if changed else base.guidelines
        if base is not old:
            self._editions.clear()
        self._editions[edition] = current
        if (edition, scrubs) > (self.current.edition, self.current.scrubs):  # another thread may have overtaken us
            self.current = Snapshot(edition, rolled_back, rewritten, scrubs, current, {**base.rules, **rules})
        if scrubs != old.scrubs and old.edition >= 0:
            self.on_scrub()

    def edition(self, connection: Connection, number: int) -> GuidelineSet:
        found = self._editions.get(number)
        if found is None:
            found = self._editions[number] = self._as_of(connection, number)
        return found

    def as_shown(self, guideline: GuidelineVersion) -> GuidelineVersion:
        """Another worker may share more than this one does."""
        if self._shares_everything:
            return guideline
        return replace(guideline, lines=[line for line in guideline.lines if not line.private])

    def _as_of(self, connection: Connection, number: int, *where: Any) -> dict[ToolKey, GuidelineVersion]:
        query = select(guidelines.c.body).where(
            self._db.in_workspace(guidelines),
            guidelines.c.edition <= number,
            or_(guidelines.c.replaced_in.is_(None), guidelines.c.replaced_in > number),
            *where,
        )
        found = map(self.as_shown, filter(None, map(decode_guideline, connection.scalars(query))))
        return {ToolKey(guideline.tool, guideline.origin): guideline for guideline in found}
