"""Finds a caller's facts by relevance.

An index only proposes. What it finds is read back from the database, so a fact that any worker has deleted
is never returned.
"""

import math
import time
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from cachebox import LRUCache
from numpy.typing import NDArray

from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.facts.repository import FactRepository, Stored
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.search.embedder import Embedder, Owned
from langchain_toolmemory.search.index import SENTENCES, Index, Query
from langchain_toolmemory.search.terms import terms
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable
from langchain_toolmemory.types import Fact

MAX_INDEXED = 1_000_000
"""Facts held in this process's indexes. Past that, the callers least recently served are let go."""
RELATED = 0.2
"""How far a fact's vector must be, on the way from unrelated to identical, to count without a shared word."""

_TIE_BREAK = 0.002
_TIED_AT_MOST = 20


class Filter(NamedTuple):
    owners: Collection[str]
    project: str | None
    categories: Collection[str] = ()
    tags: Collection[str] = ()


class _NamespaceIndex:
    def __init__(self) -> None:
        self.lock = forking.Lock()
        self.index = Index(SENTENCES)
        self.revision = 0
        self.ids: list[str] = []
        self.unembedded: list[Owned] = []
        self._positions: dict[str, int] = {}
        self._until, self._importance, self._updated_at = array("d"), array("d"), array("d")
        self._labelled: dict[tuple[str, str | None], array[int]] = {}
        self._mask: tuple[Filter, float, NDArray[np.bool_]] | None = None

    def take(self, stored: Stored, *, embed: bool) -> None:
        fact, position = stored.fact, len(self.ids)
        self.retire(fact.id)
        self.revision = stored.revision
        if not stored.current:
            return
        self.ids.append(fact.id)
        self._positions[fact.id] = position
        self._until.append(fact.expires_at.timestamp() if fact.expires_at else math.inf)
        self._importance.append(fact.importance)
        self._updated_at.append(fact.updated_at.timestamp())
        self.index.lexical.add(Counter(terms(fact.content)))
        labels = [("owner", fact.owner), ("project", fact.project), ("category", fact.category)]
        for label in [*labels, *(("tag", tag) for tag in fact.tags)]:
            self._labelled.setdefault(label, array("q")).append(position)
        if embed:
            self.unembedded.append((stored.caller, fact.content))

    def retire(self, fact_id: str) -> None:
        self._mask = None
        if (position := self._positions.pop(fact_id, None)) is not None:
            self._until[position] = 0

    def best(self, query: Query, wanted: Filter, k: int) -> dict[str, float]:
        """Ids with their scores. Importance and recency can only lift a fact past one that is nearly level."""
        positions, scores = self.index.search(query, self._allowed(wanted), _TIED_AT_MOST * k, floor=RELATED)
        ages = np.maximum(time.time() - np.asarray(self._updated_at)[positions], 0)
        lifted = scores + _TIE_BREAK * (4 * np.asarray(self._importance)[positions] + 1 / (1 + ages / (30 * DAY)))
        return {self.ids[positions[at]]: float(lifted[at]) for at in np.lexsort((ages, -lifted))[:k]}

    def _allowed(self, wanted: Filter) -> NDArray[np.bool_]:
        now = time.time()
        if self._mask and self._mask[0] == wanted and now < self._mask[1]:
            return self._mask[2]
        until = np.array(self._until)
        mask = (until > now) & self._any("owner", wanted.owners) & self._any("project", {None, wanted.project})
        if wanted.categories:
            mask &= self._any("category", wanted.categories)
        for tag in wanted.tags:
            mask &= self._any("tag", [tag])
        self._mask = wanted, float(until.min(where=mask, initial=math.inf)), mask
        return mask

    def _any(self, field: str, values: Collection[str | None]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.ids), np.bool_)
        for value in values:
            mask[np.asarray(self._labelled.get((field, value), ()), np.intp)] = True
        return mask


class FactIndex(Erasable):
    def __init__(self, db: Database, rows: FactRepository, embedder: Embedder | None) -> None:
        self._db, self._rows, self._embedder = db, rows, embedder
        self._namespaces: LRUCache[str, _NamespaceIndex] = LRUCache(
            MAX_INDEXED, getsizeof=lambda _, namespace: min(100 + len(namespace.ids), MAX_INDEXED)
        )

    def find(self, query: Query, namespaces: Sequence[str], wanted: Filter, k: int) -> list[tuple[Fact, float]]:
        found = [hit for name in namespaces for hit in self._find_on(name, query, wanted, k)]
        return sorted(found, key=lambda hit: -hit[1])[:k]

    def drop_copies(self) -> None:
        self._namespaces.clear()

    def _find_on(self, name: str, query: Query, wanted: Filter, k: int) -> list[tuple[Fact, float]]:
        namespace = self._namespaces.get(name) or self._namespaces.setdefault(name, _NamespaceIndex())
        with namespace.lock:
            while True:
                self._catch_up(name, namespace)
                if not (hits := namespace.best(query, wanted, k)):
                    return []
                with self._db.read() as connection:
                    rows = self._rows.by_id(connection, hits)
                gone = [fact_id for fact_id in hits if fact_id not in rows or rows[fact_id].namespace != name]
                if not gone and all(stored.revision <= namespace.revision for stored in rows.values()):
                    return [(rows[fact_id].fact, score) for fact_id, score in hits.items()]
                for fact_id in gone:
                    namespace.retire(fact_id)

    def _catch_up(self, name: str, namespace: _NamespaceIndex) -> None:
        with self._db.read() as connection:
            changed = self._rows.since(connection, name, namespace.revision)
        for stored in changed:
            namespace.take(stored, embed=self._embedder is not None)
        if changed:
            self._namespaces[name] = namespace  # weighed again
        if self._embedder and namespace.unembedded:
            with suppress(ToolMemoryError):
                namespace.index.dense.add(self._embedder.stored(namespace.unembedded))
                namespace.unembedded = []
