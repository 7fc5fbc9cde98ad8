"""The interfaces that have no peer, each at a usual size and at ten times that, sync and async, on both engines."""

import asyncio
import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from statistics import median
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import StructuredTool

from benchmarks.harness import ENGINES, Bench, Row, interleaved, repeat
from benchmarks.prompting import guided_tools
from benchmarks.proxy import started_proxy
from benchmarks.store import fill
from langchain_toolmemory.integrations.langchain.fact_tools import create_memory_tools
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.nodes import create_summary_node
from langchain_toolmemory.integrations.langchain.retriever import ToolMemoryRetriever
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import ScriptedModel, call

ANA: Any = {"configurable": {"user_id": "user 0", "thread_id": "t"}}
WORDS = ["".join(random.Random(seed).choices("abcdefghilmnoprstu", k=7)) for seed in range(2000)]
STAMP = "2027-01-01T00:00:00Z"

Step = tuple[Runnable[Any, Any], Callable[[], Any]]
"""A runnable, and what makes its next input. Making it is not timed."""


def sentence(rng: random.Random) -> str:
    return " ".join(rng.choices(WORDS, k=10))


def run(bench: Bench) -> Iterator[Row]:
    for engine in ENGINES:
        for sizes, steps in (
            ("100 facts each and 1,000 callers; 1,000 and 10,000", _fact_tools),
            ("500 tools; 5,000", _retriever),
            ("100 tools; 1,000", _summary_node),
            ("20 tools and tenants; 200 of each", _guidance),
            ("", _middleware),
        ):
            with bench.memory(engine) as usual, bench.memory(engine) as tenfold:
                for (name, small), (_, large) in zip(steps(bench, usual, 1), steps(bench, tenfold, 10), strict=True):
                    yield Row(f"{engine}: {name}{sizes and f', {sizes}'}", f"{_timed(*small)}; {_timed(*large)}")
        yield from _commands(bench, engine)
    yield from _proxy(bench)


def _timed(runnable: Runnable[Any, Any], make: Callable[[], Any]) -> str:
    def milliseconds(invoke: Callable[[Any], object]) -> float:
        given, started = make(), time.perf_counter()
        invoke(given)
        return 1000 * (time.perf_counter() - started)

    with asyncio.Runner() as loop:
        ways = (lambda given: runnable.invoke(given, ANA), lambda given: loop.run(runnable.ainvoke(given, ANA)))
        rounds = [[milliseconds(way) for way in ways] for _ in range(15)]
    return "{:.3g} ms, async {:.3g}".format(*map(median, zip(*rounds, strict=True)))


def _fact_tools(bench: Bench, memory: ToolMemory, scale: int) -> Iterator[tuple[str, Step]]:
    rng = random.Random(0)
    owners = [0] * 100 * scale + [number for number in range(1, 1000 * scale) for _ in range(3)]
    facts = ({"id": str(n), "content": sentence(rng), "created_at": STAMP, "updated_at": STAMP} for n in count())
    lines = (
        json.dumps({"toolmemory": "fact", "fact": fact, "caller": f"user {owner}", "shared": False, "current": True})
        for owner, fact in zip(owners, facts, strict=False)
    )
    (dump := bench.folder / "facts.jsonl").write_text("\n".join(lines))
    memory.import_from(dump)
    for _ in range(1000 * scale):
        memory.record("search", {"query": sentence(rng)}, output=sentence(rng), request=sentence(rng), caller="user 0")
    memory.flush()
    tools, ids = {tool.name: tool for tool in create_memory_tools(memory)}, map(str, count())
    for name, make in {
        "remember": lambda: {"content": sentence(rng)},
        "recall": lambda: {"query": sentence(rng)},
        "browse_memory": dict,
        "edit_memory": lambda: {"update": [{"id": "99", "content": sentence(rng)}]},
        "forget": lambda: {"ids": [next(ids)]},
    }.items():
        yield f"the `{name}` tool", (tools[name], make)


