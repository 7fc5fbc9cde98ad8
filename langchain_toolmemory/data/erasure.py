"""Deletes on request: one caller, one tool or one workspace."""

import time

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, func, select, union

from langchain_toolmemory.core.identity import pair_prefix
from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store import schema
from langchain_toolmemory.store.counters import SCRUBS, advance
from langchain_toolmemory.store.database import ERASING, Database

_CALLERS_OWN = (schema.facts, schema.vectors, schema.threads, schema.thread_notes, schema.thread_projects)


class Erased(Struct, frozen=True):
    calls: int
    cache_entries: int
    facts: int
    vectors: int
    guideline_lines: int


def erase(parts: Parts, caller: str) -> Erased:
    db = parts.db
    with db.write() as connection:
        db.lock(connection, ERASING)
        callers = [caller, *_divisions(db, connection, caller)]
        tombstones = [{"caller_hash": db.hash(one), "erased_at": time.time()} for one in callers]
        db.upsert(connection, schema.erasures, tombstones)
        calls, lines = _erase_calls(parts, connection, callers)
        cached = parts.results.erase(connection, callers)
        facts, vectors, *_ = [db.delete(connection, table, belongs_to(table, caller)) for table in _CALLERS_OWN]
        if parts.learner.trusting and facts:  # other callers' threads may quote a shared note
            db.delete(connection, schema.thread_notes)
        advance(db, connection, SCRUBS)
    parts.recorder.secrets.forget(callers)
    _finish(parts)
    return Erased(calls, cached, facts, vectors, lines)


def belongs_to(table: Table, caller: str) -> ColumnElement[bool]:
    """The caller's rows, and those of the pairs that begin with them."""
    prefix = pair_prefix(caller)
    return (table.c.caller == caller) | (func.substr(table.c.caller, 1, len(prefix)) == prefix)


def _divisions(db: Database, connection: Connection, caller: str) -> set[str]:
    """The pairs into which an authenticated user has divided their own data."""
    return {
        found
        for table in (schema.calls, schema.cache_entries, *_CALLERS_OWN)
        for found in connection.scalars(
            select(table.c.caller).distinct().where(db.mine(table), table.c.caller.startswith("<pair>"))
        )
        if found.startswith(pair_prefix(caller))
    }


def _erase_calls(parts: Parts, connection: Connection, callers: list[str]) -> tuple[int, int]:
    db, dossiers, theirs = parts.db, parts.learner.dossiers, belongs_to(schema.calls, callers[0])
    used = select(schema.calls.c.tool, schema.calls.c.origin).where(db.mine(schema.calls), theirs)
    keys = {ToolKey(*row) for row in connection.execute(used.distinct())}
    # Nothing says whose the pruned calls were, so any tool that has some may have learned from this caller.
    keys |= {dossier.key for dossier in dossiers.every(connection) if dossier.pruned.calls}
    with dossiers.editing(connection, keys) as edited:
        invented = {key for key, dossier in edited.items() if dossier.evidence.invented}
        for page in parts.log.pages(parts.log.matching(theirs), connection):
            for call in page:
                edited[call.key].totals.add([call], -1)
        calls = db.delete(connection, schema.calls, theirs)
        lines = sum(parts.learner.unlearn(connection, dossier, callers) for dossier in edited.values())
        dossiers.note_rewritten(connection)
    for key in invented:  # a model may have made the name from this caller's words
        if not edited[key].evidence.calls:
            db.delete(connection, schema.tools, tool=key.name, origin=key.origin)
    return calls, lines


def reset_tool(parts: Parts, tool: str, origin: str | None) -> int:
    db, dossiers = parts.db, parts.learner.dossiers
    with db.write() as connection:
        key = dossiers.resolve(connection, tool, origin)
        db.lock(connection, ERASING)
        db.lock(connection, "tools", [key.name])
        calls, *_ = [
            db.delete(connection, table, tool=key.name, origin=key.origin)
            for table in (schema.calls, schema.tools, schema.guidelines)
        ]
        dossiers.note_rewritten(connection)
        parts.results.invalidate(connection, key.name, None, {})
        db.delete(connection, schema.cache_entries, tool=key.name)
    parts.poll()
    return calls


def workspace_names(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted(connection.scalars(union(select(schema.tools.c.workspace), select(schema.facts.c.workspace))))


def workspaces(db: Database) -> dict[str, int]:
    names, count = workspace_names(db), select(func.count()).select_from(schema.calls)
    with db.read() as connection:
        return {name: connection.scalar(count.where(schema.calls.c.workspace == name)) or 0 for name in names}


def delete_workspace(parts: Parts, name: str) -> int:
    db = Database(parts.db.backend, name)
    target = Parts(db)
    with db.write() as connection:
        db.lock(connection, ERASING)
        deleted = {table: db.delete(connection, table) for table in schema.WORKSPACE_TABLES}
        target.learner.dossiers.recall_editions(connection)
        target.results.invalidate(connection, None, None, {})
        advance(db, connection, SCRUBS)
    db.close()
    _finish(parts)
    return deleted[schema.calls]


def _finish(parts: Parts) -> None:
    parts.poll()
    parts.drop_copies()
    with parts.db.read() as connection:
        parts.db.backend.scrub(connection, rewrite=True)
