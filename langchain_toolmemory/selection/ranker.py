"""Ranks a catalogue of tools by description, by the requests that each served well, and by reliability.

History makes any tool look like a better match, which would bury the tools that have none. So descriptions
decide which places go to tools with history, and history decides which of those tools get them.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.errors import ErrorBoundary, ToolMemoryError
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.recording.outages import FORGOTTEN_AFTER, outages
from langchain_toolmemory.runtime.background import BackgroundValue, DaemonPool
from langchain_toolmemory.search.embedder import Embedder, query_for
from langchain_toolmemory.search.index import PROFILES, Index, Query
from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.terms import keywords, name_words
from langchain_toolmemory.selection.usage import ToolUsage, Usage, read_usage
from langchain_toolmemory.store.database import Database

USES_PER_TOOL = 40

_SHORTLIST = 30
_DESCRIPTION_WEIGHT = 2.0
_HISTORY_HANDICAP = 0.3
_UTILITY_RATIO = 1.5
_WAIT = 0.05
_FIRST_WAIT = 2.0


class Listing(NamedTuple):
    key: ToolKey
    description: str

    @property
    def text(self) -> str:
        return f"{self.key.name} ({' '.join(name_words(self.key.name))}): {self.description}"


class _Served(NamedTuple):
    uses: list[Usage]
    terms: Counter[str]
    vector_sum: Floats | None


class _Learned(NamedTuple):
    usages: dict[ToolKey, ToolUsage]
    documents: Index
    experienced: NDArray[np.bool_]
    reliability: Floats


class Ranker:
    def __init__(
        self, listings: Sequence[Listing], db: Database, log: CallLog, embedder: Embedder | None, workers: DaemonPool
    ) -> None:
        self._listings, self._db, self._log, self._embedder = listings, db, log, embedder
        self._positions = {listing.key.name: position for position, listing in enumerate(listings)}
        self._everyone = np.ones(len(listings), np.bool_)
        self._terms = [Counter(keywords(listing.text)) for listing in listings]
        self._described = Index(PROFILES)
        for counts in self._terms:
            self._described.lexical.add(counts)
        self._vectors: Floats | None = None
        self._last: _Learned | None = None
        self._served: dict[ToolKey, _Served] = {}
        self.learned = BackgroundValue(self._learn, workers)

    def rank(self, text: str, k: int, *, wait: bool) -> list[tuple[int, float]]:
        """Positions in the catalogue with their scores, best first. Without the store, descriptions decide."""
        learned = self._last
        with ErrorBoundary("reading the tools' history"):
            learned = self.learned.now() if wait else self.learned.soon(_WAIT, first=_FIRST_WAIT)
        query = query_for(text, self._embedder)
        scores = self._search(self._described, query, self._everyone, k)
        if learned:
            scores = self._with_history(scores, learned, query, k)
        if (exact := self._positions.get(text.strip())) is not None:
            scores[exact] = max([1.0, *scores.values()]) + 1e-6
        return sorted(scores.items(), key=lambda item: -item[1])[:k]

    def _search(self, index: Index, query: Query, allowed: NDArray[np.bool_], k: int) -> dict[int, float]:
        positions, scores = index.search(query, allowed, k + _SHORTLIST)
        return dict(zip(positions.tolist(), scores.tolist(), strict=True))

    def _with_history(self, described: dict[int, float], learned: _Learned, query: Query, k: int) -> dict[int, float]:
        def trusted(scores: dict[int, float]) -> dict[int, float]:
            return {at: score - abs(score) * (1 - float(learned.reliability[at])) for at, score in scores.items()}

        described = trusted(described)
        remembered = trusted(self._search(learned.documents, query, learned.experienced, k))
        places = sorted((score for at, score in described.items() if learned.experienced[at]), reverse=True)
        scores = {at: score for at, score in described.items() if not learned.experienced[at]}
        for place, (at, score) in enumerate(sorted(remembered.items(), key=lambda item: -item[1])):
            # A close match in history earns a place of its own, whatever the description says.
            scores[at] = max([score - _HISTORY_HANDICAP, *places[place : place + 1]])
        return scores

    def _learn(self) -> _Learned:
        last, embedder = self._last, self._embedder
        if embedder and self._vectors is None:
            try:
                self._vectors = embedder.stored([("", listing.text) for listing in self._listings])
                self._described.dense.add(self._vectors)
                last = None
            except ToolMemoryError:
                embedder = None
        keys = {listing.key for listing in self._listings}
        usages = read_usage(self._db, self._log, keys, last.usages if last else {}, USES_PER_TOOL)
        if last and last.usages == usages:
            return last
        self._note_served(_served_well(usages), embedder)
        index = Index(PROFILES)
        served = [self._served.get(listing.key, _Served([], Counter(), None)) for listing in self._listings]
        for own, (_, counts, _) in zip(self._terms, served, strict=True):
            index.lexical.add(counts + own + own if counts else own)
        if self._vectors is not None:
            centres = _DESCRIPTION_WEIGHT * self._vectors
            for position, (_, _, total) in enumerate(served):
                centres[position] += 0 if total is None else total
            index.dense.add(centres / np.linalg.norm(centres, axis=1, keepdims=True))
        experienced = np.array([bool(uses) for uses, _, _ in served])
        reliability = [_reliability(usages.get(listing.key, ToolUsage()).uses) for listing in self._listings]
        self._last = _Learned(usages, index, experienced, np.array(reliability, np.float32))
        return self._last

    def _note_served(self, served: dict[ToolKey, list[Usage]], embedder: Embedder | None) -> None:
        known = {key: old for key, old in self._served.items() if old.uses == served.get(key)}
        changed = {
            key: uses
            for key, uses in served.items()
            if key not in known or (embedder and known[key].vector_sum is None)
        }
        texts = [(use.caller, use.request) for uses in changed.values() for use in uses]
        vectors, start = embedder.stored(texts) if embedder and texts else None, 0
        for key, uses in changed.items():
            counts = Counter(term for use in uses for term in set(keywords(use.request)))
            known[key] = _Served(
                uses, counts, None if vectors is None else vectors[start : start + len(uses)].sum(axis=0)
            )
            start += len(uses)
        self._served = known


def _served_well(usages: dict[ToolKey, ToolUsage]) -> dict[ToolKey, list[Usage]]:
    """A request that several tools served is credited to the less common: the other is a utility."""
    good = {
        key: list({use.request: use for use in usage.uses if use.request and use.score >= 0.5}.values())
        for key, usage in usages.items()
    }
    rarest: dict[str, int] = {}
    for key, uses in good.items():
        for use in uses:
            rarest[use.request] = min(rarest.get(use.request, usages[key].calls), usages[key].calls)
    return {
        key: own
        for key, uses in good.items()
        if (own := [use for use in uses if usages[key].calls < _UTILITY_RATIO * rarest[use.request]])
    }


def _reliability(uses: Sequence[Usage]) -> float:
    """From 0.5 to 1, so that it settles close calls but never makes an unrelated tool the better match."""
    runs = outages("".join(use.code for use in uses))
    if runs and runs[-1].stop == len(uses) and time.time() < uses[-1].at + FORGOTTEN_AFTER:
        return 0.5
    scores = [use.score for position, use in enumerate(uses) if not any(position in run for run in runs)]
    return 0.5 + 0.5 * (sum(scores) + 3) / (len(scores) + 3)
