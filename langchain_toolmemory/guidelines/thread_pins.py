"""What each thread has been shown, so that it is shown the same again, by any worker.

A thread holds one edition of the guidelines, and the note that went with each of its requests. The notes are
let go after an idle spell, by which time no provider has the prompt cached. So is the edition, but only where we
can keep the request valid when the tools change: `renew`.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import xxhash
from cachebox import LRUCache
from sqlalchemy import Connection, bindparam, exists, select

from langchain_toolmemory.core.caller import Identity
from langchain_toolmemory.core.clock import DAY, HOUR, MINUTE
from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.guidelines.audience import Audience
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.store.counters import SCRUBS, read_counter
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import thread_notes, threads

IDLE = HOUR
SENT = "sent"
"""The note that lists a hand-built graph's stamps. Other workers append to it."""

_KEPT_FOR = 365 * DAY
_MAX_THREADS = 10_000
_TOUCH_EVERY = 5 * MINUTE
_WAIT = 0.5  # longer than other waits: giving up changes what the thread is shown


class PinnedThread:
    __slots__ = ("edition", "guidelines", "last_request", "new", "notes", "rewritten", "seen_at", "stored_at")

    def __init__(self, edition: int, guidelines: View, rewritten: int, *, new: bool = False) -> None:
        self.edition, self.guidelines, self.rewritten = edition, guidelines, rewritten
        self.notes: dict[str, str] = {}
        self.last_request: str | None = None
        self.new = new
        """This is its first model call on any worker, so the database has no notes for it."""
        self.seen_at, self.stored_at = time.time(), 0.0


