"""Rotates the log. Lifetime totals, rules and guidelines outlive the rows."""

import os
import time
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO, Any

from sqlalchemy import Select, tuple_

from langchain_toolmemory.admin.export import CallLine, header_of, open_for_writing, write_lines
from langchain_toolmemory.cache.result_cache import ResultCache
from langchain_toolmemory.core.clock import HOUR, Duration, seconds
from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.recording.call_log import PAGE, POSITION, CallLog
from langchain_toolmemory.store.counters import lease
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import calls, vectors

ROOM_FOR_AGENTS = 0.005
"""Seconds between the batches of long work, in which other writers can take SQLite's one lock."""


def checked_retention(older_than: Duration | None, keep: int | None) -> tuple[float | None, int | None]:
    if older_than is None and keep is None:
        raise InputError("Say what to prune: calls past an age, or beyond a number to keep for each tool.")
    age = None if older_than is None else seconds(older_than, "The age")
    return age, None if keep is None else checked_count(keep, "keep")


class Pruner:
    def __init__(self, db: Database, log: CallLog, learner: Learner, cache: ResultCache) -> None:
        self._db, self._log, self._learner, self._repository, self._cache = db, log, learner, learner.repository, cache

    def rotate(self, older_than: float | None, keep: int | None, archive: str | os.PathLike[str] | None) -> None:
        with lease(self._db, "rotation", HOUR) as held:
            if held:
                self.prune(older_than, keep, archive)

    def prune(self, older_than: float | None, keep: int | None, archive: str | os.PathLike[str] | None) -> int:
        removed = 0
        if archive:
            self._db.backend.protect(archive)
        with open_for_writing(archive, append=True) if archive else nullcontext() as file:
            for query in self._expired(older_than, keep):
                while (count := self._prune_page(query, file, first=not removed)) is not None:
                    removed += count
                    time.sleep(ROOM_FOR_AGENTS)
        with self._db.write() as connection:
            self._cache.sweep(connection)
        return removed

    def _prune_page(self, query: Select[Any], file: IO[bytes] | None, *, first: bool) -> int | None:
        db, log = self._db, self._log
        with db.write() as connection:
            db.lock(connection, "prune")
            if not (page := log.fetch(connection, query.order_by(calls.c.started_at, calls.c.seq).limit(PAGE))):
                return None
            with self._repository.editing(connection, {call.key for call in page}) as states:
                # Read again under the tools' lock: an erasure or a score may have come in between.
                page = log.fetch(connection, log.matching(these := calls.c.id.in_([call.id for call in page])))
                if file:
                    write_lines(file, [*[header_of(db, archive=True)] * first, *map(CallLine, page)], durably=True)
                for key, state in states.items():
                    self._learner.prune(connection, state, [call for call in page if call.key == key])
                removed = db.delete(connection, calls, these)
            texts = {(call.caller or "", db.hash(call.request)) for call in page if call.request}
            db.delete(connection, vectors, tuple_(vectors.c.caller, vectors.c.text_hash).in_(texts))
        return removed

    def _expired(self, older_than: float | None, keep: int | None) -> Iterator[Select[Any]]:
        if older_than is not None:
            yield self._log.matching(calls.c.started_at < time.time() - older_than)
        if keep is None:
            return
        with self._db.read() as connection:
            keys = self._repository.revisions(connection)
        for name, origin in keys:
            own = self._log.matching(tool=name, origin=origin)
            newest_first = own.order_by(calls.c.started_at.desc(), calls.c.seq.desc())
            with self._db.read() as connection:
                last = connection.execute(newest_first.offset(keep).limit(1)).first()
            if last:
                yield own.where(calls.c.started_at <= last.started_at, tuple_(last.started_at, last.seq) >= POSITION)
