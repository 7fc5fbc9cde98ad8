"""SQLite, in WAL mode: one writer at a time, and readers that never wait for it."""

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, exc, func
from sqlalchemy.dialects import sqlite

from langchain_toolmemory.errors import InputError, StoreUnavailableError
from langchain_toolmemory.store.backends.base import DEFAULT_PATH, LOCK_TIMEOUT, Backend, new_engine

_QUICK_TO_REWRITE = 16 << 20


class SQLite(Backend):
    begin_snapshot = "BEGIN"
    clock = "SELECT (julianday('now') - 2440587.5) * 86400"
    in_process = True

    def __init__(self, path: str | None) -> None:
        # Each connection to ":memory:" would be a database of its own, so a private file stands in.
        self._path = None if path in (None, "", ":memory:") else Path(str(path)).expanduser()
        self.url = URL.create("sqlite", database=str(self._path or ":memory:"))

    def prepare(self, *, create: bool) -> None:
        if self._path is None:
            self._path = Path(tempfile.mkdtemp(prefix="toolmemory-"), "memory.db")
            weakref.finalize(self, _remove_folder, self._path.parent, os.getpid())
        self._path = self._path.absolute()
        if self._path.exists():
            return
        if not create:
            raise InputError(f"There is no database at {self}. Name one with --url or $TOOLMEMORY_URL.")
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._path.parent.name == DEFAULT_PATH.parent.name:
            (self._path.parent / ".gitignore").write_text("*\n")
        self._path.touch(mode=0o600)  # SQLite gives its side files the same mode

    def engine(self, *, short_timeout: bool) -> Engine:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                f"{Path(str(self._path)).as_uri()}?mode=rw",
                uri=True,
                timeout=0.02 if short_timeout else 1.0,
                isolation_level=None,
                check_same_thread=False,
            )
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA cache_size=-16000")
            connection.create_function("unicode_lower", 1, str.lower, deterministic=True)
            return connection

        return new_engine(URL.create("sqlite", database=str(self._path)), creator=connect, max_overflow=-1)

    def configure(self, connection: Connection, timeout: float) -> None:
        connection.exec_driver_sql("PRAGMA page_size=8192")
        _when_free(connection, "PRAGMA journal_mode=WAL", timeout)

    def insert(self, table: Table) -> Any:
        return sqlite.insert(table)

    def begin(self, connection: Connection, timeout: float) -> None:
        _when_free(connection, "BEGIN IMMEDIATE", timeout)

    def append(self, connection: Connection, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
        # Not executemany: it gives up the GIL after each row, and beside a busy agent each one then
        # waits 5 ms to get it back. A few fixed sizes keep the prepared statements reusable.
        # OR FAIL spares each statement an undo journal of its own: an error ends the whole transaction.
        values, done = f"({','.join('?' * len(columns))})", 0
        for size in (1024, 256, 64, 16, 4, 1):
            while len(rows) - done >= size:
                connection.exec_driver_sql(
                    f"INSERT OR FAIL INTO {table} ({','.join(columns)}) VALUES {','.join([values] * size)}",
                    tuple(chain.from_iterable(rows[done : done + size])),
                )
                done += size

    def scrub(self, connection: Connection, *, rewrite: bool) -> None:
        # secure_delete zeroes a deleted row, but not the copies left behind when its page once split.
        if rewrite or Path(str(self._path)).stat().st_size < _QUICK_TO_REWRITE:
            _when_free(connection, "VACUUM", LOCK_TIMEOUT)
        deadline = time.monotonic() + (LOCK_TIMEOUT if rewrite else 0)
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            if time.monotonic() >= deadline:
                raise StoreUnavailableError(
                    "The rows are deleted, but another reader keeps their bytes in the write-ahead log. "
                    "Try again once it has finished."
                )
            time.sleep(0.01)

    def protect(self, path: str | os.PathLike[str]) -> None:
        own = (Path(f"{self._path}{suffix}") for suffix in ("", "-wal", "-shm"))
        if Path(path).exists() and any(file.exists() and file.samefile(path) for file in own):
            raise InputError(f"{path} is the database itself. Name another file.")

    def contains(self, column: Any, text: str) -> Any:
        # SQLite's LIKE ignores case in ASCII only.
        if text.isascii():
            return column.contains(text, autoescape=True)
        return func.unicode_lower(column).contains(text.lower(), autoescape=True)

    def __str__(self) -> str:
        return str(self.url.database)


def _when_free(connection: Connection, statement: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.exec_driver_sql(statement)
        except exc.OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() >= deadline:
                raise
            time.sleep(0.002)
        else:
            return


def _remove_folder(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
