"""Batches call records into the store from one background thread.

`submit` never waits for the database. Every record ends up written, pending or counted as dropped.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from langchain_toolmemory.errors import (
    ErrorBoundary,
    IncompatibleStoreError,
    InputError,
    RejectedError,
    StoreUnavailableError,
    UnwritableStoreError,
    logger,
)
from langchain_toolmemory.recording.call_log import CallLog, LogEntry
from langchain_toolmemory.recording.invented_names import group_invented_names
from langchain_toolmemory.recording.metrics import Metrics
from langchain_toolmemory.recording.recorder import PendingCall, Recorder
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.runtime.background import IDLE_EXIT, start_thread
from langchain_toolmemory.runtime.shutdown import drain_at_exit
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT
from langchain_toolmemory.store.database import ERASING, Database
from langchain_toolmemory.types import Health

CAPACITY = 50_000
BATCH = 2048
LINGER = 0.2
"""Seconds that a record waits for company, unless someone is waiting for it."""

_BULK_BACKLOG = 4 * BATCH  # bulk writers wait here, which leaves the rest of the queue to live agents
_YIELD = 0.0002  # a working writer falls this far behind only when a busy caller keeps the GIL from it
_MAX_WRITES = 10_000
_RETRY_PAUSE = 0.25
_OUTAGES = (StoreUnavailableError, IncompatibleStoreError, InputError)

Observer = Callable[[Connection, Sequence[LogEntry]], Callable[[], None] | None]
"""Runs in a batch's transaction, and may return what to do once that has committed."""
DeferredWrite = Callable[[Connection, list[Any]], None]


