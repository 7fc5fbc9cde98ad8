"""The call log: one row a call."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Select, bindparam, or_, select, tuple_

from langchain_toolmemory.core.call import Call, FailureKind, Mention, Retry, Status, ToolKey
from langchain_toolmemory.core.caller import (
    Caller,
    CallerName,
    Exact,
    caller_in,
    name_in,
    safe_name,
    tenant_named,
    tenant_of,
    whole_tenant,
)
from langchain_toolmemory.core.clock import DAY, Moment, time_bound, to_datetime
from langchain_toolmemory.core.digests import keyed
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.core.validation import checked_choice, name_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.recording.failure_kinds import failure_kind_of
from langchain_toolmemory.recording.retries import Conversation
from langchain_toolmemory.redaction.scanner import storable
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import decoder
from langchain_toolmemory.store.schema import calls, erasures, evidence
from langchain_toolmemory.types import CallRecord, Retried

PAGE = 1000

_MASKED_BACK = 100
_COLUMNS = [column.name for column in calls.c if column.name != "seq"]
_READ = "id tool origin caller thread_id status cached started_at content details failure_kind undated"
_read = itemgetter(*map(calls.c.keys().index, _READ.split()))  # by position, which is quicker than by name
_encode = msgspec.json.Encoder().encode


class LogEntry(Struct, gc=False):
    """A call on its way to the log. Digests are keyed on arrival, since the key is in the database."""

    call: Call
    definition: ToolSchema | None = None
    args_digest: bytes | None = None
    result_digest: bytes | None = None
    revealed: Sequence[str] = ()
    """Secrets that its conversation had not yet shown to be secrets."""
    asked_at: float | None = None
    """When the request was made, if this process has been holding it since."""
    live: bool = True
    """False if it was read from another program's record."""


class _Details(Struct, array_like=True):
    """The fields that no query filters on. The order is part of the format: append only."""

    duration: float | None
    tokens: int | None
    tokens_estimated: bool
    score: float | None
    agent: str | None
    metadata: dict[str, Any] | None
    saved: float | None
    original_args: Any
    summary: str | None
    evaluation: str | None
    scored_by: Any
    guided: bool | None
    run: str | None
    after: tuple[str, ...]
    retry: Retry | None
    schema: str | None
    args_hash: str | None
    result_hash: str | None
    mentions: dict[str, Mention] | None = None
    names: str | None = None
    tool_call_id: str | None = None
    run_id: str | None = None
    trace_id: str | None = None


_details_of: Callable[[Call], tuple[Any, ...]] = attrgetter(*_Details.__struct_fields__)
_decode_details = decoder(_Details, "a call's details")
_decode_content = decoder(tuple[Any, Any, str | None, str | None], "a call's content")


def _texts(call: Call) -> tuple[str, str]:
    content = _encode((call.args, call.output, call.error, call.request))
    return content.decode(), _encode(_details_of(call)).decode()


def record_of(row: Sequence[Any]) -> Call:
    call_id, tool, origin, caller, thread_id, status, cached, started_at, content, details, kind, undated = _read(row)
    args, output, error, request = _decode_content(content) or (None,) * 4
    decoded = _decode_details(details)
    return Call(
        id=call_id,
        tool=tool,
        origin=origin,
        caller=caller and Caller(caller),
        thread_id=thread_id,
        status=status,
        cached=cached,
        started_at=to_datetime(started_at),
        args=args,
        output=output,
        error=error,
        request=request,
        failure_kind=kind or old_failure_kind(status, error),
        undated=bool(undated),
        **(msgspec.structs.asdict(decoded) if decoded else {}),
    )


def old_failure_kind(status: Status, error: str | None) -> FailureKind | None:
    """Format 1 did not store it."""
    return "timeout" if status == "timeout" else failure_kind_of(error or "") if status == "error" else None


def public_record(call: Call) -> CallRecord:
    # Not validated, which would turn the `Caller` into plain text.
    fields = {name: getattr(call, name) for name in CallRecord.model_fields if name != "tenant"}
    fields |= {"caller": name_in(call.caller), "tenant": tenant_of(call.caller)}
    fields["started_at"] = None if call.undated else call.started_at
    retry = call.retry and Retried(of=call.retry.of, changed=call.retry.changed)
    return CallRecord.model_construct(None, **fields | {"retry": retry})


