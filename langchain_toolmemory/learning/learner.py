"""Folds calls into each tool's dossier, and publishes a guideline when what it would say has changed.

This runs in the transaction that logs the calls. There is no cursor to fall behind, so each call is counted
exactly once, in whatever order workers commit.
"""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.definition import Definition
from langchain_toolmemory.core.masking import without_echoes
from langchain_toolmemory.core.records import CallRecord, ToolKey, map_contents
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.learning.dossiers import Dossier, Dossiers
from langchain_toolmemory.learning.evidence import Evidence, Worked, note_call, note_success, values_of
from langchain_toolmemory.learning.failures import category_of
from langchain_toolmemory.learning.guideline import (
    ENOUGH_CALLS,
    Figures,
    Guideline,
    Line,
    figure_lines,
    figures_of,
    quote_lines,
    recent_outcomes,
    rule_lines,
)
from langchain_toolmemory.learning.inference import infer_rules
from langchain_toolmemory.learning.outages import CODES, FORGOTTEN_AFTER, SUCCESS
from langchain_toolmemory.learning.rules import Rule
from langchain_toolmemory.learning.suspicion import note_failure, note_retry, suspects_without
from langchain_toolmemory.learning.totals import Totals
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.log import Entry, Log

LEARNED = "learned"

_CALLS_TO_REBUILD = 1000
_OWN_WORDS = ("note", "figures", "failures")