def _retriever(bench: Bench, memory: ToolMemory, scale: int) -> Iterator[tuple[str, Step]]:
    rng, retriever = random.Random(0), ToolMemoryRetriever(memory)
    template = StructuredTool.from_function(lambda query: query, name="tool", description="A tool.")
    tools = [template.model_copy(update={"name": f"t{n}", "description": sentence(rng)}) for n in range(500 * scale)]
    for tool in tools * 3:
        memory.record(tool.name, {}, request=sentence(rng))
    retriever.retrieve("first", tools)

    async def aretrieve(query: str) -> Any:
        return await retriever.aretrieve(query, tools, object())

    def after_a_call() -> str:
        memory.record(rng.choice(tools).name, {}, request=sentence(rng))
        memory.flush()
        return sentence(rng)

    searching = RunnableLambda(lambda query: retriever.retrieve(query, tools, object()), aretrieve)
    yield "the retriever, in an agent that is learning", (searching, after_a_call)


def _summary_node(bench: Bench, memory: ToolMemory, scale: int) -> Iterator[tuple[str, Step]]:
    guided_tools(memory, 100 * scale)
    memory.summarize()

    def after(calls: int) -> dict[str, Any]:
        for _ in range(calls):
            memory.record("tool_0", {"query": "a", "day": "23.05.2027"})
        return {}

    yield "the summary node with nothing due", (create_summary_node(memory, calls=1000), lambda: after(1))
    yield "the summary node with one tool due", (create_summary_node(memory, calls=5), lambda: after(5))


def query(rng: random.Random, words: int) -> str:
    return f"SELECT {', '.join(rng.choices(WORDS[:30], k=words))} FROM {rng.choice(WORDS[:5])}"


def teach(memory: ToolMemory, size: int, origin: str = "") -> None:
    """Gives each of that many tools a rule and examples, in a tenant of its own."""
    rng = random.Random(0)
    for number, turn in product(range(size), range(6)):
        who: Any = {"tenant": f"t{number}", "caller": f"user {turn % 2}", "thread_id": str(turn), "origin": origin}
        text = query(rng, 2)
        for day, error in (("2027-05-23", "ValueError: bad day"), ("23.05.2027", None)):
            args = {"query": text, "day": day}
            memory.record(f"tool_{number}", args, error=error, output="1", request=sentence(rng), **who)
    memory.flush()


def _guidance(bench: Bench, memory: ToolMemory, scale: int) -> Iterator[tuple[str, Step]]:
    teach(memory, 20 * scale)
    who, guidelines, file = {"caller": "user 0", "tenant": "t1"}, memory.guidelines, bench.folder / f"{scale}.yaml"
    for proposal in guidelines.proposals()[::20]:
        guidelines.approve(proposal.id)
    args = {"query": "SELECT a FROM b", "day": "2027-06-30"}
    for owner, name, positional, named in (
        (memory, "guideline", ["tool_1"], who),
        (memory, "check", ["tool_1", args], who),
        (memory, "repair", ["tool_1", args], who),
        (memory, "stats", ["tool_1"], who),
        (memory, "calls", [], {"failure_kind": "arguments", "tenant": "t1"}),
        (guidelines, "proposals", [], {}),
        (guidelines, "export", [file], {}),
        (guidelines, "load", [file], {}),
    ):
        sync, later = (partial(getattr(owner, prefix + name), *positional, **named) for prefix in ("", "a"))
        yield f"`{name}`", (_runnable(sync, later), dict)


def _runnable(sync: Callable[[], Any], later: Callable[[], Any]) -> Runnable[Any, Any]:
    async def awaited(_: object) -> Any:
        return await later()

    return RunnableLambda(lambda _: sync(), awaited)


