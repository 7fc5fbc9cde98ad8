"""A million calls with ever new threads, callers and error texts. Memory must level off, and nothing be dropped."""

import random
import resource
import string
from collections.abc import Iterator
from pathlib import Path

from langchain_core.runnables import RunnableLambda

from benchmarks.harness import Bench, Row, at_most
from langchain_toolmemory.integrations.langchain.prompt import annotate_tools
from langchain_toolmemory.integrations.langchain.with_memory import with_memory

CALLS = 1_000_000


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def run(bench: Bench) -> Iterator[Row]:
    rng, sizes = random.Random(0), []

    def lookup(query: str, number: int) -> str:
        """Look up."""
        return (
            f"Error: {''.join(rng.choices(string.ascii_lowercase, k=12))} failed"
            if number % 10 == 0
            else f"Found {query}"
        )

    with bench.memory() as memory:
        tool = with_memory(lookup, memory=memory, deterministic=True, ttl=3600)

        def thread(start: int) -> None:
            annotate_tools([tool], memory)
            for number in range(start, start + 10):
                tool.invoke({"query": f"question {number}", "number": number})

        for start in range(0, CALLS, 10):
            RunnableLambda(thread).invoke(
                start, {"configurable": {"user_id": f"user {start}", "thread_id": f"thread {start}"}}
            )
            if (start + 10) % (CALLS // 4) == 0:
                sizes.append(megabytes())
        memory.flush()
        health = memory.health()
    yield at_most(
        "Memory at the end, over half way",
        sizes[3] / sizes[1],
        1.05,
        note=", ".join(f"{size:.0f}" for size in sizes) + " MB by quarters, cache full",
    )
    yield Row(
        "Written; dropped",
        f"{health.written:,}; {health.dropped}",
        f"{CALLS:,}; 0",
        (health.written, health.dropped) == (CALLS, 0),
    )
