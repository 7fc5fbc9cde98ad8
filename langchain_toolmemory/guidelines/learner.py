"""Folds calls into each tool's state, and publishes a guideline when what it would say has changed.

This runs in the transaction that logs the calls. There is no cursor to fall behind, so each call is counted
exactly once, in whatever order workers commit.
"""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection, select

from langchain_toolmemory.core.call import Call, ToolKey, map_contents
from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.render import (
    ENOUGH_CALLS,
    Figures,
    GuidelineVersion,
    Line,
    figure_lines,
    figures_of,
    quote_lines,
    recent_outcomes,
    rule_lines,
)
from langchain_toolmemory.guidelines.repository import ToolRepository, ToolState
from langchain_toolmemory.recording.call_log import CallLog, LogEntry
from langchain_toolmemory.recording.failure_kinds import category_of
from langchain_toolmemory.recording.outages import CODES, FORGOTTEN_AFTER, SUCCESS
from langchain_toolmemory.recording.totals import Totals
from langchain_toolmemory.redaction.masker import without_echoes
from langchain_toolmemory.rules.attribution import note_failure, note_retry, suspects_without
from langchain_toolmemory.rules.base import Audience, Rule
from langchain_toolmemory.rules.evidence import Evidence, Worked, note_call, note_success, values_of
from langchain_toolmemory.rules.inference import infer_rules
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import calls, tools

LEARNED = "learned"

_CALLS_TO_REBUILD = 1000
_OWN_WORDS = ("note", "figures", "failures")


