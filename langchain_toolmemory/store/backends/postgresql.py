"""PostgreSQL, through psycopg. Writers exclude each other with advisory locks.

No setting, lock or prepared statement outlives its transaction, so a pooler may hand the connection on after each.
"""

import zlib
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import URL, Connection, Engine, Table, exc

from langchain_toolmemory.errors import InputError, missing_extra
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT, Backend, new_engine

_WAITS = f"SET LOCAL lock_timeout = {LOCK_TIMEOUT * 1000:.0f}; SET LOCAL idle_in_transaction_session_timeout = '2min'"
# A role's limit is meant for the application's queries. A batch, an erasure or a migration would never get past it.
_LIMITS = f"{_WAITS}; SET LOCAL statement_timeout = 0"
# Hosts add these for other drivers, and libpq refuses them.
_FOR_OTHER_DRIVERS = frozenset(
    {"pgbouncer", "supa", "connection_limit", "pool_timeout", "statement_cache_size", "prepared_statement_cache_size"}
)
_engines: WeakValueDictionary[tuple[URL, bool], Engine] = WeakValueDictionary()


class PostgreSQL(Backend):
    begin_snapshot = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LIMITS}"
    clock = "SELECT extract(epoch FROM clock_timestamp())::float8"
    in_process = False

    def __init__(self, url: URL) -> None:
        _need_driver()
        query = {
            "connect_timeout": "3",
            "tcp_user_timeout": "15000",
            "keepalives_idle": "30",
            "client_encoding": "utf8",
        }
        given = {name: value for name, value in url.query.items() if name not in _FOR_OTHER_DRIVERS}
        if ssl := str(given.pop("ssl", given.get("sslmode", ""))):
            given["sslmode"] = {"true": "require", "1": "require", "no-verify": "require", "false": "disable"}.get(
                ssl, ssl
            )
        if (schema := given.pop("schema", given.pop("currentSchema", "public"))) != "public":
            query["options"] = f"-c search_path={schema}"
        self.url = url.set(drivername="postgresql+psycopg", query={**query, **given})

    @classmethod
    def from_keywords(cls, text: str) -> "PostgreSQL":
        """From libpq's `host=... dbname=...`, which psycopg and LangGraph's checkpointer take."""
        _need_driver()
        from psycopg import ProgrammingError, conninfo

        try:
            given = {name: str(value) for name, value in conninfo.conninfo_to_dict(text).items()}
        except ProgrammingError:  # its message quotes the text, password and all
            raise InputError(
                "The PostgreSQL keyword string cannot be parsed. Write host=... dbname=... user=..."
            ) from None
        user, password, database = (given.pop(name, None) for name in ("user", "password", "dbname"))
        return cls(URL.create("postgresql", user, password, database=database, query=given))

    def engine(self, *, short_timeout: bool) -> Engine:
        """Shared by all the memories of a process, so that it holds two idle connections at most."""
        return _engines.get((self.url, short_timeout)) or _engines.setdefault(
            (self.url, short_timeout),
            new_engine(
                self.url,
                pool_size=1,
                max_overflow=7,
                pool_timeout=LOCK_TIMEOUT,
                pool_pre_ping=not short_timeout,
                connect_args={"prepare_threshold": None},
            ),
        )

    def insert(self, table: Table) -> Any:
        from sqlalchemy.dialects import postgresql  # 40 ms that SQLite users need not pay

        return postgresql.insert(table)

    def begin(self, connection: Connection, timeout: float) -> None:
        connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_LIMITS}")

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_WAITS}")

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


def _need_driver() -> None:
    if find_spec("psycopg") is None:
        raise missing_extra("postgres", "PostgreSQL")
