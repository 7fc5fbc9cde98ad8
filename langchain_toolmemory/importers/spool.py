"""Holds what an import has read until all of it is known to be sound, in little memory.

It is a private SQLite database. Its file has no name, and goes when the import ends, however that happens.
"""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

from langchain_toolmemory.importers.imported_call import ImportedCall, Part

_BATCH = 200


class Spool:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode=OFF; CREATE TABLE ready (items);"
            "CREATE TABLE originals (copy_key PRIMARY KEY, fingerprint) WITHOUT ROWID;"
            "CREATE TABLE parts (format, source, name, at, value); CREATE INDEX groups ON parts (format, name)"
        )
        self._items: list[Any] = []
        self.count = 0

    def close(self) -> None:
        self._db.close()

    def add(self, item: object) -> None:
        if isinstance(item, ImportedCall) and item.copy_key:  # a copy takes the first one's fingerprint
            self._db.execute("INSERT OR IGNORE INTO originals VALUES (?,?)", (item.copy_key, item.fingerprint))
            first = self._db.execute("SELECT fingerprint FROM originals WHERE copy_key = ?", (item.copy_key,))
            (item.fingerprint,) = first.fetchone()
        self._items.append(item)
        self.count += 1
        if len(self._items) == _BATCH:
            self._store()

    def add_part(self, format_number: int, source: int, part: Part) -> None:
        name = source if part.group is None else ascii(part.group)
        self._db.execute(
            "INSERT INTO parts VALUES (?,?,?,?,?)", (format_number, source, name, part.at, pickle.dumps(part.value))
        )

    def groups(self) -> Iterator[tuple[int, set[int], Iterator[Any]]]:
        """Each one's format, sources and values. The earliest comes first: exports often start with the newest."""
        ordered = (
            "SELECT format, name, group_concat(DISTINCT source) FROM parts GROUP BY 1, 2 ORDER BY min(at), min(rowid)"
        )
        for format_number, name, sources in self._db.execute(ordered):
            rows = self._db.execute(
                "SELECT value FROM parts WHERE format = ? AND name = ? ORDER BY rowid", (format_number, name)
            )
            yield format_number, set(map(int, sources.split(","))), (pickle.loads(value) for (value,) in rows)

    def items(self) -> Iterator[Any]:
        self._store()
        for (items,) in self._db.execute("SELECT items FROM ready ORDER BY rowid"):
            yield from pickle.loads(items)

    def _store(self) -> None:
        self._db.execute("INSERT INTO ready VALUES (?)", (pickle.dumps(self._items),))
        self._items = []
