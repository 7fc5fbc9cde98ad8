"""Writes what an import found, a batch a transaction. What is there already is left alone."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.admin.export import FactLine, Header, ProjectLine, ToolLine, header_of
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Caller, caller_in, pair_prefix, tenant_named, tenant_of
from langchain_toolmemory.errors import logger
from langchain_toolmemory.facts.repository import SHARED, FactRepository, Stored
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.publisher import note_of, publish, set_note
from langchain_toolmemory.guidelines.repository import EDITION, ToolState
from langchain_toolmemory.importers.live_calls import not_recorded_live
from langchain_toolmemory.recording.call_log import CallLog, LogEntry
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import thread_projects


class Loader:
    def __init__(self, db: Database, log: CallLog, learner: Learner, facts: FactRepository, tenant: object) -> None:
        self._tenant = tenant
        self._db, self._log, self._learner, self._facts = db, log, learner, facts
        self._touched: set[ToolKey] = set()
        self._own_dump = False
        self.calls = self.facts = self.already_present = 0

    def add_calls(self, entries: Sequence[LogEntry]) -> None:
        db, log = self._db, self._log
        for entry in entries:
            entry.call.caller = self._placed(entry.call.caller, entry.call.id)
        with db.write() as connection:
            db.lock(connection, "import")
            if new := not_recorded_live(db, log, connection, log.unwritten(connection, entries)):
                if self._own_dump:
                    self._unprune(connection, new)
                log.append(connection, new, judge=False)
                self._learner.learn(connection, new, publish=False)
        self._touched |= {entry.call.key for entry in new}
        self.calls += len(new)
        self.already_present += len(entries) - len(new)

    def restore(self, lines: Sequence[object]) -> None:
        db = self._db
        if isinstance(lines[-1], Header):
            self._own_dump = self._tenant is None and lines[-1].source == header_of(db, archive=False).source
        with db.write() as connection:
            db.lock(connection, "import")
            self._restore_tools(connection, [line for line in lines if isinstance(line, ToolLine)])
            self._restore_facts(connection, [line for line in lines if isinstance(line, FactLine)])
            projects = [line for line in lines if isinstance(line, ProjectLine)]
            rows = [
                {"caller": self._placed(line.caller), "thread_id": line.thread_id, "project": line.project}
                for line in projects
            ]
            db.upsert(connection, thread_projects, rows, replace=False)

    def publish(self) -> None:
        """Once, at the end: the history of a guideline should not record an import's progress."""
        learner = self._learner
        with self._db.write() as connection, learner.repository.editing(connection, self._touched) as states:
            for state in states.values():
                learner.publisher.update(state)

    def _placed(self, caller: str | None, call_id: str = "") -> str | None:
        """In the tenant that was given, unless the source names its own. A pair sheds the tenant's name."""
        if self._tenant is None or tenant_of(caller):
            return caller
        name = (caller or f"<run>{call_id}").removeprefix(pair_prefix(tenant_named(self._tenant)))
        return str(caller_in(self._tenant, Caller(name)))

    def _unprune(self, connection: Connection, entries: Sequence[LogEntry]) -> None:
        """Pruned calls are still in the totals, and learning is about to count them."""
        with self._learner.repository.editing(connection, {entry.call.key for entry in entries}) as states:
            for call in (entry.call for entry in entries):
                pruned = states[call.key].pruned
                if pruned.hits if call.cached else pruned.failures if call.failed else pruned.successes:
                    pruned.add([call], -1)
                    states[call.key].totals.add([call], -1)

    def _restore_tools(self, connection: Connection, lines: Sequence[ToolLine]) -> None:
        store, by_key = (self._learner.repository, {ToolKey(line.tool, line.origin): line for line in lines})
        with store.editing(connection, by_key) as states:
            for key, line in by_key.items():
                state = states[key]
                # Only where this memory holds the dump's calls and no others does the dump know better.
                if (
                    self._tenant is not None
                    or state.pruned.calls
                    or state.totals.calls != line.totals.calls - line.pruned.calls
                ):
                    if line.pruned.calls and not state.pruned.calls and key in self._touched:
                        state.totals.merge(state.pruned.merge(line.pruned))
                else:
                    state.totals, state.pruned, state.activity = line.totals, line.pruned, line.activity
                    state.damaged = not line.evidence  # format 1's is not proof, so the calls are read again
                    self._learner.infer(connection, state, line.evidence, line.evidence)
                if self._tenant is None:
                    self._restore_decisions(connection, state, line)
                elif line.guidelines and (note_of(last := line.guidelines[-1]) or last.pinned):
                    logger.warning("The note or pin on %r was left out: it would reach other tenants.", str(key))
        self._touched.update(by_key)

    def _restore_decisions(self, connection: Connection, state: ToolState, line: ToolLine) -> None:
        state.decisions = line.decisions | state.decisions
        if not line.guidelines:
            return
        theirs, ours = line.guidelines[-1], state.guideline
        if ours is None:
            edition = advance(self._db, connection, EDITION)
            for guideline in line.guidelines:
                self._learner.repository.append(connection, guideline, edition)
            return
        note = note_of(ours) or note_of(theirs)
        if theirs.pinned and not ours.pinned:
            publish(state, theirs.lines, theirs.figures, theirs.author, pinned=True)
        if note and note != note_of(state.guideline):
            set_note(state, note.text, theirs.author)

    def _restore_facts(self, connection: Connection, lines: Sequence[FactLine]) -> None:
        rows = self._facts
        lines = [replace(line, caller=self._placed(line.caller)) for line in lines]
        placed = [(SHARED if line.shared and self._tenant is None else line.caller, line) for line in lines]
        revisions = {
            namespace: rows.lock(connection, namespace) for namespace in sorted({namespace for namespace, _ in placed})
        }
        known = rows.by_id(connection, [line.fact.id for line in lines])
        for namespace, line in placed:
            if line.fact.id in known:
                self.already_present += 1
                continue
            stored = Stored(line.fact, line.caller, namespace, line.current, revisions[namespace])
            for rival in rows.versions(connection, namespace, line.fact) if line.current else ():
                if rival.current and rival.fact.updated_at > line.fact.updated_at:
                    stored = stored._replace(current=False)
                elif rival.current:
                    rows.save(connection, rival._replace(current=False, revision=revisions[namespace]))
            rows.save(connection, stored)
            self.facts += 1
