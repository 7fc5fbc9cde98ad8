"""Compares guided threads with held-out ones."""

import math
from collections.abc import Iterable
from statistics import fmean

from msgspec import Struct

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.types import Comparison, Impact

_Z = 1.96
_FEWEST_THREADS = 5


class _Thread(Struct):
    tries: int = 0
    successes: int = 0
    seconds: float = 0.0
    tokens: int = 0
    failing: set[str] = set()


def impact_of(calls: Iterable[Call]) -> Impact:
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
        guided_threads=len(both[0]),
        held_out_threads=len(both[1]),
        # A rate's variance is padded, or ten clean threads on each side would claim certainty.
        first_try_success=_compare(
            *([thread.successes / thread.tries for thread in side] for side in both), padding=0.5
        ),
        seconds=_compare(*([thread.seconds for thread in side] for side in both)),
        tokens=_compare(*([float(thread.tokens) for thread in side] for side in both)),
    )


def _compare(*sides: list[float], padding: float = 0.0) -> Comparison:
    first, second = means = [fmean(side) if side else None for side in sides]
    fewest = min(map(len, sides))
    if first is None or second is None or fewest < _FEWEST_THREADS:
        return Comparison(guided=first, held_out=second)
    variance = sum(
        (sum((value - (mean or 0)) ** 2 for value in side) + padding) / (len(side) - 1) / len(side)
        for side, mean in zip(sides, means, strict=True)
    )
    margin = (_Z + 3.2 / (fewest - 1)) * math.sqrt(variance)  # close to Student's t
    return Comparison(guided=first, held_out=second, low=first - second - margin, high=first - second + margin)
