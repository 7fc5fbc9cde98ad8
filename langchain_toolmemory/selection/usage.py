"""Each tool's latest requests and how they went, reloaded only when the tool has new calls."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.outages import CODES, SUCCESS
from langchain_toolmemory.recording.totals import decode_totals
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import tools

_LISTED_UP_TO = 50


class Usage(NamedTuple):
    request: str
    caller: str
    score: float
    code: str
    at: float


class ToolUsage(NamedTuple):
    revision: str = ""
    calls: int = 0
    seconds: float = 0.0
    tokens: float = 0.0
    uses: tuple[Usage, ...] = ()


def read_usage(
    db: Database, log: CallLog, keys: Collection[ToolKey], known: dict[ToolKey, ToolUsage], depth: int
) -> dict[ToolKey, ToolUsage]:
    """Tools with no calls are left out. The cost depends on `depth`, never on the size of the log."""
    query = select(tools.c.tool, tools.c.origin, tools.c.revision).where(db.in_workspace(tools))
    if len(keys) <= _LISTED_UP_TO:
        query = query.where(tools.c.tool.in_([key.name for key in keys]))
    usages = {}
    with db.read() as connection:
        for name, origin, revision in connection.execute(query).all():
            if (key := ToolKey(name, origin)) not in keys:
                continue
            if key in known and known[key].revision == revision:
                usages[key] = known[key]
            elif text := connection.scalar(
                select(tools.c.totals).where(db.in_workspace(tools, tool=name, origin=origin))
            ):
                stats = decode_totals(text).stats(key)
                uses = tuple(map(_use, log.executions(connection, key, depth)))
                usages[key] = ToolUsage(revision, stats.calls, stats.p50_duration or 0, stats.mean_tokens or 0, uses)
    return usages


def _use(call: Call) -> Usage:
    score = float(not call.failed) if call.score is None else call.score
    code = CODES[call.failure_kind] if call.failure_kind else SUCCESS
    return Usage(call.request or "", call.caller or "", score, code, 0 if call.undated else call.started_at.timestamp())
