"""An operator's control over guidelines: history, notes, pins and rollback."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from langchain_toolmemory.core.asyncs import async_version
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.learner import Learner, publish
from langchain_toolmemory.guidelines.render import Line
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.redaction.scanner import Scanner, masked, storable
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.types import Guideline

MAX_NOTE = 500
OPERATOR = "operator"


class Guidelines:
    """`memory.guidelines`: an operator's control over what models are told.

    Every change makes a new version under the name of its `author`. Pass `origin` if several tools share the name.
    Each method has an async form, such as `anote`, and raises `InputError` for bad input or `StoreUnavailableError` in
    an outage.
    """

    def __init__(
        self, db: Database, writer: Writer, learner: Learner, snapshots: SnapshotCache, scanner: Scanner
    ) -> None:
        self._db, self._writer, self._learner, self._snapshots, self._scanner = (
            db,
            writer,
            learner,
            snapshots,
            scanner,
        )
        self._repository = learner.repository

    def history(self, tool: str, *, origin: str | None = None) -> list[Guideline]:
        """Every version, oldest first."""
        self._writer.wait_until_written()
        with self._db.read() as connection:
            versions = self._repository.history(connection, self._repository.resolve(connection, tool, origin))
        return [self._snapshots.as_shown(version).public() for version in versions]

    def note(self, tool: str, text: str, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Puts your own words first in the guideline, in place of any earlier note. Empty text removes it."""
        if len(text) > MAX_NOTE:
            raise InputError(f"A note has at most {MAX_NOTE} characters; this one has {len(text):,}.")
        text = " ".join(storable(text).split())
        note = [Line("note", masked(text, self._scanner.find(text)), f"written by {author}")] if text else []
        with self._editing(tool, origin) as (_, state):
            shown = state.guideline
            lines = [*note, *(line for line in (shown.lines if shown else ()) if line.kind != "note")]
            publish(state, lines, shown.figures if shown else None, author, bool(shown and shown.pinned))

    def pin(self, tool: str, pinned: bool = True, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Holds the current text while learning goes on, or with `pinned=False` lets it change again."""
        with self._editing(tool, origin) as (_, state):
            if state.guideline is None:
                raise InputError(f"{tool} has no guideline yet.")
            publish(state, state.guideline.lines, state.guideline.figures, author, pinned)
            self._learner.publish_if_changed(state, author=author)

    def roll_back(self, tool: str, version: int, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Restores a version's text and pins it. Running threads take it up at once."""
        with self._editing(tool, origin) as (connection, state):
            versions = {old.version: old for old in self._repository.history(connection, state.key)}
            if version not in versions:
                raise InputError(f"{tool} has no version {version}; it has {len(versions)}.")
            publish(state, versions[version].lines, versions[version].figures, author, pinned=True)
            self._repository.unpin_threads(connection)

    ahistory = async_version(history)
    anote = async_version(note)
    apin = async_version(pin)
    aroll_back = async_version(roll_back)

    @contextmanager
    def _editing(self, tool: str, origin: str | None) -> Iterator[tuple[Connection, ToolState]]:
        self._writer.wait_until_written()
        with self._db.write() as connection:
            key = self._repository.resolve(connection, tool, origin)
            with self._repository.editing(connection, [key]) as states:
                yield connection, states[key]
        self._snapshots.refresh()
