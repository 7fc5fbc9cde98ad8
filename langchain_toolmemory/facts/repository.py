"""Facts in the database. A namespace is one caller's facts, one tenant's, or the agents' notes that all share."""

import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, func, or_, select

from langchain_toolmemory.core.caller import Identity, whole_tenant
from langchain_toolmemory.facts.fact import USER, statement
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import tolerant
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import facts, thread_notes, thread_projects
from langchain_toolmemory.types import Fact

SHARED = ""

_decode = tolerant(Fact.model_validate_json, "a fact")


class Stored(NamedTuple):
    fact: Fact
    caller: str
    namespace: str
    current: bool = True
    revision: int = 0


def stored_in(rows: Iterable[Row[Any]]) -> list[Stored]:
    return [
        Stored(fact, row.caller, row.namespace, row.current, row.revision)
        for row in rows
        if (fact := _decode(row.body))
    ]


class FactRepository(Erasable):
    def __init__(self, db: Database, *, shares_everything: bool) -> None:
        self._db, self._shares_everything = db, shares_everything
        in_namespace = select(facts).where(db.in_workspace(facts), facts.c.namespace == bindparam("namespace"))
        self._since = in_namespace.where(facts.c.revision > bindparam("revision")).order_by(facts.c.revision)
        self._in_slot = in_namespace.where(facts.c.slot == bindparam("slot")).order_by(facts.c.revision)
        self._stating = in_namespace.where(facts.c.statement == bindparam("statement"), facts.c.current)
        self._project = select(thread_projects.c.project).where(
            db.in_workspace(thread_projects, caller=bindparam("caller"), thread_id=bindparam("thread_id"))
        )
        self._by_id = select(facts).where(db.in_workspace(facts), facts.c.id.in_(bindparam("ids", expanding=True)))

    def namespace_for(self, caller: str, owner: str) -> str:
        return SHARED if self._shares_everything and owner != USER else str(caller)

    def readable(self, caller: str) -> list[str]:
        return list(dict.fromkeys([*self.namespaces(caller), whole_tenant(str(caller))]))

    def namespaces(self, caller: str) -> list[str]:
        """Those that the caller may change. A tenant's is not among its callers'."""
        return [str(caller), SHARED] if self._shares_everything else [str(caller)]

    def lock(self, connection: Connection, namespace: str) -> int:
        """Excludes the namespace's other writers until commit. Returns the revision to write with."""
        return advance(self._db, connection, f"facts {self._db.hash(namespace)}")

    def save(self, connection: Connection, stored: Stored) -> None:
        fact = stored.fact
        row = {
            "id": fact.id,
            "caller": str(stored.caller),
            "namespace": stored.namespace,
            "statement": self._statement(fact),
            "slot": self._slot(fact),
            "owner": fact.owner,
            "category": fact.category,
            "project": fact.project,
            "current": stored.current,
            "updated_at": fact.updated_at.timestamp(),
            "expires_at": fact.expires_at and fact.expires_at.timestamp(),
            "revision": stored.revision,
            "body": fact.model_dump_json(exclude_defaults=True),
        }
        self._db.upsert(connection, facts, [row])

    def since(self, connection: Connection, namespace: str, revision: int) -> list[Stored]:
        return stored_in(connection.execute(self._since, {"namespace": namespace, "revision": revision}))

    def by_id(self, connection: Connection, ids: Collection[str]) -> dict[str, Stored]:
        return {stored.fact.id: stored for stored in stored_in(connection.execute(self._by_id, {"ids": list(ids)}))}

    def versions(self, connection: Connection, namespace: str, fact: Fact) -> list[Stored]:
        """Everything that has held this fact's key, oldest first."""
        rows = connection.execute(self._in_slot, {"namespace": namespace, "slot": self._slot(fact)}) if fact.key else ()
        return sorted(stored_in(rows), key=lambda stored: (stored.current, stored.revision))

    def stating(self, connection: Connection, namespace: str, fact: Fact) -> list[Stored]:
        parameters = {"namespace": namespace, "statement": self._statement(fact)}
        return stored_in(connection.execute(self._stating, parameters))

    def live(self, caller: str) -> list[Any]:
        unexpired = or_(facts.c.expires_at.is_(None), facts.c.expires_at > time.time())
        return [
            self._db.in_workspace(facts),
            facts.c.namespace.in_(self.readable(caller)),
            facts.c.current,
            unexpired,
        ]

    def counts(self, connection: Connection, column: Any, where: list[Any]) -> dict[str, int]:
        query = select(column, func.count()).where(*where, column.is_not(None)).group_by(column).order_by(column)
        return dict(connection.execute(query).all())

    def project_of(self, identity: Identity, choice: str | None = None) -> str | None:
        """The project that a thread has settled on. The first choice stands, whichever worker took it."""
        if not (conversation := identity.thread_id or identity.run):
            return choice
        db, which = self._db, {"caller": str(identity.caller), "thread_id": conversation}
        with db.write() if choice else db.read() as connection:
            db.upsert(connection, thread_projects, [{**which, "project": choice}] if choice else [], replace=False)
            project: str | None = connection.scalar(self._project, which)
        return project

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        self._db.delete(connection, thread_projects, erasure.rows(thread_projects))
        deleted = self._db.delete(connection, facts, erasure.rows(facts))
        if deleted and self._shares_everything:  # other callers' threads may quote a shared note
            self._db.delete(connection, thread_notes)
        return {"facts": deleted}

    def _statement(self, fact: Fact) -> str:
        return self._db.hash(repr((fact.owner, fact.project, statement(fact.content))))

    def _slot(self, fact: Fact) -> str | None:
        return fact.key and self._db.hash(repr((fact.owner, fact.project, fact.key.lower())))
