"""Finds tools that have got worse: their latest calls against the ones before."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, variance
from typing import Literal

from msgspec import Struct

from langchain_toolmemory.core.records import CallRecord
from langchain_toolmemory.learning.dossiers import Dossier

LATEST = 30
CALLS_READ = 330

_FEWEST = 10
_Z = 3.3  # cron asks about many tools many times, so the usual 1.96 would cry wolf daily
_WORSE_BY = 1.5


class Alert(Struct, frozen=True):
    tool: str
    origin: str
    kind: Literal["success", "latency", "tokens", "new_failure"]
    message: str


def alerts_for(dossier: Dossier, calls: Sequence[CallRecord]) -> Iterator[Alert]:
    size = min(LATEST, len(calls) // 2)
    if size < _FEWEST:
        return
    before, latest = calls[:-size], calls[-size:]
    old, new, pooled = (fmean(not call.failed for call in part) for part in (before, latest, calls))
    error = math.sqrt(pooled * (1 - pooled) * (1 / len(before) + 1 / size))
    if old - new >= 0.1 and old - new - 0.5 / size > _Z * error:
        yield Alert(*dossier.key, "success", f"Success fell from {old:.0%} to {new:.0%} in the last {size} calls.")

    for kind, field, unit, floor in (("latency", "duration", "s", 0.01), ("tokens", "tokens", "tokens", 10)):
        sizes = [[getattr(call, field) for call in part if not call.failed] for part in (before, latest)]
        logs = [[math.log(max(value, floor)) for value in part if value is not None] for part in sizes]
        if min(map(len, logs)) < _FEWEST:
            continue
        error = math.sqrt(sum(variance(part) / len(part) for part in logs))
        old, new = map(fmean, logs)
        if new - old > max(math.log(_WORSE_BY), _Z * error):
            message = f"A typical call went from {math.exp(old):,.3g} to {math.exp(new):,.3g} {unit}."
            yield Alert(*dossier.key, "latency" if kind == "latency" else "tokens", message)

    for text, failure in dossier.evidence.kinds.items():
        recent = failure.after_calls >= max(2 * _FEWEST, dossier.evidence.calls - 2 * LATEST)
        if recent and failure.count >= 3:
            yield Alert(*dossier.key, "new_failure", f"A new kind of failure, {failure.count} times: {text}")
