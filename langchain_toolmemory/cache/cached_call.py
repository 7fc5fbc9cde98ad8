"""One call through the cache: a hit, a wait for an identical call, or an execution that fills the entry."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_toolmemory.cache.lookup import CacheEntry, Lookup
from langchain_toolmemory.cache.result_cache import ResultCache
from langchain_toolmemory.cache.single_flight import Flight, FlightEnding
from langchain_toolmemory.cache.values import keep
from langchain_toolmemory.core.asyncs import on_event_loop
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.recording.recorder import PendingCall

CACHE_BOUNDARY = ErrorBoundary("the cache")

_LEADERS_FOLLOWED = 2  # after that many have failed, waiting in line would only add up their delays


class CachedCall:
    def __init__(
        self, results: ResultCache, lookup: Lookup, pending: PendingCall, *, refresh: bool, adapt: Callable[[Any], None]
    ) -> None:
        """`adapt` is given each copy of a result that is more than JSON, to fit it to this call."""
        self._results, self._flights, self._lookup, self._pending = results, results.flights, lookup, pending
        self._refresh, self._adapt = refresh, adapt

    def run(self, execute: Callable[[], Any]) -> Any:
        for _ in range(_LEADERS_FOLLOWED):
            if (entry := self._find()) is None:
                break
            if entry.value or (flight := self._join(entry)).entry.value:
                return self._hit(entry if entry.value else flight.entry)
            if flight.entry is entry:
                try:
                    return self._fill(flight, execute())
                finally:
                    self._finish(flight, "failed")
            # On the event loop, the leader may be a task that cannot go on while we wait.
            ending = "unkeepable" if on_event_loop() else flight.ending.result()
            if ending == "kept":
                return self._hit(flight.entry)
            if ending == "unkeepable":
                break
        return execute()

    async def arun(self, execute: Callable[[], Awaitable[Any]]) -> Any:
        for _ in range(_LEADERS_FOLLOWED):
            blocks = self._refresh or self._results.needs_database(self._lookup)
            if (entry := await asyncio.to_thread(self._find) if blocks else self._find()) is None:
                break
            if entry.value or (flight := self._join(entry)).entry.value:
                return self._hit(entry if entry.value else flight.entry)
            if flight.entry is entry:
                return await self._lead(flight, execute)
            try:
                ending = await asyncio.wrap_future(flight.ending)
            finally:
                self._flights.leave(flight)
            if ending == "kept":
                return self._hit(flight.entry)
            if ending == "unkeepable":
                break
        return await execute()

    async def _lead(self, flight: Flight, execute: Callable[[], Awaitable[Any]]) -> Any:
        async def work() -> Any:
            return self._fill(flight, await execute())

        task = asyncio.create_task(work())
        task.add_done_callback(lambda _: self._finish(flight, "failed"))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not flight.followers:  # otherwise the work goes on, for them
                task.cancel()
                await asyncio.wait([task])
            raise

    def _find(self) -> CacheEntry | None:
        with CACHE_BOUNDARY:
            if self._refresh:
                self._results.refresh(self._lookup)
                self._refresh = False
            return self._results.find(self._lookup)
        return None

    def _join(self, entry: CacheEntry) -> Flight:
        flight = self._flights.join(self._lookup.key, self._lookup.policy.tool, entry, self._results.fresh)
        if flight.entry is entry and (held := self._results.held(self._lookup)):  # one landed since we looked
            flight.entry = held
            self._finish(flight, "kept")
        return flight

    def _fill(self, flight: Flight, result: Any) -> Any:
        policy, pending, entry = self._lookup.policy, self._pending, flight.entry
        if policy.pair and not (type(result) is tuple and len(result) == 2):
            return result
        with CACHE_BOUNDARY:
            if self._results.may_keep(policy.tool, result[0] if policy.pair else result):
                entry.duration, entry.value = time.time() - entry.created_at, keep(result, pair=policy.pair)
                self._results.fill(self._lookup, entry, pending)
                self._finish(flight, "kept" if entry.value else "unkeepable")
        return result

    def _finish(self, flight: Flight, ending: FlightEnding) -> None:
        if not flight.ending.done():
            self._flights.finish(self._lookup.key, flight, ending)

    def _hit(self, entry: CacheEntry) -> Any:
        assert entry.value
        self._pending.saved = entry.duration
        result = entry.value.copy()
        if entry.value.json is None:
            self._adapt(result)
        return result
