"""Compares guided threads with held-out ones."""

import math
from collections.abc import Iterable
from statistics import fmean

from msgspec import Struct

from langchain_toolmemory.core.records import CallRecord

_Z = 1.96
_FEWEST_THREADS = 5


class Comparison(Struct, frozen=True):
    """Means over threads. `low` to `high` is the 95% interval of guided minus held out."""

    guided: float | None
    held_out: float | None
    low: float | None
    high: float | None


class Impact(Struct, frozen=True):
    guided_threads: int
    held_out_threads: int
    first_try_success: Comparison
    """The share of calls that succeeded, not counting those that followed a failure of the same tool."""
    seconds: Comparison
    tokens: Comparison

    def rows(self) -> list[tuple[str, str, str, str]]:
        """For a table: the measure, each side, and the interval of the difference."""

        def row(name: str, found: Comparison, style: str) -> tuple[str, str, str, str]:
            guided, held_out = ("–" if mean is None else format(mean, style) for mean in (found.guided, found.held_out))
            known = found.low is not None and found.high is not None
            return (name, guided, held_out, f"{found.low:+{style}} to {found.high:+{style}}" if known else "too few")

        return [
            row("First-try success", self.first_try_success, ".0%"),
            row("Seconds in tools", self.seconds, ",.2f"),
            row("Tokens", self.tokens, ",.0f"),
        ]


class _Thread(Struct):
    tries: int = 0
    successes: int = 0
    seconds: float = 0.0
    tokens: int = 0
    failing: set[str] = set()


def impact_of(calls: Iterable[CallRecord]) -> Impact:
    """A thread is one observation, since threads are what is assigned and its calls are not independent."""
    sides: dict[bool, dict[object, _Thread]] = {True: {}, False: {}}
    for call in calls:
        if call.guided is None or not call.counts:
            continue
        thread = sides[call.guided].setdefault(call.conversation, _Thread())
        if call.tool not in thread.failing:
            thread.tries += 1
            thread.successes += not call.failed
        thread.failing = thread.failing | {call.tool} if call.failed else thread.failing - {call.tool}
        thread.seconds += call.duration or 0.0
        thread.tokens += call.tokens or 0
    both = [list(sides[side].values()) for side in (True, False)]
    return Impact(
        len(both[0]),
        len(both[1]),
        # A rate's variance is padded, or ten clean threads on each side would claim certainty.
        _compare(*([thread.successes / thread.tries for thread in side] for side in both), padding=0.5),
        _compare(*([thread.seconds for thread in side] for side in both)),
        _compare(*([float(thread.tokens) for thread in side] for side in both)),
    )


def _compare(*sides: list[float], padding: float = 0.0) -> Comparison:
    first, second = means = [fmean(side) if side else None for side in sides]
    fewest = min(map(len, sides))
    if first is None or second is None or fewest < _FEWEST_THREADS:
        return Comparison(first, second, None, None)
    variance = sum(
        (sum((value - (mean or 0)) ** 2 for value in side) + padding) / (len(side) - 1) / len(side)
        for side, mean in zip(sides, means, strict=True)
    )
    margin = (_Z + 3.2 / (fewest - 1)) * math.sqrt(variance)  # close to Student's t
    return Comparison(first, second, first - second - margin, first - second + margin)
