"""Deletes on request: one caller, one tenant, one tool or one workspace."""

import time
from collections.abc import Collection
from functools import partial

from sqlalchemy import Connection, func, select, union

from langchain_toolmemory.cache.invalidation import EVERYTHING, Invalidations
from langchain_toolmemory.cache.result_cache import ResultCache
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Caller, caller_in, name_in, tenant_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.repository import ToolRepository
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.store import schema
from langchain_toolmemory.store.counters import SCRUBS, advance
from langchain_toolmemory.store.database import ERASING, Database
from langchain_toolmemory.store.erasable import Erasable, Erasure, belongs_to
from langchain_toolmemory.types import Erased


class Eraser:
    def __init__(self, db: Database, learner: Learner, cache: ResultCache, snapshots: SnapshotCache) -> None:
        self._db, self._learner, self._cache, self._snapshots = db, learner, cache, snapshots
        self.features: list[Erasable] = []
        """All that hold callers' data, in the store or in memory."""
        snapshots.on_scrub = self._drop_copies

    def erase(self, caller: str) -> Erased:
        """`caller` may stand for a whole tenant."""
        db, counts = self._db, dict[str, int]()
        with db.write() as connection:
            db.lock(connection, ERASING)
            callers = [caller, *self._within(connection, caller)]
            erasure = Erasure(callers, partial(belongs_to, caller=caller), tenant_of(caller), caller.endswith("\t"))
            now = time.time() + db.clock_offset(connection)
            tombstones = [{"caller_hash": db.hash(one), "erased_at": now} for one in erasure.callers]
            db.upsert(connection, schema.erasures, tombstones)
            for feature in self.features:
                counts |= feature.erase(connection, erasure)
            advance(db, connection, SCRUBS)
        self._finish()
        return Erased(**counts)

    def forget_text(self, connection: Connection, callers: Collection[str], quoted_by: set[ToolKey]) -> None:
        """After a forgotten fact has left the log: what was learned or cached from it goes too."""
        if quoted_by:
            with self._learner.repository.editing(connection, quoted_by) as states:
                for state in states.values():
                    self._learner.unlearn(connection, state, callers)
                self._learner.repository.note_rewritten(connection)
        self._cache.delete_for(connection, callers)

    def reset_tool(self, key: ToolKey) -> int:
        db = self._db
        with db.write() as connection:
            db.lock(connection, ERASING)
            db.lock(connection, "tools", [key.name])
            calls, *_ = [
                db.delete(connection, table, tool=key.name, origin=key.origin)
                for table in (schema.calls, schema.tools, schema.evidence, schema.examples, schema.guidelines)
            ]
            self._learner.repository.note_rewritten(connection)
            self._cache.invalidate(connection, key.name, None, {})
            db.delete(connection, schema.cache_entries, tool=key.name)
        self.catch_up()
        return calls

    def delete_workspace(self, name: str) -> int:
        db = Database(self._db.backend, name)
        with db.write() as connection:
            db.lock(connection, ERASING)
            deleted = {table: db.delete(connection, table) for table in schema.WORKSPACE_TABLES}
            ToolRepository(db).unpin_threads(connection)
            Invalidations(db).publish(connection, [EVERYTHING])
            advance(db, connection, SCRUBS)
        db.close()
        self._finish()
        return deleted[schema.calls]

    def catch_up(self) -> None:
        """Takes in what any worker has published, invalidated or erased."""
        self._snapshots.refresh()
        self._cache.poll()

    def _within(self, connection: Connection, caller: str) -> set[str]:
        """A tenant's callers, or the pairs into which an authenticated user has divided their own data."""
        return {
            found
            for table in schema.WORKSPACE_TABLES
            if "caller" in table.c
            for found in connection.scalars(
                select(table.c.caller).distinct().where(self._db.in_workspace(table), belongs_to(table, caller))
            )
        } - {caller}

    def _drop_copies(self) -> None:
        for feature in self.features:
            feature.drop_copies()

    def _finish(self) -> None:
        self.catch_up()
        self._drop_copies()
        with self._db.read() as connection:
            self._db.backend.scrub(connection, rewrite=True)


def whose(db: Database, caller: object, tenant: object) -> Caller:
    """For erasure and export, where a forgotten tenant must not look like a caller with nothing stored."""
    name = caller_in(tenant, caller)
    if tenant is None:
        tables, tenants = (schema.calls, schema.facts), set[str]()
        with db.read() as connection:
            if any(
                connection.scalar(
                    select(table.c.caller).where(db.in_workspace(table), belongs_to(table, name)).limit(1)
                )
                for table in tables
            ):
                return name
            for table in tables:
                alike = db.in_workspace(table) & table.c.caller.endswith(f"\t{name}", autoescape=True)
                found = connection.scalars(select(table.c.caller).distinct().where(alike))
                tenants.update(str(tenant_of(one)) for one in found if name_in(one) == name)
        if tenants:
            raise InputError(f"{name!r} is a caller in {', '.join(sorted(tenants)[:10])}. Say which tenant is meant.")
    return name


def workspace_sizes(db: Database) -> dict[str, int]:
    names, count = workspace_names(db), select(func.count()).select_from(schema.calls)
    with db.read() as connection:
        return {name: connection.scalar(count.where(schema.calls.c.workspace == name)) or 0 for name in names}


def workspace_names(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted(connection.scalars(union(select(schema.tools.c.workspace), select(schema.facts.c.workspace))))
