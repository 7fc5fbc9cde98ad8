"""Estimates each tool's score on a request from its scores on similar ones.

Scores are a Gaussian process. Whether a request's manner matters, or its topic, or neither, is not assumed:
each possibility is fitted, and they are averaged by how well they explain the history.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.selection.kernels import Doubles, StyleKernel, TopicKernel

# For each possibility: its prior odds, and how much scores vary by tool, by manner and by topic.
_ODDS, _BY_TOOL, _BY_STYLE, _BY_TOPIC = np.array(
    [(0.15, 0.04, 0.0, 0.0), (1.0, 0.003, 0.12, 0.0), (0.4, 0.003, 0.0, 0.125)]
).T


class _Fit(NamedTuple):
    rows: NDArray[np.intp]
    weights: Doubles
    inverses: Doubles


class Estimator:
    def __init__(
        self,
        requests: Sequence[str],
        owners: Sequence[int],
        scores: Sequence[float],
        tools: int,
        vectors: Floats | None,
    ) -> None:
        """Use `n` was of tool `owners[n]`, for `requests[n]`. `vectors` has a row for each distinct request."""
        texts = list(dict.fromkeys(requests))
        numbers = {text: number for number, text in enumerate(texts)}
        positions = np.array([numbers[request] for request in requests])
        self._style, self._topic = StyleKernel(texts), TopicKernel(texts, vectors)
        self._has_text = np.array([bool(text) for text in texts])
        self._mean = (sum(scores) + 1) / (len(scores) + 2)
        # A call that was logged with no request speaks only to its tool's overall rate.
        both = np.outer(self._has_text, self._has_text)
        kernels = _kernels(self._style.matrix * both, self._topic.matrix * both)
        noise = np.maximum(self._mean * (1 - self._mean) - 0.01 - 0.7 * (_BY_STYLE + _BY_TOPIC), 0.08)

        self._fits, fitness = [], np.log(_ODDS)
        for tool in range(tools):
            own = np.flatnonzero(np.array(owners) == tool)
            rows, residuals = positions[own], np.array(scores)[own] - self._mean
            covariances = kernels[:, rows][:, :, rows] + noise[:, None, None] * np.eye(len(rows))
            inverses = np.linalg.inv(covariances).astype(np.float64, copy=False)
            weights = inverses @ residuals
            fitness -= 0.5 * (weights @ residuals + np.linalg.slogdet(covariances)[1])
            self._fits.append(_Fit(rows, weights, inverses))
        odds = np.exp(fitness - fitness.max())
        self._belief = odds / odds.sum()

    def estimate(self, request: str, vector: Floats | None) -> list[tuple[float, float]]:
        """For each tool, its expected score and the standard deviation of that."""
        style, topic = self._style.to(request), self._topic.to(request, vector)
        kernels = _kernels(style[None] * self._has_text, topic[None] * self._has_text)[:, 0]
        estimates = []
        for rows, weights, inverses in self._fits:
            near = kernels[:, rows]
            mean = self._mean + self._belief @ (near * weights).sum(axis=1)
            explained = ((inverses @ near[:, :, None])[:, :, 0] * near).sum(axis=1)
            variance = self._belief @ np.maximum(_BY_TOOL + _BY_STYLE + _BY_TOPIC - explained, 1e-4)
            # With no calls at all, the other tools' success says little about this one.
            estimates.append((min(max(float(mean), 0.0), 1.0) if len(rows) else 0.5, float(variance**0.5)))
        return estimates


def _kernels(style: Doubles, topic: Doubles) -> Doubles:
    kernels: Doubles = np.multiply.outer(_BY_STYLE, style) + np.multiply.outer(_BY_TOPIC, topic)
    kernels += _BY_TOOL[:, None, None]
    return kernels
