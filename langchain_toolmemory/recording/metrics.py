"""Reports counts and durations to the process's OpenTelemetry meter provider.

Attributes hold tools' names and our own words, never a caller, an argument or a result.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal
from weakref import WeakSet

from langchain_toolmemory.core.call import CHARACTERS_PER_TOKEN, FAILURES
from langchain_toolmemory.errors import ErrorBoundary, missing_extra
from langchain_toolmemory.recording.recorder import PendingCall
from langchain_toolmemory.types import Health

MAX_TOOLS = 500
_TOOL, _OTHER = "gen_ai.tool.name", "_OTHER"
_BUCKETS = [0.01 * 2**power for power in range(14)]  # as the GenAI conventions advise
_BOUNDARY = ErrorBoundary("reporting metrics")

Event = Literal["cache_hits", "hints", "repairs"]


class Metrics:
    def __init__(self) -> None:
        try:
            from opentelemetry.metrics import get_meter_provider
        except ImportError:
            raise missing_extra("otel", "metrics=True") from None
        self._instruments = _instruments(get_meter_provider())
        self.health: Callable[[], Health] | None = None
        self._instruments.reporting.add(self)

    def call(self, pending: PendingCall) -> None:
        if pending.saved is not None and pending.status == "success":
            return self.count("cache_hits", pending.tool.name)
        with _BOUNDARY:
            kind = pending.failure_kind if pending.status in FAILURES else None
            labels = {_TOOL: _OTHER if kind == "unknown_tool" else self._instruments.label(pending.tool.name)}
            if pending.status in FAILURES:
                labels["error.type"] = kind or ("timeout" if pending.status == "timeout" else "other")
            self._instruments.counters["calls"].add(1, {**labels, "toolmemory.status": pending.status})
            if pending.duration is not None:
                self._instruments.duration.record(pending.duration, labels)
        return None

    def count(self, event: Event, tool: str | None) -> None:
        """`tool` is None for a name that a model made up."""
        with _BOUNDARY:
            self._instruments.counters[event].add(1, {_TOOL: self._instruments.label(tool) if tool else _OTHER})

    def added(self, place: Literal["description", "note", "hint"], characters: int) -> None:
        with _BOUNDARY:
            tokens = -(-characters // CHARACTERS_PER_TOKEN)
            self._instruments.counters["tokens_added"].add(tokens, {"toolmemory.place": place})


class _Instruments:
    """A meter takes each name once, so all the memories of a process share these."""

    def __init__(self, provider: Any) -> None:
        meter = provider.get_meter("langchain_toolmemory")
        self.reporting: WeakSet[Metrics] = WeakSet()
        self._tools: set[str] = set()
        self.duration = meter.create_histogram(
            "gen_ai.execute_tool.duration", "s", "Time in a tool", explicit_bucket_boundaries_advisory=_BUCKETS
        )
        self.counters = {
            name: meter.create_counter(f"toolmemory.{name}", unit, description)
            for name, unit, description in (
                ("calls", "{call}", "Executions of tools"),
                ("cache_hits", "{call}", "Calls answered from the cache"),
                ("hints", "{hint}", "Hints added to failures"),
                ("repairs", "{call}", "Calls rewritten before they ran"),
                ("tokens_added", "{token}", "Estimated tokens added to prompts"),
            )
        }
        meter.create_observable_gauge(
            "toolmemory.queue.depth", [self._observer("pending")], "{record}", "Records waiting to be written"
        )
        meter.create_observable_counter(
            "toolmemory.queue.dropped", [self._observer("dropped")], "{record}", "Records that were lost"
        )

    def label(self, tool: str) -> str:
        if len(self._tools) < MAX_TOOLS:
            self._tools.add(tool)
        return tool if tool in self._tools else _OTHER

    def _observer(self, field: str) -> Callable[[object], Iterable[Any]]:
        from opentelemetry.metrics import Observation

        return lambda _: [Observation(sum(getattr(one.health(), field) for one in list(self.reporting) if one.health))]


_instruments = cache(_Instruments)
