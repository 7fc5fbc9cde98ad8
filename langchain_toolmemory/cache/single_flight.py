"""Identical calls in flight run once, whether they come from threads or tasks."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal

from langchain_toolmemory.cache.lookup import CacheEntry
from langchain_toolmemory.runtime import forking

FlightEnding = Literal["kept", "failed", "unkeepable"]

_NEVER_OVERDUE_WITHIN = 2.0


class Flight:
    def __init__(self, tool: str, entry: CacheEntry) -> None:
        self.tool, self.entry = tool, entry
        self.followers = 0
        self.ending: Future[FlightEnding] = Future()
        self.ending.set_running_or_notify_cancel()  # so that a cancelled follower cannot cancel it for all


class SingleFlight:
    def __init__(self) -> None:
        self._last_took: dict[str, float] = {}
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()
        self._flights: dict[object, Flight] = {}

    def join(self, key: object, tool: str, entry: CacheEntry, fresh: Callable[[CacheEntry], bool]) -> Flight:
        """The caller leads if the flight holds its own entry.

        Nobody follows a call that began before a write, or one that is overdue: it may be stuck, and this its retry.
        """
        usual = max(2 * self._last_took.get(tool, 0.0), _NEVER_OVERDUE_WITHIN)
        with self._lock:
            flight = self._flights.get(key)
            if flight and fresh(flight.entry) and entry.created_at < flight.entry.created_at + usual:
                flight.followers += 1
            else:
                flight = self._flights[key] = Flight(tool, entry)
            return flight

    def leave(self, flight: Flight) -> None:
        with self._lock:
            flight.followers -= 1

    def finish(self, key: object, flight: Flight, ending: FlightEnding) -> None:
        with self._lock:
            if self._flights.get(key) is flight:
                del self._flights[key]
        if ending == "kept":
            self._last_took[flight.tool] = flight.entry.duration
        flight.ending.set_result(ending)
