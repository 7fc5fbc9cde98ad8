"""One workspace's access to the database.

`read` and `write` wait a few seconds and raise our errors. `with_deadline` is for an agent's path: it keeps a
short deadline, and once the database has failed it, returns at once until the database is back.
"""

import hashlib
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, Table, exc, select

from langchain_toolmemory.core.asyncs import on_event_loop
from langchain_toolmemory.core.digests import keyed
from langchain_toolmemory.errors import InputError, RejectedError, StoreUnavailableError, UnwritableStoreError
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.runtime.background import DaemonPool
from langchain_toolmemory.runtime.fork_gate import gate
from langchain_toolmemory.store import migrations, schema
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT, Backend

T = TypeVar("T")

DEADLINE = 0.25
ERASING = "erasing"
_PAUSE_AFTER_FAILURE = 1.0
_CLOCK_STEP = 0.002  # SQLite tells the time in milliseconds
_UNWRITABLE = re.compile("readonly database|unable to open database").search
_REJECTING_STATES = ("54", "P0001")  # a value past a server limit; a trigger that raised


class Database:
    def __init__(self, backend: Backend, workspace: str, *, create: bool = True) -> None:
        self.backend = backend
        self.workspace = workspace
        self._create = create
        self._opening = forking.Lock()
        self._engines: tuple[Engine, ...] = ()
        self._key: bytes | None = None
        self._gate: AbstractContextManager[None] = gate if backend.in_process else nullcontext()
        self._workers = DaemonPool("toolmemory-query", 4)
        self._paused_until = 0.0
        self._clock = 0.0, -math.inf
        self.unwritable = False
        """It could not be opened, and will not be until somebody mends its folder."""
        self._upsert = cache(self._build_upsert)
        forking.reset_in_children(self)

    def open(self, timeout: float = LOCK_TIMEOUT) -> bytes:
        """Connects and migrates on first use. Returns the key for stored hashes."""
        if self._key is None:
            try:
                with self._gate, self._opening, self._translated():
                    self._key, self.unwritable = self._key or self._connect(timeout), False
            except UnwritableStoreError:
                self.unwritable = True
                raise
        return self._key

    @property
    def opened(self) -> bool:
        return self._key is not None

    @property
    def circuit_open(self) -> bool:
        return time.monotonic() < self._paused_until or self._workers.stuck

    def close(self) -> None:
        with self._gate:
            for engine in self._engines:
                engine.dispose()

    def reset_after_fork(self) -> None:
        for engine in self._engines:
            engine.dispose(close=False)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._connected() as connection:
            self.backend.begin_read(connection)
            yield connection
            connection.commit()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._connected() as connection:
            self.backend.begin(connection, LOCK_TIMEOUT)
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see one moment, while writers carry on."""
        with self._connected() as connection:
            connection.exec_driver_sql(self.backend.begin_snapshot)
            yield connection
            connection.commit()

    def with_deadline(self, job: Callable[[Connection], T], *, write: bool = False, deadline: float = DEADLINE) -> T:
        if time.monotonic() >= self._paused_until:
            if self.backend.in_process and self._key is not None and not on_event_loop():
                return self._run_briefly(job, write)
            with suppress(TimeoutError):
                return self._workers.attempt(lambda: self._run_briefly(job, write), deadline)
        raise StoreUnavailableError(f"The database at {self.backend} is not answering.")

    def clock_offset(self, connection: Connection) -> float:
        """What to add to this machine's time to get the database's, by which workers compare times."""
        offset, measured_at = self._clock
        if time.monotonic() > measured_at + 1:
            before = time.time()
            theirs, after = float(connection.exec_driver_sql(self.backend.clock).scalar_one()), time.time()
            agree = before - _CLOCK_STEP <= theirs <= after + _CLOCK_STEP
            self._clock = (offset := 0.0 if agree else theirs - (before + after) / 2), time.monotonic()
        return offset

    def hash(self, data: bytes | str, size: int = 16) -> str:
        return keyed(self._key or self.open(), data, size)

    def in_workspace(self, table: Table, **equal: object) -> ColumnElement[bool]:
        """The condition that confines a query to this workspace, and to the given column values."""
        condition = table.c.workspace == self.workspace
        for name, value in equal.items():
            condition &= table.c[name] == value
        return condition

    def lock(self, connection: Connection, purpose: str, names: Iterable[str] = ("",), *, shared: bool = False) -> None:
        self.backend.lock(connection, f"{purpose} {self.workspace}", names, shared=shared)

    def upsert(
        self, connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], *, replace: bool = True
    ) -> None:
        if rows:
            connection.execute(
                self._upsert(table, replace), [{"workspace": self.workspace, **row} for row in rows]
            ).all()

    def delete(self, connection: Connection, table: Table, *where: Any, **equal: object) -> int:
        return connection.execute(table.delete().where(self.in_workspace(table, **equal), *where)).rowcount

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        self.open()
        with self._gate, self._translated(), self._engines[0].connect() as connection:
            yield connection

    def _build_upsert(self, table: Table, replace: bool) -> Any:
        insert = self.backend.insert(table)
        # With RETURNING, SQLAlchemy sends many rows in one statement rather than one each.
        insert = insert.returning(table.c.workspace)
        if not replace:
            return insert.on_conflict_do_nothing()
        updates = {column.key: insert.excluded[column.key] for column in table.c if not column.primary_key}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=updates)

    def _run_briefly(self, job: Callable[[Connection], T], write: bool) -> T:
        try:
            self.open()
            with self._gate, self._translated(), self._engines[1].connect() as connection:
                if not write:
                    return job(connection)
                self.backend.begin(connection, DEADLINE)
                result = job(connection)
                connection.commit()
                return result
        except StoreUnavailableError:
            self._paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE
            raise

    def _connect(self, timeout: float) -> bytes:
        self.backend.prepare(create=self._create)
        if not self._engines:
            self._engines = (self.backend.engine(short_timeout=False), self.backend.engine(short_timeout=True))
            if self.backend.in_process:
                gate.holders.update(self._engines)
        with self._engines[0].connect() as connection:
            version = migrations.version_of(connection)
            if version == 0 and not self._create:
                raise InputError(f"The database at {self.backend} holds no tool memory.")
            if version < migrations.FORMAT_VERSION:
                self.backend.configure(connection, LOCK_TIMEOUT)
                self.backend.begin(connection, timeout)
                self.backend.lock(connection, "migrations", [""])
                migrations.migrate(connection)
                connection.commit()
            elif self._create:
                with suppress(exc.OperationalError):  # for a restored backup, unless it is read-only
                    self.backend.configure(connection, 0)
            stored = connection.scalar(select(schema.settings.c.value).where(schema.settings.c.name == "hash_key"))
        with suppress(exc.DBAPIError):  # a server with one free slot still takes the records
            self._engines[1].connect().close()  # so that no agent's short deadline is spent on connecting
        return hashlib.sha256(f"{stored}{os.environ.get('TOOLMEMORY_SECRET', '')}".encode()).digest()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            cause = getattr(error, "orig", error)
            # Only the first line: PostgreSQL quotes the offending row below it.
            reason = str(cause).strip().partition("\n")[0]
            state = getattr(cause, "sqlstate", None) or ""
            if isinstance(error, exc.IntegrityError | exc.DataError) or state.startswith(_REJECTING_STATES):
                raise RejectedError(f"The database at {self.backend} rejected the data: {reason}") from None
            # A SQLite connection opened while the file was read-only stays read-only.
            self.close()
            message = f"The database at {self.backend} is unavailable: {reason}"
            if self.backend.in_process and (isinstance(error, OSError) or _UNWRITABLE(reason)):
                raise UnwritableStoreError(f"{message}. Set $TOOLMEMORY_URL to a path that can be written") from None
            if state == "42501":  # insufficient privilege
                message += ". Run `toolmemory migrate` as the tables' owner, and grant this role their use"
            raise StoreUnavailableError(message) from None