class Writer:
    def __init__(self, db: Database, log: CallLog, recorder: Recorder, metrics: Metrics | None) -> None:
        self._db, self._log, self._recorder, self._metrics = db, log, recorder, metrics
        if metrics:
            metrics.health = self.health
        self.observers: list[Observer] = []
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        # The parent writes what was pending; the child starts from nothing.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._queue: deque[PendingCall] = deque()
        self._writes: dict[tuple[DeferredWrite, Hashable], Any] = {}
        self._running = self._hurry = False
        self._accepted = self._settled = self._deferred = self._writes_done = 0
        self._written = self._dropped = self._drops_reported = self._tries = self._refused = 0
        self._asked = False
        self._outage: Exception | None = None
        self._last_error: str | None = None
        self._warned: set[str] = set()

    def submit(self, pending: PendingCall) -> None:
        if self._metrics:
            self._metrics.call(pending)
        with self._lock:
            waiting = len(self._queue)
            if waiting >= CAPACITY:
                self._dropped += 1
                self._warn_once("full", "The queue of tool calls is full; new records are being dropped.")
                return
            self._queue.append(pending)
            self._accepted += 1
            if waiting in (0, BATCH):
                self._wake(hurry=waiting > 0)
        if waiting > CAPACITY // 2 and not self._outage:
            time.sleep(_YIELD)

    def wait_for_room(self) -> None:
        """Raises only when the queue is full and the database has taken nothing for a while."""
        if len(self._queue) < _BULK_BACKLOG:
            return
        with self._changed:
            while len(self._queue) >= (CAPACITY if self._outage else _BULK_BACKLOG):
                self._await_progress(6 * LOCK_TIMEOUT)

    def defer(self, write: DeferredWrite, key: Hashable, item: object, *, hurry: bool = False) -> bool:
        """Queues a write that is not a call. Each gets its items together; the last for a key wins."""
        with self._changed:
            if len(self._writes) >= _MAX_WRITES and (write, key) not in self._writes:
                return False
            first = not self._writes
            self._writes[write, key] = item
            self._deferred += 1
            if first or hurry:
                self._wake(hurry=hurry)
            return True

    def waiting(self, write: DeferredWrite) -> list[Any]:
        """The write's items that have not been committed yet."""
        with self._changed:
            return [item for (other, _), item in self._writes.items() if other == write]

    def flush(self, timeout: float) -> bool:
        with self._changed:
            done, refused = self._caught_up(), self._refusal()
            if not (self._changed.wait_for(lambda: done() or refused(), timeout) and done()):
                return False
            lost, self._drops_reported = self._dropped > self._drops_reported, self._dropped
            return not lost

    def wait_until_written(self) -> None:
        """Lets a read see everything recorded before it, or raises."""
        with self._changed:
            done = self._caught_up()
            while not done():
                self._await_progress(LOCK_TIMEOUT if self._outage else 2 * LOCK_TIMEOUT)

    def try_flush(self, timeout: float) -> bool:
        """Like `wait_until_written`, for a reader that would rather be a little behind than wait."""
        with self._changed:
            return not self._queue or (not self._outage and self._changed.wait_for(self._caught_up(), timeout))

    def health(self) -> Health:
        with self._changed:
            pending = len(self._queue)
            submitted = self._written + pending + self._dropped
            return Health(
                submitted=submitted,
                written=self._written,
                pending=pending,
                dropped=self._dropped,
                last_error=self._last_error,
            )

    def _caught_up(self) -> Callable[[], bool]:
        accepted, deferred = self._accepted, self._deferred
        if self._queue or self._writes:
            self._wake(hurry=True)
        return lambda: self._settled >= accepted and self._writes_done >= deferred

    def _refusal(self) -> Callable[[], bool]:
        """Whether a try made after now has found that the store cannot be written, so that waiting is pointless."""
        tries, self._asked = self._tries, True
        self._changed.notify_all()
        return lambda: self._refused > tries

    def _await_progress(self, timeout: float) -> None:
        before, refused = (self._settled, self._writes_done), self._refusal()
        self._changed.wait_for(lambda: (self._settled, self._writes_done) != before or refused(), timeout)
        if (self._settled, self._writes_done) == before:
            if isinstance(self._outage, IncompatibleStoreError):
                raise IncompatibleStoreError(str(self._outage))
            reason = self._outage or f"The database at {self._db.backend} is not answering"
            raise StoreUnavailableError(f"{reason}. {len(self._queue):,} records are waiting to be written.")

    def _wake(self, *, hurry: bool) -> None:
        self._hurry |= hurry
        if not self._running:
            try:
                start_thread("toolmemory-writer", self._run)
            except RuntimeError:  # the interpreter is shutting down, or is out of threads
                return
            self._running = True
        drain_at_exit(self)
        self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue or self._writes, IDLE_EXIT):
                    self._running = False
                    return
                self._changed.wait_for(lambda: self._hurry, LINGER)
                batch = list(islice(self._queue, BATCH))
                writes, deferred = dict(self._writes), self._deferred
                self._hurry, self._asked = len(self._queue) > BATCH, False
                self._tries += 1
            if writes:  # a cached result must not be saved before the secrets in the calls before it are known
                with suppress(Exception):  # `_write` finds the record at fault
                    self._recorder.entries(batch)
            try:
                self._do_writes(writes, deferred)
                self._write(batch)
            except _OUTAGES as error:
                with self._changed:
                    self._outage, self._last_error, self._hurry = error, str(error), True
                    self._warn_once("outage", f"{error}. Agents carry on, and records wait in memory.")
                    unwritable = isinstance(error, UnwritableStoreError)
                    self._refused = self._tries if unwritable else 0
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: unwritable and self._asked, _RETRY_PAUSE)  # noqa: B023
            else:
                self._outage = None
                self._warned -= {"outage", "full"}

    def _write(self, batch: Sequence[PendingCall], *, suspect: bool = False) -> None:
        if not batch:
            return
        try:
            entries: Sequence[LogEntry] = self._recorder.entries(batch)
            with self._db.write() as connection:
                # Shared among writers; an erasure takes it alone, so none can commit after this check.
                self._db.lock(connection, ERASING, shared=True)
                entries = self._log.unerased(connection, entries)
                # A commit can succeed although its reply is lost; the retry then meets its own rows.
                entries = self._log.unwritten(connection, entries) if suspect else entries
                group_invented_names(self._db, connection, entries)
                self._log.append(connection, entries)
                afterwards = [observe(connection, entries) for observe in self.observers]
        except _OUTAGES:
            raise
        except Exception as error:
            if suspect and len(batch) == 1:
                self._rejected(error)
                self._settle(1, written=False)
                return
            middle = len(batch) // 2 if suspect else 0
            self._write(batch[:middle], suspect=True)
            self._write(batch[middle:], suspect=True)
        else:
            with ErrorBoundary("taking up new guidelines"):
                for committed in filter(None, afterwards):
                    committed()
            self._settle(len(batch), written=True)

    def _settle(self, count: int, *, written: bool) -> None:
        with self._changed:
            for _ in range(count):
                self._queue.popleft()
            self._settled += count
            self._written += count if written else 0
            self._dropped += 0 if written else count
            self._changed.notify_all()

    def _do_writes(self, writes: dict[tuple[DeferredWrite, Hashable], Any], deferred: int) -> None:
        grouped: dict[DeferredWrite, list[Any]] = {}
        for (write, _), item in writes.items():
            grouped.setdefault(write, []).append(item)
        for write, items in grouped.items():
            try:
                with self._db.write() as connection:
                    self._db.lock(connection, ERASING, shared=True)
                    write(connection, items)
            except _OUTAGES:
                raise
            except Exception as error:
                self._rejected(error)
        with self._changed:
            for key, item in writes.items():
                if self._writes[key] is item:
                    del self._writes[key]
            self._writes_done = deferred
            self._changed.notify_all()

    def _rejected(self, error: Exception) -> None:
        self._last_error = str(error) if isinstance(error, RejectedError) else repr(error)
        self._warn_once("rejected", f"A record was dropped; see memory.health(). {self._last_error}")

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            logger.warning("%s", message)
