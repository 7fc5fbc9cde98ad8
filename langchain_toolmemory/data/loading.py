"""Writes what an import found, a batch a transaction. What is there already is left alone."""

from collections.abc import Sequence

from sqlalchemy import Connection

from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.data.dump import FactLine, Header, ProjectLine, ToolLine, header_of
from langchain_toolmemory.facts.rows import SHARED, Stored
from langchain_toolmemory.learning.dossiers import EDITION
from langchain_toolmemory.learning.inference import infer_rules
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.log import Entry
from langchain_toolmemory.store.schema import thread_projects


class Loader:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._touched: set[ToolKey] = set()
        self._own_dump = False
        self.calls = self.facts = self.already_present = 0

    def add_calls(self, entries: Sequence[Entry]) -> None:
        db, log = self._parts.db, self._parts.log
        with db.write() as connection:
            db.lock(connection, "import")
            if new := log.unwritten(connection, entries):
                if self._own_dump:
                    self._unprune(connection, new)
                log.append(connection, new, judge=False)
                self._parts.learner.learn(connection, new, publish=False)
        self._touched |= {entry.call.key for entry in new}
        self.calls += len(new)
        self.already_present += len(entries) - len(new)

    def restore(self, lines: Sequence[object]) -> None:
        db = self._parts.db
        if isinstance(lines[-1], Header):
            self._own_dump = lines[-1].source == header_of(db, archive=False).source
        with db.write() as connection:
            db.lock(connection, "import")
            self._restore_tools(connection, [line for line in lines if isinstance(line, ToolLine)])
            self._restore_facts(connection, [line for line in lines if isinstance(line, FactLine)])
            projects = [line for line in lines if isinstance(line, ProjectLine)]
            rows = [{"caller": line.caller, "thread_id": line.thread_id, "project": line.project} for line in projects]
            db.upsert(connection, thread_projects, rows, replace=False)

    def publish(self) -> None:
        """Once, at the end: the history of a guideline should not record an import's progress."""
        learner = self._parts.learner
        with self._parts.db.write() as connection, learner.dossiers.editing(connection, self._touched) as dossiers:
            for dossier in dossiers.values():
                learner.review(dossier)
        self._parts.shelf.refresh()

    def _unprune(self, connection: Connection, entries: Sequence[Entry]) -> None:
        """Pruned calls are still in the totals, and learning is about to count them."""
        with self._parts.learner.dossiers.editing(connection, {entry.call.key for entry in entries}) as dossiers:
            for call in (entry.call for entry in entries):
                pruned = dossiers[call.key].pruned
                if pruned.hits if call.cached else pruned.failures if call.failed else pruned.successes:
                    pruned.add([call], -1)
                    dossiers[call.key].totals.add([call], -1)

    def _restore_tools(self, connection: Connection, lines: Sequence[ToolLine]) -> None:
        store, by_key = (self._parts.learner.dossiers, {ToolKey(line.tool, line.origin): line for line in lines})
        with store.editing(connection, by_key) as dossiers:
            for key, line in by_key.items():
                dossier = dossiers[key]
                # Only where this memory holds the dump's calls and no others does the dump know better.
                if dossier.pruned.calls or dossier.totals.calls != line.totals.calls - line.pruned.calls:
                    if line.pruned.calls and not dossier.pruned.calls and key in self._touched:
                        dossier.totals.merge(dossier.pruned.merge(line.pruned))
                else:
                    dossier.totals, dossier.pruned, dossier.evidence = line.totals, line.pruned, line.evidence
                    dossier.rules, dossier.rules_changed = infer_rules(line.evidence), True
                    self._touched.discard(key)
                if dossier.guideline is None and line.guidelines:
                    edition = advance(self._parts.db, connection, EDITION)
                    for guideline in line.guidelines:
                        store.append(connection, guideline, edition)

    def _restore_facts(self, connection: Connection, lines: Sequence[FactLine]) -> None:
        rows = self._parts.fact_rows
        shelved = [(SHARED if line.shared else line.caller, line) for line in lines]
        revisions = {shelf: rows.lock(connection, shelf) for shelf in sorted({shelf for shelf, _ in shelved})}
        known = rows.by_id(connection, [line.fact.id for line in lines])
        for shelf, line in shelved:
            if line.fact.id in known:
                self.already_present += 1
                continue
            stored = Stored(line.fact, line.caller, shelf, line.current, revisions[shelf])
            for rival in rows.versions(connection, shelf, line.fact) if line.current else ():
                if rival.current and rival.fact.updated_at > line.fact.updated_at:
                    stored = stored._replace(current=False)
                elif rival.current:
                    rows.save(connection, rival._replace(current=False, revision=revisions[shelf]))
            rows.save(connection, stored)
            self.facts += 1
