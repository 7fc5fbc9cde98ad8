"""An operator's control over guidelines: history, notes, pins and rollback."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.redaction import Scanner, masked, storable
from langchain_toolmemory.core.twins import twin
from langchain_toolmemory.learning.dossiers import Dossier
from langchain_toolmemory.learning.guideline import Guideline, Line
from langchain_toolmemory.learning.learner import Learner, publish
from langchain_toolmemory.learning.shelf import Shelf
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.writer import Writer

MAX_NOTE = 500
OPERATOR = "operator"


class Guidelines:
    """Every change is a new version, so the history is never rewritten."""

    def __init__(self, db: Database, writer: Writer, learner: Learner, shelf: Shelf, scanner: Scanner) -> None:
        self._db, self._writer, self._learner, self._shelf, self._scanner = (db, writer, learner, shelf, scanner)
        self._dossiers = learner.dossiers

    def history(self, tool: str, *, origin: str | None = None) -> list[Guideline]:
        """Every version, oldest first."""
        self._writer.settle()
        with self._db.read() as connection:
            versions = self._dossiers.history(connection, self._dossiers.resolve(connection, tool, origin))
        return [self._shelf.as_shown(version) for version in versions]

    def note(self, tool: str, text: str, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Puts your own words first in the guideline, in place of any earlier note. Empty text removes it."""
        if len(text) > MAX_NOTE:
            raise InputError(f"A note has at most {MAX_NOTE} characters; this one has {len(text):,}.")
        text = " ".join(storable(text).split())
        note = [Line("note", masked(text, self._scanner.find(text)), f"written by {author}")] if text else []
        with self._editing(tool, origin) as (_, dossier):
            shown = dossier.guideline
            lines = [*note, *(line for line in (shown.lines if shown else ()) if line.kind != "note")]
            publish(dossier, lines, shown.figures if shown else None, author, bool(shown and shown.pinned))

    def pin(self, tool: str, pinned: bool = True, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Holds the current text while learning goes on, or with `pinned=False` lets it change again."""
        with self._editing(tool, origin) as (_, dossier):
            if dossier.guideline is None:
                raise InputError(f"{tool} has no guideline yet.")
            publish(dossier, dossier.guideline.lines, dossier.guideline.figures, author, pinned)
            self._learner.review(dossier, author=author)

    def roll_back(self, tool: str, version: int, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Restores a version's text and pins it. Running threads take it up at once."""
        with self._editing(tool, origin) as (connection, dossier):
            versions = {old.version: old for old in self._dossiers.history(connection, dossier.key)}
            if version not in versions:
                raise InputError(f"{tool} has no version {version}; it has {len(versions)}.")
            publish(dossier, versions[version].lines, versions[version].figures, author, pinned=True)
            self._dossiers.recall_editions(connection)

    ahistory = twin(history)
    anote = twin(note)
    apin = twin(pin)
    aroll_back = twin(roll_back)

    @contextmanager
    def _editing(self, tool: str, origin: str | None) -> Iterator[tuple[Connection, Dossier]]:
        self._writer.settle()
        with self._db.write() as connection:
            key = self._dossiers.resolve(connection, tool, origin)
            with self._dossiers.editing(connection, [key]) as dossiers:
                yield connection, dossiers[key]
        self._shelf.refresh()
