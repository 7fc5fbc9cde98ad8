"""Brings a database to the current format. `N.sql` takes it from format N - 1 to N.

All steps run in one transaction under one lock, so workers that start together migrate once, and one that is
killed half way changes nothing.
"""

import secrets
import time
from importlib.resources import files
from string import Template

from sqlalchemy import Connection, func, inspect, select

from langchain_toolmemory.errors import IncompatibleStoreError
from langchain_toolmemory.store import schema

FORMAT_VERSION = 2

_TYPES = {"sqlite": {"serial": "INTEGER", "blob": "BLOB"}, "postgresql": {"serial": "BIGSERIAL", "blob": "BYTEA"}}


def version_of(connection: Connection) -> int:
    if not inspect(connection).has_table(schema.migrations.name):
        return 0
    version = connection.scalar(select(func.max(schema.migrations.c.version))) or 0
    if version > FORMAT_VERSION:
        raise IncompatibleStoreError(
            f"The database has format version {version}, from a newer release; this one reads up to "
            f"version {FORMAT_VERSION}. Nothing was written. Upgrade langchain-toolmemory."
        )
    return int(version)


def migrate(connection: Connection, to: int = FORMAT_VERSION) -> None:
    """The caller holds the migration lock, in a transaction."""
    for version in range(version_of(connection) + 1, to + 1):
        script = Template(files(__package__).joinpath(f"{version}.sql").read_text(encoding="utf-8"))
        for statement in script.safe_substitute(_TYPES[connection.dialect.name]).split(";\n")[:-1]:
            connection.exec_driver_sql(statement)
        if version == 1:
            connection.execute(schema.settings.insert().values(name="hash_key", value=secrets.token_hex(32)))
        connection.execute(schema.migrations.insert().values(version=version, applied_at=time.time()))
