"""Suggestions for the people who run the tools: timeouts, retries, smaller results, orders and groups."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from cachebox import LRUCache

from langchain_toolmemory.core.call import TRANSIENT, Call
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.recording.outages import CODES, SUCCESS
from langchain_toolmemory.search.terms import keywords, name_words

_ENOUGH = 20
_LARGE_RESULT = 2000
_MAX_ORDERS = 20_000
_COMPARED_UP_TO = 200


def suggestions_for(state: ToolState) -> Iterator[str]:
    totals, outcomes = state.totals, state.activity.outcomes
    median, usual, worst = (totals.quantile(share) or 0.0 for share in (0.5, 0.9, 0.99))
    if totals.calls >= _ENOUGH and worst > 1 and worst > 5 * median:
        yield f"Set a timeout of {math.ceil(3 * usual)} s: 90% of calls end within {usual:g} s, but 1% take {worst:g}."
    codes = {CODES[category] for category in TRANSIENT}
    failed = [position for position, code in enumerate(outcomes[:-1]) if code in codes]
    passed = sum(outcomes[position + 1] == SUCCESS for position in failed)
    if len(failed) >= 3 and passed >= len(failed) / 2:
        yield f"Retry with ToolRetryMiddleware: after {passed} of {len(failed)} transient failures, the next worked."
    if totals.sized >= 5 and totals.tokens / totals.sized > _LARGE_RESULT:
        yield f"Return less, by paging or choosing fields: a call costs {totals.tokens / totals.sized:,.0f} tokens."


class Orders:
    """How a tool's calls end, by the tool that last succeeded before it."""

    def __init__(self) -> None:
        self._calls: Counter[tuple[str, str]] = Counter()
        self._good: Counter[tuple[str, str]] = Counter()
        self._served: LRUCache[object, str] = LRUCache(_MAX_ORDERS)
        self.fallbacks: Counter[frozenset[str]] = Counter()
        """Pairs of tools where one was given the other's failed arguments."""

    def note(self, call: Call) -> None:
        if not call.counts:
            return
        for pair in {(call.tool, ""), (call.tool, call.after[-1] if call.after else "")}:
            if pair in self._calls or len(self._calls) < _MAX_ORDERS:
                self._calls[pair] += 1
                self._good[pair] += not call.failed and (call.score is None or call.score >= 0.5)
        if call.args and call.args_hash:
            attempt = call.conversation, call.args_hash
            if self._served.get(attempt, call.tool) != call.tool:
                self.fallbacks[frozenset((self._served[attempt], call.tool))] += 1
            if call.failed:
                self._served[attempt] = call.tool

    def suggestions(self) -> Iterator[tuple[str, str]]:
        for (tool, first), count in self._calls.items():
            others = self._calls[tool, ""] - count
            if not first or min(count, others) < 5:
                continue
            good, pooled = self._good[tool, first], self._good[tool, ""] / (count + others)
            after, otherwise = good / count, (self._good[tool, ""] - good) / others
            if after - otherwise > max(0.15, 2.5 * math.sqrt(pooled * (1 - pooled) * (1 / count + 1 / others))):
                yield (
                    tool,
                    f"Call it after {first}: {after:.0%} of {count} such calls end well, against {otherwise:.0%}.",
                )


def likely_groups(readers: Sequence[ToolState], fallbacks: Counter[frozenset[str]]) -> dict[str, list[str]]:
    """Tools that only read, take the same parameters, and are named or described alike or stand in for each other."""
    by_parameters: dict[frozenset[str], list[ToolState]] = {}
    for state in readers:
        if state.activity.parameters:
            by_parameters.setdefault(frozenset(state.activity.parameters), []).append(state)
    groups: dict[str, list[str]] = {}
    for similar in by_parameters.values():
        for one, other in combinations(similar[:_COMPARED_UP_TO], 2):
            names = one.key.name, other.key.name
            if names[0] != names[1] and (fallbacks[frozenset(names)] >= 2 or _alike(one, other)):
                merged = sorted({*names, *groups.get(names[0], ()), *groups.get(names[1], ())})
                groups.update(dict.fromkeys(merged, merged))
    return groups


def _alike(one: ToolState, other: ToolState) -> bool:
    names = [name_words(state.key.name) for state in (one, other)]
    if max(map(len, names)) == 2 and "search" in names[0] and "search" in names[1]:
        differing = set(names[0]) ^ set(names[1])
        if not any(word.endswith("s") for word in differing):  # search_emails and search_files look in different places
            return True
    first, second = (
        set(keywords(state.activity.definition.description if state.activity.definition else ""))
        for state in (one, other)
    )
    return bool(first and second) and len(first & second) >= 0.8 * len(first | second)