def _middleware(bench: Bench, memory: ToolMemory, scale: int) -> Iterator[tuple[str, Step]]:
    """Each turn waits until it has been learned from."""
    rng = random.Random(0)

    def run_sql(query: str, ids: list[str]) -> str:
        """Run SQL."""
        return f"Error: no such column: {query.split()[1]}" if "DISTINCT" in query else json.dumps(ids)

    def list_tables() -> str:
        """List the tables."""
        return ", ".join(WORDS[: 50 * scale])

    def earlier(calls: int) -> Iterator[Any]:
        for name in map(str, range(calls)):
            yield AIMessage("", tool_calls=[{**call("run_sql", query=query(rng, 3), ids=[sentence(rng)]), "id": name}])
            yield ToolMessage(sentence(rng) * 12, tool_call_id=name)

    def failing() -> Any:
        return call("run_sql", query=f"{query(rng, 20 * scale)} DISTINCT", ids=[])

    for name, script, calls in (
        ("a query of 20 columns; 200", lambda: [call("run_sql", query=query(rng, 20 * scale), ids=[])], 0),
        ("500 ids in and out; 5,000", lambda: [call("run_sql", query="SELECT 1", ids=(WORDS * 3)[: 500 * scale])], 0),
        ("a list of 50 tables and a hint; 500", lambda: [call("list_tables"), failing()], 0),
        ("a hint after 20 calls; 200", lambda: [failing()], 20 * scale),
    ):  # fmt: skip
        model = ScriptedModel()
        agent = create_agent(model, [run_sql, list_tables], middleware=[ToolMemoryMiddleware(memory, repair=True)])

        def make(model: Any = model, script: Any = script, calls: int = calls) -> dict[str, Any]:
            model.script = script()
            return {"messages": ["Begin.", *earlier(calls), sentence(rng)]}

        yield f"a turn with {name}", (agent | _runnable(memory.flush, memory.aflush), make)


def _proxy(bench: Bench) -> Iterator[Row]:
    found: dict[str, list[float]] = {}
    for size in (100, 1000):
        with ToolMemory(url := bench.url()) as memory:
            teach(memory, size, "s")
        ours = ["-m", "langchain_toolmemory.cli", "--url", url, "mcp", "--caller", "user 0", "--tenant", "t1"]
        ask = started_proxy(bench, [*ours, "--repair", "--facts"], size)
        for name, method, params in (
            ("listing tools", "tools/list", {}),
            ("a repaired call", "tools/call", {"name": "tool_1", "arguments": {"day": "2027-06-30"}}),
            ("the `recall` tool", "tools/call", {"name": "recall", "arguments": {"query": "revenue"}}),
        ):
            taken = interleaved({name: partial(ask, method, **params)}, 15, time.perf_counter)
            found.setdefault(name, []).append(1000 * taken[name])
    for name, times in found.items():
        yield Row(f"MCP: {name}, 100 tools; 1,000", "{:.3g} ms; {:.3g} ms".format(*times))


def _commands(bench: Bench, engine: str) -> Iterator[Row]:
    urls, callers = [bench.url(engine), bench.url(engine)], count()
    for url, size in zip(urls, (10_000, 100_000), strict=True):
        with ToolMemory(url) as memory:
            fill(memory, size)

    def command(url: str, *arguments: object) -> None:
        line = [sys.executable, "-m", "langchain_toolmemory.cli", "--url", url, *map(str, arguments)]
        assert subprocess.run(line, capture_output=True, check=False).returncode in (0, 1)

    def dump(url: str) -> str:
        return str(bench.folder / f"{urls.index(url)}.jsonl")

    for name, step in {
        "stats": lambda url: command(url, "stats"),
        "log --search": lambda url: command(url, "log", "--search", "no such text"),
        "show": lambda url: command(url, "show", "tool_1"),
        "review": lambda url: command(url, "review", "--json"),
        "alerts": lambda url: command(url, "alerts"),
        "advise": lambda url: command(url, "advise"),
        "report": lambda url: command(url, "report", bench.folder / "report.html"),
        "export": lambda url: command(url, "export", dump(url)),
        "import": lambda url: command(bench.url(engine), "import", dump(url)),
        "erase": lambda url: command(url, "erase", f"user {next(callers)}", "--yes"),
    }.items():
        taken = interleaved({url: repeat(1, lambda _, url=url: step(url)) for url in urls}, 1, time.perf_counter)
        yield Row(f"{engine}: `toolmemory {name}`, 10,000 calls; 100,000", "{:.2f} s; {:.2f} s".format(*taken.values()))
