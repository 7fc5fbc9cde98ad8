"""An operator's control over guidelines: review, notes, pins, rollback, and the file that carries them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.asyncs import async_version
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.validation import name_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.audience import STRANGER, Sharing
from langchain_toolmemory.guidelines.guideline_file import FROM_FILE, entry_of, read_file, take_up, write_file
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.lines import Decision, Line, Reach
from langchain_toolmemory.guidelines.publisher import learned_lines, operators_text, publish, set_note
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.types import Guideline, Proposal

OPERATOR = "operator"


class Guidelines:
    """`memory.guidelines`: an operator's control over what models are told.

    Every change makes a new version under the name of its `author`. Pass `origin` if several tools share the name.
    Each method has an async form, such as `anote`, and raises `InputError` for bad input or `StoreUnavailableError` in
    an outage.
    """

    def __init__(
        self,
        db: Database,
        writer: Writer,
        learner: Learner,
        snapshots: SnapshotCache,
        sharing: Sharing,
        scanner: Scanner,
    ) -> None:
        self._db, self._writer, self._learner, self._snapshots = db, writer, learner, snapshots
        self._sharing, self._scanner = sharing, scanner
        self._repository, self._publisher = learner.repository, learner.publisher

    def proposals(self, tool: str | None = None) -> list[Proposal]:
        """Returns the lines that wait for approval, for one tool or all. Most failures saved come first."""
        states = self._states()
        if tool is not None and not (states := [state for state in states if state.key.name == name_of(tool)]):
            raise InputError(f"No tool named {name_of(tool)} has been called.")
        found = [_proposal(state.key, line) for state in states for line in self._publisher.proposals(state)]
        return sorted(found, key=lambda proposal: -proposal.failures)

    def approve(self, id: str, *, text: str | None = None, author: str = OPERATOR) -> None:
        """Tells a proposed line to all whom it would reach, as it is or in your own words. It undoes a rejection."""
        with self._deciding(id) as (_, state, line):
            if text is not None and (line.kind == "figures" or not text.strip()):
                raise InputError("A line cannot be empty, and figures cannot be reworded. Use reject() or note().")
            tenants = line.approved_for if not line.reach else frozenset() if line.reach.general else line.reach.tenants
            wording = line.text if text is None else operators_text(text, self._scanner)
            line = replace(line, text=wording, approved=True, approved_for=tenants)
            state.decisions[id] = Decision(line)
            if (shown := state.guideline) and shown.pinned:
                publish(
                    state, [*(old for old in shown.lines if old.id != id), line], shown.figures, author, pinned=True
                )
            self._publisher.update(state, author=author)

    def reject(self, id: str, *, author: str = OPERATOR) -> None:
        """Refuses a proposal for good, or withdraws a live line from descriptions, hints and repairs at once."""
        with self._deciding(id) as (connection, state, _):
            state.decisions[id] = Decision()
            self._learner.examples.withdraw(connection, state, id)
            self._publisher.update(state, author=author)
            self._repository.unpin_threads(connection)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the approved lines, rejections, notes and pins as YAML. It holds no calls, and its order is stable."""
        self._db.backend.protect(path)
        write_file(Path(path), [entry_of(state, self._sharing) for state in self._states()])

    def load(self, path: str | os.PathLike[str]) -> None:
        """Takes up a file that `export` wrote, all or nothing. For each tool in it, it replaces an earlier load.

        Raises:
            InputError: The file is malformed. The message names the line.
        """
        entries = {entry.key: entry for entry in read_file(Path(path))}
        self._writer.wait_until_written()
        with self._db.write() as connection, self._repository.editing(connection, entries) as states:
            for key, state in states.items():
                take_up(entries[key], state, self._scanner)
                self._learner.dispute_from_log(
                    connection, state, [one for one in state.decisions.values() if one.from_file]
                )
                self._publisher.update(state, author=FROM_FILE)
            if any(state.published and entries[key].rejected for key, state in states.items()):
                self._repository.unpin_threads(connection)
        self._snapshots.refresh()

    def history(self, tool: str, *, origin: str | None = None) -> list[Guideline]:
        """Returns every version, oldest first, as a stranger was told it."""
        self._writer.wait_until_written()
        with self._db.read() as connection:
            versions = self._repository.history(connection, self._repository.resolve(connection, tool, origin))
        return [version.public(self._sharing.lines_for(STRANGER, version, past=True)) for version in versions]

    def note(self, tool: str, text: str, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Puts your own words first in the guideline, in place of any earlier note. Empty text removes it."""
        text = operators_text(text, self._scanner)
        with self._editing(tool, origin) as (_, state):
            set_note(state, text, author)

    def pin(self, tool: str, pinned: bool = True, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Holds the current text while learning goes on, or with `pinned=False` lets it change again."""
        with self._editing(tool, origin) as (_, state):
            if state.guideline is None:
                raise InputError(f"{tool} has no guideline yet.")
            publish(state, state.guideline.lines, state.guideline.figures, author, pinned)
            self._publisher.update(state, author=author)

    def roll_back(self, tool: str, version: int, *, origin: str | None = None, author: str = OPERATOR) -> None:
        """Restores a version's text and pins it. Running threads take it up at once."""
        with self._editing(tool, origin) as (connection, state):
            versions = {old.version: old for old in self._repository.history(connection, state.key)}
            if version not in versions:
                raise InputError(f"{tool} has no version {version}; it has {len(versions)}.")
            publish(state, versions[version].lines, versions[version].figures, author, pinned=True)
            self._publisher.update(state, author=author)
            self._repository.unpin_threads(connection)

    aproposals = async_version(proposals)
    aapprove = async_version(approve)
    areject = async_version(reject)
    aexport = async_version(export)
    aload = async_version(load)
    ahistory = async_version(history)
    anote = async_version(note)
    apin = async_version(pin)
    aroll_back = async_version(roll_back)

    def _states(self) -> list[ToolState]:
        self._writer.wait_until_written()
        self._learner.relearn_outdated()
        with self._db.read() as connection:
            return self._repository.every(connection)

    @contextmanager
    def _deciding(self, name: str) -> Iterator[tuple[Connection, ToolState, Line]]:
        keys, pools = [state.key for state in self._states() if _line_named(state, name)], self._learner.examples.pools
        with self._db.read() as connection:
            keys = keys or list(filter(None, [pools.tool_showing(connection, name)]))
        for key in keys:
            with self._editing(*key) as (connection, state):  # an erasure may have come in between
                shown = (
                    line
                    for one in pools.showing(connection, key, name).values()
                    for old in one.versions
                    for line in old.lines
                )
                own = (
                    replace(line, private=True, reach=Reach(frozenset([line.teacher]), disclosure=1))
                    for line in shown
                    if line.id == name
                )
                if line := _line_named(state, name) or next(own, None):
                    yield connection, state, line
                    return
        raise InputError(f"There is no proposal or line with the id {name!r}.")

    @contextmanager
    def _editing(self, tool: str, origin: str | None) -> Iterator[tuple[Connection, ToolState]]:
        self._writer.wait_until_written()
        self._learner.current(tool, origin)
        with self._db.write() as connection:
            key = self._repository.resolve(connection, tool, origin)
            with self._repository.editing(connection, [key]) as states:
                yield connection, states[key]
        self._snapshots.refresh()


def _line_named(state: ToolState, name: str) -> Line | None:
    approved = [one.line for one in state.decisions.values() if one.line]
    lines = [*learned_lines(state)[0], *approved, *(state.guideline.lines if state.guideline else ())]
    return next((line for line in lines if name and line.id == name), None)


def _proposal(tool: ToolKey, line: Line) -> Proposal:
    reach = line.reach or Reach(tenants=line.approved_for, general=not line.approved_for)
    return Proposal(
        id=line.id,
        tool=tool.name,
        origin=tool.origin,
        kind=line.kind,
        text=line.text,
        reach="everyone" if reach.general else "tenants",
        tenants=sorted(reach.tenants),
        callers=len(reach.callers),
        evidence=line.evidence,
        failures=line.failures,
        successes=line.successes,
        calls=line.calls,
    )
