"""Finds tools that have got worse: their latest calls against the ones before."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, variance
from typing import Any

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.types import Alert

LATEST = 30
CALLS_READ = 330

_FEWEST = 10
_Z = 3.3  # cron asks about many tools many times, so the usual 1.96 would cry wolf daily
_WORSE_BY = 1.5


def alerts_for(state: ToolState, calls: Sequence[Call]) -> Iterator[Alert]:
    calls = [call for call in calls if not call.undated]
    size = min(LATEST, len(calls) // 2)
    if size < _FEWEST:
        return

    def alert(kind: Any, message: str) -> Alert:
        return Alert(tool=state.key.name, origin=state.key.origin, kind=kind, message=message)

    before, latest = calls[:-size], calls[-size:]
    old, new, pooled = (fmean(not call.failed for call in part) for part in (before, latest, calls))
    error = math.sqrt(pooled * (1 - pooled) * (1 / len(before) + 1 / size))
    if old - new >= 0.1 and old - new - 0.5 / size > _Z * error:
        yield alert("success", f"Success fell from {old:.0%} to {new:.0%} in the last {size} calls.")

    for kind, field, unit, floor in (("latency", "duration", "s", 0.01), ("tokens", "tokens", "tokens", 10)):
        sizes = [[getattr(call, field) for call in part if not call.failed] for part in (before, latest)]
        logs = [[math.log(max(value, floor)) for value in part if value is not None] for part in sizes]
        if min(map(len, logs)) < _FEWEST:
            continue
        error = math.sqrt(sum(variance(part) / len(part) for part in logs))
        old, new = map(fmean, logs)
        if new - old > max(math.log(_WORSE_BY), _Z * error):
            message = f"A typical call went from {math.exp(old):,.3g} to {math.exp(new):,.3g} {unit}."
            yield alert(kind, message)

    for text, failure in state.activity.errors.items():
        recent = failure.after_calls >= max(2 * _FEWEST, state.activity.calls - 2 * LATEST)
        if recent and failure.count >= 3:
            yield alert("new_failure", f"A new kind of failure, {failure.count} times: {text}")
