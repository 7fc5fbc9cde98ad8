"""Each tool's evidence: one row for every tenant, and one under the empty name for all calls together.

The tool's own lock covers them.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, select

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import as_text, decoder
from langchain_toolmemory.store.schema import evidence

_decode = decoder(Evidence, "a tool's evidence")


class EvidenceRepository:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._all = select(evidence.c.tenant, evidence.c.body).where(
            db.in_workspace(evidence), evidence.c.tool == bindparam("name"), evidence.c.origin == bindparam("origin")
        )
        self._some = self._all.where(evidence.c.tenant.in_(bindparam("tenants", expanding=True)))

    def load(self, connection: Connection, key: ToolKey, tenants: Collection[str] | None = None) -> dict[str, Evidence]:
        query = self._all if tenants is None else self._some
        rows = dict(connection.execute(query, {**key._asdict(), "tenants": list(tenants or ())}).all())
        return {name: (name in rows and _decode(rows[name])) or Evidence() for name in tenants or rows}

    def save(self, connection: Connection, key: ToolKey, found: Mapping[str, Evidence]) -> None:
        rows = [
            {"tool": key.name, "origin": key.origin, "tenant": name, "body": as_text(own)}
            for name, own in found.items()
        ]
        self._db.upsert(connection, evidence, rows)

    def clear(self, connection: Connection, key: ToolKey) -> None:
        """The rows stay, since they say which tenants have used the tool."""
        own = self._db.in_workspace(evidence, tool=key.name, origin=key.origin)
        connection.execute(evidence.update().where(own).values(body="{}"))

    def delete(self, connection: Connection, key: ToolKey, tenant: str) -> None:
        self._db.delete(connection, evidence, tool=key.name, origin=key.origin, tenant=str(tenant))

    def tools_of(self, connection: Connection, tenant: str) -> set[ToolKey]:
        query = select(evidence.c.tool, evidence.c.origin).where(self._db.in_workspace(evidence, tenant=str(tenant)))
        return {ToolKey(*row) for row in connection.execute(query)}