class Learner:
    def __init__(self, db: Database, log: Log, *, trusting: bool, quote_errors: ToolNames) -> None:
        self._db, self._log = db, log
        self.dossiers = Dossiers(db)
        self.trusting, self._quote_errors = trusting, quote_errors

    def learn(self, connection: Connection, entries: Sequence[Entry], *, publish: bool = True) -> bool:
        """Returns whether there is a new edition."""
        by_tool: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            by_tool.setdefault((entry.call.tool, entry.call.origin), []).append(entry)
        echoing = self._log.echoing(connection, entries)
        keys = {ToolKey(*key) for key in by_tool} | {call.key for call, _ in echoing}
        with self.dossiers.editing(connection, keys) as dossiers:
            for key, own in by_tool.items():
                dossier = dossiers[ToolKey(*key)]
                if dossier.damaged:
                    self._rebuild(connection, dossier, own[-1].definition)
                else:
                    dossier.totals.add(entry.call for entry in own)
                    if self._fold(dossier, own):
                        self._reconsider(dossier)
                if publish:
                    self.review(dossier)
            self._mask(connection, dossiers, echoing)
        return any(dossier.published or dossier.rules_changed for dossier in dossiers.values())

    def rescore(self, connection: Connection, scored: Sequence[CallRecord]) -> None:
        """Stores new scores. Feedback outranks the judge, even if it arrived while the judge was thinking."""
        with self.dossiers.editing(connection, {call.key for call in scored}) as dossiers:
            for new in scored:
                for old in self._log.fetch(connection, self._log.matching(id=new.id)):
                    judged = new.scored_by == "judge"
                    kept = old if judged and old.score is not None else new
                    call = replace(old, score=kept.score, scored_by=None if kept.score is None else kept.scored_by)
                    if judged and (old.args, old.output, old.request) == (new.args, new.output, new.request):
                        call.summary, call.evaluation = new.summary, new.evaluation
                    self._log.rewrite(connection, [call])
                    dossiers[call.key].totals.add([old], -1).add([call])
            for dossier in dossiers.values():
                self.review(dossier)

    def unlearn(self, connection: Connection, dossier: Dossier, callers: Iterable[str]) -> int:
        """Learns again without these callers, and strikes the lines that lose their support from every version.
        Returns how many."""
        old, calls = dossier.evidence, self._log.executions(connection, dossier.key, _CALLS_TO_REBUILD)
        # The failures behind a rule are often long gone from the recent log, because the rule has worked.
        dossier.evidence = new = Evidence(
            old.definition, suspects=suspects_without(old, set(map(self.caller_hash, callers)))
        )
        self._fold(dossier, [Entry(call) for call in calls if call.schema in (None, new.schema)])
        if dossier.pruned.successes and not new.successes:
            named = (path for path in old.worked if old.declares(path) or path in new.suspects)
            new.successes, new.last_at = old.successes, max(new.last_at, old.last_at)
            new.worked = {path: Worked(old.worked[path].traits) for path in named}
        self._reconsider(dossier)
        supported, struck = {line.text: line for line in rule_lines(dossier.rules, trusting=True)}, 0
        for version in self.dossiers.history(connection, dossier.key):
            lines = [line if line.kind in _OWN_WORDS else supported.get(line.text) for line in version.lines]
            dossier.guideline = replace(version, lines=[line for line in lines if line])
            self.dossiers.rewrite(connection, dossier.guideline)
            struck += lines.count(None)
        self.review(dossier)
        return struck

    def review(
        self, dossier: Dossier, *, now: bool = False, summary: list[Line] | None = None, author: str = LEARNED
    ) -> None:
        """Publishes if there is enough evidence, or if asked to `now`, and the text would differ."""
        evidence, shown, moment = dossier.evidence, dossier.guideline, time.time()
        fades_at = evidence.last_at + FORGOTTEN_AFTER
        fading = recent_outcomes(evidence, moment) != recent_outcomes(evidence, fades_at + 1)
        dossier.review_at = fades_at if fading else None
        if (shown and shown.pinned) or evidence.invented:
            return
        lines = rule_lines(dossier.rules, trusting=self.trusting)
        if not (now or shown or lines or evidence.calls >= ENOUGH_CALLS):
            return
        figures = figures_of(evidence, dossier.totals, shown.figures if shown else None, moment)
        old = shown.lines if shown else []
        lines = [*(line for line in old if line.kind == "note"), *lines, *figure_lines(evidence, figures)]
        if (trusted := dossier.key.name in self._quote_errors) or self.trusting:
            lines += quote_lines(evidence, figures, old, private=not trusted)
        # A summary was written about the old parameters and failures, and goes when they do.
        stale = evidence.summarized_at == 0 or _recovered(shown, figures)
        lines += [line for line in old if line.kind == "summary" and not stale] if summary is None else summary
        reshaped = shown and shown.schema not in (None, evidence.schema)
        if reshaped or [line.text for line in lines] != [line.text for line in old]:
            publish(dossier, lines, figures, author)

    def caller_hash(self, caller: str) -> str:
        return self._db.hash(caller, 6)

    def _rebuild(self, connection: Connection, dossier: Dossier, definition: Definition | None) -> None:
        dossier.totals, dossier.evidence = Totals().merge(dossier.pruned), Evidence(definition)
        for page in self._log.pages(self._log.matching(tool=dossier.key.name, origin=dossier.key.origin), connection):
            dossier.totals.add(page)
            self._fold(dossier, map(Entry, page))
        self._reconsider(dossier)
        dossier.rules_changed = True

    def _mask(
        self, connection: Connection, dossiers: dict[ToolKey, Dossier], echoing: Sequence[tuple[CallRecord, list[str]]]
    ) -> None:
        tainted = set()
        for call, secrets in echoing:
            # Read again under the tool's lock, since a score may have come in between.
            current = self._log.fetch(connection, self._log.matching(id=call.id))
            self._log.rewrite(
                connection, [map_contents(one, partial(without_echoes, secrets=secrets)) for one in current]
            )
            if any(secret in kind for kind in dossiers[call.key].evidence.kinds for secret in secrets):
                tainted.add(call.key)
        for key in tainted:
            self.unlearn(connection, dossiers[key], ())
            self.dossiers.note_rewritten(connection)

    def _fold(self, dossier: Dossier, entries: Iterable[Entry]) -> bool:
        evidence, news, last = dossier.evidence, False, None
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

    def _witness(self, call: CallRecord) -> str:
        return self.caller_hash(call.caller or call.id)

    def _reconsider(self, dossier: Dossier) -> None:
        rules = infer_rules(dossier.evidence)
        dossier.rules_changed |= list(map(_substance, rules)) != list(map(_substance, dossier.rules))
        dossier.rules = rules


def publish(dossier: Dossier, lines: list[Line], figures: Figures | None, author: str, pinned: bool = False) -> None:
    # One transaction makes one version, however often it changes its mind.
    version = dossier.version + (not dossier.published)
    now, schema = to_datetime(time.time()), dossier.evidence.schema
    dossier.guideline = Guideline(*dossier.key, version, now, author, lines, figures, pinned, schema)
    dossier.published = True


def _adopt(evidence: Evidence, definition: Definition) -> bool:
    old, evidence.definition = evidence.definition, definition
    if old and old.schema != definition.schema:
        evidence.successes, evidence.worked, evidence.suspects, evidence.preceded_by = 0, {}, {}, {}
        evidence.summarized_at = 0
    return old is None or old.schema != definition.schema


def _recovered(shown: Guideline | None, figures: Figures | None) -> bool:
    return bool(shown and shown.figures and (figures is None or figures.rate > shown.figures.rate + 0.2))


def _substance(rule: Rule) -> Rule:
    callers = ["enough"] * 3 if rule.corroborated else rule.callers
    return replace(rule, failures=min(rule.failures, 2), successes=0, calls=[], callers=callers, failure_kinds=[])
