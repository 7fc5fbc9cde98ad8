"""The host's own reads and writes about tools. Unlike an agent's, they wait for the database, and raise."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace
from sqlalchemy import select

from langchain_toolmemory.core.clock import Duration, seconds
from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.identity import CallerName, Identity, identity_of, label
from langchain_toolmemory.core.records import (
    STATUSES,
    Status,
    ToolKey,
    checked_count,
    checked_fraction,
    name_of,
    new_id,
)
from langchain_toolmemory.core.redaction import storable
from langchain_toolmemory.learning.alerts import CALLS_READ, Alert, alerts_for
from langchain_toolmemory.learning.checks import Finding, findings, repair_for
from langchain_toolmemory.learning.choice import ToolChoice
from langchain_toolmemory.learning.dossiers import Dossier, decode_totals
from langchain_toolmemory.learning.guideline import Guideline, rules_in_force
from langchain_toolmemory.learning.totals import ToolStats, Totals
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.recorder import Draft
from langchain_toolmemory.store.schema import calls, tools


def draft(
    parts: Parts,
    tool: str,
    origin: str | None,
    args: Any,
    caller: CallerName | None,
    thread_id: str | None,
    request: str | None,
    metadata: Mapping[str, Any] | None,
) -> Draft:
    if not (request is None or isinstance(request, str)) or not (metadata is None or isinstance(metadata, Mapping)):
        raise InputError("request must be text, and metadata a mapping.")
    key, identity = _key(name_of(tool), origin), _identity(parts, caller, thread_id)
    return parts.recorder.start(key, args, identity, request=request, metadata=metadata)


def record(
    parts: Parts,
    started: Draft,
    output: Any,
    error: BaseException | str | None,
    status: Status | None,
    duration: Duration | None,
    tokens: int | None,
    score: float | None,
) -> str:
    if status is not None and status not in STATUSES:
        raise InputError(f"status must be one of {', '.join(STATUSES)}, not {status!r}.")
    started.id = new_id()
    started.duration = None if duration is None else seconds(duration, "duration")
    started.score = None if score is None else checked_fraction(score, "score")
    started.tokens = None if tokens is None else checked_count(tokens, "tokens")
    parts.writer.wait_for_room()
    parts.recorder.finish(started, output, error)
    started.status = status or started.status
    parts.writer.submit(started)
    if started.tool.name in parts.results.writers:
        parts.results.note_write(started.tool.name)
    return started.id


def dossier(parts: Parts, tool: str, origin: str | None) -> Dossier:
    with parts.db.read() as connection:
        return parts.learner.dossiers.one(connection, tool, origin)


def stats(parts: Parts, tool: str, origin: str | None, last: int | None) -> ToolStats:
    found = dossier(parts, tool, origin)
    if last is None:
        return found.totals.stats(found.key)
    with parts.db.read() as connection:
        window = parts.log.executions(connection, found.key, checked_count(last, "last"))
        since = calls.c.started_at >= (window[0].started_at.timestamp() if len(window) == last > 0 else 0)
        hits = parts.log.matching(since, tool=found.key.name, origin=found.key.origin, cached=True)
        totals = Totals().add(window)
        for page in parts.log.pages(hits, connection) if last else ():
            totals.add(page)
    return totals.stats(found.key)


def all_stats(parts: Parts) -> list[ToolStats]:
    with parts.db.read() as connection:
        rows = connection.execute(select(tools.c.tool, tools.c.origin, tools.c.totals).where(parts.db.mine(tools)))
        return [decode_totals(totals).stats(ToolKey(name, origin)) for name, origin, totals in sorted(rows)]


def feedback(parts: Parts, call_id: str, score: float) -> None:
    with parts.db.write() as connection:
        found = parts.log.fetch(connection, parts.log.matching(id=label(call_id)))
        if not found:
            raise InputError(f"There is no call with the id {call_id!r}.")
        parts.learner.rescore(connection, [replace(found[0], score=score, scored_by="feedback")])
    parts.shelf.refresh()


def summarize(parts: Parts, names: Sequence[str] | None, recent: int) -> list[Guideline]:
    parts.reviewer.summarize(names, None, checked_count(recent, "recent"))
    parts.shelf.refresh()
    return [
        guideline
        for key, guideline in sorted(parts.shelf.stock.guidelines.items())
        if names is None or key.name in names
    ]


def check(
    parts: Parts, tool: str, origin: str | None, args: Any, caller: CallerName | None, thread_id: str | None
) -> list[Finding]:
    found, identity, earlier = dossier(parts, tool, origin), _identity(parts, caller, thread_id), None
    if identity.thread_id and any(rule.kind == "first" for rule in found.rules):
        succeeded = parts.db.mine(calls, caller=identity.caller, thread_id=identity.thread_id, status="success")
        with parts.db.read() as connection:
            earlier = set(connection.scalars(select(calls.c.tool).where(succeeded).distinct()))
    preview = parts.recorder.logged_args(found.key.name, args)
    return findings(found.rules, preview, found.evidence.definition, parts.audience(identity.caller), earlier)


def repair(parts: Parts, tool: str, origin: str | None, args: Any, caller: CallerName | None) -> dict[str, Any] | None:
    found, audience = dossier(parts, tool, origin), parts.audience(_identity(parts, caller, None).caller)
    repaired = repair_for(rules_in_force(found.rules, found.guideline), args, found.evidence.definition, audience)
    return repaired[0] if repaired else None


def choose(parts: Parts, request: str, among: Sequence[str], origin: str | None) -> list[ToolChoice]:
    if not among:
        return []
    with parts.db.read() as connection:
        keys = [parts.learner.dossiers.resolve(connection, name, origin) for name in among]
    return parts.groups.of(keys).choose(parts.recorder.logged_request(storable(request)))


def invalidate(parts: Parts, tool: str | None, caller: str | None, args: Mapping[str, Any]) -> None:
    name = None if tool is None else name_of(tool)
    with parts.db.write() as connection:
        # A name that no schema lists may be misspelt. It narrows nothing, since matching too much is only a miss.
        known = parts.learner.dossiers.parameters(connection, name) if args else set()
        parts.results.invalidate(connection, name, caller, {key: args[key] for key in args if key in known})
    parts.results.poll()


def alerts(parts: Parts) -> list[Alert]:
    with parts.db.read() as connection:
        return [
            alert
            for found in parts.learner.dossiers.every(connection)
            for alert in alerts_for(found, parts.log.executions(connection, found.key, CALLS_READ))
        ]


@lru_cache(maxsize=4096)
def _key(tool: str, origin: str | None) -> ToolKey:
    return ToolKey(label(tool), label(origin) if origin else "")


def _identity(parts: Parts, caller: CallerName | None, thread_id: str | None) -> Identity:
    return identity_of(parts.caller if caller is None and not callable(parts.caller) else caller, thread_id)
