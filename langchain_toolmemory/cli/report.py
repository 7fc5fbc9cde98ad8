"""The HTML report: one file, with no script and nothing fetched.

It is made to be passed around. Unless a thread is named, it shows only the masked text that guidance is made of.
"""

import json
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from langchain_toolmemory.cli import display
from langchain_toolmemory.cli.told import CALLERS_READ, Additions, Variant
from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.insights.alerts import CALLS_READ, alerts_for
from langchain_toolmemory.insights.api import CALLS_ANALYSED
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.types import Alert, CallRecord, Proposal

_CALLS_PLOTTED = 2000
_POINTS = 24
_TIMELINE = 60
_VERSIONS = 10
_VARIANTS = 3
_WHOLE_THREAD = 1_000_000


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
    environment.filters.update(counted=counted, whole=_whole, when=_when)
    page = environment.get_template("report.html").render(_contents(memory, thread_id, tenant))
    try:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _contents(memory: ToolMemory, thread_id: str | None, tenant: str | None) -> dict[str, Any]:
    insights = memory._insights.within(tenant)
    states = insights.states()
    states.sort(key=lambda state: (-state.totals.failures, -state.totals.seconds, -state.totals.calls))
    additions, proposals = Additions(memory._sharing, memory._snapshots, tenant), dict[ToolKey, list[Proposal]]()
    for proposal in memory.guidelines.proposals():
        if tenant is None or tenant in proposal.tenants:
            proposals.setdefault(ToolKey(proposal.tool, proposal.origin), []).append(proposal)
    tools, alerts = [], list[Alert]()
    for state in states:
        recent = insights.executions(state.key, _CALLS_PLOTTED)
        alerts += alerts_for(state, recent[-CALLS_READ:])
        variants = additions.variants(state, recent)
        tools.append(_tool(memory, state, recent, variants) | {"proposals": proposals.get(state.key, [])})
    calls, failures = (sum(getattr(state.totals, name) for state in states) for name in ("calls", "failures"))
    repeated = sum(kind.count - 1 for state in states for kind in state.activity.errors.values())
    return {
        "workspace": memory._db.workspace,
        "tenant": tenant,
        "made": to_datetime(time.time()),
        "limits": {
            "plotted": _CALLS_PLOTTED,
            "analysed": CALLS_ANALYSED,
            "callers": CALLERS_READ,
            "timeline": _TIMELINE,
        },
        "waiting": sum(map(len, proposals.values())),
        "tokens": sum(tool["tokens"] for tool in tools),
        "calls": calls,
        "failures": failures,
        "repeated": min(repeated / failures, 1) if failures else None,
        "rules": sum(len({rule.claim for rule in state.rules}) for state in states),
        "hits": sum(state.totals.hits for state in states),
        "saved": sum(state.totals.saved for state in states),
        "tools": tools,
        "alerts": alerts,
        "advice": insights.advise(),
        "impact": insights.impact(),
        "timeline": _timeline(memory, thread_id, tenant),
        "with_values": thread_id is not None,
    }


def _tool(memory: ToolMemory, state: ToolState, calls: Sequence[Call], variants: Sequence[Variant]) -> dict[str, Any]:
    kinds = sorted(state.activity.errors.items(), key=lambda item: -item[1].count)
    versions = memory.guidelines.history(state.key.name, origin=state.key.origin) if state.version > 1 else []
    dated = [call for call in calls if not call.undated]
    return {
        "name": str(state.key),
        "stats": state.totals.stats(state.key),
        "points": _points(dated),
        "period": (dated[0].started_at, dated[-1].started_at) if dated else None,
        "undated": len(calls) - len(dated),
        "kinds": [
            {
                "text": text,
                "count": kind.count,
                "category": kind.category.replace("_", " "),
                "fixes": sorted({rule.text for rule in state.rules if text in rule.signatures and not rule.disclosure}),
            }
            for text, kind in kinds
        ],
        "unlisted_failures": state.totals.failures - sum(kind.count for _, kind in kinds),
        "guideline": state.guideline,
        "variants": [*variants[:-1][:_VARIANTS], variants[-1]],
        "unlisted_variants": len(variants[:-1][_VARIANTS:]),
        "tokens": max(variant.addition.tokens for variant in variants),
        "versions": versions[-2::-1][:_VERSIONS],
        "unlisted_versions": len(versions[-2::-1][_VERSIONS:]),
    }


def _points(calls: Sequence[Call]) -> list[Point]:
    """Equal numbers of calls rather than of hours, so that bursts plot too."""
    count = min(_POINTS, len(calls) // 5)
    points = []
    for number in range(count if count > 1 else 0):
        part = calls[number * len(calls) // count : (number + 1) * len(calls) // count]
        durations = [call.duration for call in part if call.duration is not None]
        label = f"{len(part)} calls up to {_when(part[-1].started_at)}"
        points.append(Point(label, fmean(not call.failed for call in part), median(durations) if durations else None))
    return points


def _timeline(memory: ToolMemory, thread_id: str | None, tenant: str | None) -> list[tuple[CallRecord, str]]:
    if thread_id is not None:
        calls = memory.calls(thread_id=thread_id, tenant=tenant, limit=_WHOLE_THREAD)
        if not calls:
            raise InputError(f"There are no calls in a thread named {thread_id}.")
    else:
        recent = memory.calls(status="error", tenant=tenant, limit=500) or memory.calls(tenant=tenant, limit=500)
        busiest = Counter((call.caller, call.tenant, call.thread_id) for call in recent if call.thread_id)
        calls = [
            call
            for (caller, its_tenant, thread), _ in busiest.most_common(1)
            for call in memory.calls(caller=caller, tenant=its_tenant, thread_id=thread, limit=_TIMELINE)
        ]
    return [(call, call.failure_kind or ("cache hit" if call.cached else call.status)) for call in calls]


def _whole(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "undated"
