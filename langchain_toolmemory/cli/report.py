"""The HTML report: one file, with no script and nothing fetched.

It is made to be passed around, so it shows no caller's arguments or results unless a thread is named.
"""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from langchain_toolmemory.cli import display
from langchain_toolmemory.core.call import Call
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.types import CallRecord

TOOLS_LISTED = 200
TOOLS_DETAILED = 12

_CALLS_PLOTTED = 2000
_POINTS = 24
_TIMELINE = 60


class Point(NamedTuple):
    label: str
    success: float
    seconds: float | None


def write_report(memory: ToolMemory, path: Path, thread_id: str | None, tenant: str | None) -> None:
    memory._db.backend.protect(path)
    if path.is_file() and path.stat().st_size and path.suffix not in (".html", ".htm"):
        raise InputError(f"{path} exists and is not a report. Name another file.")
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        {name: getattr(display, name) for name in ("percent", "duration", "number", "brief", "impact_rows")}
    )
    page = environment.get_template("report.html").render(_contents(memory, thread_id, tenant))
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _contents(memory: ToolMemory, thread_id: str | None, tenant: str | None) -> dict[str, Any]:
    insights = memory._insights.within(tenant)
    states = insights.states()
    states.sort(key=lambda state: (-state.totals.failures, -state.totals.seconds, -state.totals.calls))
    tools = [
        _tool(memory, state, insights.executions(state.key, _CALLS_PLOTTED), rank < TOOLS_DETAILED)
        for rank, state in enumerate(states[:TOOLS_LISTED])
    ]
    calls, failures = (sum(getattr(state.totals, name) for state in states) for name in ("calls", "failures"))
    repeated = sum(kind.count - 1 for state in states for kind in state.activity.errors.values())
    return {
        "workspace": memory._db.workspace,
        "made": f"{to_datetime(time.time()):%Y-%m-%d %H:%M} UTC",
        "tool_count": len(states),
        "calls": calls,
        "failures": failures,
        "repeated": min(repeated / failures, 1) if failures else None,
        "rules": sum(len({rule.claim for rule in state.rules}) for state in states),
        "hits": sum(state.totals.hits for state in states),
        "saved": sum(state.totals.saved for state in states),
        "tools": tools,
        "alerts": insights.alerts(),
        "advice": insights.advise(),
        "impact": insights.impact(),
        "timeline": _timeline(memory, thread_id, tenant),
        "with_values": thread_id is not None,
    }


def _tool(memory: ToolMemory, state: ToolState, calls: Sequence[Call], detailed: bool) -> dict[str, Any]:
    kinds = sorted(state.activity.errors.items(), key=lambda item: -item[1].count)[:5]
    return {
        "name": str(state.key),
        "stats": state.totals.stats(state.key),
        "points": _points(calls),
        "detailed": detailed,
        "kinds": [
            {
                "text": text,
                "count": kind.count,
                "category": kind.category,
                "fixes": sorted({rule.text for rule in state.rules if text in rule.signatures and not rule.disclosure}),
            }
            for text, kind in kinds
        ],
        "versions": memory.guidelines.history(state.key.name, origin=state.key.origin)[::-1][:6] if detailed else [],
    }


def _points(calls: Sequence[Call]) -> list[Point]:
    """Equal numbers of calls rather than of hours, so that bursts and imports plot too."""
    count = min(_POINTS, len(calls) // 5)
    points = []
    for number in range(count):
        part = calls[number * len(calls) // count : (number + 1) * len(calls) // count]
        durations = [call.duration for call in part if call.duration is not None]
        label = f"{len(part)} calls up to {part[-1].started_at:%Y-%m-%d %H:%M}"
        points.append(Point(label, fmean(not call.failed for call in part), median(durations) if durations else None))
    return points


def _timeline(memory: ToolMemory, thread_id: str | None, tenant: str | None) -> list[tuple[CallRecord, str]]:
    if thread_id is not None:
        calls = memory.calls(thread_id=thread_id, tenant=tenant, limit=_TIMELINE)
        if not calls:
            raise InputError(f"There are no calls in a thread named {thread_id}.")
    else:
        recent = memory.calls(status="error", tenant=tenant, limit=500) or memory.calls(tenant=tenant, limit=500)
        busiest = Counter((call.caller, call.thread_id) for call in recent if call.thread_id).most_common(1)
        calls = [
            call
            for (caller, thread), _ in busiest
            for call in memory.calls(caller=caller, tenant=tenant, thread_id=thread, limit=_TIMELINE)
        ]
    return [(call, call.failure_kind or ("cache hit" if call.cached else call.status)) for call in calls]
