"""Tells which imported calls were also recorded as they happened."""

from collections.abc import Sequence

from sqlalchemy import Connection

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.importers.imported_call import UNIQUE_FROM
from langchain_toolmemory.recording.call_log import CallLog, LogEntry
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import calls

_SAME_MOMENT = 0.05  # seconds between two handlers' readings of one clock


def not_recorded_live(
    db: Database, log: CallLog, connection: Connection, entries: Sequence[LogEntry]
) -> Sequence[LogEntry]:
    live = log.matching(calls.c.link.is_not(None))
    if not entries or entries[0].live or not connection.execute(live.limit(1)).first():
        return entries
    ids = {name for entry in entries for name in (entry.call.tool_call_id, entry.call.run_id) if name}
    by_id: dict[str | None, list[Call]] = {}
    for call in log.fetch(connection, live.where(calls.c.link.in_(ids))):
        by_id.setdefault(call.tool_call_id or call.run_id, []).append(call)

    def was_live(entry: LogEntry) -> bool:
        new = entry.call
        args_hash = db.hash(entry.args_digest, 8) if entry.args_digest else None
        candidates = [
            old
            for old in (*by_id.get(new.tool_call_id, ()), *by_id.get(new.run_id, ()))
            if old.run_id == new.run_id or len(new.tool_call_id or "") >= UNIQUE_FROM or old.thread_id == new.thread_id
        ]
        if new.trace_id and not candidates and not new.undated:  # a span need not have the call's id
            at = new.started_at.timestamp()
            nearby = log.fetch(connection, live.where(calls.c.started_at.between(at - _SAME_MOMENT, at + _SAME_MOMENT)))
            return any(
                old.tool == new.tool
                and (
                    old.trace_id == new.trace_id
                    or (args_hash and (old.args_hash, old.caller) == (args_hash, new.caller))
                )
                for old in nearby
            )
        # A cache hit has no hash, and a span may have no arguments, or only their text.
        return any(
            old.tool == new.tool and (new.trace_id or old.args == new.args or old.args_hash == args_hash)
            for old in candidates
        )

    return [entry for entry in entries if not was_live(entry)]
