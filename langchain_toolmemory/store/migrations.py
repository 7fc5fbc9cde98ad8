"""Brings a database to the current format, once, however many processes open it together."""

import secrets
import time
from collections.abc import Callable

from sqlalchemy import Connection, func, inspect, select

from langchain_toolmemory.core.errors import IncompatibleStoreError
from langchain_toolmemory.store import schema


def _create_tables(connection: Connection) -> None:
    schema.create_tables(connection)
    connection.execute(schema.settings.insert().values(name="hash_key", value=secrets.token_hex(32)))


# Append only: entry n takes a database from version n to version n + 1.
MIGRATIONS: list[Callable[[Connection], None]] = [_create_tables]


def version_of(connection: Connection) -> int:
    if not inspect(connection).has_table(schema.migrations.name):
        return 0
    version = connection.scalar(select(func.max(schema.migrations.c.version))) or 0
    if version > len(MIGRATIONS):
        raise IncompatibleStoreError(
            f"The database has format version {version}, from a newer release; this one reads up to "
            f"version {len(MIGRATIONS)}. Nothing was written. Upgrade langchain-toolmemory."
        )
    return int(version)


def migrate(connection: Connection) -> None:
    """The caller holds the migration lock, in a transaction."""
    for version in range(version_of(connection), len(MIGRATIONS)):
        MIGRATIONS[version](connection)
        connection.execute(schema.migrations.insert().values(version=version + 1, applied_at=time.time()))
