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

from langchain_toolmemory.core.errors import ErrorBoundary, ToolMemoryError
from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.learning.history import Past, Use, read_pasts
from langchain_toolmemory.learning.outages import FORGOTTEN_AFTER, outages
from langchain_toolmemory.search.embedder import Embedder, query_for
from langchain_toolmemory.search.index import PROFILES, Index, Query
from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.terms import name_words, telling_terms
from langchain_toolmemory.store.background import Refreshed, Workers
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.log import Log

USES_PER_TOOL = 40

_SHORTLIST = 30
_DESCRIPTION_WEIGHT = 2.0
_HISTORY_HANDICAP = 0.3
_UTILITY_RATIO = 1.5
_PATIENCE = 0.05
_FIRST_PATIENCE = 2.0


class Listing(NamedTuple):
    key: ToolKey
    description: str

    @property
    def text(self) -> str:
        return f"{self.key.name} ({' '.join(name_words(self.key.name))}): {self.description}"


class _Served(NamedTuple):
    uses: list[Use]
    terms: Counter[str]
    vector_sum: Floats | None


class _Learned(NamedTuple):
    pasts: dict[ToolKey, Past]
    documents: Index
    experienced: NDArray[np.bool_]
    reliability: Floats


class Ranker:
    def __init__(
        self, listings: Sequence[Listing], db: Database, log: Log, embedder: Embedder | None, workers: Workers
    ) -> None:
        self._listings, self._db, self._log, self._embedder = listings, db, log, embedder
        self._positions = {listing.key.name: position for position, listing in enumerate(listings)}
        self._everyone = np.ones(len(listings), np.bool_)
        self._terms = [Counter(telling_terms(listing.text)) for listing in listings]
        self._described = Index(PROFILES)
        for counts in self._terms:
            self._described.lexical.add(counts)
        self._vectors: Floats | None = None
        self._last: _Learned | None = None
        self._served: dict[ToolKey, _Served] = {}
        self.learned = Refreshed(self._learn, workers)

    def rank(self, text: str, k: int, *, patient: bool) -> list[tuple[int, float]]:
        """Positions in the catalogue with their scores, best first. Without the store, descriptions decide."""
        learned = self._last
        with ErrorBoundary("reading the tools' history"):
            learned = self.learned.now() if patient else self.learned.soon(_PATIENCE, first=_FIRST_PATIENCE)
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
        pasts = read_pasts(self._db, self._log, keys, last.pasts if last else {}, USES_PER_TOOL)
        if last and last.pasts == pasts:
            return last
        self._note_served(_served_well(pasts), embedder)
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
        reliability = [_reliability(pasts.get(listing.key, Past()).uses) for listing in self._listings]
        self._last = _Learned(pasts, index, experienced, np.array(reliability, np.float32))
        return self._last

    def _note_served(self, served: dict[ToolKey, list[Use]], embedder: Embedder | None) -> None:
        known = {key: old for key, old in self._served.items() if old.uses == served.get(key)}
        changed = {
            key: uses
            for key, uses in served.items()
            if key not in known or (embedder and known[key].vector_sum is None)
        }
        texts = [(use.caller, use.request) for uses in changed.values() for use in uses]
        vectors, start = embedder.stored(texts) if embedder and texts else None, 0
        for key, uses in changed.items():
            counts = Counter(term for use in uses for term in set(telling_terms(use.request)))
            known[key] = _Served(
                uses, counts, None if vectors is None else vectors[start : start + len(uses)].sum(axis=0)
            )
            start += len(uses)
        self._served = known


def _served_well(pasts: dict[ToolKey, Past]) -> dict[ToolKey, list[Use]]:
    """A request that several tools served is credited to the less common: the other is a utility."""
    good = {
        key: list({use.request: use for use in past.uses if use.request and use.score >= 0.5}.values())
        for key, past in pasts.items()
    }
    rarest: dict[str, int] = {}
    for key, uses in good.items():
        for use in uses:
            rarest[use.request] = min(rarest.get(use.request, pasts[key].calls), pasts[key].calls)
    return {
        key: own
        for key, uses in good.items()
        if (own := [use for use in uses if pasts[key].calls < _UTILITY_RATIO * rarest[use.request]])
    }


def _reliability(uses: Sequence[Use]) -> float:
    """From 0.5 to 1, so that it settles close calls but never makes an unrelated tool the better match."""
    runs = outages("".join(use.code for use in uses))
    if runs and runs[-1].stop == len(uses) and time.time() < uses[-1].at + FORGOTTEN_AFTER:
        return 0.5
    scores = [use.score for position, use in enumerate(uses) if not any(position in run for run in runs)]
    return 0.5 + 0.5 * (sum(scores) + 3) / (len(scores) + 3)
