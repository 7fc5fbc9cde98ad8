"""Folds calls into each tool's state and evidence, and reads its rules off them.

This runs in the transaction that logs the calls. There is no cursor to fall behind, so each call is counted
exactly once, in whatever order workers commit.
"""

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace
from sqlalchemy import Connection, select

from langchain_toolmemory.core.call import NOWHERE, REQUEST, Call, ToolKey, map_contents
from langchain_toolmemory.core.caller import tenant_of
from langchain_toolmemory.guidelines.activity import Activity
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.evidence_repository import EvidenceRepository
from langchain_toolmemory.guidelines.examples.learner import ExampleLearner
from langchain_toolmemory.guidelines.folding import dispute, fold
from langchain_toolmemory.guidelines.lines import Decision
from langchain_toolmemory.guidelines.publisher import Publisher
from langchain_toolmemory.guidelines.repository import ToolRepository, ToolState
from langchain_toolmemory.guidelines.striker import Striker
from langchain_toolmemory.recording.call_log import CallLog, LogEntry
from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.recording.totals import Totals
from langchain_toolmemory.redaction.masker import without_echoes
from langchain_toolmemory.rules.base import ToolFacts
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.rules.inference import infer_rules
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import Worked
from langchain_toolmemory.rules.view import view_of_call
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import calls, evidence, examples, tools

_CALLS_TO_RELEARN = 5000


