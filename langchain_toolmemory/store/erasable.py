"""What erasure asks of each feature that holds callers' data."""

from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func

from langchain_toolmemory.core.caller import pair_prefix


class Erasure(NamedTuple):
    """Whose data goes."""

    callers: list[str]
    rows: Callable[[Table], ColumnElement[bool]]
    """Their rows in any table that has a `caller` column."""
    tenant: str | None = None
    """The tenant that they are in."""
    whole_tenant: bool = False


class Erasable:
    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        """Deletes what this feature stores of theirs. Returns counts, named as in `Erased`."""
        return {}

    def drop_copies(self) -> None:
        """Empties this process's memory of callers' text. Runs on every worker, after any erasure."""


def belongs_to(table: Table, caller: str) -> ColumnElement[bool]:
    """The rows of a whole tenant, or of a caller and the pairs that begin with them."""
    prefix = str(caller) if caller.endswith("\t") else pair_prefix(caller)
    return (table.c.caller == caller) | (func.substr(table.c.caller, 1, len(prefix)) == prefix)
