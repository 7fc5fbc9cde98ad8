"""All that differs between SQLite and PostgreSQL. The rest of the store is written once."""

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, func, make_url
from sqlalchemy.dialects import sqlite

from langchain_toolmemory.core.errors import InputError, StoreUnavailableError, missing_extra

DEFAULT_PATH = Path(".toolmemory", "memory.db")
PATIENCE = 5.0
"""Seconds that an explicit read or write waits for a lock."""
_QUICK_TO_REWRITE = 16 << 20


class Backend(ABC):
    url: URL
    begin_snapshot: str
    in_process: bool
    """Whether the engine runs in this process, so that a read cannot hang on a network."""

    @abstractmethod
    def engine(self, *, impatient: bool) -> Engine:
        """Connections autocommit, so that a read is one round trip; `begin` starts a transaction."""

    @abstractmethod
    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""

    @abstractmethod
    def begin(self, connection: Connection, patience: float) -> None: ...

    @abstractmethod
    def append(self, connection: Connection, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
        """Inserts many rows in the fastest way that the engine has."""

    def lock(self, connection: Connection, purpose: str, names: Iterable[str], *, shared: bool = False) -> None:
        """Excludes other writers of these names until the transaction ends."""
        return

    def prepare(self, *, create: bool) -> None:
        return

    def configure(self, connection: Connection) -> None:
        return

    def scrub(self, connection: Connection, *, rewrite: bool) -> None:
        """Removes the bytes of deleted rows from the files, where that is in our hands."""
        return

    def contains(self, column: Any, text: str) -> Any:
        return column.icontains(text, autoescape=True)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)


class SQLite(Backend):
    begin_snapshot = "BEGIN"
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

    def engine(self, *, impatient: bool) -> Engine:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                f"{Path(str(self._path)).as_uri()}?mode=rw",
                uri=True,
                timeout=0.02 if impatient else 1.0,
                isolation_level=None,
                check_same_thread=False,
            )
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA cache_size=-16000")
            connection.create_function("unicode_lower", 1, str.lower, deterministic=True)
            return connection

        return _engine(URL.create("sqlite", database=str(self._path)), creator=connect, max_overflow=-1)

    def configure(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA page_size=8192")
        _when_free(connection, "PRAGMA journal_mode=WAL", PATIENCE)

    def insert(self, table: Table) -> Any:
        return sqlite.insert(table)

    def begin(self, connection: Connection, patience: float) -> None:
        _when_free(connection, "BEGIN IMMEDIATE", patience)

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
            _when_free(connection, "VACUUM", PATIENCE)
        deadline = time.monotonic() + (PATIENCE if rewrite else 0)
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            if time.monotonic() >= deadline:
                raise StoreUnavailableError(
                    "The rows are deleted, but another reader keeps their bytes in the write-ahead log. "
                    "Try again once it has finished."
                )
            time.sleep(0.01)

    def contains(self, column: Any, text: str) -> Any:
        # SQLite's LIKE ignores case in ASCII only.
        if text.isascii():
            return column.contains(text, autoescape=True)
        return func.unicode_lower(column).contains(text.lower(), autoescape=True)

    def __str__(self) -> str:
        return str(self.url.database)


class PostgreSQL(Backend):
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    in_process = False

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise missing_extra("postgres", "PostgreSQL")
        defaults = {"connect_timeout": "3", "tcp_user_timeout": "15000", "keepalives_idle": "30"}
        self.url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})

    def engine(self, *, impatient: bool) -> Engine:
        engine = _engine(self.url, pool_size=4, max_overflow=4, pool_timeout=PATIENCE, pool_pre_ping=not impatient)

        @event.listens_for(engine, "connect")
        def limit_waits(connection: Any, _: object) -> None:
            connection.execute(
                f"SET lock_timeout = {PATIENCE * 1000:.0f}; SET idle_in_transaction_session_timeout = '2min'"
            )

        return engine

    def insert(self, table: Table) -> Any:
        from sqlalchemy.dialects import postgresql  # 40 ms that SQLite users need not pay

        return postgresql.insert(table)

    def begin(self, connection: Connection, patience: float) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")

    def lock(self, connection: Connection, purpose: str, names: Iterable[str], *, shared: bool = False) -> None:
        # Striped, as the server's lock table is small; sorted, so that two writers cannot deadlock.
        stripes = sorted({zlib.crc32(name.encode()) % 64 for name in names})
        connection.exec_driver_sql(
            f"SELECT pg_advisory_xact_lock{'_shared' * shared}(%s::int, stripe) FROM unnest(%s::int[]) AS stripe",
            (zlib.crc32(f"toolmemory {purpose}".encode()) >> 1, stripes),
        )

    def append(self, connection: Connection, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
        driver: Any = connection.connection.driver_connection
        try:
            with driver.cursor() as cursor, cursor.copy(f"COPY {table} ({','.join(columns)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except connection.dialect.loaded_dbapi.Error as error:
            raise exc.DBAPIError.instance(None, None, error, connection.dialect.loaded_dbapi.Error) from error


def backend_for(url: str | os.PathLike[str] | None) -> Backend:
    location = os.fspath(url or os.environ.get("TOOLMEMORY_URL") or DEFAULT_PATH)
    if "://" not in location:
        return SQLite(location)
    try:
        parsed = make_url(location)
    except (exc.ArgumentError, ValueError):
        raise InputError("The database URL cannot be parsed. Use a file path or postgresql://...") from None
    engine = parsed.get_backend_name()
    if engine == "sqlite":
        return SQLite(parsed.database)
    if engine in ("postgresql", "postgres"):
        return PostgreSQL(parsed)
    raise InputError(f"{engine} is not supported. Use a SQLite file or postgresql://...")


def _engine(url: URL, **options: Any) -> Engine:
    # Parameters are callers' data, so they stay out of error messages.
    return create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)


def _when_free(connection: Connection, statement: str, patience: float) -> None:
    deadline = time.monotonic() + patience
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
