"""Deletes on request: one caller, one tool or one workspace."""

import time

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.learning.dossiers import Dossier
from langchain_toolmemory.learning.guideline import Guideline, rule_lines
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store import schema
from langchain_toolmemory.store.counters import SCRUBS, advance
from langchain_toolmemory.store.database import ERASING, Database

_OWN_WORDS = ("note", "figures", "failures")


class Erased(Struct, frozen=True):
    calls: int
    cache_entries: int
    facts: int
    vectors: int
    guideline_lines: int


def erase(parts: Parts, caller: str) -> Erased:
    db, log, dossiers = parts.db, parts.log, parts.learner.dossiers
    with db.write() as connection:
        db.lock(connection, ERASING)
        db.upsert(connection, schema.erasures, [{"caller_hash": db.hash(caller), "erased_at": time.time()}])
        used = select(schema.calls.c.tool, schema.calls.c.origin).where(db.mine(schema.calls, caller=caller))
        keys = {ToolKey(*row) for row in connection.execute(used.distinct())}
        # Nothing says whose the pruned calls were, so what was learned from any of them has to go.
        keys |= {dossier.key for dossier in dossiers.every(connection) if dossier.pruned.calls}
        with dossiers.editing(connection, keys) as edited:
            for page in log.pages(log.matching(caller=caller), connection):
                for call in page:
                    edited[call.key].totals.add([call], -1)
            calls = db.delete(connection, schema.calls, caller=caller)
            lines = sum(_unlearn(parts, connection, dossier) for dossier in edited.values())
            dossiers.recall_editions(connection)
        parts.results.invalidate(connection, None, caller, {})
        cached, facts, vectors, *_ = (
            db.delete(connection, table, caller=caller)
            for table in (
                schema.cache_entries, schema.facts, schema.vectors, schema.threads, schema.thread_notes, schema.thread_projects
            )
        )  # fmt: skip
        if parts.learner.trusting and facts:  # other callers' threads may quote a shared note
            db.delete(connection, schema.thread_notes)
        advance(db, connection, SCRUBS)
    held = parts.results.drop(caller)
    _finish(parts)
    return Erased(calls, max(cached, held), facts, vectors, lines)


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
        dossiers.recall_editions(connection)
        parts.results.invalidate(connection, key.name, None, {})
        db.delete(connection, schema.cache_entries, tool=key.name)
    parts.poll()
    return calls


def workspaces(db: Database) -> dict[str, int]:
    with db.read() as connection:
        names = {
            name
            for table in (schema.tools, schema.facts)
            for name in connection.scalars(select(table.c.workspace).distinct())
        }
        count = select(func.count()).select_from(schema.calls)
        return {
            name: connection.scalar(count.where(schema.calls.c.workspace == name)) or 0
            for name in sorted(names)
        }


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


def _unlearn(parts: Parts, connection: Connection, dossier: Dossier) -> int:
    """Learns the tool afresh, and strikes from every version the lines that no longer have support."""
    parts.learner.rebuild(connection, dossier)
    supported = {line.text: line for line in rule_lines(dossier.rules, trusting=True)}
    struck = 0

    def cleaned(guideline: Guideline) -> Guideline:
        lines = [line if line.kind in _OWN_WORDS else supported.get(line.text) for line in guideline.lines]
        return replace(guideline, lines=[line for line in lines if line])

    for version in parts.learner.dossiers.history(connection, dossier.key):
        dossier.guideline = cleaned(version)
        struck += len(version.lines) - len(dossier.guideline.lines)
        parts.learner.dossiers.rewrite(connection, dossier.guideline)
    parts.learner.review(dossier)
    return struck


def _finish(parts: Parts) -> None:
    parts.poll()
    parts.finder.drop_copies()
    parts.recorder.trails.clear()
    parts.recorder.requests.clear()
    with parts.db.read() as connection:
        parts.db.backend.scrub(connection, rewrite=True)
