"""Answers a host's questions from the store: what a caller is told, why a call will fail, and how to repair it."""

from typing import Any

from sqlalchemy import Connection

from langchain_toolmemory.core.caller import Identity
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.guidelines.audience import Audience, Sharing
from langchain_toolmemory.guidelines.checks import findings, repaired, repeat_findings, rules_for
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.lines import no_guideline
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.recorder import Recorder
from langchain_toolmemory.recording.thread_history import ThreadHistory
from langchain_toolmemory.redaction.preview import CUT
from langchain_toolmemory.rules.view import view_of
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.types import Finding, Guideline

_CALLS_READ = 200


class Checker:
    def __init__(
        self,
        db: Database,
        log: CallLog,
        recorder: Recorder,
        learner: Learner,
        sharing: Sharing,
        snapshots: SnapshotCache,
    ) -> None:
        self._snapshots = snapshots
        self._db, self._log, self._recorder, self._learner, self._sharing = db, log, recorder, learner, sharing

    def guideline(self, tool: str, origin: str | None, caller: str | None) -> Guideline | None:
        state = self._learner.current(tool, origin)
        own = self._snapshots.own_lines(caller).get(state.key) if caller else None
        if not (shown := state.guideline or (own and no_guideline(state.key, own.schema))):
            return None
        return self._sharing.guideline_for(Audience.of(caller), shown, own.lines if own else ())

    def check(self, tool: str, origin: str | None, args: Any, identity: Identity, request: str | None) -> list[Finding]:
        state, audience = self._learner.current(tool, origin), Audience.of(identity.caller)
        name, definition, tenant = state.key.name, state.activity.definition, str(audience.tenant or "")
        told = rules_for(self._sharing, audience, state.guideline, definition)
        logged = self._recorder.logged_args(name, args)
        with self._db.read() as connection:
            history = self._recorder.histories.get(identity) or self._logged_history(connection, identity)
            placed = identity.thread_id or history.succeeded or history.failures
            view = view_of(
                logged, definition, history.mentions(args, request), history.before(name) if placed else None
            )
            if not (placed or request):
                view = view_of(logged, definition)
            evidence = self._learner.evidence.load(connection, state.key, [tenant])[tenant]
            facts = self._learner.facts_about(connection, state, evidence.worked)
            found = findings(state, told, view, evidence, facts, audience, self._sharing)
        return found or repeat_findings(history.failed_before(name, args))

    def repair(self, tool: str, origin: str | None, args: Any, caller: str | None) -> dict[str, Any] | None:
        state, audience = self._learner.current(tool, origin), Audience.of(caller)
        definition = state.activity.definition
        repair = repaired(args, rules_for(self._sharing, audience, state.guideline, definition), definition, audience)
        return repair[0] if repair else None

    def _logged_history(self, connection: Connection, identity: Identity) -> ThreadHistory:
        """For a thread that another process has served. The log has lost whatever it cut."""
        history = ThreadHistory()
        if identity.thread_id:
            own = self._log.matching(caller=str(identity.caller), thread_id=identity.thread_id)
            for call in self._log.newest(connection, own, _CALLS_READ):
                if call.request:
                    history.add(call.request)
                if call.failed or call.status == "success":
                    result = str(call.output)
                    cut = CUT in result or " characters]" in result
                    history.add(Step(call.tool, call.args, None if cut else result, call.failure_kind))
        return history
