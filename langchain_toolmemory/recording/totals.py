"""Sums over calls. They can be added and taken away exactly, so no statistic needs a replay of the log."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from msgspec import Struct

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.store.encoding import decoder
from langchain_toolmemory.types import ToolStats


class Totals(Struct, omit_defaults=True):
    successes: int = 0
    failures: int = 0
    hits: int = 0
    saved: float = 0.0
    seconds: float = 0.0
    durations: dict[str, int] = {}
    """How many calls took each time, to two significant digits."""
    sized: int = 0
    tokens: int = 0
    scored: int = 0
    score: float = 0.0

    @property
    def calls(self) -> int:
        return self.successes + self.failures

    def add(self, calls: Iterable[Call], sign: int = 1) -> "Totals":
        durations = self.durations
        for call in calls:
            if call.cached:
                self.hits += sign
                self.saved += sign * (call.saved or 0.0)
                continue
            if call.status == "success":
                self.successes += sign
            elif call.failed:
                self.failures += sign
            else:
                continue
            if call.duration is not None:
                self.seconds += sign * call.duration
                bucket = f"{call.duration:.1e}"
                durations[bucket] = durations.get(bucket, 0) + sign
            if call.tokens is not None:
                self.sized += sign
                self.tokens += sign * call.tokens
            if call.score is not None:
                self.scored += sign
                self.score += sign * call.score
        return self

    def merge(self, other: "Totals") -> "Totals":
        for name in self.__struct_fields__:
            if name != "durations":
                setattr(self, name, getattr(self, name) + getattr(other, name))
        for bucket, count in other.durations.items():
            self.durations[bucket] = self.durations.get(bucket, 0) + count
        return self

    def quantile(self, share: float) -> float | None:
        buckets = sorted((float(bucket), count) for bucket, count in self.durations.items() if count > 0)
        ranks = list(accumulate(count for _, count in buckets))
        return buckets[bisect_left(ranks, share * ranks[-1])][0] if buckets else None

    def stats(self, key: ToolKey) -> ToolStats:
        return ToolStats(
            tool=key.name,
            origin=key.origin,
            calls=self.calls,
            successes=self.successes,
            failures=self.failures,
            cache_hits=self.hits,
            seconds_saved=self.saved,
            success_rate=_mean(self.successes, self.calls),
            mean_duration=_mean(self.seconds, sum(self.durations.values())),
            p50_duration=self.quantile(0.5),
            p95_duration=self.quantile(0.95),
            mean_tokens=_mean(self.tokens, self.sized),
            mean_score=_mean(self.score, self.scored),
        )


def _mean(total: float, count: int) -> float | None:
    return total / count if count else None


totals_or_none = decoder(Totals, "a tool's totals")


def decode_totals(text: str) -> Totals:
    return totals_or_none(text) or Totals()
