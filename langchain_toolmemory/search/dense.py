"""Inner products in faiss. A large index is first narrowed by a compressed copy, then scored exactly."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.runtime.forking import after_fork
from langchain_toolmemory.search.lexical import Floats

Positions = NDArray[np.intp]

_EXACT_UP_TO = 6000
_SHORTLIST = 200
_TRAINING_SAMPLE = 2000


def _go_serial() -> None:
    # OpenMP's threads do not survive a fork, and the child would wait for them for ever.
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


after_fork(_go_serial)


class Dense:
    def __init__(self) -> None:
        self._exact: Any = None
        self._compressed: Any = None

    def __len__(self) -> int:
        return int(self._exact.ntotal) if self._exact else 0

    def add(self, vectors: Floats) -> None:
        import faiss

        width = vectors.shape[1]
        self._exact = self._exact or faiss.IndexFlatIP(width)
        self._exact.add(vectors)
        if self._compressed:
            self._compressed.add(vectors)
        elif len(self) > _EXACT_UP_TO:
            parts = width // 2 if width % 2 == 0 else width
            self._compressed = faiss.IndexPQFastScan(width, parts, 4, faiss.METRIC_INNER_PRODUCT)
            stored = self._exact.reconstruct_n(0, len(self))
            self._compressed.train(stored[:: len(self) // _TRAINING_SAMPLE])
            self._compressed.add(stored)

    def candidates(self, vector: Floats, allowed: NDArray[np.bool_], k: int) -> Positions:
        """Allowed positions, among which the nearest `k` almost surely are."""
        count = int(np.count_nonzero(allowed))
        if count <= _EXACT_UP_TO:
            return np.flatnonzero(allowed)
        wanted = min(len(self), max(_SHORTLIST, 4 * k) * len(self) // count)
        found: Positions = self._compressed.search(vector[None], wanted)[1][0]
        found = found[(found >= 0) & allowed[found]]
        # A filter can rule out the query's whole neighbourhood.
        return found if len(found) >= max(_SHORTLIST // 2, 2 * k) else np.flatnonzero(allowed)

    def scores(self, vector: Floats, positions: Positions) -> Floats:
        import faiss

        scores, labels = np.empty(len(positions), np.float32), np.ascontiguousarray(positions, np.int64)
        pointer = faiss.swig_ptr
        self._exact.compute_distance_subset(1, pointer(vector), len(labels), pointer(scores), pointer(labels))
        return scores
