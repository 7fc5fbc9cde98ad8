"""What the store asks of an engine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine

DEFAULT_PATH = Path(".toolmemory", "memory.db")
LOCK_TIMEOUT = 5.0
"""Seconds that an explicit read or write waits for a lock."""


class Backend(ABC):
    url: URL
    begin_snapshot: str
    in_process: bool
    """Whether the engine runs in this process, so that a read cannot hang on a network."""

    clock: str
    """A query for the database's own time, in Unix seconds."""

    @abstractmethod
    def engine(self, *, short_timeout: bool) -> Engine:
        """Connections autocommit, so that a read is one round trip; `begin` starts a transaction."""

    def begin_read(self, connection: Connection) -> None:
        """Keeps an explicit read from waiting for a lock for ever."""
        return

    @abstractmethod
    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""

    @abstractmethod
    def begin(self, connection: Connection, timeout: float) -> None: ...

    @abstractmethod
    def append(self, connection: Connection, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
        """Inserts many rows in the fastest way that the engine has."""

    def lock(self, connection: Connection, purpose: str, names: Iterable[str], *, shared: bool = False) -> None:
        """Excludes other writers of these names until the transaction ends."""
        return

    def prepare(self, *, create: bool) -> None:
        return

    def configure(self, connection: Connection, timeout: float) -> None:
        return

    def scrub(self, connection: Connection, *, rewrite: bool) -> None:
        """Removes the bytes of deleted rows from the files, where that is in our hands."""
        return

    def protect(self, path: str | os.PathLike[str]) -> None:
        """Raises if writing to this file would destroy the database."""
        return

    def contains(self, column: Any, text: str) -> Any:
        return column.icontains(text, autoescape=True)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)


def new_engine(url: URL, **options: Any) -> Engine:
    # Parameters are callers' data, so they stay out of error messages.
    return create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)
