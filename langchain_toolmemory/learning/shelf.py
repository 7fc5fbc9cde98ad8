"""This process's copy of the rules and guidelines, so that an agent's path reads them without a query."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cachebox import LRUCache
from msgspec.structs import replace
from sqlalchemy import Connection, or_, select

from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.learning.dossiers import EDITION, RECALLED, REWRITTEN, decode_guideline, decode_rules
from langchain_toolmemory.learning.guideline import Guideline, rules_in_force
from langchain_toolmemory.learning.rules import Rule
from langchain_toolmemory.store.counters import SCRUBS
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import counters, guidelines, tools

Edition = Mapping[ToolKey, Guideline]

_STALE_AFTER = 2.0


class Stock(NamedTuple):
    """Replaced whole and never changed, so readers need no lock."""

    edition: int = -1
    recalled: int = 0
    rewritten: int = 0
    scrubs: int = 0
    guidelines: Edition = {}
    rules: Mapping[ToolKey, list[Rule]] = {}

    def in_force(self, key: ToolKey) -> list[Rule]:
        return rules_in_force(self.rules.get(key, []), self.guidelines.get(key))


class Shelf:
    def __init__(self, db: Database, *, trusting: bool, on_scrub: Callable[[], None]) -> None:
        self._db, self._trusting, self._on_scrub = db, trusting, on_scrub
        self.stock = Stock()
        self._loaded_at = 0.0
        self._editions: LRUCache[int, Edition] = LRUCache(256)
        self._numbers = select(counters.c.name, counters.c.value).where(
            db.mine(counters), counters.c.name.in_([EDITION, RECALLED, REWRITTEN, SCRUBS])
        )

    @property
    def stale(self) -> bool:
        """True until polling has begun, and while it fails."""
        return self.stock.edition < 0 or time.monotonic() > self._loaded_at + _STALE_AFTER

    def refresh(self) -> None:
        with self._db.read() as connection:
            self.load(connection)

    def load(self, connection: Connection) -> None:
        old = self.stock
        numbers = dict(connection.execute(self._numbers).all())
        edition, recalled, rewritten, scrubs = (numbers.get(name, 0) for name in (EDITION, RECALLED, REWRITTEN, SCRUBS))
        self._loaded_at = time.monotonic()
        if (edition, scrubs) == (old.edition, old.scrubs):
            return
        base = old if (recalled, rewritten) == (old.recalled, old.rewritten) else Stock()  # else rows may be gone
        changed = self._as_of(connection, edition, guidelines.c.edition > base.edition)
        query = select(tools.c.tool, tools.c.origin, tools.c.rules).where(
            self._db.mine(tools), tools.c.edition > max(base.edition, 0)
        )
        rules = {ToolKey(name, origin): decode_rules(text) or [] for name, origin, text in connection.execute(query)}
        current = {**base.guidelines, **changed} if changed else base.guidelines
        if base is not old:
            self._editions.clear()
        self._editions[edition] = current
        if (edition, scrubs) > (self.stock.edition, self.stock.scrubs):  # another thread may have overtaken us
            self.stock = Stock(edition, recalled, rewritten, scrubs, current, {**base.rules, **rules})
        if scrubs != old.scrubs and old.edition >= 0:
            self._on_scrub()

    def edition(self, connection: Connection, number: int) -> Edition:
        found = self._editions.get(number)
        if found is None:
            found = self._editions[number] = self._as_of(connection, number)
        return found

    def as_shown(self, guideline: Guideline) -> Guideline:
        """Another worker may share more than this one does."""
        if self._trusting:
            return guideline
        return replace(guideline, lines=[line for line in guideline.lines if not line.private])

    def _as_of(self, connection: Connection, number: int, *where: Any) -> dict[ToolKey, Guideline]:
        query = select(guidelines.c.body).where(
            self._db.mine(guidelines),
            guidelines.c.edition <= number,
            or_(guidelines.c.replaced_in.is_(None), guidelines.c.replaced_in > number),
            *where,
        )
        found = map(self.as_shown, filter(None, map(decode_guideline, connection.scalars(query))))
        return {ToolKey(guideline.tool, guideline.origin): guideline for guideline in found}
