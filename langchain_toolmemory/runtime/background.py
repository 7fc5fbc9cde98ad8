"""Threads for work off the request path. They start on first use, and again after a fork.

They are daemons, so that a hung server or model cannot hold up exit, and they start with an empty
context, so that nothing they run shows up in an agent's callbacks or stream.
"""

import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from langchain_toolmemory.errors import StoreUnavailableError, logger
from langchain_toolmemory.runtime import forking

T = TypeVar("T")

IDLE_EXIT = 10.0
_REST = 10  # a refresh rests this many times as long as it took, which bounds its share of the CPU
_LONGEST_REST = 30.0


def start_thread(name: str, target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=name, daemon=True)
    thread.start()
    return thread


class DaemonPool:
    """Like `ThreadPoolExecutor`, which cannot serve here: the interpreter waits for its threads at exit."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._overdue: Future[Any] | None = None

    @property
    def stuck(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def attempt(self, job: Callable[[], T], deadline: float) -> T:
        """Raises `TimeoutError` at the deadline, and at once while an earlier attempt is still stuck."""
        if self.stuck:
            raise TimeoutError
        future = self.submit(job)
        if not wait([future], deadline).done:
            self._overdue = None if future.cancel() else future
            raise TimeoutError
        return future.result()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._jobs.put((future, job))
            self._unfinished += 1
            if self._threads < min(self._unfinished, self._most):
                self._threads += 1
                start_thread(self._name, self._serve)
        return future

    def _serve(self) -> None:
        while True:
            try:
                future, job = self._jobs.get(timeout=IDLE_EXIT)
            except queue.Empty:
                with self._lock:
                    if self._jobs.empty():
                        self._threads -= 1
                        return
                continue
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            with self._lock:
                self._unfinished -= 1


class Periodic:
    """Runs a job every so often until stopped, or until its owner is garbage. A failure is logged once."""

    def __init__(self, name: str, interval: float, job: Callable[[], object], *, first: float | None = None) -> None:
        self._name, self._job = name, job
        self._waits = first or interval, interval
        self._failing = False
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._unstarted = threading.Lock()
        self._stopped = threading.Event()

    @property
    def started(self) -> bool:
        return self._unstarted.locked()

    def start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            start_thread(f"toolmemory-{self._name}", _repeat, weakref.ref(self), self._stopped, *self._waits)

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        try:
            self._job()
            self._failing = False
        except StoreUnavailableError:
            pass  # the writer reports outages
        except Exception as error:
            if not self._failing:
                logger.warning("Background %s failed, and will be tried again: %r", self._name, error)
            self._failing = True


class Schedule:
    """Periodic jobs that start and stop together. A memory that is only read never starts them."""

    def __init__(self) -> None:
        self._jobs: list[Periodic] = []

    def add(self, name: str, interval: float, job: Callable[[], object], *, first: float | None = None) -> None:
        self._jobs.append(Periodic(name, interval, job, first=first))

    def start(self) -> None:
        for job in () if self._jobs[-1].started else self._jobs:  # every model call asks
            job.start()

    def stop(self) -> None:
        for job in self._jobs:
            job.stop()


def _repeat(reference: "weakref.ref[Periodic]", stopped: threading.Event, pause: float, interval: float) -> None:
    while not stopped.wait(pause) and (periodic := reference()):
        periodic.run()
        pause = interval
        del periodic


class BackgroundValue(Generic[T]):
    """A value that is slow to work out. An agent gets the latest one, and waits only briefly for a newer."""

    def __init__(self, build: Callable[[], T], workers: DaemonPool) -> None:
        self._build, self._workers = build, workers
        self._building = forking.Lock()
        self._value: T | None = None
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._pending: Future[T] | None = None
        self._rest_until = 0.0

    def now(self) -> T:
        with self._building:
            started = time.monotonic()
            try:
                value = self._value = self._build()
                return value
            finally:
                took = time.monotonic() - started
                self._rest_until = started + took + min(_REST * took, _LONGEST_REST)

    def soon(self, timeout: float, *, first: float) -> T | None:
        """Only the call that starts a refresh waits for it, so a hung database holds up one call at most."""
        if (self._pending is None or self._pending.done()) and time.monotonic() >= self._rest_until:
            self._pending = self._workers.submit(self.now)
            wait([self._pending], first if self._value is None else timeout)
        return self._value
