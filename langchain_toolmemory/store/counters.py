"""Numbers and leases that the workers of a workspace share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, bindparam, select

from langchain_toolmemory.errors import StoreUnavailableError
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import counters, leases

SCRUBS = "scrubs"
"""Advances when stored text is deleted on request, so that workers drop the copies that they hold."""

_NAMED = (counters.c.workspace == bindparam("space")) & (counters.c.name == bindparam("counter"))
_READ = select(counters.c.value).where(_NAMED)
_ADD = counters.update().where(_NAMED).values(value=counters.c.value + bindparam("amount")).returning(counters.c.value)


def read_counter(db: Database, connection: Connection, name: str) -> int:
    return connection.scalar(_READ, {"space": db.workspace, "counter": name}) or 0


def advance(db: Database, connection: Connection, name: str, amount: int = 1) -> int:
    """The row stays locked until commit, so values become visible in order, unlike a sequence's."""
    parameters = {"space": db.workspace, "counter": name, "amount": amount}
    while (value := connection.scalar(_ADD, parameters)) is None:
        db.upsert(connection, counters, [{"name": name, "value": 0}], replace=False)
    return int(value)


@contextmanager
def lease(db: Database, name: str, duration: float) -> Iterator[bool]:
    """Yields whether this worker got the job. If it dies, the lease expires and another takes over."""
    holder, now = new_id(), time.time()
    with db.write() as connection:
        db.delete(connection, leases, leases.c.expires_at < now, name=name)
        db.upsert(connection, leases, [{"name": name, "holder": holder, "expires_at": now + duration}], replace=False)
        held = connection.scalar(select(leases.c.holder).where(db.in_workspace(leases, name=name))) == holder
    try:
        yield held
    finally:
        if held:
            with suppress(StoreUnavailableError), db.write() as connection:
                db.delete(connection, leases, name=name, holder=holder)
