"""PostgreSQL, through psycopg. Writers exclude each other with advisory locks."""

import zlib
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, event, exc

from langchain_toolmemory.errors import InputError, missing_extra
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT, Backend, new_engine


class PostgreSQL(Backend):
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    in_process = False

    def __init__(self, url: URL) -> None:
        _need_driver()
        defaults = {"connect_timeout": "3", "tcp_user_timeout": "15000", "keepalives_idle": "30"}
        defaults["client_encoding"] = "utf8"
        self.url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})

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
        engine = new_engine(
            self.url, pool_size=4, max_overflow=4, pool_timeout=LOCK_TIMEOUT, pool_pre_ping=not short_timeout
        )

        @event.listens_for(engine, "connect")
        def limit_waits(connection: Any, _: object) -> None:
            connection.execute(
                f"SET lock_timeout = {LOCK_TIMEOUT * 1000:.0f}; SET idle_in_transaction_session_timeout = '2min'"
            )

        return engine

    def insert(self, table: Table) -> Any:
        from sqlalchemy.dialects import postgresql  # 40 ms that SQLite users need not pay

        return postgresql.insert(table)

    def begin(self, connection: Connection, timeout: float) -> None:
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


def _need_driver() -> None:
    if find_spec("psycopg") is None:
        raise missing_extra("postgres", "PostgreSQL")
