"""BM25 over documents that are only ever appended."""

import math
from array import array
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Weighting(NamedTuple):
    saturation: float
    """BM25's k1."""
    length: float
    """BM25's b."""
    lexical_share: float
    """Of the score, where there are vectors too."""


class Lexical:
    def __init__(self, weighting: Weighting) -> None:
        self._weighting = weighting
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._lengths = array("f")
        self._total_length = 0.0

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, counts: Mapping[str, float]) -> None:
        position = len(self._lengths)
        for term, count in counts.items():
            posting = self._postings.get(term) or self._postings.setdefault(term, (array("q"), array("f")))
            posting[0].append(position)
            posting[1].append(count)
        self._lengths.append(length := sum(counts.values()))
        self._total_length += length

    def scores(self, query: Iterable[str]) -> Floats:
        """About 1 for a document that has each of the query's known terms once, so that queries compare."""
        size, attainable = len(self), 0.0
        saturation, by_length, _ = self._weighting
        scores = np.zeros(size, np.float32)
        for term in dict.fromkeys(query):
            if (posting := self._postings.get(term)) is None:
                continue
            positions, counts = np.asarray(posting[0]), np.asarray(posting[1])
            rarity = math.log(1 + (size - len(positions) + 0.5) / (len(positions) + 0.5))
            lengths = np.asarray(self._lengths)[positions] * (size / self._total_length)
            damping = saturation * (1 - by_length + by_length * lengths)
            scores[positions] += rarity * (saturation + 1) * counts / (counts + damping)
            attainable += rarity
        return scores / np.float32(attainable or 1)
