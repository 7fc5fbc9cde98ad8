"""Cached results: in this process's memory, and for `persist=True` in the database too."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from cachebox import LRUCache
from sqlalchemy import Connection, bindparam, select

from langchain_toolmemory.cache.error_like import may_be_failure
from langchain_toolmemory.cache.invalidation import Invalidations
from langchain_toolmemory.cache.lookup import CacheEntry, Lookup, of_tenant, owners_for, selection, written
from langchain_toolmemory.cache.single_flight import SingleFlight
from langchain_toolmemory.cache.values import from_json, holds_secret
from langchain_toolmemory.core.caller import caller_in, tenant_of
from langchain_toolmemory.core.clock import MINUTE
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.recording.call_log import LogEntry
from langchain_toolmemory.recording.outcome import outcome_of
from langchain_toolmemory.recording.recorder import PendingCall, Recorder
from langchain_toolmemory.recording.retries import Conversation
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.redaction.masker import secrets_in
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import cache_entries

MAX_BYTES = 128 << 20
MAX_ENTRY_BYTES = MAX_BYTES // 4

_OVERHEAD = 1500
_USUAL_WRITE = 0.5
_UNSETTLED_FOR = MINUTE


class _Unsaved(NamedTuple):
    key: str
    tool: str
    entry: CacheEntry
    secrets: Collection[str]
    conversation: Conversation


class ResultCache(Erasable):
    def __init__(self, db: Database, writer: Writer, recorder: Recorder) -> None:
        self._db, self._writer, self._recorder = db, writer, recorder
        self.invalidations = Invalidations(db)
        self.flights = SingleFlight()
        self.writers = ToolNames("invalidated_by")
        """Tools that some cached tool is `invalidated_by`."""
        self._entries: LRUCache[object, CacheEntry] = LRUCache(MAX_BYTES, getsizeof=_size)
        self._unsettled: dict[object, tuple[str, float]] = {}
        """Writes that may land at any moment, each with its tool and when we last heard of it."""
        self._swept_at = 0.0
        self._stored = select(cache_entries).where(
            db.in_workspace(cache_entries), cache_entries.c.key == bindparam("key")
        )

    def needs_database(self, lookup: Lookup) -> bool:
        if self._db.unwritable:  # no other worker's write could be heard of
            return bool(lookup.policy.writers)
        return lookup.policy.confirmed or self.invalidations.serial < 0

    def find(self, lookup: Lookup) -> CacheEntry | None:
        """A filled entry on a hit, an empty one to fill on a miss, or None if the database cannot confirm either."""
        if self._unsettled and any(tool in lookup.policy.writers for tool, _ in list(self._unsettled.values())):
            return None
        if not self.needs_database(lookup):
            return self.held(lookup) or self._blank(lookup)
        try:
            return self._db.with_deadline(lambda connection: self._confirmed(connection, lookup))
        except ToolMemoryError:
            return None

    def fresh(self, entry: CacheEntry) -> bool:
        clock = self.invalidations.clock
        if entry.clock != clock and self.invalidations.invalidated(entry.tags, entry.clock):
            return False
        entry.clock = clock
        return time.time() < entry.expires_at

    def fill(self, lookup: Lookup, entry: CacheEntry, pending: PendingCall) -> None:
        held = self.fresh(entry) and self._hold(lookup, entry)
        if held and lookup.policy.persist and not pending.shape_only and self._db.opened:
            own = secrets_in(
                self._recorder.scanner, lookup.args, pending.definition.secrets if pending.definition else ()
            )
            unsaved = _Unsaved(
                self._db.hash(lookup.digest),
                lookup.policy.tool,
                entry,
                [*own, *pending.secrets],
                pending.identity.conversation,
            )
            self._writer.defer(self._save, unsaved.key, unsaved)

    def may_keep(self, tool: str, result: object) -> bool:
        outcome = self._recorder.outcome(tool, result)
        return outcome.status == "success" and (outcome.certain or not may_be_failure(outcome.content))

    def end_write(self, tool: str, run: object, ending: object) -> None:
        """`ending` is what the tool returned or raised. One that was cancelled or timed out may yet land."""
        outcome = outcome_of(error=ending) if isinstance(ending, BaseException) else outcome_of(ending)
        if outcome.status == "cancelled" or outcome.kind == "timeout":
            self.expect_write(tool, tool)
        self.note_write(tool, run)

    def refresh(self, lookup: Lookup) -> None:
        self._announce([next(lookup.tags())])

    def expect_write(self, tool: str, run: object) -> None:
        """Until `note_write` for this run, or for a while, the tool's readers are not cached."""
        self._unsettled[run] = tool, time.monotonic()

    def note_write(self, tool: str, run: object = None) -> None:
        self._announce([written(tool)])
        self._unsettled.pop(run, None)

    def invalidate(self, connection: Connection, tool: str | None, caller: str | None, args: Mapping[str, Any]) -> None:
        """Call `poll` once the transaction has committed."""
        owners: Iterable[str | None] = [None] if caller is None else owners_for(caller)
        selections = [list(selection(tool, owner, args)) for owner in owners]
        if caller and caller.endswith("\t"):
            selections.append([*selection(tool, None, args), of_tenant(str(tenant_of(caller)))])
        self._publish(connection, selections)

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        if erasure.whole_tenant:
            self.invalidate(connection, None, caller_in(erasure.tenant, None), {})
        return {"cache_entries": self.delete_for(connection, erasure.callers)}

    def delete_for(self, connection: Connection, callers: Collection[str]) -> int:
        self._publish(connection, [selection(None, owner, {}) for owner in set().union(*map(owners_for, callers))])
        present = connection.scalars(
            select(cache_entries.c.caller).distinct().where(self._db.in_workspace(cache_entries))
        )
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
        if self.invalidations.serial >= 0:
            with self._db.read() as connection:
                self.invalidations.sync(connection)
        if time.time() - self._swept_at > MINUTE:
            self._swept_at = time.time()
            for key, entry in self._entries.copy().items():
                if not self.fresh(entry):
                    self._entries.pop(key, None)
            with self._db.write() as connection:
                self.sweep(connection)

    def delete_revealed(self, connection: Connection, entries: Sequence[LogEntry]) -> None:
        """Deletes the stored results that hold what these later calls have shown to be a secret."""
        for entry in (entry for entry in entries if entry.revealed):
            theirs = self._db.in_workspace(cache_entries, caller=str(entry.call.caller))
            stored = connection.execute(select(cache_entries.c.key, cache_entries.c.value).where(theirs)).all()
            spelt = [msgspec.json.encode(secret)[1:-1] for secret in entry.revealed]
            for key in [key for key, value in stored if any(text in value for text in spelt)]:
                self._db.delete(connection, cache_entries, key=key)

    def sweep(self, connection: Connection) -> None:
        self._db.delete(connection, cache_entries, cache_entries.c.expires_at < time.time())
        self.invalidations.sweep(connection)

    def held(self, lookup: Lookup) -> CacheEntry | None:
        entry = self._entries.get(lookup.key)
        return entry if entry and self.fresh(entry) and time.time() < entry.created_at + lookup.policy.ttl else None

    def _blank(self, lookup: Lookup) -> CacheEntry:
        serial, clock, now = self.invalidations.serial, self.invalidations.clock, time.time()
        tags = self.invalidations.tags(lookup.tags())
        return CacheEntry(lookup.code, lookup.caller, tags, clock, serial, now, now + lookup.policy.ttl)

    def _confirmed(self, connection: Connection, lookup: Lookup) -> CacheEntry:
        self.invalidations.sync(connection)
        if held := self.held(lookup):
            return held
        entry, policy = self._blank(lookup), lookup.policy
        row = (
            connection.execute(self._stored, {"key": self._db.hash(lookup.digest)}).first() if policy.persist else None
        )
        # Rows are in the database's time. Where two clocks differ, the later one decides.
        behind = max(self._db.clock_offset(connection), 0) if row else 0
        if row is None or (expires_at := min(row.expires_at, row.created_at + policy.ttl) - behind) <= time.time():
            return entry
        overdue = any(self.invalidations.tags(names) <= entry.tags for names in self._writer.waiting(self._publish))
        if not overdue and not self.invalidations.invalidated_in_store(connection, entry.tags, row.serial):
            with suppress(ValueError):  # a damaged row is a miss
                value = from_json(bytes(row.value), pair=policy.pair)
                entry.value, entry.caller, entry.duration = value, row.caller, row.duration
                entry.created_at, entry.expires_at = row.created_at - behind, expires_at
                self._hold(lookup, entry)
        return entry

    def _hold(self, lookup: Lookup, entry: CacheEntry) -> bool:
        if fits := bool(entry.value and entry.value.size <= MAX_ENTRY_BYTES):
            self._entries[lookup.key] = entry
        return fits

    def _announce(self, names: Iterable[str]) -> None:
        """The one wait that an agent is allowed: briefly, for other workers to be able to see this."""
        names = tuple(names)
        if self._db.opened or self._db.unwritable:  # until then, nothing is cached
            self.invalidations.note(self.invalidations.tags(names))
        try:
            self._db.with_deadline(lambda connection: self._publish(connection, [names]), write=True)
        except ToolMemoryError:
            self._writer.defer(self._publish, names, names, hurry=True)

    def _publish(self, connection: Connection, invalidations: Sequence[Iterable[str]]) -> None:
        self.invalidations.publish(connection, [self.invalidations.tags(names) for names in invalidations])

    def _save(self, connection: Connection, unsaved: Sequence[_Unsaved]) -> None:
        rows, offset = [], self._db.clock_offset(connection)
        for key, tool, entry, own, conversation in sorted(unsaved, key=lambda item: item.key):
            secrets = [*own, *self._recorder.secrets.known(conversation)]
            json = entry.value.as_json() if entry.value else None
            if json and not holds_secret(json, self._recorder.scanner, secrets):
                row = {"key": key, "tool": tool, "value": json, "caller": entry.caller, "serial": entry.serial}
                times = {"created_at": entry.created_at + offset, "expires_at": entry.expires_at + offset}
                rows.append((entry, {**row, **times, "duration": entry.duration}))
        self.invalidations.lock(connection)
        self.invalidations.sync(connection)
        self._db.upsert(connection, cache_entries, [row for entry, row in rows if self.fresh(entry)])


def _size(_: object, entry: CacheEntry) -> int:
    return _OVERHEAD + (entry.value.size if entry.value else 0)