class ThreadPins(Erasable):
    def __init__(self, db: Database, log: CallLog, writer: Writer, snapshots: SnapshotCache, holdout: float) -> None:
        self._db, self._log, self._writer, self._snapshots, self.holdout = db, log, writer, snapshots, holdout
        self._known: LRUCache[Identity, PinnedThread] = LRUCache(_MAX_THREADS)
        self._swept_at = time.time()
        self._stored = select(threads.c.edition, threads.c.seen_at).where(*self._which(threads))
        self._notes = select(thread_notes.c.message, thread_notes.c.note).where(*self._which(thread_notes))

    def guided(self, identity: Identity) -> bool | None:
        """None when there is no experiment, or no thread to assign to a side."""
        if not self.holdout or not (identity.thread_id or identity.run):
            return None
        name = f"{self._db.workspace}\0{identity.caller}\0{identity.thread_id or identity.run}"
        return xxhash.xxh3_64_intdigest(name.encode()) / 2**64 >= self.holdout

    def known(self, identity: Identity, *, renew: bool, new: bool = False) -> PinnedThread | None:
        """The thread, if finding it takes no query."""
        snapshot, now = self._snapshots.current, time.time()
        thread = self._known.get(identity)
        # After an idle spell, another worker may have renewed it.
        fresh = thread and (now - thread.seen_at < IDLE or not (renew or identity.thread_id))
        if (
            thread
            and fresh
            and max(thread.edition, 0) >= snapshot.rolled_back
            and thread.rewritten == snapshot.rewritten
        ):
            thread.seen_at, thread.new = now, False
            if now - thread.stored_at > _TOUCH_EVERY:
                self._store(identity, thread)
            return thread

        shown_elsewhere = identity.thread_id and not new
        return None if thread or shown_elsewhere or self._snapshots.stale else self._start(identity, new=True)

    def find(self, identity: Identity, *, renew: bool) -> PinnedThread:
        """Asks the database, briefly. If it does not answer, the thread starts from what this worker has."""
        if thread := self.known(identity, renew=renew):
            return thread
        with suppress(ToolMemoryError):
            if thread := self._db.with_deadline(partial(self._load, identity=identity, renew=renew), deadline=_WAIT):
                return self._keep(identity, thread)
        snapshot = self._snapshots.current
        shared = snapshot.contents.view(Audience.of(identity.caller), {})
        return self._start(identity) or self._keep(identity, PinnedThread(snapshot.edition, shared, snapshot.rewritten))

    def _start(self, identity: Identity, *, new: bool = False) -> PinnedThread | None:
        snapshot = self._snapshots.current
        view = self._snapshots.view(identity.caller, snapshot, snapshot.edition, None)
        if view is None:
            return None
        return self._keep(identity, PinnedThread(snapshot.edition, view, snapshot.rewritten, new=new))

    def load_notes(self, identity: Identity, thread: PinnedThread) -> None:
        if identity.thread_id:
            with suppress(ToolMemoryError):
                rows = self._db.with_deadline(lambda connection: connection.execute(self._notes, _row(identity)).all())
                thread.notes.update(
                    {
                        key: note
                        for key, note in rows
                        if key not in thread.notes or (len(note) > len(thread.notes[key]) > 0 and key == SENT)
                    }
                )

    def add_note(self, identity: Identity, thread: PinnedThread, message: str, note: str) -> None:
        thread.notes[message] = note
        if identity.thread_id and self._db.opened:
            row = {**_row(identity), "message": message, "note": note}
            self._writer.defer(self._write_notes, (identity, message), (row, self._snapshots.current.scrubs))

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        for table in (threads, thread_notes):
            self._db.delete(connection, table, erasure.rows(table))
        return {}

    def drop_copies(self) -> None:
        """Those that were not deleted come back from the database. A run's are nowhere else, and end with it."""
        for identity, thread in self._known.copy().items():
            if identity.thread_id:
                thread.notes = {}

    def _which(self, table: Any) -> list[Any]:
        same = [table.c[name] == bindparam(name) for name in ("caller", "thread_id")]
        return [self._db.in_workspace(table), *same]

    def _load(self, connection: Connection, identity: Identity, *, renew: bool) -> PinnedThread | None:
        if self._snapshots.stale:
            self._snapshots.load(connection)
        snapshot, last = self._snapshots.current, self._known.get(identity)
        if identity.thread_id and not (last and time.time() - last.seen_at < IDLE):
            last = connection.execute(self._stored, _row(identity)).first() or last  # type: ignore[assignment]
        edition = snapshot.edition
        if last and not (renew and time.time() - last.seen_at > IDLE + _TOUCH_EVERY):
            edition = last.edition if max(last.edition, 0) >= snapshot.rolled_back else edition
        view = self._snapshots.view(identity.caller, snapshot, edition, connection)
        return None if view is None else PinnedThread(edition, view, snapshot.rewritten, new=not last)

    def _keep(self, identity: Identity, thread: PinnedThread) -> PinnedThread:
        if identity.run and (before := self._known.get(identity)):
            thread.notes, thread.last_request = before.notes, before.last_request
        if identity.thread_id or identity.run:
            self._known[identity] = thread
            self._store(identity, thread)
        return thread

    def _store(self, identity: Identity, thread: PinnedThread) -> None:
        thread.stored_at = thread.seen_at
        if identity.thread_id:
            row = {**_row(identity), "edition": thread.edition, "seen_at": thread.seen_at}
            self._writer.defer(self._write_threads, identity, row)

    def _write_threads(self, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
        if erased_at := self._log.erasures(connection, rows[0]["seen_at"]):
            rows = [row for row in rows if row["seen_at"] > erased_at(row["caller"])]
        self._db.upsert(connection, threads, sorted(rows, key=lambda row: (row["caller"], row["thread_id"])))
        if (now := time.time()) - self._swept_at > _TOUCH_EVERY:
            self._swept_at, notes = now, thread_notes.c
            active = exists().where(
                self._db.in_workspace(threads, caller=notes.caller, thread_id=notes.thread_id),
                threads.c.seen_at > now - 2 * IDLE,
            )
            self._db.delete(connection, thread_notes, ~active)
            self._db.delete(connection, threads, threads.c.seen_at < now - _KEPT_FOR)

    def _write_notes(self, connection: Connection, items: Sequence[tuple[dict[str, Any], int]]) -> None:
        # A note made before a fact was forgotten may quote it.
        scrubs = read_counter(self._db, connection, SCRUBS)
        self._db.upsert(connection, thread_notes, [row for row, seen in items if seen == scrubs])


def _row(identity: Identity) -> dict[str, Any]:
    return {"caller": str(identity.caller), "thread_id": identity.thread_id}
