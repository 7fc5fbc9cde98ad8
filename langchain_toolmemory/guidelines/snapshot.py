"""This process's copy of the guidelines, so that an agent's path reads them without a query."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from cachebox import LRUCache
from sqlalchemy import Connection, or_, select

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.guidelines.audience import Audience, Sharing
from langchain_toolmemory.guidelines.edition import Edition, View
from langchain_toolmemory.guidelines.examples.repository import Own, OwnLinesCache
from langchain_toolmemory.guidelines.lines import GuidelineVersion
from langchain_toolmemory.guidelines.repository import EDITION, REWRITTEN, ROLLED_BACK, decode_guideline
from langchain_toolmemory.store.counters import SCRUBS
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import counters, guidelines

_STALE_AFTER = 2.0


class Snapshot(NamedTuple):
    """Replaced whole and never changed, so readers need no lock."""

    contents: Edition
    edition: int = -1
    rolled_back: int = 0
    rewritten: int = 0
    scrubs: int = 0


class SnapshotCache:
    def __init__(self, db: Database, sharing: Sharing) -> None:
        self._db, self._sharing = db, sharing
        self.on_scrub: Callable[[], None] = lambda: None
        self.current = Snapshot(Edition({}, sharing))
        self._loaded_at, self._own = 0.0, OwnLinesCache(db)
        self._editions: LRUCache[int, Edition] = LRUCache(256)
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

    def reload(self) -> None:
        """After a change of settings, since what each audience is told has been worked out under the old."""
        self._editions.clear()
        self.current = self.current._replace(contents=Edition(self.current.contents.guidelines, self._sharing))

    def load(self, connection: Connection) -> None:
        old = self.current
        numbers = dict(connection.execute(self._numbers).all())
        edition, rolled_back, rewritten, scrubs = (
            numbers.get(name, 0) for name in (EDITION, ROLLED_BACK, REWRITTEN, SCRUBS)
        )
        self._loaded_at = time.monotonic()
        if (edition, scrubs) == (old.edition, old.scrubs):
            return
        grown = (rolled_back, rewritten) == (old.rolled_back, old.rewritten)  # else rows may be gone
        changed = self._as_of(connection, edition, guidelines.c.edition > (old.edition if grown else -1))
        self._own.catch_up(connection, old.edition if grown else None)
        current = old.contents
        if changed or not grown:
            current = Edition({**current.guidelines, **changed} if grown else changed, self._sharing)
        if not grown:
            self._editions.clear()
        self._editions[edition] = current
        if (edition, scrubs) > (self.current.edition, self.current.scrubs):  # another thread may have overtaken us
            self.current = Snapshot(current, edition, rolled_back, rewritten, scrubs)
        if scrubs != old.scrubs and old.edition >= 0:
            self.on_scrub()

    def view(self, caller: str | None, snapshot: Snapshot, number: int, connection: Connection | None) -> View | None:
        """What the caller is told in that edition. None if that takes a query, and there is no connection."""
        if (own := self._own.of(caller, number, connection)) is None:
            return None
        edition = (
            snapshot.contents if connection is None or number == snapshot.edition else self._edition(connection, number)
        )
        return edition.view(Audience.of(caller), own)

    def own_lines(self, caller: str | None) -> Own:
        with self._db.read() as connection:
            self.load(connection)
            return self._own.of(caller, self.current.edition, connection) or {}

    def _edition(self, connection: Connection, number: int) -> Edition:
        found = self._editions.get(number)
        if found is None:
            found = self._editions[number] = Edition(self._as_of(connection, number), self._sharing)
        return found

    def _as_of(self, connection: Connection, number: int, *where: Any) -> dict[ToolKey, GuidelineVersion]:
        query = select(guidelines.c.body).where(
            self._db.in_workspace(guidelines),
            guidelines.c.edition <= number,
            or_(guidelines.c.replaced_in.is_(None), guidelines.c.replaced_in > number),
            *where,
        )
        found = filter(None, map(decode_guideline, connection.scalars(query)))
        return {ToolKey(guideline.tool, guideline.origin): guideline for guideline in found}
