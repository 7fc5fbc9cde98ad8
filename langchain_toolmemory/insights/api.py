"""Reads the log for an operator. It changes nothing."""

from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Select, select

from langchain_toolmemory.core.call import FAILURES, Call, ToolKey
from langchain_toolmemory.core.caller import caller_as_typed
from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.activity import Activity
from langchain_toolmemory.guidelines.repository import ToolRepository, ToolState
from langchain_toolmemory.insights.alerts import CALLS_READ, alerts_for
from langchain_toolmemory.insights.cache_advice import CacheAdviser
from langchain_toolmemory.insights.impact import impact_of
from langchain_toolmemory.insights.suggestions import Orders, likely_groups, suggestions_for
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.recording.totals import Totals, decode_totals
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import calls, tools
from langchain_toolmemory.types import Advice, Alert, Impact, ToolStats

CALLS_ANALYSED = 100_000


class Insights:
    def __init__(self, db: Database, log: CallLog, repository: ToolRepository, tenant: str | None = None) -> None:
        self._only = {} if tenant is None else {"tenant": str(caller_as_typed(tenant))}
        self._db, self._log, self._repository = db, log, repository

    def within(self, tenant: str | None) -> "Insights":
        """Reads only that tenant's calls."""
        return Insights(self._db, self._log, self._repository, tenant)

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

    def stats_of(self, key: ToolKey, query: Select[Any], last: int | None) -> ToolStats:
        """Over the calls of the log that match."""
        totals = Totals()
        with self._db.read() as connection:
            if last is not None:
                executed = query.where(calls.c.status.in_(("success", *FAILURES)), ~calls.c.cached)
                return totals.add(self._log.newest(connection, executed, checked_count(last, "last"))).stats(key)
            for page in self._log.pages(query, connection):
                totals.add(page)
        return totals.stats(key)

    def all_stats(self) -> list[ToolStats]:
        query = select(tools.c.tool, tools.c.origin, tools.c.totals).where(self._db.in_workspace(tools))
        with self._db.read() as connection:
            rows = sorted(connection.execute(query))
        return [decode_totals(totals).stats(ToolKey(name, origin)) for name, origin, totals in rows]

    def states(self) -> list[ToolState]:
        with self._db.read() as connection:
            states = {state.key: state for state in self._repository.every(connection)}
        if not self._only:
            return list(states.values())
        own: dict[ToolKey, ToolState] = {}
        for page in self._log.pages(self._log.matching(**self._only)):
            for key, run in groupby(sorted(page, key=attrgetter("key")), attrgetter("key")):
                whole, found = states.get(key) or ToolState(key), list(run)
                rules = [rule for rule in whole.rules if rule.tenant == self._only["tenant"]]
                state = own.setdefault(
                    key,
                    ToolState(
                        key, activity=Activity(whole.activity.definition), rules=rules, guideline=whole.guideline
                    ),
                )
                state.totals.add(found)
                state.activity.add([call for call in found if call.counts])
        if not own:
            raise InputError(f"There are no calls in a tenant named {self._only['tenant']!r}.")
        return list(own.values())

    def executions(self, key: ToolKey, limit: int) -> list[Call]:
        with self._db.read() as connection:
            return self._log.executions(connection, key, limit, **self._only)

    def alerts(self) -> list[Alert]:
        return [alert for state in self.states() for alert in alerts_for(state, self.executions(state.key, CALLS_READ))]

    def impact(self) -> Impact:
        return impact_of(self._log.latest(CALLS_ANALYSED, **self._only))

    def advise(self) -> list[Advice]:
        states = self.states()
        effects = {
            state.key: effect_of(state.key.name, state.activity.definition, frozenset(state.activity.parameters))
            for state in states
        }
        adviser, orders = CacheAdviser(effects), Orders()
        for call in self._log.latest(CALLS_ANALYSED, **self._only):
            adviser.note(call)
            orders.note(call)
        groups = likely_groups([state for state in states if effects[state.key] != "writes"], orders.fallbacks)
        ordering: dict[str, list[str]] = {}
        for tool, text in orders.suggestions():
            ordering.setdefault(tool, []).append(text)
        found = [
            Advice(
                tool=state.key.name,
                origin=state.key.origin,
                cache=adviser.advice(state.key),
                suggestions=[*suggestions_for(state), *ordering.get(state.key.name, ())],
                alternatives=groups.get(state.key.name, []),
            )
            for state in states
        ]
        return sorted(
            found, key=lambda one: (one.cache.verdict != "cache", -one.cache.seconds_saved, -one.cache.calls_saved)
        )
