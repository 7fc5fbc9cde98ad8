"""Invalidations. An entry has topics: its tool, caller, arguments and writers. A mark is a set of topics,
and spoils every entry that has them all and whose call began before this process learned of the mark.

Marks get a serial number in the database, in commit order, so one cheap query tells whether any is new.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, func, select

from langchain_toolmemory.core import forking
from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.store.counters import advance, read_counter
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import cache_entries, invalidations

Topics = frozenset[str]
EVERYTHING: Topics = frozenset()

_SERIAL = "invalidations"
_MAX_MARKS = 2000


class Marks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = forking.Lock()
        self._marks: OrderedDict[Topics, int] = OrderedDict()
        self._synced_at = 0.0
        self.clock = 0
        """Ticks with each mark that this process learns of."""
        self.serial = -1

    def topics(self, names: Iterable[str]) -> Topics:
        return frozenset(self._db.hash(name, 12) for name in names)

    def note(self, mark: Topics) -> None:
        with self._lock:
            if len(self._marks) >= _MAX_MARKS:
                self._marks.clear()
                mark = EVERYTHING
            self._marks[mark] = self.clock + 1
            self._marks.move_to_end(mark)
            self.clock += 1

    def spoil(self, topics: Topics, since: int) -> bool:
        with self._lock:
            for mark, at in reversed(self._marks.items()):
                if at <= since:
                    break
                if mark <= topics:
                    return True
        return False

    def sync(self, connection: Connection) -> None:
        serial, known, now = read_counter(self._db, connection, _SERIAL), self.serial, time.time()
        if serial > known:
            # Old marks are swept away, so a worker that has been out of touch cannot know what it missed.
            marks = self._since(connection, known) if now - self._synced_at < DAY else [EVERYTHING]
            with self._lock:
                if serial > self.serial:
                    for mark in marks:
                        self.note(mark)
                    self.serial = serial
        self._synced_at = now

    def spoil_stored(self, connection: Connection, topics: Topics, serial: int) -> bool:
        return any(mark <= topics for mark in self._since(connection, serial))

    def publish(self, connection: Connection, marks: Sequence[Topics]) -> None:
        serial, now = advance(self._db, connection, _SERIAL), time.time()
        rows = [{"topics": " ".join(sorted(mark)), "serial": serial, "created_at": now} for mark in set(marks)]
        self._db.upsert(connection, invalidations, rows)

    def lock(self, connection: Connection) -> None:
        """Until this transaction ends, nobody can publish."""
        advance(self._db, connection, _SERIAL, 0)

    def sweep(self, connection: Connection) -> None:
        oldest = connection.scalar(select(func.min(cache_entries.c.created_at)).where(self._db.mine(cache_entries)))
        self._db.delete(connection, invalidations, invalidations.c.created_at < (oldest or time.time()) - 2 * DAY)

    def _since(self, connection: Connection, serial: int) -> list[Topics]:
        query = select(invalidations.c.topics).where(self._db.mine(invalidations), invalidations.c.serial > serial)
        marks = [frozenset(text.split()) for text in connection.scalars(query.limit(_MAX_MARKS))]
        return marks if len(marks) < _MAX_MARKS else [EVERYTHING]
