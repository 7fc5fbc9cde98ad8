"""What an agent pays: the prompt hook, a whole turn, the event loop's lag, and start-up."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool, StructuredTool

from benchmarks.harness import ENGINES, Bench, Row, at_most, interleaved, repeat
from benchmarks.recording import text_of_size
from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, annotate_tools
from langchain_toolmemory.testing import ScriptedModel, call

RESULT = text_of_size(1000)


class PassThrough(AgentMiddleware):
    """What LangChain charges for any middleware with these hooks."""

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await handler(request)

    wrap_tool_call, awrap_tool_call = wrap_model_call, awrap_model_call


def guided_tools(memory: ToolMemory, size: int) -> list[BaseTool]:
    """Each has a guideline, with a rule in one parameter."""

    def lookup(query: str, day: str = "") -> str:
        return RESULT

    async def alookup(query: str, day: str = "") -> str:
        return RESULT

    for number in range(size):
        for day, error in [("2027-05-23", "bad day"), ("23.05.2027", None)] * 2:
            memory.record(f"tool_{number}", {"query": "a", "day": day}, error=error, duration=0.1)
    memory.flush()
    return [
        StructuredTool.from_function(lookup, alookup, name=f"tool_{number}", description="Look something up.")
        for number in range(size)
    ]


def agent_with(tools: list[BaseTool], *middleware: Any) -> Any:
    model = ScriptedModel(script=[call("tool_0", query="revenue")])
    object.__setattr__(model, "seen", _Nowhere())
    return create_agent(model, tools, middleware=middleware)


class _Nowhere(list[Any]):
    def append(self, _: object) -> None:
        return


def run(bench: Bench) -> Iterator[Row]:
    for size in (100, 1000, 5000):
        with bench.memory() as memory:
            tools, model, times = guided_tools(memory, size), ScriptedModel(), 5000 // size
            taken = interleaved(
                {
                    "plain": repeat(times, lambda _: model.bind_tools(tools)),
                    "ours": repeat(times, lambda _: model.bind_tools(annotate_tools(tools, memory))),
                }
            )
            yield at_most(
                f"The prompt hook and binding, over binding alone, {size:,} tools", taken["ours"] / taken["plain"], 1.15
            )
    for engine in ENGINES:
        with bench.memory(engine) as memory:
            yield from _turns(memory, engine)
    yield _import_time()


def _turns(memory: ToolMemory, engine: str) -> Iterator[Row]:
    tools, threads = guided_tools(memory, 10), count()
    agents = {
        "plain": agent_with(tools),
        "empty": agent_with(tools, PassThrough()),
        "ours": agent_with(tools, ToolMemoryMiddleware(memory)),
    }

    def turn(history: list[Any], fresh: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"messages": [*history, "Revenue?"]}, {
            "configurable": {"user_id": "ana", "thread_id": next(threads) if fresh else "t"}
        }

    async def in_a_row(agent: Any) -> None:
        for _ in range(60):
            await agent.ainvoke(*turn([], False))

    long = [
        kind(f"Message {number}", id=f"{kind.__name__}{number}")
        for number in range(1000)
        for kind in (HumanMessage, AIMessage)
    ]
    for name, contender in (
        ("a running thread", lambda agent: repeat(100, lambda _: agent.invoke(*turn([], False)), memory.flush)),
        ("a new thread", lambda agent: repeat(100, lambda _: agent.invoke(*turn([], True)), memory.flush)),
        ("async", lambda agent: repeat(1, lambda _: asyncio.run(in_a_row(agent)), memory.flush)),
        ("2,000 messages", lambda agent: repeat(8, lambda _: agent.invoke(*turn(long, False)), memory.flush)),
    ):
        taken = interleaved({who: contender(agent) for who, agent in agents.items()}, rounds=9)
        yield at_most(
            f"A whole turn, {name}, {engine}",
            taken["ours"] / taken["plain"],
            1.10,
            note=f"an empty middleware: {taken['empty'] / taken['plain']:.3g}x",
        )

    async def lag(agent: Any) -> float:
        crowd, lags = asyncio.gather(*(agent.ainvoke(*turn([], True)) for _ in range(200))), []
        while not crowd.done():
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            lags.append(time.perf_counter() - started - 0.001)
        return statistics.quantiles(lags, n=100, method="inclusive")[98]

    rounds = [{who: (asyncio.run(lag(agent)), memory.flush())[0] for who, agent in agents.items()} for _ in range(9)]
    plain, empty, ours = (statistics.median(one[who] for one in rounds) for who in agents)
    yield at_most(
        f"p99 lag of the event loop under 200 agents, {engine}",
        ours / plain,
        1.2,
        note=f"an empty middleware: {empty / plain:.3g}x",
    )


def _import_time() -> Row:
    code = (
        "import sys, time\n"
        "clock = time.process_time; a = clock(); import langchain.agents; b = clock()\n"
        "import langchain_toolmemory; c = clock()\n"
        "from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, with_memory; d = clock()\n"
        "assert not {'faiss', 'torch'} & set(sys.modules); print((c - b) / (b - a), (d - b) / (b - a))"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code], text=True).split() for _ in range(5)]
    package, names = (statistics.median(float(one[position]) for one in runs) for position in (0, 1))
    return at_most(
        "Importing the package, over importing langchain.agents",
        package,
        0.25,
        note=f"with the main names, which load lazily: {names:.2f}x",
    )
