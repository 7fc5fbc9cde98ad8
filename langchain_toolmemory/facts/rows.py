"""Facts in the database. A shelf is one caller's facts, or the agents' notes that all callers share."""

import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, or_, select

from langchain_toolmemory.facts.fact import USER, Fact, statement
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import decoder
from langchain_toolmemory.store.schema import facts

SHARED = ""

_decode = decoder(Fact, "a fact")


class Stored(NamedTuple):
    fact: Fact
    caller: str
    shelf: str
    current: bool = True
    revision: int = 0


def stored_in(rows: Iterable[Row[Any]]) -> list[Stored]:
    return [
        Stored(fact, row.caller, row.shelf, row.current, row.revision) for row in rows if (fact := _decode(row.body))
    ]


class Rows:
    def __init__(self, db: Database, *, trusting: bool) -> None:
        self._db, self._trusting = db, trusting
        on_shelf = select(facts).where(db.mine(facts), facts.c.shelf == bindparam("shelf"))
        self._since = on_shelf.where(facts.c.revision > bindparam("revision")).order_by(facts.c.revision)
        self._in_slot = on_shelf.where(facts.c.slot == bindparam("slot")).order_by(facts.c.revision)
        self._stating = on_shelf.where(facts.c.statement == bindparam("statement"), facts.c.current)
        self._by_id = select(facts).where(db.mine(facts), facts.c.id.in_(bindparam("ids", expanding=True)))

    def shelf_for(self, caller: str, owner: str) -> str:
        return SHARED if self._trusting and owner != USER else str(caller)

    def shelves(self, caller: str) -> list[str]:
        return [str(caller), SHARED] if self._trusting else [str(caller)]

    def lock(self, connection: Connection, shelf: str) -> int:
        """Excludes the shelf's other writers until commit. Returns the revision to write with."""
        return advance(self._db, connection, f"facts {self._db.hash(shelf)}")

    def save(self, connection: Connection, stored: Stored) -> None:
        fact = stored.fact
        row = {
            "id": fact.id,
            "caller": str(stored.caller),
            "shelf": stored.shelf,
            "statement": self._statement(fact),
            "slot": self._slot(fact),
            "owner": fact.owner,
            "category": fact.category,
            "project": fact.project,
            "current": stored.current,
            "updated_at": fact.updated_at.timestamp(),
            "expires_at": fact.expires_at and fact.expires_at.timestamp(),
            "revision": stored.revision,
            "body": msgspec.json.encode(fact).decode(),
        }
        self._db.upsert(connection, facts, [row])

    def since(self, connection: Connection, shelf: str, revision: int) -> list[Stored]:
        return stored_in(connection.execute(self._since, {"shelf": shelf, "revision": revision}))

    def by_id(self, connection: Connection, ids: Collection[str]) -> dict[str, Stored]:
        return {stored.fact.id: stored for stored in stored_in(connection.execute(self._by_id, {"ids": list(ids)}))}

    def versions(self, connection: Connection, shelf: str, fact: Fact) -> list[Stored]:
        """Everything that has held this fact's key, oldest first."""
        rows = connection.execute(self._in_slot, {"shelf": shelf, "slot": self._slot(fact)}) if fact.key else ()
        return sorted(stored_in(rows), key=lambda stored: (stored.current, stored.revision))

    def stating(self, connection: Connection, shelf: str, fact: Fact) -> list[Stored]:
        parameters = {"shelf": shelf, "statement": self._statement(fact)}
        return stored_in(connection.execute(self._stating, parameters))

    def live(self, caller: str) -> list[Any]:
        unexpired = or_(facts.c.expires_at.is_(None), facts.c.expires_at > time.time())
        return [self._db.mine(facts), facts.c.shelf.in_(self.shelves(caller)), facts.c.current, unexpired]

    def counts(self, connection: Connection, column: Any, where: list[Any]) -> dict[str, int]:
        query = select(column, func.count()).where(*where, column.is_not(None)).group_by(column).order_by(column)
        return dict(connection.execute(query).all())

    def _statement(self, fact: Fact) -> str:
        return self._db.hash(repr((fact.owner, fact.project, statement(fact.content))))

    def _slot(self, fact: Fact) -> str | None:
        return fact.key and self._db.hash(repr((fact.owner, fact.project, fact.key.lower())))
