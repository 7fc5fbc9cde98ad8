"""The tables, at format version 1.

JSON is kept as text: PostgreSQL's `jsonb` rejects values that tools really return. Times are Unix seconds.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _row_number() -> Column[Any]:
    return Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _partial(name: str, *columns: str, where: str) -> Index:
    # `create_tables` applies it. Naming a dialect here would import it, for users of the other one too.
    return Index(name, *columns, info={"where": where})


def create_tables(connection: Connection) -> None:
    for index in (index for table in metadata.tables.values() for index in table.indexes if index.info):
        index.dialect_kwargs[f"{connection.dialect.name}_where"] = text(index.info["where"])
    metadata.create_all(connection)


migrations = Table(
    "toolmemory_migrations",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("applied_at", Double, nullable=False),
)

settings = Table("toolmemory_settings", metadata, *_key("name"), Column("value", Text, nullable=False))

calls = Table(
    "toolmemory_calls",
    metadata,
    _row_number(),
    Column("workspace", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("caller", Text),
    Column("thread_id", Text),
    Column("status", Text, nullable=False),
    Column("cached", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("unjudged", Boolean),
    # The masked arguments, result, error and request, which text search reads.
    Column("content", Text, nullable=False),
    Column("details", Text, nullable=False),
    Index("toolmemory_calls_id", "workspace", "id", unique=True),
    Index("toolmemory_calls_time", "workspace", "started_at"),
    Index("toolmemory_calls_tool", "workspace", "tool", "started_at"),
    _partial("toolmemory_calls_caller", "workspace", "caller", "started_at", where="caller IS NOT NULL"),
    _partial("toolmemory_calls_thread", "workspace", "thread_id", "started_at", where="thread_id IS NOT NULL"),
    _partial("toolmemory_calls_unjudged", "workspace", "seq", where="unjudged IS NOT NULL"),
)

tools = Table(
    "toolmemory_tools",
    metadata,
    *_key("workspace", "tool", "origin"),
    Column("totals", Text, nullable=False),
    Column("pruned", Text, nullable=False),
    Column("knowledge", Text, nullable=False),
    Column("rules", Text, nullable=False),
    # The edition in which the rules last changed, and a value that changes with the tool's log.
    Column("edition", BigInteger, nullable=False),
    Column("revision", Text, nullable=False),
    Column("review_at", Double),
    Index("toolmemory_tools_edition", "workspace", "edition"),
)

guidelines = Table(
    "toolmemory_guidelines",
    metadata,
    *_key("workspace", "tool", "origin"),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("edition", BigInteger, nullable=False),
    Column("replaced_in", BigInteger),
    Column("body", Text, nullable=False),
    Index("toolmemory_guidelines_edition", "workspace", "edition"),
)

counters = Table(
    "toolmemory_counters", metadata, *_key("workspace", "name"), Column("value", BigInteger, nullable=False)
)

leases = Table(
    "toolmemory_leases",
    metadata,
    *_key("workspace", "name"),
    Column("holder", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# What each thread has been shown: the edition of guidelines, and per-request notes.
threads = Table(
    "toolmemory_threads",
    metadata,
    *_key("workspace", "caller", "thread_id"),
    Column("edition", BigInteger, nullable=False),
    Column("seen_at", Double, nullable=False),
    Index("toolmemory_threads_seen", "workspace", "seen_at"),
)

thread_notes = Table(
    "toolmemory_thread_notes",
    metadata,
    *_key("workspace", "caller", "thread_id", "message"),
    Column("note", Text, nullable=False),
)

thread_projects = Table(
    "toolmemory_thread_projects",
    metadata,
    *_key("workspace", "caller", "thread_id"),
    Column("project", Text, nullable=False),
)

cache_entries = Table(
    "toolmemory_cache",
    metadata,
    *_key("workspace", "key"),
    Column("tool", Text, nullable=False),
    Column("caller", Text, nullable=False),
    # The last invalidation that was known when the call began.
    Column("serial", BigInteger, nullable=False),
    Column("duration", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("toolmemory_cache_expiry", "workspace", "expires_at"),
)

# `topics` are keyed hashes, joined by spaces. A row invalidates the earlier entries that have them all.
invalidations = Table(
    "toolmemory_invalidations",
    metadata,
    *_key("workspace", "topics"),
    Column("serial", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("toolmemory_invalidations_serial", "workspace", "serial"),
)

# Lets other workers drop what they still hold from an erased caller.
erasures = Table(
    "toolmemory_erasures", metadata, *_key("workspace", "caller_hash"), Column("erased_at", Double, nullable=False)
)

facts = Table(
    "toolmemory_facts",
    metadata,
    *_key("workspace", "id"),
    Column("caller", Text, nullable=False),
    # Who may read it: its caller, or "" for an agent's note that all callers share.
    Column("shelf", Text, nullable=False),
    Column("statement", Text, nullable=False),
    Column("slot", Text),
    Column("owner", Text, nullable=False),
    Column("category", Text, nullable=False),
    Column("project", Text),
    Column("current", Boolean, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("revision", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Index("toolmemory_facts_revision", "workspace", "shelf", "revision"),
    Index("toolmemory_facts_statement", "workspace", "shelf", "statement"),
    Index("toolmemory_facts_caller", "workspace", "caller"),
    _partial("toolmemory_facts_slot", "workspace", "shelf", "slot", where="slot IS NOT NULL"),
)

embedders = Table("toolmemory_embedders", metadata, *_key("id"), Column("probe", LargeBinary, nullable=False))

vectors = Table(
    "toolmemory_vectors",
    metadata,
    *_key("workspace", "caller", "text_hash", "embedder"),
    Column("vector", LargeBinary, nullable=False),
)

# Counters outlive a deleted workspace: running workers rely on their never going back.
WORKSPACE_TABLES = [table for table in metadata.sorted_tables if "workspace" in table.c and table is not counters]
