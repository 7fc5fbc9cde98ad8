"""The project that a thread has settled on."""

from sqlalchemy import select

from langchain_toolmemory.core.identity import Identity
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import thread_projects


def thread_project(db: Database, identity: Identity, choice: str | None = None) -> str | None:
    """The first choice made in a thread stands, whichever worker took it."""
    if not (conversation := identity.thread_id or identity.run):
        return choice
    which = {"caller": str(identity.caller), "thread_id": conversation}
    with db.write() if choice else db.read() as connection:
        db.upsert(connection, thread_projects, [{**which, "project": choice}] if choice else [], replace=False)
        project: str | None = connection.scalar(
            select(thread_projects.c.project).where(db.mine(thread_projects, **which))
        )
    return project
