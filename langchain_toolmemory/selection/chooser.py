"""Chooses among tools that can do the same job, and puts the choice into one sentence."""

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count

import numpy as np
from cachebox import LRUCache
from msgspec import Struct

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.caller import is_alone
from langchain_toolmemory.errors import EmbeddingError, ToolMemoryError
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.outages import FORGOTTEN_AFTER, outages
from langchain_toolmemory.runtime.background import BackgroundValue, DaemonPool
from langchain_toolmemory.search.embedder import Embedder
from langchain_toolmemory.selection.estimator import Estimator
from langchain_toolmemory.selection.ranker import Listing, Ranker
from langchain_toolmemory.selection.usage import ToolUsage, Usage, read_usage
from langchain_toolmemory.store.database import DEADLINE, Database
from langchain_toolmemory.store.erasable import Erasable
from langchain_toolmemory.types import ToolChoice

USES_PER_GROUP = 450

_NEAR_TIE = 0.02
_USES_TO_ADVISE = 6
_USES_TO_CLAIM = 3
_BOLDNESS = 0.5  # of Thompson sampling; at 1 it explores more than an agent's users would thank it for
_REVISIT_EVERY = 25
_WAIT = 0.05
# A fit takes as long as several turns. It is kept for this many seconds, unless its history grows by this share.
_LOOK_EVERY, _GROWTH = 1.0, 0.2


class _Fit(Struct):
    usages: dict[ToolKey, ToolUsage]
    estimator: Estimator | None
    uses: list[int]
    down_until: list[float]
    embedded: bool
    callers: frozenset[str]


