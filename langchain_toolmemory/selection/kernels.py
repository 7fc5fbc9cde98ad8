"""How alike short texts are to a fixed set of others: in topic, and in manner. Both measures are valid kernels."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.terms import keywords, terms

Doubles = NDArray[np.float64]

_THEMES = (4, 6)
_LENGTH_BANDS = 3


class TopicKernel:
    """Shared subject matter. Two texts on one topic may share no word; the set's main themes link them."""

    def __init__(self, texts: Sequence[str], vectors: Floats | None) -> None:
        self._overlap = _Overlap(texts, _pieces, by_rarity=True)
        near, self._vectors = self._overlap.matrix, None
        if vectors is not None:
            self._centre = vectors.mean(axis=0)  # what all the texts have in common tells none apart
            self._vectors = _unit(vectors - self._centre)
            near = _blended(near, self._vectors @ self._vectors.T)
        strengths, directions = np.linalg.eigh(near)
        self._axes = [directions[:, -size:] / np.sqrt(np.maximum(strengths[-size:], 1e-6)) for size in _THEMES]
        self._themes = [_unit(near @ axes) for axes in self._axes]
        self.matrix = self._kernel(near)

    def to(self, text: str, vector: Floats | None) -> Doubles:
        near = self._overlap.to(text)
        if self._vectors is not None and vector is not None:
            near = _blended(near, self._vectors @ _unit(vector - self._centre))
        return self._kernel(near)

    def _kernel(self, near: Doubles) -> Doubles:
        cosines = [_unit(near @ axes) @ themes.T for axes, themes in zip(self._axes, self._themes, strict=True)]
        kernel: Doubles = 0.2 * near + 0.8 * sum(np.exp(2 * (cosine - 1)) for cosine in cosines) / len(cosines)
        return kernel


class StyleKernel:
    """Similar length and phrasing, which is how a simple request differs from an involved one."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._overlap = _Overlap(texts, _words, by_rarity=False)
        self._lengths = np.log([len(text) + 1.0 for text in texts])
        self._centres = np.quantile(self._lengths, (np.arange(_LENGTH_BANDS) + 0.5) / _LENGTH_BANDS)
        for _ in range(10):  # k-means, so that the bands part where the lengths do
            bands = self._band(self._lengths)
            for band in set(bands.tolist()):
                self._centres[band] = self._lengths[bands == band].mean()
        self.matrix = self._kernel(self._lengths, self._overlap.matrix)

    def to(self, text: str) -> Doubles:
        row: Doubles = self._kernel(np.log([len(text) + 1.0]), self._overlap.to(text))[0]
        return row

    def _kernel(self, lengths: Doubles, phrasing: Doubles) -> Doubles:
        gap = (lengths[:, None] - self._lengths) ** 2
        same_band = self._band(lengths)[:, None] == self._band(self._lengths)
        kernel: Doubles = 0.25 * np.exp(-12 * gap) + 0.33 * same_band + 0.42 * phrasing
        return kernel

    def _band(self, lengths: Doubles) -> NDArray[np.intp]:
        bands: NDArray[np.intp] = np.abs(lengths[:, None] - self._centres).argmin(axis=1)
        return bands


class _Overlap:
    """Cosines between sets of features."""

    def __init__(self, texts: Sequence[str], features: Callable[[str], frozenset[str]], *, by_rarity: bool) -> None:
        self._features, self._size, self._by_rarity = features, len(texts), by_rarity
        self._holders: dict[str, list[int]] = {}
        for position, text in enumerate(texts):
            for feature in features(text):
                self._holders.setdefault(feature, []).append(position)
        self._norms = np.array([self._norm(text) for text in texts])
        shared = [feature for feature, holders in self._holders.items() if len(holders) > 1]
        weights = np.zeros((len(shared), len(texts)), np.float32)
        for row, feature in enumerate(shared):
            weights[row, self._holders[feature]] = self._weight(feature)
        self.matrix: Doubles = (weights.T @ weights) / np.outer(self._norms, self._norms)
        np.fill_diagonal(self.matrix, 1)

    def to(self, text: str) -> Doubles:
        row = np.zeros(self._size)
        for feature in self._features(text) & self._holders.keys():
            row[self._holders[feature]] += self._weight(feature) ** 2
        row /= self._norms * self._norm(text)
        return row

    def _weight(self, feature: str) -> float:
        return math.log((1 + self._size) / len(self._holders.get(feature, [0]))) if self._by_rarity else 1.0

    def _norm(self, text: str) -> float:
        return math.hypot(*map(self._weight, self._features(text))) or 1.0


@lru_cache(maxsize=1024)
def _pieces(text: str) -> frozenset[str]:
    marked = [f" {term} " for term in keywords(text)]
    return frozenset(term[start : start + 4] for term in marked for start in range(max(1, len(term) - 3)))


@lru_cache(maxsize=1024)
def _words(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def _unit(rows: Doubles | Floats) -> Doubles:
    unit: Doubles = rows / np.maximum(np.sqrt((rows * rows).sum(axis=-1, keepdims=True)), 1e-6)
    return unit


def _blended(lexical: Doubles, dense: Doubles) -> Doubles:
    return 0.3 * lexical + 0.7 * dense
