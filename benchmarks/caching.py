"""A hit, with its log record, as a multiple of a bare `tool.invoke`, beside three other caches."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import cachebox
import diskcache
from langchain_core.tools import StructuredTool
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy

from benchmarks.harness import Bench, Row, at_most, interleaved, repeat
from benchmarks.recording import rows_of_size, text_of_size, tool_returning
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory

ARGS, CONFIG = {"query": "revenue"}, {"configurable": {"user_id": "ana"}}


class State(TypedDict, total=False):
    query: str
    result: Any


def run(bench: Bench) -> Iterator[Row]:
    sqlite, postgres = (bench.enter_context(bench.memory(engine)) for engine in ("SQLite", "PostgreSQL"))
    for name, result, count in (
        ("1 KB", text_of_size(1000), 1000),
        ("1 MB", text_of_size(10**6), 200),
        ("1 KB of rows", rows_of_size(1000), 1000),
        ("1 MB of rows", rows_of_size(10**6), 20),
    ):
        bare = tool_returning(result)

        def hits(
            runnable: Any,
            memory: ToolMemory | None = None,
            before: Callable[[], object] = lambda: None,
            count: int = count,
        ) -> Callable[[], None]:
            return repeat(
                count, lambda _: (before(), runnable.invoke(ARGS, CONFIG)), memory.flush if memory else lambda: None
            )

        def inside(decorator: Any, function: Any = bare.func) -> StructuredTool:  # type: ignore[attr-defined]
            return StructuredTool.from_function(decorator(function), name="lookup", description="Look up.")

        def ours(memory: ToolMemory, persist: bool, tool: Any = bare, origin: str = name) -> Any:
            return with_memory(tool, memory=memory, deterministic=True, persist=persist, origin=origin, ttl=3600)

        graph = StateGraph(State).add_node(
            "tool", lambda state, tool=bare: {"result": tool.invoke(state)}, cache_policy=CachePolicy()
        )
        times = interleaved(
            {
                "bare": hits(bare),
                "memory": hits(ours(sqlite, False), sqlite),
                "SQLite": hits(ours(sqlite, True), sqlite),
                "first in a worker, from SQLite": hits(ours(sqlite, True), sqlite, lambda: sqlite._cache.drop(None)),
                "PostgreSQL": hits(ours(postgres, True), postgres),
                "cachebox": hits(inside(cachebox.cached(cachebox.LRUCache(100)))),
                "diskcache": hits(inside(diskcache.Cache(bench.folder / name).memoize())),
                "LangGraph": hits(graph.add_edge(START, "tool").compile(cache=InMemoryCache())),
            }
        )
        floor = times.pop("bare")
        yield at_most(
            f"{name}: a hit from memory", times.pop("memory") / floor, 1.6, note=f"bare: {1e6 * floor / count:.0f} µs"
        )
        yield at_most(f"{name}: a hit with persist=True on SQLite", times.pop("SQLite") / floor, 2.2)
        yield Row(f"{name}: others", ", ".join(f"{who} {taken / floor:.3g}x" for who, taken in times.items()))

    async def many(tool: Any) -> None:
        for _ in range(500):
            await tool.ainvoke(ARGS, CONFIG)

    def flush() -> None:
        sqlite.flush()
        postgres.flush()

    bare = tool_returning(text_of_size(1000))
    tools = {"bare": bare, "memory": ours(sqlite, False, bare, "async")}
    tools |= {"SQLite": ours(sqlite, True, bare, "async"), "PostgreSQL": ours(postgres, True, bare, "async")}
    times = interleaved(
        {who: repeat(1, lambda _, one=one: asyncio.run(many(one)), flush) for who, one in tools.items()}
    )
    yield Row("1 KB, async", ", ".join(f"{who} {times[who] / times['bare']:.3g}x" for who in list(tools)[1:]))

    configs: list[Any] = [{"configurable": {"user_id": f"user {number}"}} for number in range(10_000)]
    times = interleaved(
        {who: repeat(10_000, lambda n, one=one: one.invoke(ARGS, configs[n]), flush) for who, one in tools.items()},
        rounds=3,
    )
    yield Row("1 KB, 10,000 callers", ", ".join(f"{who} {times[who] / times['bare']:.3g}x" for who in list(tools)[1:]))
