"""Reads the log for an operator. It changes nothing."""

from sqlalchemy import select

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.guidelines.repository import ToolRepository, ToolState
from langchain_toolmemory.insights.alerts import CALLS_READ, alerts_for
from langchain_toolmemory.insights.cache_advice import CacheAdviser
from langchain_toolmemory.insights.impact import impact_of
from langchain_toolmemory.insights.suggestions import Orders, likely_groups, suggestions_for
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.totals import Totals, decode_totals
from langchain_toolmemory.rules.side_effects import effect_of
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import calls, tools
from langchain_toolmemory.types import Advice, Alert, Impact, ToolStats

_CALLS_READ = 200_000


class Insights:
    def __init__(self, db: Database, log: CallLog, repository: ToolRepository) -> None:
        self._db, self._log, self._repository = db, log, repository

    def stats(self, key: ToolKey, last: int | None) -> ToolStats:
        with self._db.read() as connection:
            if last is None:
                return self._repository.load(connection, [key])[key].totals.stats(key)
            window = self._log.executions(connection, key, checked_count(last, "last"))
            since = calls.c.started_at >= (window[0].started_at.timestamp() if len(window) == last > 0 else 0)
            totals, hits = (
                Totals().add(window),
                self._log.matching(since, tool=key.name, origin=key.origin, cached=True),
            )
            for page in self._log.pages(hits, connection) if last else ():
                totals.add(page)
        return totals.stats(key)

    def all_stats(self) -> list[ToolStats]:
        query = select(tools.c.tool, tools.c.origin, tools.c.totals).where(self._db.in_workspace(tools))
        with self._db.read() as connection:
            rows = sorted(connection.execute(query))
        return [decode_totals(totals).stats(ToolKey(name, origin)) for name, origin, totals in rows]

    def states(self) -> list[ToolState]:
        with self._db.read() as connection:
            return self._repository.every(connection)

    def executions(self, key: ToolKey, limit: int) -> list[Call]:
        with self._db.read() as connection:
            return self._log.executions(connection, key, limit)

    def alerts(self) -> list[Alert]:
        return [alert for state in self.states() for alert in alerts_for(state, self.executions(state.key, CALLS_READ))]

    def impact(self) -> Impact:
        return impact_of(self._log.latest(_CALLS_READ))

    def advise(self) -> list[Advice]:
        states = self.states()
        effects = {
            state.key: effect_of(state.key.name, state.evidence.definition, frozenset(state.evidence.worked))
            for state in states
        }
        adviser, orders = CacheAdviser(effects), Orders()
        for call in self._log.latest(_CALLS_READ):
            adviser.note(call)
            orders.note(call)
        groups = likely_groups([state for state in states if effects[state.key] != "writes"], orders.fallbacks)
        ordering = list(orders.suggestions())
        found = [
            Advice(
                tool=state.key.name,
                origin=state.key.origin,
                cache=adviser.advice(state.key),
                suggestions=[*suggestions_for(state), *(text for tool, text in ordering if tool == state.key.name)],
                alternatives=groups.get(state.key.name, []),
            )
            for state in states
        ]
        return sorted(
            found, key=lambda one: (one.cache.verdict != "cache", -one.cache.seconds_saved, -one.cache.calls_saved)
        )
