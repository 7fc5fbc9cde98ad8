"""The tables as queries see them. The files in `migrations` create them, with their indexes and constraints.

JSON is kept as text: PostgreSQL's `jsonb` rejects values that tools really return. Times are Unix seconds.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


migrations = Table(
    "toolmemory_migrations",
    metadata,
    Column("version", Integer, primary_key=True),
    Column("applied_at", Double),
)

settings = Table("toolmemory_settings", metadata, *_key("name"), Column("value", Text))

calls = Table(
    "toolmemory_calls",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("workspace", Text),
    Column("id", Text),
    Column("tool", Text),
    Column("origin", Text),
    Column("caller", Text),
    Column("thread_id", Text),
    Column("status", Text),
    Column("cached", Boolean),
    Column("started_at", Double),
    Column("unjudged", Boolean),
    # The masked arguments, result, error and request, which text search reads.
    Column("content", Text),
    Column("details", Text),
    Column("failure_kind", Text),
    Column("tenant", Text),
    # The id by which an import knows a call that was recorded live.
    Column("link", Text),
    Column("undated", Boolean),
)

tools = Table(
    "toolmemory_tools",
    metadata,
    *_key("workspace", "tool", "origin"),
    Column("totals", Text),
    Column("pruned", Text),
    Column("knowledge", Text, key="activity"),
    Column("rules", Text),
    # Changes with the tool's log. Empty while the tool is waiting to be relearned.
    Column("revision", Text),
    Column("review_at", Double),
    Column("decisions", Text),
)

# What rules are read off: one row for each tenant, and one with an empty tenant for all calls together.
evidence = Table("toolmemory_evidence", metadata, *_key("workspace", "tool", "origin", "tenant"), Column("body", Text))

# Recent good calls, and the lines chosen from them. `caller` may stand for a tenant, or be empty for everyone.
examples = Table(
    "toolmemory_examples",
    metadata,
    *_key("workspace", "caller", "tool", "origin"),
    Column("edition", BigInteger),
    Column("pool", Text),
    Column("versions", Text),
)

guidelines = Table(
    "toolmemory_guidelines",
    metadata,
    *_key("workspace", "tool", "origin"),
    Column("version", Integer, primary_key=True),
    Column("edition", BigInteger),
    Column("replaced_in", BigInteger),
    Column("body", Text),
)

counters = Table("toolmemory_counters", metadata, *_key("workspace", "name"), Column("value", BigInteger))

leases = Table(
    "toolmemory_leases",
    metadata,
    *_key("workspace", "name"),
    Column("holder", Text),
    Column("expires_at", Double),
)

# What each thread has been shown: the edition of guidelines, and per-request notes.
threads = Table(
    "toolmemory_threads",
    metadata,
    *_key("workspace", "caller", "thread_id"),
    Column("edition", BigInteger),
    Column("seen_at", Double),
)

thread_notes = Table(
    "toolmemory_thread_notes",
    metadata,
    *_key("workspace", "caller", "thread_id", "message"),
    Column("note", Text),
)

thread_projects = Table(
    "toolmemory_thread_projects",
    metadata,
    *_key("workspace", "caller", "thread_id"),
    Column("project", Text),
)

cache_entries = Table(
    "toolmemory_cache",
    metadata,
    *_key("workspace", "key"),
    Column("tool", Text),
    Column("caller", Text),
    # The last invalidation that was known when the call began.
    Column("serial", BigInteger),
    Column("duration", Double),
    Column("created_at", Double),
    Column("expires_at", Double),
    Column("value", LargeBinary),
)

# The tags are keyed hashes, joined by spaces. A row invalidates the earlier entries that have them all.
invalidations = Table(
    "toolmemory_invalidations",
    metadata,
    *_key("workspace"),
    Column("topics", Text, key="tags", primary_key=True),
    Column("serial", BigInteger),
    Column("created_at", Double),
)

# Lets other workers drop what they still hold from an erased caller.
erasures = Table("toolmemory_erasures", metadata, *_key("workspace", "caller_hash"), Column("erased_at", Double))

facts = Table(
    "toolmemory_facts",
    metadata,
    *_key("workspace", "id"),
    Column("caller", Text),
    # Who may read it: its caller, or "" for an agent's note that all callers share.
    Column("shelf", Text, key="namespace"),
    Column("statement", Text),
    Column("slot", Text),
    Column("owner", Text),
    Column("category", Text),
    Column("project", Text),
    Column("current", Boolean),
    Column("updated_at", Double),
    Column("expires_at", Double),
    Column("revision", BigInteger),
    Column("body", Text),
)

embedders = Table("toolmemory_embedders", metadata, *_key("id"), Column("probe", LargeBinary))

vectors = Table(
    "toolmemory_vectors",
    metadata,
    *_key("workspace", "caller", "text_hash", "embedder"),
    Column("vector", LargeBinary),
)

# Counters outlive a deleted workspace: running workers rely on their never going back.
WORKSPACE_TABLES = [table for table in metadata.sorted_tables if "workspace" in table.c and table is not counters]
