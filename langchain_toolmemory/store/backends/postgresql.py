"""PostgreSQL, through psycopg. Writers exclude each other with advisory locks."""

import selectors
import time
import zlib
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, event, exc

from langchain_toolmemory.core.errors import missing_extra
from langchain_toolmemory.store.backends.base import PATIENCE, Backend, new_engine


class PostgreSQL(Backend):
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    in_process = False

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise missing_extra("postgres", "PostgreSQL")
        defaults = {"connect_timeout": "3", "tcp_user_timeout": "15000", "keepalives_idle": "30"}
        defaults["client_encoding"] = "utf8"
        self.url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})

    def engine(self, *, impatient: bool) -> Engine:
        engine = new_engine(self.url, pool_size=4, max_overflow=4, pool_timeout=PATIENCE, pool_pre_ping=not impatient)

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

    def glance(self, driver: Any, sql: str, parameters: Sequence[str], deadline: float) -> int:
        # Through libpq's asynchronous calls, since `execute` would wait for ever on a hung server.
        wire, until = driver.pgconn, time.monotonic() + deadline
        numbered = sql.replace("?", "${}").format(*range(1, len(parameters) + 1))
        wire.send_query_params(numbered.encode(), [parameter.encode() for parameter in parameters])
        results: list[Any] = []
        with selectors.DefaultSelector() as selector:
            selector.register(wire.socket, selectors.EVENT_READ)
            while True:
                if wire.is_busy():
                    if not selector.select(until - time.monotonic()):
                        raise TimeoutError
                    wire.consume_input()
                elif (result := wire.get_result()) is None:
                    return int(results[0].get_value(0, 0))
                else:
                    results.append(result)
