"""Sends an imported call through the recorder, so that it is masked and judged like a live one."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import identity_of, in_tenant, safe_name, tenant_named
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.importers.imported_call import ImportedCall
from langchain_toolmemory.recording.call_log import LogEntry
from langchain_toolmemory.recording.recorder import PendingCall, Recorder
from langchain_toolmemory.recording.retries import RetryPairer
from langchain_toolmemory.redaction.masker import masked_text
from langchain_toolmemory.store.database import Database


class Converter:
    def __init__(self, db: Database, recorder: Recorder, caller: object, tenant: object, origin: str) -> None:
        self._tenant = tenant
        self._db, self._recorder, self._caller, self._origin = db, recorder, caller, origin
        self._retries, self._began = RetryPairer(), time.time()
        self._specs: dict[str, tuple[Mapping[str, Any] | None, ToolSpec]] = {}

    def entries(self, batch: Sequence[ImportedCall]) -> list[LogEntry]:
        recorder, started = self._recorder, list(map(self._pending, batch))
        entries = recorder.entries(started, self._retries)
        for found, pending, entry in zip(batch, started, entries, strict=True):
            entry.live, entry.call.undated = False, found.at is None
            if found.score is not None:
                entry.call.score, entry.call.scored_by = found.score, "judge"
            if not pending.shape_only:
                entry.call.summary = found.summary and masked_text(recorder.scanner, found.summary)
                entry.call.evaluation = found.evaluation and masked_text(recorder.scanner, found.evaluation)
        return entries

    def _pending(self, found: ImportedCall) -> PendingCall:
        # The file's own user wins, or erasing that user would miss these calls.
        recorder, default = self._recorder, self._caller if found.caller is None else None
        run = safe_name(found.trace_id) if found.trace_id else None
        identity = identity_of(found.caller if default is None else default, found.thread_id, run)
        identity = in_tenant(identity, self._tenant) if identity.caller else identity
        for text in found.said if identity.caller else ():
            recorder.history_of(identity).add(text)
        pending = recorder.start(
            self._spec(found), found.args, CallContext(identity, found.request, found.agent, metadata=found.metadata)
        )
        whose = f"{default} {self._origin}" + ("" if self._tenant is None else f"\t{tenant_named(self._tenant)}")
        pending.id = self._db.hash(found.fingerprint + whose.encode(), 12)
        pending.started_at, pending.duration, pending.tokens = found.at or self._began, found.duration, found.tokens
        recorder.finish(pending, found.output, found.error)
        pending.status = found.status or pending.status
        pending.tool_call_id, pending.run_id, pending.trace_id = found.tool_call_id, found.run_id, found.trace_id
        return pending

    def _spec(self, found: ImportedCall) -> ToolSpec:
        if found.tool not in self._specs or self._specs[found.tool][0] != found.specification:
            given, key = found.specification or {}, ToolKey(safe_name(found.tool), self._origin)
            load = schema.copy if isinstance(schema := given.get("parameters"), dict) else None
            self._specs[found.tool] = found.specification, ToolSpec(key, str(given.get("description") or ""), load)
        return self._specs[found.tool][1]
