"""What an agent pays: the prompt hook, a whole turn, the event loop's lag, and start-up."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.harness import ENGINES, Bench, Row, at_most, interleaved, repeat
from benchmarks.recording import text_of_size
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.prompt import aannotate_tools, annotate_tools
from langchain_toolmemory.memory import ToolMemory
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
        for at, (day, error) in enumerate([("2027-05-23", "bad day"), ("23.05.2027", None)] * 3):
            memory.record(
                f"tool_{number}", {"query": "a", "day": day}, error=error, duration=0.1, caller=f"teacher {at // 2}"
            )
    memory.flush()
    return [
        StructuredTool.from_function(lookup, alookup, name=f"tool_{number}", description="Look something up.")
        for number in range(size)
    ]


def agent_with(tools: list[BaseTool], *middleware: Any, checkpointed: bool = False) -> Any:
    model = ScriptedModel(script=[call("tool_0", query="revenue")])
    object.__setattr__(model, "seen", _Nowhere())
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver() if checkpointed else None)


class _Nowhere(list[Any]):
    def append(self, _: object) -> None:
        return


def run(bench: Bench) -> Iterator[Row]:
    for size in (10, 1000):
        yield _hook(bench, size)
    for engine in ENGINES:
        with bench.memory(engine) as memory:
            yield from _turns(memory, engine)
        with bench.memory(engine) as memory:
            yield from _turns_with_options(memory, engine)
    yield _import_time()


def _hook(bench: Bench, size: int) -> Row:
    model, times = ScriptedModel(), 5000 // size

    async def many() -> None:
        for _ in range(times):
            model.bind_tools(await aannotate_tools(tools, memory))

    with bench.memory() as memory, bench.memory() as with_rules:
        tools = guided_tools(with_rules, size)
        for number in range(12):
            for tool in tools:  # slow enough to be told
                memory.record(tool.name, {"query": "a"}, duration=2, caller=f"teacher {number % 3}")
        memory.summarize()
        taken = interleaved(
            {
                "plain": repeat(times, lambda _: model.bind_tools(tools)),
                "sync": repeat(times, lambda _: model.bind_tools(annotate_tools(tools, memory))),
                "async": lambda: asyncio.run(many()),
                "rules": repeat(times, lambda _: model.bind_tools(annotate_tools(tools, with_rules))),
            },
            rounds=15,
        )
    ratios = {name: seconds / taken["plain"] for name, seconds in taken.items()}
    note = "async {async:.3g}x; with a rule in each tool {rules:.3g}x".format(**ratios)
    return at_most(f"The prompt hook and binding, over binding alone, {size:,} tools", ratios["sync"], 1.15, note=note)


def turn(history: Sequence[Any] = (), thread: object = "t", user: str = "ana") -> tuple[dict[str, Any], Any]:
    return {"messages": [*history, "Revenue?"]}, {"configurable": {"user_id": user, "thread_id": thread}}


def conversation(size: int) -> list[Any]:
    kinds = (HumanMessage, AIMessage)
    return [kinds[number % 2](f"Message {number}", id=str(number)) for number in range(size)]


def _turns_with_options(memory: ToolMemory, engine: str) -> Iterator[Row]:
    tools, threads = guided_tools(memory, 10), count()
    for number in range(100):
        memory.facts.remember(f"Wants revenue in region {number} by quarter.", caller="ana")
    options: dict[str, Any] = {"repair": True, "alternatives": [["tool_0", "tool_1", "tool_2"]], "facts": True}
    stacks = {"empty": PassThrough(), "no option": ToolMemoryMiddleware(memory)}
    stacks |= {name: ToolMemoryMiddleware(memory, **{name: on}) for name, on in options.items()}
    for name, history, times in (
        ("a new thread", [], 40),
        ("a new thread with a checkpointer", [], 40),
        ("2,000 messages", conversation(2000), 4),
    ):
        agents = {who: agent_with(tools, one, checkpointed="checkpointer" in name) for who, one in stacks.items()}

        def step(agent: Any) -> None:
            agent.invoke(*turn(history, "long" if history else next(threads)))

        taken = interleaved(
            {who: repeat(times, lambda _, one=one: step(one), memory.flush) for who, one in agents.items()}, rounds=9
        )
        for option in list(stacks)[1:]:
            target = 1.25 if option in options else 1.08
            yield at_most(f"A turn with {option}, {name}, {engine}", taken[option] / taken["empty"], target)


def _turns(memory: ToolMemory, engine: str) -> Iterator[Row]:
    tools, threads, long = guided_tools(memory, 10), count(), conversation(2000)
    agents = {
        "plain": agent_with(tools),
        "empty": agent_with(tools, PassThrough()),
        "ours": agent_with(tools, ToolMemoryMiddleware(memory)),
    }

    def newcomer() -> tuple[dict[str, Any], Any]:
        return turn(thread=(number := next(threads)), user=f"user {number}")

    async def in_a_row(agent: Any, make: Callable[[], Any]) -> None:
        for _ in range(60):
            await agent.ainvoke(*make())

    for name, times, step in (
        ("a running thread", 100, lambda agent: agent.invoke(*turn())),
        ("a new caller and thread", 100, lambda agent: agent.invoke(*newcomer())),
        ("async, a running thread", 1, lambda agent: asyncio.run(in_a_row(agent, turn))),
        ("async, a new caller and thread", 1, lambda agent: asyncio.run(in_a_row(agent, newcomer))),
        ("2,000 messages", 8, lambda agent: agent.invoke(*turn(long))),
    ):
        taken = interleaved(
            {who: repeat(times, lambda _, one=one: step(one), memory.flush) for who, one in agents.items()}, rounds=15
        )
        yield at_most(
            f"A whole turn over an empty middleware, {name}, {engine}",
            taken["ours"] / taken["empty"],
            1.08,
            note=f"over none: {taken['ours'] / taken['plain']:.3g}x",
        )

    async def lag(agent: Any) -> float:
        crowd, waits = asyncio.gather(*(agent.ainvoke(*newcomer()) for _ in range(200))), []
        while not crowd.done():
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            # One sample for each millisecond that was due, or a quiet spell would outweigh a long stall.
            late = time.perf_counter() - started - 0.001
            waits += [late - 0.001 * missed for missed in range(int(late / 0.001) + 1)]
        return statistics.quantiles(waits, n=100, method="inclusive")[98]

    lags: dict[str, list[float]] = {who: [] for who in agents}
    # Through `interleaved`, so that no contender is handed a full garbage collection by the one before it.
    interleaved(
        {
            who: repeat(1, lambda _, who=who: lags[who].append(asyncio.run(lag(agents[who]))), memory.flush)
            for who in agents
        },
        rounds=15,
    )
    plain, empty, ours = map(statistics.median, lags.values())
    yield at_most(
        f"p99 lag of the event loop under 200 agents, {engine}",
        ours / plain,
        1.2,
        note=f"{1000 * ours:.0f} ms; an empty middleware: {empty / plain:.3g}x",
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