class CallLog:
    def __init__(self, db: Database, *, judged: bool) -> None:
        self._db = db
        self._judged = judged
        self._erased_since = select(erasures.c.caller_hash, erasures.c.erased_at).where(
            db.in_workspace(erasures), erasures.c.erased_at >= bindparam("since")
        )
        latest = self.matching(calls.c.caller == bindparam("caller")).order_by(calls.c.started_at.desc())
        self._latest_of_caller = latest.limit(bindparam("most"))
        self._latest_in_thread = self._latest_of_caller.where(calls.c.thread_id == bindparam("thread_id"))

    def append(self, connection: Connection, entries: Sequence[LogEntry], *, judge: bool = True) -> None:
        key, workspace, rows = self._db.open(), self._db.workspace, []
        for entry in entries:
            call = entry.call
            if entry.args_digest:
                call.args_hash = keyed(key, entry.args_digest, 8)
            if entry.result_digest:
                call.result_hash = keyed(key, entry.result_digest, 8)
            unjudged = True if judge and self._judged and call.counts and call.score is None else None
            caller = call.caller and str(call.caller)  # drivers bind exact types much faster
            tenant = str(tenant_of(caller)) if caller and "\t" in caller else None
            identity = (workspace, call.id, call.tool, call.origin, caller, call.thread_id)
            rows.append(
                (
                    *identity,
                    call.status,
                    call.cached,
                    call.started_at.timestamp(),
                    unjudged,
                    *_texts(call),
                    call.failure_kind,
                    tenant,
                    (call.tool_call_id or call.run_id) if entry.live else None,
                    call.undated or None,
                )
            )
        self._db.backend.append(connection, calls.name, _COLUMNS, rows)

    def echoing(self, connection: Connection, appended: Sequence[LogEntry]) -> list[tuple[Call, list[str]]]:
        """Earlier calls that hold a secret which these have given away, each with those secrets."""
        revealed: dict[Conversation, tuple[Call, list[str]]] = {}
        for entry in appended:
            if entry.revealed:
                revealed.setdefault(entry.call.conversation, (entry.call, []))[1].extend(entry.revealed)
        found, new = [], Counter(entry.call.caller for entry in appended) if revealed else Counter()
        for call, secrets in revealed.values():
            query = self._latest_in_thread if call.thread_id else self._latest_of_caller
            which = {"caller": str(call.caller), "thread_id": call.thread_id, "most": new[call.caller] + _MASKED_BACK}
            stored = [_encode(secret).decode()[1:-1] for secret in secrets]
            for row in connection.execute(query, which):
                if any(text in row.content or text in row.details for text in stored):
                    found.append((record_of(row), secrets))
        return found

    def rewrite(self, connection: Connection, changed: Sequence[Call]) -> None:
        """Stores a score, or the removal of a text. Such a call no longer waits for the judge."""
        update = calls.update().where(self._db.in_workspace(calls), calls.c.id == bindparam("call_id"))
        for call in changed:
            content, details = _texts(call)
            connection.execute(update, {"call_id": call.id, "content": content, "details": details, "unjudged": None})

    def unwritten(self, connection: Connection, entries: Sequence[LogEntry]) -> list[LogEntry]:
        fresh = {entry.call.id: entry for entry in entries}
        ids = list(fresh)
        for start in range(0, len(ids), PAGE):
            query = select(calls.c.id).where(self._db.in_workspace(calls), calls.c.id.in_(ids[start : start + PAGE]))
            for known in connection.scalars(query):
                del fresh[known]
        return list(fresh.values())

    def unerased(self, connection: Connection, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        """Leaves out the calls, and the requests, that began before another worker erased their caller."""
        first = min(entry.asked_at or math.inf for entry in entries)
        if not (erased_at := self.erasures(connection, min(first, entries[0].call.started_at.timestamp()))):
            return entries
        for entry in entries:
            if entry.asked_at and entry.asked_at <= erased_at(entry.call.caller):
                entry.call.request = None
        return [entry for entry in entries if entry.call.started_at.timestamp() > erased_at(entry.call.caller)]

    def erasures(self, connection: Connection, since: float) -> Callable[[str | None], float] | None:
        """When each caller was last erased, by this machine's clock. None if nobody has been lately."""
        erased = dict(connection.execute(self._erased_since, {"since": since - DAY}).all())
        offset = self._db.clock_offset(connection) if erased else 0.0

        def erased_at(caller: str | None) -> float:
            return (
                float(max(erased.get(self._db.hash(one), 0.0) for one in {caller or "", whole_tenant(caller or "")}))
                - offset
            )

        return erased_at if erased else None

    def matching(self, *where: Any, **equal: object) -> Select[Any]:
        return select(calls).where(self._db.in_workspace(calls, **equal), *where)

    def fetch(self, connection: Connection, query: Select[Any]) -> list[Call]:
        return [record_of(row) for row in connection.execute(query)]

    def newest(self, connection: Connection, query: Select[Any], limit: int) -> list[Call]:
        """The newest matches, oldest first."""
        return self.fetch(connection, query.order_by(calls.c.started_at.desc(), calls.c.seq.desc()).limit(limit))[::-1]

    def executions(self, connection: Connection, key: ToolKey, limit: int, **equal: object) -> list[Call]:
        counted = calls.c.status.in_(("success", "error", "timeout"))
        return self.newest(
            connection, self.matching(counted, tool=key.name, origin=key.origin, cached=False, **equal), limit
        )

    def pages(self, query: Select[Any], connection: Connection | None = None) -> Iterator[list[Call]]:
        """Every match, oldest first. Unless given a connection, holds none between pages."""
        ordered = page = query.order_by(calls.c.started_at, calls.c.seq).limit(PAGE)
        while True:
            with nullcontext(connection) if connection else self._db.read() as reader:
                rows = reader.execute(page).all()
            if not rows:
                return
            yield [record_of(row) for row in rows]
            last = rows[-1]
            page = ordered.where(calls.c.started_at >= last.started_at, tuple_(last.started_at, last.seq) < POSITION)

    def latest(self, limit: int, **equal: object) -> Iterator[Call]:
        """About the last `limit` calls of the workspace, oldest first, streamed."""
        times = (
            select(calls.c.started_at).where(self._db.in_workspace(calls, **equal)).order_by(calls.c.started_at.desc())
        )
        with self._db.read() as connection:
            start = connection.scalar(times.offset(limit - 1).limit(1))
        for page in self.pages(self.matching(calls.c.started_at >= (-math.inf if start is None else start), **equal)):
            yield from page

    def before(self, connection: Connection, call_id: str) -> Any:
        position = select(calls.c.started_at, calls.c.seq).where(self._db.in_workspace(calls, id=safe_name(call_id)))
        row = connection.execute(position).first()
        if row is None:
            raise InputError(f"There is no call with the id {call_id!r}.")
        return (calls.c.started_at <= row.started_at) & (tuple_(*row) > POSITION)

    def filtered(
        self,
        *,
        tool: str | None = None,
        origin: str | None = None,
        thread_id: str | None = None,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        status: str | None = None,
        failure_kind: str | None = None,
        search: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Select[Any]:
        named = {"tool": tool and name_of(tool), "origin": origin, "thread_id": thread_id}
        named["status"] = status and checked_choice(status, "status", Status)
        named["failure_kind"] = failure_kind and checked_choice(failure_kind, "failure_kind", FailureKind)
        query = self.matching(**{name: safe_name(value) for name, value in named.items() if value is not None})
        if caller is not None:
            tenants = [None, *self._tenants()] if tenant is None and not isinstance(caller, Exact) else [tenant]
            query = query.where(calls.c.caller.in_([str(caller_in(one, caller)) for one in tenants]))
        elif tenant is not None:
            query = query.where(calls.c.tenant == str(tenant_named(tenant)))
        if since is not None or until is not None:
            query = query.where(calls.c.undated.is_(None))
        if since is not None:
            query = query.where(calls.c.started_at >= time_bound(since, "since"))
        if until is not None:
            query = query.where(calls.c.started_at <= time_bound(until, "until"))
        if search:
            contains, text = self._db.backend.contains, storable(search)
            query = query.where(
                or_(contains(calls.c.tool, text), contains(calls.c.content, _encode(text).decode()[1:-1]))
            )
        return query

    def _tenants(self) -> list[Caller]:
        query = select(evidence.c.tenant).distinct().where(self._db.in_workspace(evidence), evidence.c.tenant != "")
        with self._db.read() as connection:
            return list(map(Caller, connection.scalars(query)))


POSITION = tuple_(calls.c.started_at, calls.c.seq)
