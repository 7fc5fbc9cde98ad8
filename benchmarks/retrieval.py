"""Tool search on ToolE, beside LangChain's two retrievers."""

import random
import time
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from langchain.agents.middleware.tool_search import BM25ToolRetriever, EmbeddingToolRetriever
from langchain_core.tools import BaseTool, StructuredTool

from benchmarks.harness import Bench, Row, at_least, interleaved, minilm, repeat
from langchain_toolmemory.integrations.langchain.retriever import ToolMemoryRetriever
from langchain_toolmemory.memory import ToolMemory


def run(bench: Bench) -> Iterator[Row]:
    embeddings, history, questions = minilm(), bench.rows("toole_history"), bench.rows("toole_dev")
    tools = [_tool(row["name"], row["description"]) for row in bench.rows("toole_tools")]
    names = [tool.name for tool in tools]
    embeddings.embed_documents(row["request"] for row in history + questions)

    def recall(retriever: Any, asked: Sequence[Any] = questions) -> tuple[float, float]:
        found = [[hit.tool.name for hit in retriever.retrieve(row["request"], tools, None)] for row in asked]
        at_1, at_5 = (
            100 * fmean(row["tool"] in hits[:k] for row, hits in zip(asked, found, strict=True)) for k in (1, 5)
        )
        return at_1, at_5

    def taught(rows: Sequence[Any], **options: Any) -> ToolMemoryRetriever:
        return ToolMemoryRetriever(_taught(bench.enter_context(bench.memory(**options)), rows))

    def row(name: str, scores: tuple[float, float]) -> Row:
        return Row(f"{name}: recall@1; @5", "{:.1f}; {:.1f}".format(*scores))

    theirs, rng = EmbeddingToolRetriever(embeddings), random.Random(0)
    yield row("BM25ToolRetriever", recall(BM25ToolRetriever()))
    yield row("EmbeddingToolRetriever", recall(theirs))
    yield row("Ours, lexical, no history", recall(taught([])))
    yield row("Ours, lexical, ten requests a tool", recall(taught(history)))
    yield row("Ours, MiniLM, no history", recall(taught([], embeddings=embeddings)))
    at_1, at_5 = recall(taught(history, embeddings=embeddings))
    yield at_least("Ours, MiniLM, ten requests a tool: recall@1", at_1, 76)
    yield at_least("The same: recall@5", at_5, 93)
    noisy = [{**one, "tool": rng.choice(names)} if rng.random() < 0.2 else one for one in history]
    yield row("The same, with 20% of the history wrong", recall(taught(noisy, embeddings=embeddings)))

    new = set(rng.sample(names, len(names) // 2))
    half = taught([one for one in history if one["tool"] not in new], embeddings=embeddings)
    for_new = [one for one in questions if one["tool"] in new]
    for k, ours, peer in zip((1, 5), recall(half, for_new), recall(theirs, for_new), strict=True):
        yield at_least(
            f"Half have no history: their recall@{k} minus EmbeddingToolRetriever's",
            ours - peer,
            -1,
            note=f"{ours:.1f}",
        )
    yield row("The other half", recall(half, [one for one in questions if one["tool"] not in new]))

    many = [_tool(f"{tool.name}_{copy}", tool.description) for copy in range(26) for tool in tools][:5000]
    rows = [{**one, "tool": f"{one['tool']}_{number % 25}"} for number, one in enumerate(history)]
    retrievers = {
        "lexical": taught(rows),
        "hybrid": taught(rows, embeddings=embeddings),
        "BM25": BM25ToolRetriever(),
        "embedding": EmbeddingToolRetriever(embeddings),
    }
    for retriever in retrievers.values():
        retriever.retrieve("warm up", many, None)
    times = interleaved(
        {
            name: repeat(
                10,
                lambda n, one=one: one.retrieve(questions[n * 90]["request"], many, object()),
                lambda: time.sleep(0.1),
            )
            for name, one in retrievers.items()
        },
        rounds=5,
    )
    best = min(times["BM25"], times["embedding"])
    for name in ("lexical", "hybrid"):
        yield at_least(
            f"Search of 5,000 tools, {name}, against the faster of LangChain's",
            best / times[name],
            2,
            "x",
            f"{100 * times[name]:.1f} ms",
        )


def _tool(name: str, description: str) -> BaseTool:
    return StructuredTool(name=name, description=description, args_schema={"type": "object"}, func=str)


def _taught(memory: ToolMemory, rows: Sequence[Any]) -> ToolMemory:
    for row in rows:
        memory.record(row["tool"], {}, output="ok", request=row["request"])
    return memory
