"""Identical calls in flight run once, whether they come from threads or tasks."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal

from langchain_toolmemory.cache.results import Entry
from langchain_toolmemory.core import forking

Landing = Literal["kept", "failed", "unkeepable"]


class Flight:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.followers = 0
        self.landing: Future[Landing] = Future()
        self.landing.set_running_or_notify_cancel()  # so that a cancelled follower cannot cancel it for all


class Flights:
    def __init__(self) -> None:
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()
        self._flights: dict[object, Flight] = {}

    def join(self, key: object, entry: Entry, fresh: Callable[[Entry], bool]) -> Flight:
        """The caller leads if the flight holds its own entry. Nobody follows a call that began before a write."""
        with self._lock:
            flight = self._flights.get(key)
            if flight and fresh(flight.entry):
                flight.followers += 1
            else:
                flight = self._flights[key] = Flight(entry)
            return flight

    def leave(self, flight: Flight) -> None:
        with self._lock:
            flight.followers -= 1

    def land(self, key: object, flight: Flight, landing: Landing) -> None:
        with self._lock:
            if self._flights.get(key) is flight:
                del self._flights[key]
        flight.landing.set_result(landing)
