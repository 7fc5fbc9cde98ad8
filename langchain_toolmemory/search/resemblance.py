"""How alike short texts are, every one to every other, for estimates that borrow from neighbours."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.terms import telling_terms


class Resemblance:
    """Cosines over the rarity-weighted pieces of words, or over vectors where there are any."""

    def __init__(self, texts: Sequence[str], vectors: Floats | None = None) -> None:
        pieces = [_pieces(text) for text in texts]
        counts = Counter(piece for own in pieces for piece in own)
        self._rarity = {piece: math.log((1 + len(texts)) / count) for piece, count in counts.items()}
        self._unknown = math.log(1 + len(texts))
        holders: dict[str, list[int]] = {}
        for position, own in enumerate(pieces):
            for piece in own:
                holders.setdefault(piece, []).append(position)
        self._holders = {piece: np.array(positions) for piece, positions in holders.items()}
        self._norms = np.array([self._norm(own) for own in pieces], np.float32)

        shared = [piece for piece, count in counts.items() if count > 1]
        weights = np.zeros((len(shared), len(texts)), np.float32)
        for row, piece in enumerate(shared):
            weights[row, self._holders[piece]] = self._rarity[piece]
        weights /= self._norms
        self.matrix: Floats = weights.T @ weights
        np.fill_diagonal(self.matrix, 1)

        self._vectors = None
        if vectors is not None:
            # Centred, since what all the texts have in common tells none apart.
            self._centre = vectors.mean(axis=0)
            self._vectors = _unit(vectors - self._centre)
            self.matrix = _blend(self.matrix, self._vectors @ self._vectors.T)

    def to(self, text: str, vector: Floats | None = None) -> Floats:
        own, row = _pieces(text), np.zeros(len(self._norms), np.float32)
        for piece in own:
            if piece in self._holders:
                row[self._holders[piece]] += self._rarity[piece] ** 2
        row /= self._norms * self._norm(own)
        if self._vectors is None or vector is None:
            return row
        return _blend(row, self._vectors @ _unit(vector - self._centre))

    def _norm(self, pieces: frozenset[str]) -> float:
        return math.sqrt(sum(self._rarity.get(piece, self._unknown) ** 2 for piece in pieces)) or 1.0


@lru_cache(maxsize=2048)
def _pieces(text: str) -> frozenset[str]:
    marked = [f" {term} " for term in telling_terms(text)]
    return frozenset(term[start : start + 4] for term in marked for start in range(max(1, len(term) - 3)))


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
    return unit


def _blend(lexical: Floats, dense: Floats) -> Floats:
    return (0.3 * lexical + 0.7 * dense).astype(np.float32)
