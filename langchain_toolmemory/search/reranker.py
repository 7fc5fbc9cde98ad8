"""A sentence-transformers cross-encoder, loaded on first use."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from langchain_toolmemory.errors import missing_extra
from langchain_toolmemory.runtime import forking


class CrossEncoder:
    def __init__(self, name: str) -> None:
        if find_spec("sentence_transformers") is None:
            raise missing_extra("semantic", f"The reranker {name!r}")
        self._name = name
        self._model: Any = None
        self._using = forking.Lock()

    def __call__(self, query: str, texts: list[str]) -> Sequence[float]:
        with self._using:
            if self._model is None:
                import sentence_transformers

                self._model = sentence_transformers.CrossEncoder(self._name)
            return list(self._model.predict([(query, text) for text in texts], show_progress_bar=False))
