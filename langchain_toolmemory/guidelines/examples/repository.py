"""Pools in the database, and this process's copy of the lines that a caller or a tenant has of its own.

Those lines are too many for every worker to hold, so they are read when a thread of their owner's starts. Each row
keeps its last few versions, by edition, so that a thread is shown the same by any worker.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
from cachebox import LRUCache
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, bindparam, select

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Caller, whole_tenant
from langchain_toolmemory.guidelines.examples.pool import Pool
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import as_text, decoder
from langchain_toolmemory.store.schema import examples

_VERSIONS_KEPT = 16


class OwnLines(Struct, array_like=True):
    edition: int
    schema: str | None
    lines: list[Line]


class StoredPool(Struct):
    pool: Pool = msgspec.field(default_factory=Pool)
    versions: list[OwnLines] = []

    def publish(self, version: OwnLines) -> None:
        self.versions = [*self.versions[1 - _VERSIONS_KEPT :], version]


Own = Mapping[ToolKey, OwnLines]
_decode_pool = decoder(Pool, "a tool's examples")
_decode_versions = decoder(list[OwnLines], "a tool's examples")


class PoolRepository:
    """The tool's own lock covers its rows."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._of_tool = select(examples.c.caller, examples.c.pool, examples.c.versions).where(
            db.in_workspace(examples), examples.c.tool == bindparam("name"), examples.c.origin == bindparam("origin")
        )
        self._of_owners = self._of_tool.where(examples.c.caller.in_(bindparam("owners", expanding=True)))

    def load(self, connection: Connection, key: ToolKey, owners: Collection[str]) -> dict[str, StoredPool]:
        found = self._decoded(connection.execute(self._of_owners, {**key._asdict(), "owners": list(owners)}))
        return {owner: found.get(owner) or StoredPool() for owner in owners}

    def showing(self, connection: Connection, key: ToolKey, line: str) -> dict[str, StoredPool]:
        return self._decoded(connection.execute(self._of_tool.where(_shows(line)), key._asdict()))

    def tool_showing(self, connection: Connection, line: str) -> ToolKey | None:
        row = connection.execute(
            select(examples.c.tool, examples.c.origin).where(self._db.in_workspace(examples), _shows(line)).limit(1)
        ).first()
        return ToolKey(*row) if row else None

    def save(self, connection: Connection, key: ToolKey, pools: Mapping[str, StoredPool]) -> None:
        rows = [
            {
                "tool": key.name,
                "origin": key.origin,
                "caller": owner,
                "edition": one.versions[-1].edition if one.versions else 0,
                "pool": as_text(one.pool),
                "versions": as_text(one.versions),
            }
            for owner, one in pools.items()
        ]
        self._db.upsert(connection, examples, rows)

    def delete(self, connection: Connection, key: ToolKey, *where: Any) -> int:
        return self._db.delete(connection, examples, *where, tool=key.name, origin=key.origin)

    def _decoded(self, rows: Iterable[Any]) -> dict[str, StoredPool]:
        return {
            owner: StoredPool(_decode_pool(pool) or Pool(), _decode_versions(versions) or [])
            for owner, pool, versions in rows
        }


class OwnLinesCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._latest: dict[str, int] = {}
        """The edition in which each owner's lines last changed."""
        self._held: LRUCache[tuple[str, int], dict[ToolKey, list[OwnLines]]] = LRUCache(2048)

    def catch_up(self, connection: Connection, since: int | None) -> None:
        """With no edition to go on from, rows may be gone."""
        query = select(examples.c.caller, examples.c.edition).where(
            self._db.in_workspace(examples), examples.c.edition > max(since or 0, 0)
        )
        changed = dict(connection.execute(query.order_by(examples.c.edition)).all())
        if since is None:
            self._latest = changed
            self._held.clear()
        else:
            self._latest.update(changed)

    def of(self, caller: str | None, edition: int, connection: Connection | None) -> Own | None:
        """As they stood in that edition. None if that takes a query, and there is no connection."""
        found: dict[ToolKey, OwnLines] = {}
        for owner in owners_of(caller) if self._latest else ():
            if (latest := self._latest.get(owner)) is None:
                continue
            if (rows := self._held.get((owner, latest))) is None:
                if connection is None:
                    return None
                rows = self._held[owner, latest] = self._read(connection, owner)
            for key, versions in rows.items():
                for one in [version for version in versions if version.edition <= edition][-1:]:
                    found[key] = replace(one, lines=[*found[key].lines, *one.lines]) if key in found else one
        return found

    def _read(self, connection: Connection, owner: str) -> dict[ToolKey, list[OwnLines]]:
        query = select(examples.c.tool, examples.c.origin, examples.c.versions).where(
            self._db.in_workspace(examples, caller=owner), examples.c.edition > 0
        )
        return {ToolKey(name, origin): _decode_versions(text) or [] for name, origin, text in connection.execute(query)}


def owners_of(caller: str | None) -> list[str]:
    """Besides everyone: the caller's tenant, and the caller if they have a name to come back under."""
    if not caller:
        return []
    return [*[whole_tenant(str(caller))] * ("\t" in caller), *[str(caller)] * Caller(caller).named]


def _shows(line: str) -> ColumnElement[bool]:
    return examples.c.versions.contains(f'"id":{as_text(line)}', autoescape=True)
