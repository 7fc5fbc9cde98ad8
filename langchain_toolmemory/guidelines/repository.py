"""Each tool's row: its totals, activity, rules and decisions, and the versions of its guideline.

A change to a guideline gets the workspace's next edition number. Workers poll that number, and a
thread holds on to one.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, func, select

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.core.validation import name_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.activity import Activity
from langchain_toolmemory.guidelines.lines import Decision, GuidelineVersion
from langchain_toolmemory.recording.totals import Totals, decode_totals, totals_or_none
from langchain_toolmemory.rules.inference import Rule
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.encoding import as_text, decoder
from langchain_toolmemory.store.schema import guidelines, tools

EDITION = "edition"
ROLLED_BACK = "recalled"
"""The edition of the last rollback. No thread stays on an earlier one."""
REWRITTEN = "rewritten"
"""Advances when stored versions lose lines, so that threads read their edition again."""

decode_guideline = decoder(GuidelineVersion, "a guideline")
_decode_rules = decoder(list[Rule], "a tool's rules")
_decode_activity = decoder(Activity, "a tool's activity")
_decode_decisions = decoder(dict[str, Decision], "an operator's decisions")


class ToolState(Struct):
    key: ToolKey
    totals: Totals = msgspec.field(default_factory=Totals)
    pruned: Totals = msgspec.field(default_factory=Totals)
    """The part of `totals` whose calls have left the log."""
    activity: Activity = msgspec.field(default_factory=Activity)
    rules: list[Rule] = []
    decisions: dict[str, Decision] = {}
    """By the line's id."""
    guideline: GuidelineVersion | None = None
    review_at: float | None = None
    published: bool = False
    version: int = 0
    """Of its newest guideline."""
    damaged: bool = False
    """Its row is from format 1 or could not be decoded, and must be rebuilt from the log."""
    totals_lost: bool = False
    own_lines_changed: bool = False


