"""Turns text into unit vectors, once: they are kept in the database, under the model that made them.

A model is recognised by what it makes of a fixed text, since neither its class nor its size tells two apart.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from cachebox import LRUCache
from sqlalchemy import Connection, select

from langchain_toolmemory.errors import EmbeddingError, InputError, ToolMemoryError, logger, missing_extra
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.search.index import Query
from langchain_toolmemory.search.lexical import Floats
from langchain_toolmemory.search.terms import keywords
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import Erasable, Erasure
from langchain_toolmemory.store.schema import embedders, vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_BATCH = 256
_ANY_MODEL_TAKES = 100  # characters
_SAME_MODEL = 0.995  # hosted models do not repeat their vectors exactly
_PAUSE_AFTER_FAILURE = 5.0
_PROBES = [
    "The ferry to the island leaves at dawn.",
    "Knead the dough until it is smooth.",
    "Interest rates rose for a third quarter.",
    "Which compiler flag enables warnings?",
    "Her violin needs new strings.",
    "A sprained ankle heals with rest.",
]

Owned = tuple[str, str]
"""A caller and their text. Erasing the caller takes the vector with it; a tool's description has none."""


class _Model(NamedTuple):
    id: str
    baseline: float


class VectorStore(Erasable):
    """It exists without a model too, since another worker may have had one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.recent: LRUCache[tuple[bool, str], Floats] = LRUCache(2048)

    def load(self, connection: Connection, model: str, keys: Sequence[Owned]) -> dict[Owned, Floats]:
        query = select(vectors.c.caller, vectors.c.text_hash, vectors.c.vector).where(
            self._db.in_workspace(vectors, embedder=model),
            vectors.c.caller.in_({caller for caller, _ in keys}),
            vectors.c.text_hash.in_({text_hash for _, text_hash in keys}),
        )
        return {(caller, key): np.frombuffer(raw, "<f4") for caller, key, raw in connection.execute(query)}

    def save(self, connection: Connection, model: str, made: dict[Owned, Floats]) -> None:
        rows = [
            {"caller": caller, "text_hash": key, "embedder": model, "vector": vector.astype("<f4").tobytes()}
            for (caller, key), vector in sorted(made.items(), key=lambda item: item[0])
        ]
        self._db.upsert(connection, vectors, rows, replace=False)

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        return {"vectors": self._db.delete(connection, vectors, erasure.rows(vectors))}

    def drop_copies(self) -> None:
        self.recent.clear()


class Embedder:
    def __init__(self, db: Database, store: VectorStore, source: "Embeddings | str") -> None:
        if isinstance(source, str):
            if find_spec("sentence_transformers") is None:
                raise missing_extra("semantic", f"The embedding model {source!r}")
        elif not hasattr(source, "embed_documents"):
            raise InputError("embeddings must be a LangChain Embeddings or a sentence-transformers model name.")
        self._db = db
        self._source: Any = _SentenceTransformer(source) if isinstance(source, str) else source
        self._model: _Model | None = None
        self._identifying = forking.Lock()
        self._store, self._recent = store, store.recent
        self._failed_at: float | None = None

    def query(self, text: str) -> Query:
        """Without a vector if the model fails, so that search carries on by words."""
        try:
            baseline = self._identified().baseline
            vector = self._recent.get((True, text))
            if vector is None:
                vector = self._recent[True, text] = self._run([text], query=True)[0]
        except ToolMemoryError:
            return Query(keywords(text))
        return Query(keywords(text), vector, baseline)

    def unstored(self, texts: Sequence[str]) -> list[Floats]:
        known = {text: self._recent.get((False, text)) for text in texts}
        if missing := [text for text, vector in known.items() if vector is None]:
            for text, vector in zip(missing, self._run(missing, query=False), strict=True):
                known[text] = self._recent[False, text] = vector
        return [np.asarray(known[text]) for text in texts]

    def stored(self, texts: Sequence[Owned]) -> Floats:
        """Each text's vector, from the database or else from the model."""
        model, found = self._identified().id, []
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            keys = [(caller, self._db.hash(text)) for caller, text in batch]
            with self._db.read() as connection:
                known = self._store.load(connection, model, keys)
            if missing := {key: text for key, (_, text) in zip(keys, batch, strict=True) if key not in known}:
                made = dict(zip(missing, self.unstored(list(missing.values())), strict=True))
                with self._db.write() as connection:
                    self._store.save(connection, model, made)
                known |= made
            found += [known[key] for key in keys]
        return np.array(found, np.float32)

    def saver(self, caller: str, text: str) -> tuple[Query, Callable[[Connection], None]]:
        """Embeds now, to be stored in the caller's own transaction, and only if the text is."""
        try:
            model, vector = self._identified(), self.unstored([text])[0]
        except EmbeddingError:
            return Query(keywords(text)), lambda _: None
        made = {(caller, self._db.hash(text)): vector}
        query = Query(keywords(text), vector, model.baseline)
        return query, lambda connection: self._store.save(connection, model.id, made)

    def _identified(self) -> _Model:
        with self._identifying:
            if self._model is None:
                probes = np.array(self.unstored(_PROBES))
                baseline = float(np.mean((probes @ probes.T)[np.triu_indices(len(probes), 1)]))
                self._model = _Model(self._register(probes.ravel() / len(probes) ** 0.5), min(baseline, 0.9))
            return self._model

    def _register(self, probe: Floats) -> str:
        with self._db.write() as connection:
            self._db.backend.lock(connection, "embedders", [""])
            for model, raw in connection.execute(select(embedders)).all():
                known = np.frombuffer(raw, "<f4")
                if known.shape == probe.shape and np.sum((known - probe) ** 2) < 2 * (1 - _SAME_MODEL):
                    return str(model)
            model = new_id()
            connection.execute(embedders.insert().values(id=model, probe=probe.astype("<f4").tobytes()))
            return model

    def _vectors(self, texts: list[str], query: bool) -> list[Any]:
        """Providers refuse a text that is too long, or a batch that is too large, with the errors of an outage."""
        try:
            return [self._source.embed_query(texts[0])] if query else list(self._source.embed_documents(texts))
        except Exception:
            # If this fails too, it is an outage.
            probe = self._source.embed_query(_PROBES[0]) if query else self._source.embed_documents(_PROBES[:1])[0]
        if len(texts) > 1:
            return self._vectors(texts[: len(texts) // 2], query) + self._vectors(texts[len(texts) // 2 :], query)
        if len(texts[0]) > _ANY_MODEL_TAKES:
            return self._vectors([texts[0][: len(texts[0]) // 2]], query)
        with suppress(Exception):  # the failure may have passed
            return [self._source.embed_query(texts[0])] if query else list(self._source.embed_documents(texts))
        return [np.zeros(len(probe))]  # it is found by its words alone

    def _run(self, texts: list[str], *, query: bool) -> Floats:
        if self._failed_at is not None and time.monotonic() < self._failed_at + _PAUSE_AFTER_FAILURE:
            raise EmbeddingError("The embedding model failed a moment ago.")
        try:
            raw = np.asarray_chkfinite(self._vectors(texts, query), np.float32)
            unit: Floats = raw / np.maximum(np.linalg.norm(raw, axis=1, keepdims=True), 1e-12)
        except Exception as error:
            if self._failed_at is None:
                logger.warning("The embedding model raised %s; carrying on without it.", type(error).__name__)
            self._failed_at = time.monotonic()
            raise EmbeddingError(f"The embedding model failed: {type(error).__name__}") from error
        self._failed_at = None
        return unit


class _SentenceTransformer:
    def __init__(self, name: str) -> None:
        self._name = name
        self._model: Any = None
        self._using = forking.Lock()  # its tokenizer cannot be shared between threads

    def embed_documents(self, texts: list[str]) -> Any:
        with self._using:
            return self._loaded().encode_document(texts, show_progress_bar=False)

    def embed_query(self, text: str) -> Any:
        with self._using:
            return self._loaded().encode_query(text, show_progress_bar=False)

    def _loaded(self) -> Any:
        if self._model is None:
            from sentence_transformers import SentenceTransformer

            self._model = SentenceTransformer(self._name)
        return self._model


def query_for(text: str, embedder: Embedder | None) -> Query:
    return embedder.query(text) if embedder else Query(keywords(text))
