"""Bounds the number of tools that models can add to a store by making up names."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from langchain_toolmemory.recording.call_log import LogEntry
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import tools

MOST = 100
OTHERS = "<unknown tool>"
_COUNTER = "invented names"


def group_invented_names(db: Database, connection: Connection, entries: Sequence[LogEntry]) -> None:
    """Past the first few of a workspace, such calls are logged under one name, with their own in the metadata."""
    invented = [entry.call for entry in entries if entry.call.error == UNKNOWN_TOOL and entry.call.tool != OTHERS]
    if not (names := dict.fromkeys(call.tool for call in invented)):
        return
    known = set(connection.scalars(select(tools.c.tool).where(db.in_workspace(tools), tools.c.tool.in_(names))))
    new = [name for name in names if name not in known]
    room = MOST - advance(db, connection, _COUNTER, len(new)) + len(new)
    grouped = set(new[max(room, 0) :])
    for call in invented:
        if call.tool in grouped:
            call.tool, call.metadata = OTHERS, {**(call.metadata or {}), "tool": call.tool}
