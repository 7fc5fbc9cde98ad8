-- Format 2. No call is rewritten.
ALTER TABLE toolmemory_calls ADD COLUMN failure_kind TEXT;
ALTER TABLE toolmemory_calls ADD COLUMN tenant TEXT;
CREATE INDEX toolmemory_calls_tenant ON toolmemory_calls (workspace, tenant, started_at) WHERE tenant IS NOT NULL;
ALTER TABLE toolmemory_calls ADD COLUMN link TEXT;

CREATE INDEX toolmemory_calls_link ON toolmemory_calls (workspace, link) WHERE link IS NOT NULL;

ALTER TABLE toolmemory_calls ADD COLUMN undated BOOLEAN;

CREATE INDEX toolmemory_cache_caller ON toolmemory_cache (workspace, caller);

CREATE TABLE toolmemory_evidence (
    workspace TEXT NOT NULL,
    tool TEXT NOT NULL,
    origin TEXT NOT NULL,
    tenant TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, tool, origin, tenant)
);

CREATE TABLE toolmemory_examples (
    workspace TEXT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    origin TEXT NOT NULL,
    edition BIGINT NOT NULL,
    pool TEXT NOT NULL,
    versions TEXT NOT NULL,
    PRIMARY KEY (workspace, caller, tool, origin)
);
CREATE INDEX toolmemory_examples_edition ON toolmemory_examples (workspace, edition);

DROP INDEX toolmemory_tools_edition;
ALTER TABLE toolmemory_tools DROP COLUMN edition;
ALTER TABLE toolmemory_tools ADD COLUMN decisions TEXT NOT NULL DEFAULT '{}';
-- Format 1's rules were not all proven. An empty revision has each tool relearned from the log.
UPDATE toolmemory_tools SET rules = '[]', revision = '', review_at = 0;
