"""`recall` and `remember` on one caller's large memory, beside Mem0 on faiss and LangGraph's SqliteStore.

Embedding time is left out: each fact joins two LoCoMo observations, and its vector is the sum of theirs.
"""

import json
import logging
import os
import random
import time
import uuid
from collections.abc import Iterator
from itertools import count
from statistics import fmean
from typing import Any
from unittest import mock

import numpy as np
from langchain_core.embeddings import Embeddings

from benchmarks.harness import Bench, Row, at_least, interleaved, minilm, repeat
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.search import dense

STAMP = "2027-01-01T00:00:00Z"


class Summed(Embeddings):
    def __init__(self, texts: list[str]) -> None:
        self._vectors = dict(zip(texts, np.array(minilm().embed_documents(texts), np.float32), strict=True))

    def embed_documents(self, texts: list[str]) -> list[Any]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> Any:
        vector = sum(
            self._vectors[part] if part in self._vectors else np.array(minilm().embed_query(part))
            for part in text.split(" | ")
        )
        return (vector / np.linalg.norm(vector)).tolist()


def run(bench: Bench) -> Iterator[Row]:
    parts = sorted({row["text"].strip() for row in bench.rows("nc_locomo_facts")})
    questions = [row["question"] for row in bench.rows("nc_locomo_questions")][::7]
    embeddings = Summed(parts + questions)
    pairs = random.Random(0).sample(range(len(parts) ** 2), 101_000)
    texts = [f"{parts[pair // len(parts)]} | {parts[pair % len(parts)]}" for pair in pairs]
    for size, lead in ((10_000, 1), (100_000, 2)):
        ours, mem0, store = (make(bench, texts[:size], embeddings) for make in (_ours, _mem0, _sqlite_store))
        searches = {
            "ours": lambda query, ours=ours: ours.facts.recall(query, caller="ana"),
            "Mem0": lambda query, mem0=mem0: mem0.search(query, filters={"user_id": "ana"}, top_k=5),
            "SqliteStore": lambda query, store=store: store.search(("ana",), query=query, limit=5),
        }
        taken = interleaved(
            {who: repeat(20, lambda n, search=search: search(questions[5 * n])) for who, search in searches.items()},
            5,
            time.perf_counter,
        )
        note = ", ".join(f"{who} {50 * seconds:.2f} ms" for who, seconds in taken.items())
        yield at_least(
            f"recall at {size:,} facts, against the faster peer",
            min(taken["Mem0"], taken["SqliteStore"]) / taken["ours"],
            lead,
            "x",
            note,
        )

        found = [{fact.id for fact in searches["ours"](query)} for query in questions]
        with mock.patch.object(dense, "_EXACT_UP_TO", 10**9):
            exact = [{fact.id for fact in searches["ours"](query)} for query in questions]
        yield at_least(
            f"Share of the exact top five, at {size:,}",
            100 * fmean(len(a & b) / len(b) for a, b in zip(found, exact, strict=True) if b),
            99,
            "%",
        )

        if size == 10_000:
            new = count(100_000)
            adds = {
                "ours": repeat(20, lambda _, ours=ours: ours.facts.remember(texts[next(new)], caller="ana")),
                "Mem0": repeat(20, lambda _, mem0=mem0: mem0.add(texts[next(new)], user_id="ana", infer=False)),
            }
            taken = interleaved(adds, 5, time.perf_counter)
            yield at_least(
                "remember at 10,000 facts, against Mem0",
                taken["Mem0"] / taken["ours"],
                20,
                "x",
                f"ours {50 * taken['ours']:.2f} ms",
            )


def _ours(bench: Bench, texts: list[str], embeddings: Embeddings) -> ToolMemory:
    memory = bench.enter_context(bench.memory(embeddings=embeddings))
    facts = (
        {"id": f"20270101_{n}", "content": text, "created_at": STAMP, "updated_at": STAMP}
        for n, text in enumerate(texts)
    )
    lines = (
        json.dumps({"toolmemory": "fact", "fact": fact, "caller": "ana", "shared": False, "current": True})
        for fact in facts
    )
    (dump := bench.folder / "facts.jsonl").write_text("\n".join(lines))
    memory.import_from(dump)
    return memory


def _mem0(bench: Bench, texts: list[str], embeddings: Embeddings) -> Any:
    os.environ["MEM0_DIR"] = str(folder := bench.folder / f"mem0-{len(texts)}")
    logging.getLogger("mem0").setLevel(logging.ERROR)
    from mem0 import Memory

    memory = Memory.from_config(
        {
            "vector_store": {
                "provider": "faiss",
                "config": {"path": str(folder), "embedding_model_dims": 384, "distance_strategy": "cosine"},
            },
            "embedder": {"provider": "langchain", "config": {"model": embeddings}},
            "llm": {
                "provider": "openai",
                "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"},
            },  # never called
            "history_db_path": str(bench.folder / f"history-{len(texts)}.db"),
        }
    )
    payloads = [{"data": text, "user_id": "ana", "created_at": STAMP} for text in texts]
    memory.vector_store.insert(embeddings.embed_documents(texts), payloads, [str(uuid.uuid4()) for _ in texts])
    return memory


def _sqlite_store(bench: Bench, texts: list[str], embeddings: Embeddings) -> Any:
    import pysqlite3
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    # Not every Python's sqlite3 can load the vector extension.
    connection = pysqlite3.connect(bench.url(), check_same_thread=False, isolation_level=None)
    store = SqliteStore(connection, index={"dims": 384, "embed": embeddings, "fields": ["text"]})
    store.setup()
    for start in range(0, len(texts), 1000):
        store.batch(
            [PutOp(("ana",), str(start + n), {"text": text}) for n, text in enumerate(texts[start : start + 1000])]
        )
    return store