class Group:
    def __init__(
        self, keys: Sequence[ToolKey], db: Database, log: CallLog, embedder: Embedder | None, workers: DaemonPool
    ) -> None:
        self._keys, self._db, self._log, self._embedder = keys, db, log, embedder
        self._last: _Fit | None = None
        self._fit = BackgroundValue(self._refit, workers)
        self._advised = count(1)
        self._looked_at = self._unfitted = 0.0

    def note(self, calls: Iterable[Call]) -> None:
        """A failure may begin an outage, so the next request looks at once."""
        self._unfitted += sum(math.inf if call.failed else 1 for call in calls if call.key in self._keys)

    def choose(self, request: str) -> list[ToolChoice]:
        fit = self._fit.now()
        try:
            return self._ranked(fit, request, embed=True)
        except EmbeddingError:
            return self._ranked(fit, request, embed=False)

    def sentence(self, request: str, may_hear: Callable[[frozenset[str]], bool]) -> str:
        """Empty while there is nothing to go on. Never raises for the store or the embedding model."""
        fit = self._last
        if not fit or self._unfitted > _GROWTH * sum(fit.uses) or time.monotonic() > self._looked_at + _LOOK_EVERY:
            fit = self._fit.soon(_WAIT, first=4 * DEADLINE)
        if fit is None or sum(usage.calls for usage in fit.usages.values()) < _USES_TO_ADVISE:
            return ""
        if (self._embedder and not fit.embedded) or not may_hear(fit.callers):
            return ""
        try:
            best, *others = ranked = self._ranked(fit, request, embed=True)
        except ToolMemoryError:
            return ""
        if next(self._advised) % _REVISIT_EVERY == 0:  # a tool that nobody calls cannot show that it has recovered
            last_used = {key.name: usage.uses[-1].at for key, usage in fit.usages.items() if usage.uses}
            picked = min(ranked, key=lambda choice: last_used.get(choice.tool, 0.0))
        else:
            picked = max(ranked, key=lambda choice: _thompson_sample(choice) + _NEAR_TIE * (choice is best))
        proven = (
            picked is best
            and best.calls >= _USES_TO_CLAIM
            and all(other.calls and best.expected_score > other.expected_score + 2 * _NEAR_TIE for other in others)
        )
        rest = " or ".join(key.name for key in self._keys if key.name != picked.tool)
        return f"Instead of {rest}, use {picked.tool}{': it worked best for similar requests' * proven}."

    def _ranked(self, fit: _Fit, request: str, *, embed: bool) -> list[ToolChoice]:
        vector = self._embedder.unstored([request])[0] if embed and fit.embedded and self._embedder else None
        estimates = fit.estimator.estimate(request, vector) if fit.estimator else [(0.5, 0.25)] * len(self._keys)
        now, left = time.time(), []
        for key, (mean, spread), uses, until in zip(self._keys, estimates, fit.uses, fit.down_until, strict=True):
            usage, down = fit.usages.get(key, ToolUsage()), now < until
            choice = ToolChoice(
                tool=key.name,
                expected_score=0.0 if down else max(mean, 0.03),
                uncertainty=0.05 if down else spread,
                calls=uses,
            )
            left.append((choice, (usage.seconds + 0.05) * (usage.tokens + 200) if usage.calls else np.inf))
        ranked = []
        while left:
            top, top_cost = max(left, key=lambda item: item[0].expected_score)
            near = [item for item in left if item[0].expected_score >= top.expected_score - _NEAR_TIE]
            cheapest, cost = min(near, key=lambda item: item[1])
            ranked.append(cheapest if cost < 0.8 * top_cost else top)
            left = [item for item in left if item[0] is not ranked[-1]]
        return ranked

    def _refit(self) -> _Fit:
        last, self._looked_at, self._unfitted = self._last, time.monotonic(), 0
        usages = read_usage(
            self._db, self._log, self._keys, last.usages if last else {}, USES_PER_GROUP // len(self._keys) + 1
        )
        if last and last.usages == usages and (last.embedded or not self._embedder):
            return last
        uses: list[Usage] = []
        owners: list[int] = []
        down_until = []
        for number, key in enumerate(self._keys):
            own = usages.get(key, ToolUsage()).uses
            runs = outages("".join(use.code for use in own))
            down_until.append(own[-1].at + FORGOTTEN_AFTER if runs and runs[-1].stop == len(own) else 0.0)
            uses += [use for position, use in enumerate(own) if not any(position in run for run in runs)]
            owners += [number] * (len(uses) - len(owners))
        vectors = None
        if self._embedder and uses:
            callers = {use.request: use.caller for use in uses}
            try:
                vectors = self._embedder.stored([(caller, text or " ") for text, caller in callers.items()])
            except EmbeddingError:
                vectors = None
        requests, scores = [use.request for use in uses], [use.score for use in uses]
        estimator = Estimator(requests, owners, scores, len(self._keys), vectors) if uses else None
        counts = [owners.count(number) for number in range(len(self._keys))]
        teachers = frozenset(
            use.caller or str(use.at) for usage in usages.values() for use in usage.uses if not is_alone(use.caller)
        )
        self._last = _Fit(usages, estimator, counts, down_until, vectors is not None, teachers)
        return self._last


def _thompson_sample(choice: ToolChoice) -> float:
    # An untried tool gets the benefit of the doubt: a good incumbent would otherwise never be challenged.
    doubt = 0.4 / (1 + choice.calls) ** 2 if choice.uncertainty > 0.05 else 0.0
    return random.gauss(choice.expected_score + doubt, _BOLDNESS * choice.uncertainty)


class Chooser(Erasable):
    """Keeps what was fitted for each group of look-alikes, and for each catalogue."""

    def __init__(self, db: Database, log: CallLog, embedder: Embedder | None) -> None:
        self._sources = db, log, embedder, DaemonPool("toolmemory-learning", 2)
        self._groups: LRUCache[tuple[ToolKey, ...], Group] = LRUCache(64)
        self._rankers: LRUCache[tuple[Listing, ...], Ranker] = LRUCache(16)

    def group(self, keys: Sequence[ToolKey]) -> Group:
        return self._groups.get(tuple(keys)) or self._groups.setdefault(tuple(keys), Group(keys, *self._sources))

    def ranker(self, catalogue: tuple[Listing, ...]) -> Ranker:
        return self._rankers.get(catalogue) or self._rankers.setdefault(catalogue, Ranker(catalogue, *self._sources))

    def note(self, calls: Sequence[Call]) -> None:
        """This process has logged them."""
        for group in self._groups.copy().values():
            group.note(calls)

    def drop_copies(self) -> None:
        self._groups.clear()
        self._rankers.clear()
