"""Which tools are due a summary. A graph may ask at every turn, so only tools with new calls are read again."""

import time
from typing import NamedTuple

from sqlalchemy import Connection

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.guidelines.activity import Activity
from langchain_toolmemory.guidelines.figures import ENOUGH_CALLS
from langchain_toolmemory.guidelines.repository import ToolRepository
from langchain_toolmemory.recording.outages import SUCCESS

RECENT = 30


class Backlog(NamedTuple):
    """What has happened to a tool since its last summary."""

    calls: int
    since: float
    drop: float | None
    """In its success rate. None before the first summary."""

    @staticmethod
    def of(activity: Activity) -> "Backlog":
        calls, before = activity.calls - activity.summarized_calls, activity.summarized_rate
        drop = None if before is None else before - _rate(activity.outcomes[-min(calls, RECENT) :])
        return Backlog(calls, activity.summarized_at, drop)


class Due(NamedTuple):
    """A tool is due after this many new calls, or with any new call at this age or this drop in success."""

    calls: int = 50
    age: float = DAY
    drop: float = 0.2

    def holds(self, new: Backlog) -> bool:
        if new.calls <= 0 or new.drop is None:
            return new.calls >= min(self.calls, ENOUGH_CALLS)
        fallen = new.calls >= 5 and new.drop >= self.drop
        return new.calls >= self.calls or fallen or time.time() - new.since >= self.age


class Backlogs:
    def __init__(self, states: ToolRepository) -> None:
        self._repository = states
        self._known: dict[ToolKey, tuple[str, Backlog]] = {}

    def current(self, connection: Connection) -> dict[ToolKey, Backlog]:
        known, revisions = self._known, self._repository.revisions(connection)
        changed = [key for key, revision in revisions.items() if key not in known or known[key][0] != revision]
        read = self._repository.load(connection, changed) if changed else {}
        self._known = known = {
            key: (revision, Backlog.of(read[key].activity)) if key in read else known[key]
            for key, revision in revisions.items()
        }
        return {key: backlog for key, (_, backlog) in known.items()}


def mark_summarized(activity: Activity) -> None:
    activity.summarized_calls, activity.summarized_at = activity.calls, time.time()
    activity.summarized_rate = _rate(activity.outcomes[-RECENT:])


def _rate(outcomes: str) -> float:
    return outcomes.count(SUCCESS) / len(outcomes) if outcomes else 1.0