class Learner(Erasable):
    def __init__(self, db: Database, log: CallLog, *, shares_everything: bool, quote_errors: ToolNames) -> None:
        self._db, self._log = db, log
        self.repository = ToolRepository(db)
        self.shares_everything, self._quote_errors = shares_everything, quote_errors

    def learn(self, connection: Connection, entries: Sequence[LogEntry], *, publish: bool = True) -> bool:
        """Returns whether there is a new edition."""
        by_tool: dict[tuple[str, str], list[LogEntry]] = {}
        for entry in entries:
            by_tool.setdefault((entry.call.tool, entry.call.origin), []).append(entry)
        echoing = self._log.echoing(connection, entries)
        keys = {ToolKey(*key) for key in by_tool} | {call.key for call, _ in echoing}
        with self.repository.editing(connection, keys) as states:
            for key, own in by_tool.items():
                state = states[ToolKey(*key)]
                if state.damaged:
                    self._rebuild(connection, state, own[-1].definition)
                else:
                    state.totals.add(entry.call for entry in own)
                    if self._fold(state, own):
                        self._reconsider(state)
                if publish:
                    self.publish_if_changed(state)
            self._mask(connection, states, echoing)
        return any(state.published or state.rules_changed for state in states.values())

    def feedback(self, call_id: str, score: float) -> None:
        with self._db.write() as connection:
            if not (found := self._log.fetch(connection, self._log.matching(id=safe_name(call_id)))):
                raise InputError(f"There is no call with the id {call_id!r}.")
            self.rescore(connection, [replace(found[0], score=score, scored_by="feedback")])

    def rescore(self, connection: Connection, scored: Sequence[Call]) -> None:
        """Stores new scores. Feedback outranks the judge, even if it arrived while the judge was thinking."""
        with self.repository.editing(connection, {call.key for call in scored}) as states:
            for new in scored:
                for old in self._log.fetch(connection, self._log.matching(id=new.id)):
                    judged = new.scored_by == "judge"
                    kept = old if judged and old.score is not None else new
                    call = replace(old, score=kept.score, scored_by=None if kept.score is None else kept.scored_by)
                    if judged and (old.args, old.output, old.request) == (new.args, new.output, new.request):
                        call.summary, call.evaluation = new.summary, new.evaluation
                    self._log.rewrite(connection, [call])
                    states[call.key].totals.add([old], -1).add([call])
            for state in states.values():
                self.publish_if_changed(state)

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        db, theirs = self._db, erasure.rows(calls)
        used = select(calls.c.tool, calls.c.origin).where(db.in_workspace(calls), theirs)
        keys = {ToolKey(*row) for row in connection.execute(used.distinct())}
        # Nothing says whose the pruned calls were, so any tool that has some may have learned from this caller.
        keys |= {state.key for state in self.repository.every(connection) if state.pruned.calls}
        with self.repository.editing(connection, keys) as states:
            invented = {key for key, state in states.items() if state.evidence.invented}
            for page in self._log.pages(self._log.matching(theirs), connection):
                for call in page:
                    states[call.key].totals.add([call], -1)
            deleted = db.delete(connection, calls, theirs)
            lines = sum(self.unlearn(connection, state, erasure.callers) for state in states.values())
            self.repository.note_rewritten(connection)
        for key in invented:  # a model may have made the name from this caller's words
            if not states[key].evidence.calls:
                db.delete(connection, tools, tool=key.name, origin=key.origin)
        return {"calls": deleted, "guideline_lines": lines}

    def unlearn(self, connection: Connection, state: ToolState, callers: Iterable[str]) -> int:
        """Learns again without these callers, and strikes the lines that lose their support from every version.
        Returns how many."""
        old, recent = state.evidence, self._log.executions(connection, state.key, _CALLS_TO_REBUILD)
        # The failures behind a rule are often long gone from the recent log, because the rule has worked.
        state.evidence = new = Evidence(
            old.definition, suspects=suspects_without(old, set(map(self.caller_hash, callers)))
        )
        self._fold(state, [LogEntry(call) for call in recent if call.schema in (None, new.schema)])
        if state.pruned.successes and not new.successes:
            named = (path for path in old.worked if old.declares(path) or path in new.suspects)
            new.successes, new.last_at = old.successes, max(new.last_at, old.last_at)
            new.worked = {path: Worked(old.worked[path].traits) for path in named}
        self._reconsider(state)
        supported, struck = {line.text: line for line in rule_lines(state.rules, shares_everything=True)}, 0
        for version in self.repository.history(connection, state.key):
            lines = [line if line.kind in _OWN_WORDS else supported.get(line.text) for line in version.lines]
            state.guideline = replace(version, lines=[line for line in lines if line])
            self.repository.rewrite(connection, state.guideline)
            struck += lines.count(None)
        self.publish_if_changed(state)
        return struck

    def publish_if_changed(
        self, state: ToolState, *, now: bool = False, summary: list[Line] | None = None, author: str = LEARNED
    ) -> None:
        """Publishes if there is enough evidence, or if asked to `now`, and the text would differ."""
        evidence, shown, moment = state.evidence, state.guideline, time.time()
        fades_at = evidence.last_at + FORGOTTEN_AFTER
        fading = recent_outcomes(evidence, moment) != recent_outcomes(evidence, fades_at + 1)
        state.review_at = fades_at if fading else None
        if (shown and shown.pinned) or evidence.invented:
            return
        lines = rule_lines(state.rules, shares_everything=self.shares_everything)
        if not (now or shown or lines or evidence.calls >= ENOUGH_CALLS):
            return
        figures = figures_of(evidence, state.totals, shown.figures if shown else None, moment)
        old = shown.lines if shown else []
        lines = [*(line for line in old if line.kind == "note"), *lines, *figure_lines(evidence, figures)]
        if (trusted := state.key.name in self._quote_errors) or self.shares_everything:
            lines += quote_lines(evidence, figures, old, private=not trusted)
        # A summary was written about the old parameters and failures, and goes when they do.
        stale = evidence.summarized_at == 0 or _recovered(shown, figures)
        lines += [line for line in old if line.kind == "summary" and not stale] if summary is None else summary
        reshaped = shown and shown.schema not in (None, evidence.schema)
        if reshaped or [line.text for line in lines] != [line.text for line in old]:
            publish(state, lines, figures, author)

    def audience(self, caller: str | None) -> Audience:
        return Audience(self.shares_everything, self.caller_hash(caller) if caller and self._db.opened else None)

    def caller_hash(self, caller: str) -> str:
        return self._db.hash(caller, 6)

    def _rebuild(self, connection: Connection, state: ToolState, definition: ToolSchema | None) -> None:
        state.totals, state.evidence = Totals().merge(state.pruned), Evidence(definition)
        for page in self._log.pages(self._log.matching(tool=state.key.name, origin=state.key.origin), connection):
            state.totals.add(page)
            self._fold(state, map(LogEntry, page))
        self._reconsider(state)
        state.rules_changed = True

    def _mask(
        self, connection: Connection, states: dict[ToolKey, ToolState], echoing: Sequence[tuple[Call, list[str]]]
    ) -> None:
        tainted = set()
        for call, secrets in echoing:
            # Read again under the tool's lock, since a score may have come in between.
            current = self._log.fetch(connection, self._log.matching(id=call.id))
            self._log.rewrite(
                connection, [map_contents(one, partial(without_echoes, secrets=secrets)) for one in current]
            )
            if any(secret in kind for kind in states[call.key].evidence.kinds for secret in secrets):
                tainted.add(call.key)
        for key in tainted:
            self.unlearn(connection, states[key], ())
            self.repository.note_rewritten(connection)

    def _fold(self, state: ToolState, entries: Iterable[LogEntry]) -> bool:
        evidence, news, last = state.evidence, False, None
        for entry in entries:
            call = entry.call
            if entry.definition and entry.definition is not evidence.definition:
                news |= _adopt(evidence, entry.definition)
            if not call.counts:
                continue
            values, last = values_of(call.args, evidence.definition), call
            if call.status == "success":
                note_call(evidence, call, SUCCESS)
                news |= note_success(evidence, call, values)
                if call.retry:
                    note_retry(evidence, call, call.retry, self._witness(call))
                    news = True
            else:
                note_call(evidence, call, CODES[category := category_of(call)])
                note_failure(evidence, call, values, category, self._witness(call))
                news = True
        if last:
            evidence.last_at = max(evidence.last_at, last.started_at.timestamp())
        return news

    def _witness(self, call: Call) -> str:
        return self.caller_hash(call.caller or call.id)

    def _reconsider(self, state: ToolState) -> None:
        rules = infer_rules(state.evidence)
        state.rules_changed |= list(map(_substance, rules)) != list(map(_substance, state.rules))
        state.rules = rules


def publish(state: ToolState, lines: list[Line], figures: Figures | None, author: str, pinned: bool = False) -> None:
    # One transaction makes one version, however often it changes its mind.
    version = state.version + (not state.published)
    now, schema = to_datetime(time.time()), state.evidence.schema
    state.guideline = GuidelineVersion(*state.key, version, now, author, lines, figures, pinned, schema)
    state.published = True


def _adopt(evidence: Evidence, definition: ToolSchema) -> bool:
    old, evidence.definition = evidence.definition, definition
    if old and old.schema != definition.schema:
        evidence.successes, evidence.worked, evidence.suspects, evidence.preceded_by = 0, {}, {}, {}
        evidence.summarized_at = 0
    return old is None or old.schema != definition.schema


def _recovered(shown: GuidelineVersion | None, figures: Figures | None) -> bool:
    return bool(shown and shown.figures and (figures is None or figures.rate > shown.figures.rate + 0.2))


def _substance(rule: Rule) -> Rule:
    callers = ["enough"] * 3 if rule.corroborated else rule.callers
    return replace(rule, failures=min(rule.failures, 2), successes=0, calls=[], callers=callers, failure_kinds=[])