class Learner(Erasable):
    def __init__(self, db: Database, log: CallLog, publisher: Publisher) -> None:
        self._db, self._log, self.publisher = db, log, publisher
        self.repository, self.evidence, self.examples = ToolRepository(db), EvidenceRepository(db), ExampleLearner(db)

    def learn(self, connection: Connection, entries: Sequence[LogEntry], *, publish: bool = True) -> bool:
        """Returns whether there is a new edition."""
        by_tool: dict[tuple[str, str], list[LogEntry]] = {}
        for entry in entries:
            by_tool.setdefault((entry.call.tool, entry.call.origin), []).append(entry)
        echoing = self._log.echoing(connection, entries)
        keys = {ToolKey(*key) for key in by_tool} | {call.key for call, _ in echoing}
        users = _by_source(entry.call for entry in entries)
        with self.repository.editing(connection, keys | users.keys()) as states:
            for key, own in by_tool.items():
                state = states[ToolKey(*key)]
                state.totals.add(entry.call for entry in own)
                if state.damaged:
                    state.activity.definition = own[-1].definition or state.activity.definition
                    self._rebuild(connection, state)
                else:
                    self._learn(connection, state, own)
                if publish:
                    self.publisher.update(state)
            for source, later in users.items():
                if states[source].totals.calls:
                    self.examples.note_used(connection, states[source], later)
                elif source not in keys:  # it has another origin
                    del states[source]
            self._mask(connection, states, echoing)
        return any(state.published or state.own_lines_changed for state in states.values())

    def prune(self, connection: Connection, state: ToolState, pruned: Sequence[Call]) -> None:
        state.pruned.add(pruned)
        self.examples.prune(connection, state, pruned)
        if failed := [call for call in pruned if call.failed]:
            found = self.evidence.load(
                connection, state.key, {"", *(str(tenant_of(call.caller) or "") for call in failed)}
            )
            for own in found.values():
                own.prune({call.id for call in failed})
            self.evidence.save(connection, state.key, found)

    def current(self, tool: str, origin: str | None) -> ToolState:
        with self._db.read() as connection:
            key = self.repository.resolve(connection, tool, origin)
            state = self.repository.load(connection, [key])[key]
        return self.review(key) if state.damaged else state

    def relearn_outdated(self, seconds: float = math.inf) -> None:
        """After an upgrade. The background takes over the tools that there is no time for."""
        deadline = time.monotonic() + seconds
        with self._db.read() as connection:
            keys = self.repository.due_for_review(connection, 1)
        for key in keys:
            if time.monotonic() < deadline:
                self.review(key)

    def review(self, key: ToolKey) -> ToolState:
        """Brings a guideline up to date with no new call: after an outage has faded, or an upgrade."""
        with self._db.write() as connection, self.repository.editing(connection, [key]) as states:
            if states[key].damaged:
                self._rebuild(connection, states[key])
            states[key].review_at = None
            self.publisher.update(states[key])
        return states[key]

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        db, theirs = self._db, erasure.rows(calls)
        used = select(calls.c.tool, calls.c.origin).where(db.in_workspace(calls), theirs)
        keys = {ToolKey(*row) for row in connection.execute(used.distinct())}
        # Nothing says whose the pruned calls were, beyond their tenant.
        possible = self.evidence.tools_of(connection, erasure.tenant) if erasure.tenant else None
        for state in self.repository.every(connection):
            named = erasure.whole_tenant and any(
                one.line and erasure.tenant in one.line.approved_for for one in state.decisions.values()
            )
            if named or (state.pruned.calls and (possible is None or state.key in possible)):
                keys.add(state.key)
        with self.repository.editing(connection, keys) as states:
            invented = {key for key, state in states.items() if state.activity.invented}
            for page in self._log.pages(self._log.matching(theirs), connection):
                for call in page:
                    states[call.key].totals.add([call], -1)
            deleted, tenant = db.delete(connection, calls, theirs), erasure.tenant if erasure.whole_tenant else None
            lines = sum(self.unlearn(connection, state, erasure.callers, tenant) for state in states.values())
            db.delete(connection, examples, erasure.rows(examples))
            self.repository.note_rewritten(connection)
        for key in invented:  # a model may have made the name from this caller's words
            if not states[key].activity.calls:
                for table in (tools, evidence, examples):
                    db.delete(connection, table, tool=key.name, origin=key.origin)
        return {"calls": deleted, "guideline_lines": lines}

    def unlearn(
        self, connection: Connection, state: ToolState, callers: Collection[str], tenant: str | None = None
    ) -> int:
        """Learns again without these callers or this tenant, and strikes what loses its support from every version.

        Returns how many lines that was.
        """
        gone, tenants = (
            {witness_of(caller).caller for caller in callers},
            {str(tenant_of(one) or "") for one in callers},
        )
        old = self.evidence.load(connection, state.key, {"", *tenants})
        gone |= {case.witness.caller for one in old.values() for case in one.cases if case.witness.tenant == tenant}
        if state.damaged:
            self._rebuild(connection, state)
        else:
            recent = self._relearn(connection, state, old, gone)
            self.examples.forget(connection, state, callers, gone)
            self.examples.learn(connection, state, [call for call in recent if call.caller in callers])
        if tenant:
            self.evidence.delete(connection, state.key, tenant)
            state.rules = [rule for rule in state.rules if rule.tenant != tenant]
        history, struck = self.repository.history(connection, state.key), 0
        strike = Striker(state, gone, tenant)
        state.decisions = strike.from_decisions(state.decisions)
        for version in history:
            kept = replace(version, lines=strike.from_lines(version.lines))
            self.repository.rewrite(connection, kept)
            struck += len(version.lines) - len(kept.lines)
        if state.guideline:
            state.guideline = replace(state.guideline, lines=strike.from_lines(state.guideline.lines))
        self.publisher.update(state)
        return struck

    def dispute_from_log(self, connection: Connection, state: ToolState, decisions: Sequence[Decision]) -> None:
        """For lines that were approved somewhere else."""
        for call in self._log.executions(connection, state.key, _CALLS_TO_RELEARN) if decisions else ():
            if not call.failed and call.schema in (None, state.activity.schema):
                dispute(decisions, call, view_of_call(call, state.activity.definition))

    def facts_about(self, connection: Connection, state: ToolState, worked: Worked) -> ToolFacts:
        @cache
        def only_reads(name: str) -> bool:
            key = ToolKey(name, state.key.origin)
            activity = (state if key == state.key else self.repository.load(connection, [key])[key]).activity
            return effect_of(name, activity.definition, frozenset(activity.parameters)) == "reads"

        return ToolFacts(state.key.name, state.activity.definition, worked, only_reads)

    def infer(
        self, connection: Connection, state: ToolState, found: Mapping[str, Evidence], changed: Collection[str]
    ) -> None:
        """Reads the rules of the `changed` tenants again, and stores the evidence."""
        rules = [rule for rule in state.rules if rule.tenant not in changed or rule.claim.kind not in KINDS]
        for tenant in changed:
            own = found[tenant]
            inferred = infer_rules(own, self.facts_about(connection, state, own.worked)) if own.cases else []
            rules += [replace(rule, tenant=tenant) for rule in inferred]
        order = {kind: place for place, kind in enumerate(KINDS)}
        state.rules = sorted(
            rules, key=lambda rule: (order.get(rule.claim.kind, 0), rule.claim.parameter, rule.text, rule.tenant)
        )
        if "" in found:
            state.activity.parameters = [path for path in found[""].worked.counts if path]
        self.evidence.save(connection, state.key, found)

    def _learn(self, connection: Connection, state: ToolState, entries: Sequence[LogEntry]) -> None:
        activity = state.activity
        definition = next((entry.definition for entry in reversed(entries) if entry.definition), activity.definition)
        if definition and activity.schema not in (None, definition.schema):
            self.evidence.clear(connection, state.key)
            state.rules, activity.summary, activity.examples, activity.summarized_at = [], [], [], 0
            if self.examples.pools.delete(connection, state.key):
                self.repository.note_rewritten(connection)
            for decision in state.decisions.values():
                if decision.line and decision.line.kind not in ("figures", "quote"):
                    decision.disputed = "the tool's parameters have changed"
        activity.definition = definition
        activity.add([entry.call for entry in entries if entry.call.counts])
        executed = [
            entry.call for entry in entries if entry.call.counts or entry.call.retry
        ]  # the cache may answer one
        tenants = {str(tenant_of(caller) or "") for caller in {entry.call.caller for entry in entries}}
        found = self.evidence.load(connection, state.key, {"", *tenants})
        self.infer(connection, state, found, fold(state, found, executed))
        self.examples.learn(connection, state, executed)

    def _relearn(
        self, connection: Connection, state: ToolState, old: Mapping[str, Evidence], gone: Collection[str]
    ) -> list[Call]:
        """Only for the tenants in `old`. Returns the calls that it read."""
        recent, definition = self._log.executions(connection, state.key, _CALLS_TO_RELEARN), state.activity.definition
        state.activity, found = Activity(definition), {tenant: Evidence() for tenant in old}
        state.activity.add(recent)
        fold(replace(state, decisions={}), found, recent)  # an operator has already weighed these calls
        if state.pruned.calls or len(recent) == _CALLS_TO_RELEARN:
            # The failures behind a rule are often long gone from the log, because the rule has worked.
            found |= {
                tenant: old[tenant].without(gone, found[tenant], definition) for tenant in old if old[tenant].calls
            }
        self.infer(connection, state, found, found)
        return recent

    def _rebuild(self, connection: Connection, state: ToolState) -> None:
        own = self._log.matching(tool=state.key.name, origin=state.key.origin)
        if state.totals_lost:
            state.totals = Totals().merge(state.pruned)
            for page in self._log.pages(own, connection):
                state.totals.add(page)
        tenants = connection.scalars(
            own.with_only_columns(calls.c.tenant).where(calls.c.tenant.is_not(None)).distinct()
        )
        state.damaged = state.totals_lost = False
        recent = self._relearn(connection, state, {tenant: Evidence() for tenant in ("", *tenants)}, ())
        if self.examples.pools.delete(connection, state.key):
            self.repository.note_rewritten(connection)
        self.examples.learn(connection, state, recent)

    def _mask(
        self, connection: Connection, states: dict[ToolKey, ToolState], echoing: Sequence[tuple[Call, list[str]]]
    ) -> None:
        tainted: dict[ToolKey, set[str]] = {}
        for call, secrets in echoing:
            # Read again under the tool's lock, since a score may have come in between.
            current = self._log.fetch(connection, self._log.matching(id=call.id))
            self._log.rewrite(
                connection, [map_contents(one, partial(without_echoes, secrets=secrets)) for one in current]
            )
            if any(secret in f"{call.args} {call.error} {call.names}" for secret in secrets):
                tainted.setdefault(call.key, set()).add(call.caller or call.id)
        for key, callers in tainted.items():
            self.unlearn(connection, states[key], callers)
            self.repository.note_rewritten(connection)


def _by_source(later: Iterable[Call]) -> dict[ToolKey, list[Call]]:
    """The calls that worked with a value from each tool's result."""
    found: dict[ToolKey, list[Call]] = {}
    for call in later:
        for source in (
            {one.source for one in call.mentions.values()} - {"", REQUEST, NOWHERE}
            if call.mentions and not call.failed
            else ()
        ):
            found.setdefault(ToolKey(source, call.origin), []).append(call)
    return found
