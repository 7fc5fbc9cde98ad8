"""The dump: versioned JSON Lines that hold a workspace, a tenant or a caller, independently of the engine.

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
from sqlalchemy import ColumnElement, Connection, Table, select

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.core.json_stream import read_values
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.facts.repository import SHARED, stored_in
from langchain_toolmemory.guidelines.activity import Activity
from langchain_toolmemory.guidelines.evidence_repository import EvidenceRepository
from langchain_toolmemory.guidelines.lines import Decision, GuidelineVersion
from langchain_toolmemory.guidelines.repository import ToolRepository
from langchain_toolmemory.recording.call_log import PAGE, CallLog
from langchain_toolmemory.recording.totals import Totals
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import belongs_to
from langchain_toolmemory.store.schema import calls, facts, thread_projects
from langchain_toolmemory.types import Fact

VERSION = 2
TAG = "toolmemory"


class Header(Struct, tag_field=TAG, tag="dump"):
    version: int = VERSION
    source: str = ""
    """By this, a workspace knows the calls that it once held."""
    archive: bool | None = None
    """Whether the calls that follow were pruned, so that this may be their only copy. Version 1 does not say."""


class CallLine(Struct, tag_field=TAG, tag="call"):
    call: Call


class ToolLine(Struct, tag_field=TAG, tag="tool"):
    """Comes after the calls. It carries what they cannot: whatever was learned from pruned ones."""

    tool: str
    origin: str
    totals: Totals
    pruned: Totals
    activity: Activity = msgspec.field(name="evidence")
    guidelines: list[GuidelineVersion]
    evidence: dict[str, Evidence] = msgspec.field(default_factory=dict, name="evidence_by_tenant")
    decisions: dict[str, Decision] = {}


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


def header_of(db: Database, *, archive: bool) -> Header:
    return Header(source=db.hash(f"dump of {db.workspace}", 8), archive=archive)


def export_dump(
    db: Database, log: CallLog, states: ToolRepository, path: str | os.PathLike[str], caller: str | None
) -> int:
    """Returns the number of calls and facts. It replaces only an earlier export, and only when complete."""
    db.backend.protect(path)
    target, written = Path(path), 0
    if target.is_file() and target.stat().st_size and not _is_export(target):
        raise InputError(
            f"{target} exists, and may be an archive or other data that an export would lose. Name another."
        )
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        with open_for_writing(partial, append=False) as file, db.snapshot() as connection:
            for lines in _pages(db, log, states, connection, caller):
                write_lines(file, lines)
                written += sum(isinstance(line, CallLine | FactLine) for line in lines)
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)
    return written


def _is_export(path: Path) -> bool:
    archives, has_tools = [], False
    try:
        for _, line in read_values(path, lambda _: None):
            has_tools |= line[TAG] == "tool"
            archives += [line.get("archive")] if line[TAG] == "dump" else []
    except (InputError, KeyError, TypeError):
        return False
    return archives == [False] or (archives == [None] and has_tools)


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
    file.write(msgspec.json.Encoder(enc_hook=_plain).encode_lines(lines))
    if durably:
        file.flush()
        os.fsync(file.fileno())


def _plain(value: object) -> object:
    return value.model_dump(mode="json", exclude_defaults=True) if isinstance(value, Fact) else str(value)


def _pages(
    db: Database, log: CallLog, states: ToolRepository, connection: Connection, caller: str | None
) -> Iterator[list[DumpLine]]:

    def wanted(table: Table) -> ColumnElement[bool]:
        return db.in_workspace(table) if caller is None else db.in_workspace(table) & belongs_to(table, caller)

    yield [header_of(db, archive=False)]
    for page in log.pages(select(calls).where(wanted(calls)), connection):
        yield list(map(CallLine, page))
    for state in [] if caller else states.every(connection):
        history, evidence = states.history(connection, state.key), EvidenceRepository(db).load(connection, state.key)
        yield [ToolLine(*state.key, state.totals, state.pruned, state.activity, history, evidence, state.decisions)]
    query, last = select(facts).where(wanted(facts)).order_by(facts.c.id).limit(PAGE), ""
    while page_of_facts := connection.execute(query.where(facts.c.id > last)).all():
        yield [FactLine(one.fact, one.caller, one.namespace == SHARED, one.current) for one in stored_in(page_of_facts)]
        last = page_of_facts[-1].id
    for rows in connection.execute(select(thread_projects).where(wanted(thread_projects))).partitions(PAGE):
        yield [ProjectLine(row.caller, row.thread_id, row.project) for row in rows]
