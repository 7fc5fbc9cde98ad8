"""Chooses among tools that can do the same job, and puts the choice into one sentence."""

import random
import time
from collections.abc import Sequence
from itertools import count

import numpy as np
from cachebox import LRUCache
from msgspec import Struct

from langchain_toolmemory.core.errors import ToolMemoryError
from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.learning.estimate import Estimator
from langchain_toolmemory.learning.history import Past, Use, read_pasts
from langchain_toolmemory.learning.outages import FORGOTTEN_AFTER, outages
from langchain_toolmemory.search.embedder import Embedder, EmbeddingError
from langchain_toolmemory.store.background import Refreshed, Workers
from langchain_toolmemory.store.database import DEADLINE, Database
from langchain_toolmemory.store.log import Log

USES_PER_GROUP = 450

_NEAR_TIE = 0.02
_USES_TO_ADVISE = 6
_USES_TO_CLAIM = 3
_BOLDNESS = 0.5  # of Thompson sampling; at 1 it explores more than an agent's users would thank it for
_REVISIT_EVERY = 25
_PATIENCE = 0.05


class ToolChoice(Struct, frozen=True):
    tool: str
    expected_score: float
    uncertainty: float
    """The standard deviation of `expected_score`."""
    calls: int
    """How many recent calls it rests on."""


class _Fit(Struct):
    pasts: dict[ToolKey, Past]
    estimator: Estimator | None
    uses: list[int]
    down_until: list[float]
    embedded: bool


class Group:
    def __init__(
        self, keys: Sequence[ToolKey], db: Database, log: Log, embedder: Embedder | None, workers: Workers
    ) -> None:
        self._keys, self._db, self._log, self._embedder = keys, db, log, embedder
        self._last: _Fit | None = None
        self._fit = Refreshed(self._refit, workers)
        self._advised = count(1)

    def choose(self, request: str) -> list[ToolChoice]:
        fit = self._fit.now()
        try:
            return self._ranked(fit, request, embed=True)
        except EmbeddingError:
            return self._ranked(fit, request, embed=False)

    def sentence(self, request: str) -> str:
        """Empty while there is nothing to go on. Never raises for the store or the embedding model."""
        fit = self._fit.soon(_PATIENCE, first=4 * DEADLINE)
        if fit is None or sum(past.calls for past in fit.pasts.values()) < _USES_TO_ADVISE:
            return ""
        if self._embedder and not fit.embedded:
            return ""
        try:
            best, *others = ranked = self._ranked(fit, request, embed=True)
        except ToolMemoryError:
            return ""
        if next(self._advised) % _REVISIT_EVERY == 0:  # a tool that nobody calls cannot show that it has recovered
            last_used = {key.name: past.uses[-1].at for key, past in fit.pasts.items() if past.uses}
            picked = min(ranked, key=lambda choice: last_used.get(choice.tool, 0.0))
        else:
            picked = max(ranked, key=lambda choice: _hope(choice) + _NEAR_TIE * (choice is best))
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
            past, down = fit.pasts.get(key, Past()), now < until
            choice = ToolChoice(key.name, 0.0 if down else max(mean, 0.03), 0.05 if down else spread, uses)
            left.append((choice, (past.seconds + 0.05) * (past.tokens + 200) if past.calls else np.inf))
        ranked = []
        while left:
            top, top_cost = max(left, key=lambda item: item[0].expected_score)
            near = [item for item in left if item[0].expected_score >= top.expected_score - _NEAR_TIE]
            cheapest, cost = min(near, key=lambda item: item[1])
            ranked.append(cheapest if cost < 0.8 * top_cost else top)
            left = [item for item in left if item[0] is not ranked[-1]]
        return ranked

    def _refit(self) -> _Fit:
        last = self._last
        pasts = read_pasts(
            self._db, self._log, self._keys, last.pasts if last else {}, USES_PER_GROUP // len(self._keys) + 1
        )
        if last and last.pasts == pasts and (last.embedded or not self._embedder):
            return last
        uses: list[Use] = []
        owners: list[int] = []
        down_until = []
        for number, key in enumerate(self._keys):
            own = pasts.get(key, Past()).uses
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
        self._last = _Fit(pasts, estimator, counts, down_until, vectors is not None)
        return self._last


def _hope(choice: ToolChoice) -> float:
    # An untried tool gets the benefit of the doubt: a good incumbent would otherwise never be challenged.
    doubt = 0.4 / (1 + choice.calls) ** 2 if choice.uncertainty > 0.05 else 0.0
    return random.gauss(choice.expected_score + doubt, _BOLDNESS * choice.uncertainty)


class Groups:
    def __init__(self, db: Database, log: Log, embedder: Embedder | None, workers: Workers) -> None:
        self._parts = db, log, embedder, workers
        self._groups: LRUCache[tuple[ToolKey, ...], Group] = LRUCache(64)

    def of(self, keys: Sequence[ToolKey]) -> Group:
        group = self._groups.get(tuple(keys))
        if group is None:
            group = self._groups[tuple(keys)] = Group(keys, *self._parts)
        return group

    def drop_copies(self) -> None:
        self._groups.clear()
