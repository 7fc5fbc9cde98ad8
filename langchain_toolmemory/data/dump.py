"""The dump: versioned JSON Lines that hold a workspace, or one caller, independently of the engine.

The cache, vectors and what threads were shown are left out, since they are remade on demand.
"""

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.records import CallRecord
from langchain_toolmemory.facts.fact import Fact
from langchain_toolmemory.facts.rows import SHARED, stored_of
from langchain_toolmemory.learning.evidence import Evidence
from langchain_toolmemory.learning.guideline import Guideline
from langchain_toolmemory.learning.totals import Totals
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.log import PAGE
from langchain_toolmemory.store.schema import facts, thread_projects

VERSION = 1
TAG = "toolmemory"


class Header(Struct, tag_field=TAG, tag="dump"):
    version: int = VERSION
    source: str = ""
    """By this, a workspace knows the calls that it once held."""


class CallLine(Struct, tag_field=TAG, tag="call"):
    call: CallRecord


class ToolLine(Struct, tag_field=TAG, tag="tool"):
    """Comes after the calls. It carries what they cannot: whatever was learned from pruned ones."""

    tool: str
    origin: str
    totals: Totals
    pruned: Totals
    evidence: Evidence
    guidelines: list[Guideline]


class FactLine(Struct, tag_field=TAG, tag="fact"):
    fact: Fact
    caller: str
    shared: bool
    current: bool


class ProjectLine(Struct, tag_field=TAG, tag="project"):
    caller: str
    thread_id: str
    project: str


DumpLine = Header | CallLine | ToolLine | FactLine | ProjectLine


def header_of(db: Database) -> Header:
    return Header(source=db.hash(f"dump of {db.workspace}", 8))


def export(parts: Parts, path: str | os.PathLike[str], caller: str | None) -> int:
    """Returns the number of calls and facts. An existing file is replaced only by a complete one."""
    parts.db.backend.protect(path)
    target, written = Path(path), 0
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        with open_for_writing(partial, append=False) as file, parts.db.snapshot() as connection:
            for lines in _pages(parts, connection, {} if caller is None else {"caller": caller}):
                write_lines(file, lines)
                written += sum(isinstance(line, CallLine | FactLine) for line in lines)
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)
    return written


@contextmanager
def open_for_writing(path: str | os.PathLike[str], *, append: bool) -> Iterator[Any]:
    try:
        Path(path).touch(mode=0o600)
    except OSError as error:
        raise InputError(f"Cannot write in {Path(path).parent}: {error.strerror}.") from None
    opener: Any = gzip.open if Path(path).suffix == ".gz" else open
    with opener(path, "ab" if append else "wb") as file:
        yield file


def write_lines(file: IO[bytes], lines: Iterable[DumpLine], *, durably: bool = False) -> None:
    file.write(msgspec.json.Encoder(enc_hook=str).encode_lines(lines))
    if durably:
        file.flush()
        os.fsync(file.fileno())


def _pages(parts: Parts, connection: Connection, whose: dict[str, str]) -> Iterator[list[DumpLine]]:
    db, dossiers = parts.db, parts.learner.dossiers
    yield [header_of(db)]
    for page in parts.log.pages(parts.log.matching(**whose), connection):
        yield list(map(CallLine, page))
    for dossier in [] if whose else dossiers.every(connection):
        history = dossiers.history(connection, dossier.key)
        yield [ToolLine(*dossier.key, dossier.totals, dossier.pruned, dossier.evidence, history)]
    query, last = select(facts).where(db.mine(facts, **whose)).order_by(facts.c.id).limit(PAGE), ""
    while stored := [stored_of(row) for row in connection.execute(query.where(facts.c.id > last))]:
        yield [FactLine(fact, caller, shelf == SHARED, current) for fact, caller, shelf, current, _ in stored]
        last = stored[-1].fact.id
    for rows in connection.execute(select(thread_projects).where(db.mine(thread_projects, **whose))).partitions(PAGE):
        yield [ProjectLine(row.caller, row.thread_id, row.project) for row in rows]
