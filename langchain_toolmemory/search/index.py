"""Ranks documents by their words and, where there are vectors, by their meaning."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.search.dense import Dense, Positions
from langchain_toolmemory.search.lexical import Floats, Lexical, Weighting

SENTENCES = Weighting(saturation=1.2, length=0.25, lexical_share=0.28)
PROFILES = Weighting(saturation=3.0, length=0.75, lexical_share=0.15)
"""For a document that sums up many texts: a repeated word means more there, and its vector is steadier."""

_LEXICAL_SHORTLIST = 200


class Query(NamedTuple):
    terms: list[str]
    vector: Floats | None = None
    baseline: float = 0.0
    """How alike the embedding model finds unrelated texts."""


class Hits(NamedTuple):
    positions: Positions
    scores: Floats


class Index:
    """Documents are numbered in the order added. Until every one has its vector, search is lexical."""

    def __init__(self, weighting: Weighting) -> None:
        self._share = weighting.lexical_share
        self.lexical = Lexical(weighting)
        self.dense = Dense()

    def search(self, query: Query, allowed: NDArray[np.bool_], k: int, *, floor: float = -1.0) -> Hits:
        """Best first. A hit shares a term with the query, or is nearer to it than `floor`."""
        lexical = self.lexical.scores(query.terms) * allowed
        positions = np.flatnonzero(lexical > 0)
        if query.vector is None or len(self.dense) < len(self.lexical) or not allowed.any():
            return _best(Hits(positions, lexical[positions]), k)

        chosen = np.zeros(len(allowed), np.bool_)
        chosen[_best(Hits(positions, lexical[positions]), max(k, _LEXICAL_SHORTLIST)).positions] = True
        chosen[self.dense.candidates(query.vector, allowed, k)] = True
        positions = np.flatnonzero(chosen)
        nearness = (self.dense.scores(query.vector, positions) - query.baseline) / (1 - query.baseline)
        scores = (1 - self._share) * nearness + self._share * lexical[positions] / (lexical.max() or 1)
        related = (nearness > floor) | (lexical[positions] > 0)
        return _best(Hits(positions[related], scores[related].astype(np.float32)), k)


def _best(hits: Hits, k: int) -> Hits:
    positions, scores = hits
    if len(scores) > k:
        kept = np.sort(np.argpartition(-scores, k)[:k])
        positions, scores = positions[kept], scores[kept]
    order = np.argsort(-scores, kind="stable")
    return Hits(positions[order], scores[order])
