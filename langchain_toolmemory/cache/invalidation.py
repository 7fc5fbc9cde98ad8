"""Invalidations. An entry has tags: its tool, caller, arguments and writers. An invalidation is a set of tags,
and drops every entry that has them all and whose call began before this process learned of it.

Invalidations get a serial number in the database, in commit order, so one cheap query tells whether any is new.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, func, select

from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.store.counters import advance, read_counter
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import cache_entries, invalidations

Tags = frozenset[str]
EVERYTHING: Tags = frozenset()

_SERIAL = "invalidations"
_MAX_KNOWN = 2000


class Invalidations:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = forking.Lock()
        self._known: OrderedDict[Tags, int] = OrderedDict()
        self._synced_at = 0.0
        self.clock = 0
        """Ticks with each invalidation that this process learns of."""
        self.serial = -1

    def tags(self, names: Iterable[str]) -> Tags:
        # With no database there is no key, and nothing to hide. Its first sync drops what was tagged like this.
        return frozenset(names if self._db.unwritable else (self._db.hash(name, 12) for name in names))

    def note(self, tag_set: Tags) -> None:
        with self._lock:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
                tag_set = EVERYTHING
            self._known[tag_set] = self.clock + 1
            self._known.move_to_end(tag_set)
            self.clock += 1

    def invalidated(self, tags: Tags, since: int) -> bool:
        with self._lock:
            for tag_set, at in reversed(self._known.items()):
                if at <= since:
                    break
                if tag_set <= tags:
                    return True
        return False

    def sync(self, connection: Connection) -> None:
        serial, known, now = read_counter(self._db, connection, _SERIAL), self.serial, time.time()
        if serial > known:
            # Old invalidations are swept away, so a worker that has been out of touch cannot know what it missed.
            tag_sets = self._since(connection, known) if now - self._synced_at < DAY else [EVERYTHING]
            with self._lock:
                if serial > self.serial:
                    for tag_set in tag_sets:
                        self.note(tag_set)
                    self.serial = serial
        self._synced_at = now

    def invalidated_in_store(self, connection: Connection, tags: Tags, serial: int) -> bool:
        return any(tag_set <= tags for tag_set in self._since(connection, serial))

    def publish(self, connection: Connection, tag_sets: Sequence[Tags]) -> None:
        serial, now = advance(self._db, connection, _SERIAL), time.time()
        rows = [{"tags": " ".join(sorted(tag_set)), "serial": serial, "created_at": now} for tag_set in set(tag_sets)]
        self._db.upsert(connection, invalidations, rows)

    def lock(self, connection: Connection) -> None:
        """Until this transaction ends, nobody can publish."""
        advance(self._db, connection, _SERIAL, 0)

    def sweep(self, connection: Connection) -> None:
        oldest = connection.scalar(
            select(func.min(cache_entries.c.created_at)).where(self._db.in_workspace(cache_entries))
        )
        self._db.delete(connection, invalidations, invalidations.c.created_at < (oldest or time.time()) - 2 * DAY)

    def _since(self, connection: Connection, serial: int) -> list[Tags]:
        query = select(invalidations.c.tags).where(
            self._db.in_workspace(invalidations), invalidations.c.serial > serial
        )
        tag_sets = [frozenset(text.split()) for text in connection.scalars(query.limit(_MAX_KNOWN))]
        return tag_sets if len(tag_sets) < _MAX_KNOWN else [EVERYTHING]
