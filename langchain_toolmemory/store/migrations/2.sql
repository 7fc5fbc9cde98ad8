-- Format 2. It only adds, so the step is quick however long the log is.
ALTER TABLE toolmemory_calls ADD COLUMN failure_kind TEXT;
CREATE INDEX toolmemory_cache_caller ON toolmemory_cache (workspace, caller);
