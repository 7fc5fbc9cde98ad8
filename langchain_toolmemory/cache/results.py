"""Cached results: in this process's memory, and for `persist=True` in the database too."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from cachebox import LRUCache
from msgspec import Struct
from sqlalchemy import Connection, bindparam, select

from langchain_toolmemory.cache.lookup import EVERYONE, Lookup, selection, written
from langchain_toolmemory.cache.marks import Marks, Topics
from langchain_toolmemory.cache.values import Kept, from_json, holds_secret
from langchain_toolmemory.core.clock import MINUTE
from langchain_toolmemory.core.errors import ToolMemoryError
from langchain_toolmemory.core.masking import secrets_in
from langchain_toolmemory.core.trail import Conversation
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.recorder import Draft, Recorder
from langchain_toolmemory.store.schema import cache_entries
from langchain_toolmemory.store.writer import Writer

MAX_BYTES = 128 << 20
MAX_ENTRY_BYTES = MAX_BYTES // 4

_OVERHEAD = 1500
_USUAL_WRITE = 0.5
_UNSETTLED_FOR = MINUTE


class Entry(Struct):
    """Made before the tool runs, so that a write which overlaps the call spoils its result."""

    code: tuple[object, ...]
    caller: str
    topics: Topics
    clock: int
    serial: int
    created_at: float
    expires_at: float
    duration: float = 0.0
    kept: Kept | None = None


class _Unsaved(NamedTuple):
    key: str
    tool: str
    entry: Entry
    secrets: Collection[str]
    conversation: Conversation


class Results:
    def __init__(self, db: Database, writer: Writer, recorder: Recorder) -> None:
        self._db, self._writer, self._recorder = db, writer, recorder
        self.marks = Marks(db)
        self.writers: set[str] = set()
        """Tools that some cached tool is `invalidated_by`."""
        self._entries: LRUCache[object, Entry] = LRUCache(MAX_BYTES, getsizeof=_size)
        self._unsettled: dict[object, tuple[str, float]] = {}
        """Writes that may land at any moment, each with its tool and when we last heard of it."""
        self._swept_at = 0.0
        self._stored = select(cache_entries).where(db.mine(cache_entries), cache_entries.c.key == bindparam("key"))

    def needs_database(self, lookup: Lookup) -> bool:
        return lookup.policy.confirmed or self.marks.serial < 0

    def find(self, lookup: Lookup) -> Entry | None:
        """A filled entry on a hit, an empty one to fill on a miss, or None if the database cannot confirm either."""
        if self._unsettled and any(tool in lookup.policy.writers for tool, _ in list(self._unsettled.values())):
            return None
        if not self.needs_database(lookup):
            return self.held(lookup) or self._blank(lookup)
        try:
            return self._db.quickly(lambda connection: self._confirmed(connection, lookup))
        except ToolMemoryError:
            return None

    def fresh(self, entry: Entry) -> bool:
        clock = self.marks.clock
        if entry.clock != clock and self.marks.spoil(entry.topics, entry.clock):
            return False
        entry.clock = clock
        return time.time() < entry.expires_at

    def fill(self, lookup: Lookup, entry: Entry, draft: Draft) -> None:
        if self.fresh(entry) and self._hold(lookup, entry) and lookup.policy.persist and not draft.shape_only:
            own = secrets_in(self._recorder.scanner, lookup.args, draft.definition.secrets if draft.definition else ())
            unsaved = _Unsaved(
                self._db.hash(lookup.digest),
                lookup.policy.tool,
                entry,
                [*own, *draft.secrets],
                draft.identity.conversation,
            )
            self._writer.defer(self._save, unsaved.key, unsaved)

    def refresh(self, lookup: Lookup) -> None:
        self._announce([next(lookup.topics())])

    def expect_write(self, tool: str, run: object) -> None:
        """Until `note_write` for this run, or for a while, the tool's readers are not cached."""
        self._unsettled[run] = tool, time.monotonic()

    def note_write(self, tool: str, run: object = None) -> None:
        self._announce([written(tool)])
        self._unsettled.pop(run, None)

    def invalidate(self, connection: Connection, tool: str | None, caller: str | None, args: Mapping[str, Any]) -> None:
        """Call `marks.sync` once the transaction has committed."""
        owners = [None] if caller is None else [caller, EVERYONE]
        self.marks.publish(connection, [self.marks.topics(selection(tool, owner, args)) for owner in owners])

    def erase(self, connection: Connection, callers: Collection[str]) -> int:
        self.marks.publish(connection, [self.marks.topics(selection(None, one, {})) for one in (*callers, EVERYONE)])
        present = connection.scalars(select(cache_entries.c.caller).distinct().where(self._db.mine(cache_entries)))
        stored = sum(self._db.delete(connection, cache_entries, caller=one) for one in set(present) & set(callers))
        return max(stored, self.drop(set(callers)))

    def drop(self, callers: Collection[str] | None) -> int:
        keys = [key for key, entry in self._entries.copy().items() if callers is None or entry.caller in callers]
        return sum(self._entries.pop(key, None) is not None for key in keys)

    def poll(self) -> None:
        ages = {run: (tool, time.monotonic() - since) for run, (tool, since) in list(self._unsettled.items())}
        for tool in {tool for tool, age in ages.values() if age > _USUAL_WRITE}:
            self.note_write(tool)
        for run in (run for run, (_, age) in ages.items() if age > _UNSETTLED_FOR):
            self._unsettled.pop(run, None)
        if self.marks.serial >= 0:
            with self._db.read() as connection:
                self.marks.sync(connection)
        if time.time() - self._swept_at > MINUTE:
            self._swept_at = time.time()
            for key, entry in self._entries.copy().items():
                if not self.fresh(entry):
                    self._entries.pop(key, None)
            with self._db.write() as connection:
                self.sweep(connection)

    def delete_revealed(self, connection: Connection, caller: str, secrets: Collection[str]) -> None:
        """Deletes the caller's stored results that hold what a later call has shown to be a secret."""
        stored = select(cache_entries.c.key, cache_entries.c.value).where(self._db.mine(cache_entries, caller=caller))
        spelt = [msgspec.json.encode(secret)[1:-1] for secret in secrets]
        for key in [key for key, value in connection.execute(stored) if any(text in value for text in spelt)]:
            self._db.delete(connection, cache_entries, key=key)

    def sweep(self, connection: Connection) -> None:
        self._db.delete(connection, cache_entries, cache_entries.c.expires_at < time.time())
        self.marks.sweep(connection)

    def held(self, lookup: Lookup) -> Entry | None:
        entry = self._entries.get(lookup.key)
        return entry if entry and self.fresh(entry) and time.time() < entry.created_at + lookup.policy.ttl else None

    def _blank(self, lookup: Lookup) -> Entry:
        serial, clock, now = self.marks.serial, self.marks.clock, time.time()
        topics = self.marks.topics(lookup.topics())
        return Entry(lookup.code, lookup.caller, topics, clock, serial, now, now + lookup.policy.ttl)

    def _confirmed(self, connection: Connection, lookup: Lookup) -> Entry:
        self.marks.sync(connection)
        if held := self.held(lookup):
            return held
        entry, policy = self._blank(lookup), lookup.policy
        row = (
            connection.execute(self._stored, {"key": self._db.hash(lookup.digest)}).first() if policy.persist else None
        )
        if row is None or (expires_at := min(row.expires_at, row.created_at + policy.ttl)) <= time.time():
            return entry
        overdue = any(self.marks.topics(names) <= entry.topics for names in self._writer.waiting(self._publish))
        if not overdue and not self.marks.spoil_stored(connection, entry.topics, row.serial):
            with suppress(ValueError):  # a damaged row is a miss
                kept = from_json(bytes(row.value), pair=policy.pair)
                entry.kept, entry.caller, entry.duration = kept, row.caller, row.duration
                entry.created_at, entry.expires_at = row.created_at, expires_at
                self._hold(lookup, entry)
        return entry

    def _hold(self, lookup: Lookup, entry: Entry) -> bool:
        if fits := bool(entry.kept and entry.kept.size <= MAX_ENTRY_BYTES):
            self._entries[lookup.key] = entry
        return fits

    def _announce(self, names: Iterable[str]) -> None:
        """The one wait that an agent is allowed: briefly, for other workers to be able to see this."""
        names = tuple(names)
        if self._db.opened:  # until then, nothing is cached
            self.marks.note(self.marks.topics(names))
        try:
            self._db.quickly(lambda connection: self._publish(connection, [names]), write=True)
        except ToolMemoryError:
            self._writer.defer(self._publish, names, names, hurry=True)

    def _publish(self, connection: Connection, marks: Sequence[Iterable[str]]) -> None:
        self.marks.publish(connection, [self.marks.topics(names) for names in marks])

    def _save(self, connection: Connection, unsaved: Sequence[_Unsaved]) -> None:
        rows = []
        for key, tool, entry, own, conversation in sorted(unsaved, key=lambda item: item.key):
            secrets = [*own, *self._recorder.secrets.known(conversation)]
            json = entry.kept.as_json() if entry.kept else None
            if json and not holds_secret(json, self._recorder.scanner, secrets):
                fields = ("caller", "serial", "duration", "created_at", "expires_at")
                rows.append(
                    (entry, {"key": key, "tool": tool, "value": json} | {name: getattr(entry, name) for name in fields})
                )
        self.marks.lock(connection)
        self.marks.sync(connection)
        self._db.upsert(connection, cache_entries, [row for entry, row in rows if self.fresh(entry)])


def _size(_: object, entry: Entry) -> int:
    return _OVERHEAD + (entry.kept.size if entry.kept else 0)
