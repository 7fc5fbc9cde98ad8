"""Estimates each tool's score on a request from its scores on similar ones.

Scores are a Gaussian process around the tool's overall rate. Whether topic matters, or length, or neither, is
not assumed: each possibility is fitted, and they are averaged by how well they explain the history.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.resemblance import Resemblance

Doubles = NDArray[np.float64]

_RATE_SPREAD = 0.06
_TOTAL_SPREAD = 0.25
_TOPIC_SPREADS = (0.0, 0.06, 0.15)
_LENGTH_SPREADS = (0.0, 0.08)
_LENGTH_SCALE = 0.35
_THEMES = 6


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
        self._resemblance = Resemblance(texts, vectors)
        self._lengths = _log_lengths(texts)
        self._has_text = np.array([bool(text) for text in texts], np.float64)

        # Two requests on one topic may share no word. The main themes of all the requests link them.
        strengths, directions = np.linalg.eigh(self._resemblance.matrix.astype(np.float64))
        self._to_themes = directions[:, -_THEMES:] / np.sqrt(np.maximum(strengths[-_THEMES:], 1e-6))
        self._themes = _unit(self._resemblance.matrix @ self._to_themes)

        positions = np.array([numbers[request] for request in requests])
        mask = np.outer(self._has_text, self._has_text)
        topic = self._topic(self._resemblance.matrix, self._themes) * mask
        length = self._length(self._lengths[:, None]) * mask
        self._spreads = np.array(list(product(_TOPIC_SPREADS, _LENGTH_SPREADS)))
        self._fits: list[tuple[NDArray[np.intp], Doubles, Doubles]] = []
        fitness = np.zeros(len(self._spreads))
        for tool in range(tools):
            own = np.flatnonzero(np.array(owners) == tool)
            rows, residuals = positions[own], np.array(scores, np.float64)[own] - 0.5
            grid = np.ix_(rows, rows)
            kernels = self._kernels(topic[grid][None], length[grid][None], (slice(None), None, None))
            noise = np.maximum(_TOTAL_SPREAD - 0.03 - 0.6 * self._spreads.sum(axis=1), 0.08)
            kernels += noise[:, None, None] * np.eye(len(rows))
            inverses: Doubles = np.linalg.inv(kernels).astype(np.float64, copy=False)
            weights = inverses @ residuals
            fitness -= 0.5 * (weights @ residuals + np.linalg.slogdet(kernels)[1])
            self._fits.append((rows, weights, inverses))
        odds = np.exp(fitness - fitness.max())
        self._belief = odds / odds.sum()

    def estimate(self, request: str, vector: Floats | None) -> list[tuple[float, float]]:
        """For each tool, its expected score and the standard deviation of that."""
        near = self._resemblance.to(request, vector)
        topic = self._topic(near, _unit(near @ self._to_themes)) * self._has_text
        length = self._length(_log_lengths([request])) * self._has_text
        estimates = []
        for rows, weights, inverses in self._fits:
            kernels = self._kernels(topic[rows][None], length[rows][None], (slice(None), None))
            means = (kernels * weights).sum(axis=1)
            explained = (np.matmul(inverses, kernels[:, :, None])[:, :, 0] * kernels).sum(axis=1)
            variances = _RATE_SPREAD + self._spreads @ (0.5, 1.0) - explained
            mean, variance = float(self._belief @ means), float(self._belief @ np.maximum(variances, 1e-4))
            estimates.append((min(max(0.5 + mean, 0.0), 1.0), variance**0.5))
        return estimates

    def _kernels(self, topic: Doubles, length: Doubles, shape: tuple[slice | None, ...]) -> Doubles:
        kernels: Doubles = (
            _RATE_SPREAD + self._spreads[:, 0][shape] * topic + self._spreads[:, 1][shape] * length
        )
        return kernels

    def _topic(self, near: Floats, themes: Doubles) -> Doubles:
        blended: Doubles = 0.5 * near + 0.5 * themes @ self._themes.T
        return blended

    def _length(self, log_lengths: Doubles) -> Doubles:
        return np.exp(-0.5 * ((log_lengths - self._lengths) / _LENGTH_SCALE) ** 2)


def _log_lengths(texts: Sequence[str]) -> Doubles:
    return np.log([len(text) + 1.0 for text in texts])


def _unit(rows: Doubles) -> Doubles:
    unit: Doubles = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6)
    return unit
