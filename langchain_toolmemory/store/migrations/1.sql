-- Format 1, as released. Never edit it. $serial and $blob stand for each engine's own types.

CREATE TABLE toolmemory_migrations (
    version INTEGER NOT NULL,
    applied_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (version)
);

CREATE TABLE toolmemory_settings (
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE toolmemory_calls (
    seq $serial NOT NULL,
    workspace TEXT NOT NULL,
    id TEXT NOT NULL,
    tool TEXT NOT NULL,
    origin TEXT NOT NULL,
    caller TEXT,
    thread_id TEXT,
    status TEXT NOT NULL,
    cached BOOLEAN NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    unjudged BOOLEAN,
    content TEXT NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (seq)
);
CREATE INDEX toolmemory_calls_caller ON toolmemory_calls (workspace, caller, started_at) WHERE caller IS NOT NULL;
CREATE INDEX toolmemory_calls_unjudged ON toolmemory_calls (workspace, seq) WHERE unjudged IS NOT NULL;
CREATE UNIQUE INDEX toolmemory_calls_id ON toolmemory_calls (workspace, id);
CREATE INDEX toolmemory_calls_time ON toolmemory_calls (workspace, started_at);
CREATE INDEX toolmemory_calls_tool ON toolmemory_calls (workspace, tool, started_at);
CREATE INDEX toolmemory_calls_thread ON toolmemory_calls (workspace, thread_id, started_at) WHERE thread_id IS NOT NULL;

CREATE TABLE toolmemory_tools (
    workspace TEXT NOT NULL,
    tool TEXT NOT NULL,
    origin TEXT NOT NULL,
    totals TEXT NOT NULL,
    pruned TEXT NOT NULL,
    knowledge TEXT NOT NULL,
    rules TEXT NOT NULL,
    edition BIGINT NOT NULL,
    revision TEXT NOT NULL,
    review_at DOUBLE PRECISION,
    PRIMARY KEY (workspace, tool, origin)
);
CREATE INDEX toolmemory_tools_edition ON toolmemory_tools (workspace, edition);

CREATE TABLE toolmemory_guidelines (
    workspace TEXT NOT NULL,
    tool TEXT NOT NULL,
    origin TEXT NOT NULL,
    version INTEGER NOT NULL,
    edition BIGINT NOT NULL,
    replaced_in BIGINT,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, tool, origin, version)
);
CREATE INDEX toolmemory_guidelines_edition ON toolmemory_guidelines (workspace, edition);

CREATE TABLE toolmemory_counters (
    workspace TEXT NOT NULL,
    name TEXT NOT NULL,
    value BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE toolmemory_leases (
    workspace TEXT NOT NULL,
    name TEXT NOT NULL,
    holder TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE toolmemory_threads (
    workspace TEXT NOT NULL,
    caller TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    edition BIGINT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (workspace, caller, thread_id)
);
CREATE INDEX toolmemory_threads_seen ON toolmemory_threads (workspace, seen_at);

CREATE TABLE toolmemory_thread_notes (
    workspace TEXT NOT NULL,
    caller TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    message TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (workspace, caller, thread_id, message)
);

CREATE TABLE toolmemory_thread_projects (
    workspace TEXT NOT NULL,
    caller TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    project TEXT NOT NULL,
    PRIMARY KEY (workspace, caller, thread_id)
);

CREATE TABLE toolmemory_cache (
    workspace TEXT NOT NULL,
    "key" TEXT NOT NULL,
    tool TEXT NOT NULL,
    caller TEXT NOT NULL,
    serial BIGINT NOT NULL,
    duration DOUBLE PRECISION NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    value $blob NOT NULL,
    PRIMARY KEY (workspace, "key")
);
CREATE INDEX toolmemory_cache_expiry ON toolmemory_cache (workspace, expires_at);

CREATE TABLE toolmemory_invalidations (
    workspace TEXT NOT NULL,
    topics TEXT NOT NULL,
    serial BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (workspace, topics)
);
CREATE INDEX toolmemory_invalidations_serial ON toolmemory_invalidations (workspace, serial);

CREATE TABLE toolmemory_erasures (
    workspace TEXT NOT NULL,
    caller_hash TEXT NOT NULL,
    erased_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (workspace, caller_hash)
);

CREATE TABLE toolmemory_facts (
    workspace TEXT NOT NULL,
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    shelf TEXT NOT NULL,
    statement TEXT NOT NULL,
    slot TEXT,
    owner TEXT NOT NULL,
    category TEXT NOT NULL,
    project TEXT,
    current BOOLEAN NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    revision BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX toolmemory_facts_caller ON toolmemory_facts (workspace, caller);
CREATE INDEX toolmemory_facts_statement ON toolmemory_facts (workspace, shelf, statement);
CREATE INDEX toolmemory_facts_revision ON toolmemory_facts (workspace, shelf, revision);
CREATE INDEX toolmemory_facts_slot ON toolmemory_facts (workspace, shelf, slot) WHERE slot IS NOT NULL;

CREATE TABLE toolmemory_embedders (
    id TEXT NOT NULL,
    probe $blob NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE toolmemory_vectors (
    workspace TEXT NOT NULL,
    caller TEXT NOT NULL,
    text_hash TEXT NOT NULL,
    embedder TEXT NOT NULL,
    vector $blob NOT NULL,
    PRIMARY KEY (workspace, caller, text_hash, embedder)
);