class ToolRepository:
    def __init__(self, db: Database) -> None:
        self._db = db
        own = (
            (guidelines.c.workspace == tools.c.workspace)
            & (guidelines.c.tool == tools.c.tool)
            & (guidelines.c.origin == tools.c.origin)
        )
        newest = select(guidelines.c.body).where(own).order_by(guidelines.c.version.desc()).limit(1)
        version = select(func.max(guidelines.c.version)).where(own).scalar_subquery().label("version")
        self._all = select(tools, newest.scalar_subquery().label("body"), version).where(db.in_workspace(tools))
        self._named = self._all.where(tools.c.tool.in_(bindparam("names", expanding=True)))
        self._revisions = select(tools.c.tool, tools.c.origin, tools.c.revision).where(db.in_workspace(tools))
        self._origins = select(tools.c.origin).where(db.in_workspace(tools), tools.c.tool == bindparam("name"))

    def resolve(self, connection: Connection, tool: str, origin: str | None) -> ToolKey:
        """With no origin given: the plain tool of that name, or else the only one."""
        tool = name_of(tool)
        if origin is not None:
            return ToolKey(safe_name(tool), safe_name(origin))
        origins = sorted(connection.scalars(self._origins, {"name": safe_name(tool)}))
        if len(origins) > 1 and origins[0]:
            raise InputError(f"Several tools are named {tool}. Pass origin= one of: {', '.join(origins)}.")
        return ToolKey(safe_name(tool), origins[0] if origins else "")

    def every(self, connection: Connection) -> list[ToolState]:
        return sorted(map(_state_of, connection.execute(self._all)), key=lambda state: state.key)

    def revisions(self, connection: Connection) -> dict[ToolKey, str]:
        """For each tool, a value that changes whenever its row does."""
        return {ToolKey(name, origin): revision for name, origin, revision in connection.execute(self._revisions).all()}

    def load(self, connection: Connection, keys: Collection[ToolKey]) -> dict[ToolKey, ToolState]:
        rows = connection.execute(self._named, {"names": list({key.name for key in keys})})
        found = {ToolKey(row.tool, row.origin): row for row in rows}
        return {key: _state_of(found[key]) if key in found else ToolState(key) for key in keys}

    def parameters(self, connection: Connection, name: str | None) -> set[str]:
        """Of every tool with this name, or with any."""
        rows = connection.execute(self._all) if name is None else connection.execute(self._named, {"names": [name]})
        definitions = (_state_of(row).activity.definition for row in rows)
        return {path for definition in definitions if definition for path in definition.parameters}

    def due_for_review(self, connection: Connection, before: float) -> list[ToolKey]:
        query = select(tools.c.tool, tools.c.origin).where(self._db.in_workspace(tools), tools.c.review_at < before)
        return [ToolKey(*row) for row in connection.execute(query)]

    @contextmanager
    def editing(self, connection: Connection, keys: Collection[ToolKey]) -> Iterator[dict[ToolKey, ToolState]]:
        """Other workers wait for these tools until the transaction ends, so no update is lost."""
        self._db.lock(connection, "tools", [key.name for key in keys])
        states = self.load(connection, keys)
        yield states
        self._save(connection, states.values())

    def history(self, connection: Connection, key: ToolKey) -> list[GuidelineVersion]:
        query = select(guidelines.c.body).where(self._db.in_workspace(guidelines, tool=key.name, origin=key.origin))
        return list(filter(None, map(decode_guideline, connection.scalars(query.order_by(guidelines.c.version)))))

    def rewrite(self, connection: Connection, guideline: GuidelineVersion) -> None:
        which = self._db.in_workspace(
            guidelines, tool=guideline.tool, origin=guideline.origin, version=guideline.version
        )
        connection.execute(guidelines.update().where(which).values(body=as_text(guideline)))

    def append(self, connection: Connection, guideline: GuidelineVersion, edition: int) -> None:
        key = {"tool": guideline.tool, "origin": guideline.origin}
        current = self._db.in_workspace(guidelines, **key) & guidelines.c.replaced_in.is_(None)
        connection.execute(guidelines.update().where(current).values(replaced_in=edition))
        row = {**key, "version": guideline.version, "edition": edition, "replaced_in": None}
        self._db.upsert(connection, guidelines, [{**row, "body": as_text(guideline)}])

    def note_rewritten(self, connection: Connection) -> None:
        advance(self._db, connection, EDITION)
        advance(self._db, connection, REWRITTEN)

    def unpin_threads(self, connection: Connection) -> None:
        """Moves every thread on to the current guidelines."""
        edition = advance(self._db, connection, EDITION)
        advance(self._db, connection, ROLLED_BACK, edition - advance(self._db, connection, ROLLED_BACK, 0))

    def _save(self, connection: Connection, states: Iterable[ToolState]) -> None:
        rows, edition, revision = [], 0, new_id()
        for state in states:
            if state.published and state.guideline:
                edition = edition or advance(self._db, connection, EDITION)
                self.append(connection, state.guideline, edition)
            rows.append(
                {
                    "tool": state.key.name,
                    "origin": state.key.origin,
                    "totals": "" if state.totals_lost else as_text(state.totals),
                    "pruned": as_text(state.pruned),
                    "activity": as_text(state.activity),
                    "rules": as_text(state.rules),
                    "decisions": as_text(state.decisions),
                    "revision": "" if state.damaged else revision,
                    "review_at": 0 if state.damaged else state.review_at,
                }
            )
        self._db.upsert(connection, tools, rows)


def _state_of(row: Row[Any]) -> ToolState:
    totals, activity, rules = totals_or_none(row.totals), _decode_activity(row.activity), _decode_rules(row.rules)
    return ToolState(
        ToolKey(row.tool, row.origin),
        totals or Totals(),
        decode_totals(row.pruned),
        activity or Activity(),
        rules or [],
        _decode_decisions(row.decisions) or {},
        decode_guideline(row.body) if row.body else None,
        row.review_at,
        version=row.version or 0,
        damaged=totals is None or activity is None or rules is None or not row.revision,
        totals_lost=totals is None,
    )
