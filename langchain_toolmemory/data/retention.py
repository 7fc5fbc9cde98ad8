"""Rotates the log. Lifetime totals, rules and guidelines outlive the rows."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from sqlalchemy import Select, select, tuple_

from langchain_toolmemory.core.clock import HOUR, Duration, seconds
from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.records import checked_count
from langchain_toolmemory.data.dump import CallLine, header_of, open_for_writing, write_lines
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.counters import lease
from langchain_toolmemory.store.log import PAGE, POSITION
from langchain_toolmemory.store.schema import calls, tools, vectors

ROOM_FOR_AGENTS = 0.005
"""Seconds between the batches of long work, in which other writers can take SQLite's one lock."""


def checked(older_than: Duration | None, keep: int | None) -> tuple[float | None, int | None]:
    if older_than is None and keep is None:
        raise InputError("Say what to prune: calls past an age, or beyond a number to keep for each tool.")
    age = None if older_than is None else seconds(older_than, "The age")
    return age, None if keep is None else checked_count(keep, "keep")


def rotate(parts: Parts, older_than: float | None, keep: int | None, archive: str | os.PathLike[str] | None) -> None:
    with lease(parts.db, "rotation", HOUR) as held:
        if held:
            prune(parts, older_than, keep, archive)


def prune(parts: Parts, older_than: float | None, keep: int | None, archive: str | os.PathLike[str] | None) -> int:
    db, removed = parts.db, 0
    if archive:
        db.backend.protect(archive)
    with ExitStack() as stack:
        file = stack.enter_context(open_for_writing(archive, append=True)) if archive else None
        for query in _expired(parts, older_than, keep):
            while True:
                with db.write() as connection:
                    db.lock(connection, "prune")
                    page = parts.log.fetch(connection, query.order_by(calls.c.started_at, calls.c.seq).limit(PAGE))
                    if not page:
                        break
                    with parts.learner.dossiers.editing(connection, {call.key for call in page}) as dossiers:
                        # Read again under the tools' lock: an erasure or a score may have come in between.
                        page = parts.log.fetch(
                            connection, parts.log.matching(calls.c.id.in_([call.id for call in page]))
                        )
                        if file:
                            write_lines(
                                file,
                                [*([] if removed else [header_of(db, archive=True)]), *map(CallLine, page)],
                                durably=True,
                            )
                        for call in page:
                            dossiers[call.key].pruned.add([call])
                        removed += db.delete(connection, calls, calls.c.id.in_([call.id for call in page]))
                    texts = {(call.caller or "", db.hash(call.request)) for call in page if call.request}
                    db.delete(connection, vectors, tuple_(vectors.c.caller, vectors.c.text_hash).in_(texts))
                time.sleep(ROOM_FOR_AGENTS)
    with db.write() as connection:
        parts.results.sweep(connection)
    return removed


def _expired(parts: Parts, older_than: float | None, keep: int | None) -> Iterator[Select[Any]]:
    if older_than is not None:
        yield parts.log.matching(calls.c.started_at < time.time() - older_than)
    if keep is None:
        return
    with parts.db.read() as connection:
        keys = connection.execute(select(tools.c.tool, tools.c.origin).where(parts.db.mine(tools))).all()
    for name, origin in keys:
        own = parts.log.matching(tool=name, origin=origin)
        newest_first = own.order_by(calls.c.started_at.desc(), calls.c.seq.desc())
        with parts.db.read() as connection:
            last = connection.execute(newest_first.offset(keep).limit(1)).first()
        if last:
            yield own.where(calls.c.started_at <= last.started_at, tuple_(last.started_at, last.seq) >= POSITION)
