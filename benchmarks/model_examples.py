"""A real model on the real sqlite, git, time and filesystem MCP servers: do learned examples make its calls right?

The history is scripted, except where the agent learns from nothing. A call is scored by what it returned.
It needs `mcp-server-sqlite`, `mcp-server-git`, `mcp-server-time` and `mcp-server-filesystem` on the PATH.
"""

import ast
import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools

from benchmarks import mcp_tasks
from benchmarks.harness import Bench, Row, at_least, at_most
from benchmarks.mcp_tasks import Task
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.recording.outcome import outcome_of
from langchain_toolmemory.testing import ScriptedModel, call

# The same in every run, since it appears in prompts and replies are cached by prompt.
FOLDER = Path(tempfile.gettempdir()) / "shop"
STEPS = 5
SERVERS = {
    "sqlite": ["--db-path"],
    "git": [],
    "time": ["--local-timezone", "UTC"],
    "filesystem": [str(FOLDER / "files")],
}
PARTS = os.environ.get("PARTS", "first,whole,nothing,other").split(",")


class Trial:
    def __init__(self, bench: Bench, tools: dict[str, list[BaseTool]]) -> None:
        self.bench, self.tools, self.model = bench, tools, bench.real_model()

    def tool(self, task: Task) -> BaseTool:
        return next(tool for tool in self.tools[task.server] if tool.name == task.tool)

    async def scripted_history(self) -> str:
        with ToolMemory(url := self.bench.url(), caller="me") as memory:
            for number, task in enumerate(mcp_tasks.history(FOLDER)):
                await self.ask(
                    task, memory, model=ScriptedModel(script=[call(task.tool, **task.args)]), thread=f"history {number}"
                )
            if failed := memory.calls(status="error"):
                raise SystemExit(f"A server refuses a right call: {failed[0].error}")
        return url

    async def own_history(self) -> str:
        with ToolMemory(url := self.bench.url(), caller="me") as memory:
            for number, task in enumerate(mcp_tasks.unaided(FOLDER)):
                messages = await self.ask(task, memory, steps=STEPS, thread=str(number))
                await memory.aflush()
                _show("learning:", task, messages)
        return url

    async def ask(
        self,
        task: Task,
        memory: ToolMemory | None,
        *,
        steps: int = 1,
        pasted: bool = False,
        model: Any = None,
        thread: str = "new",
    ) -> list[Any]:
        tools = self.tools[task.server] if steps > 1 else [self.tool(task)]
        if pasted:
            tools = [
                one.model_copy(update={"description": f"{one.description}\n{mcp_tasks.SCHEMA}"})
                if one.name == task.tool
                else one
                for one in tools
            ]
        middleware = [*([ToolMemoryMiddleware(memory)] if memory else []), ModelCallLimitMiddleware(run_limit=steps)]
        agent = create_agent(model or self.model, tools, middleware=middleware)
        state = await agent.ainvoke({"messages": [task.request]}, {"configurable": {"thread_id": thread}})
        self.restore()
        return state["messages"]

    def restore(self) -> None:
        """A model that cannot find a table may create it."""
        shutil.copy(FOLDER / "shop.db", self.bench.folder)

    async def score(self, tasks: list[Task], learned: str | None, **options: Any) -> Counter[str]:
        counts = Counter[str]()
        for task in tasks:
            # A copy each time, so that no scored request teaches the next.
            with (
                ToolMemory(shutil.copy(learned, self.bench.url()), caller="me") if learned else nullcontext() as memory
            ):
                messages = await self.ask(task, memory, **options)
            expected = _gist(task, text_of(await self.tool(task).ainvoke(task.args)))
            results = [one for one in messages if isinstance(one, ToolMessage)]
            if "steps" in options:
                verdict = "right" if _solved(task, expected, results, messages[-1].text) else "wrong"
            elif not results or _failed(results[0]):
                verdict = "failed"
            else:
                verdict = "right" if _agrees(task, expected, _gist(task, results[0].text)) else "wrong"
            tokens = sum(
                one.usage_metadata["total_tokens"]
                for one in messages
                if isinstance(one, AIMessage) and one.usage_metadata
            )
            counts.update({verdict: 1, f"{task.server} {verdict}": 1, "calls": len(results), "tokens": tokens})
            _show(verdict, task, messages)
        return counts


def _show(verdict: str, task: Task, messages: list[Any]) -> None:
    if os.environ.get("SHOW"):
        calls = [(c["name"], c["args"]) for one in messages if isinstance(one, AIMessage) for c in one.tool_calls]
        print(verdict, task.request, calls, repr(messages[-1].text[:80]), flush=True)


def _failed(result: ToolMessage) -> bool:
    return result.status == "error" or bool(outcome_of(result.text).kind)


def _gist(task: Task, result: str) -> Any:
    with suppress(ValueError, SyntaxError, KeyError):
        if task.server == "sqlite":
            return [
                {
                    str(round(value, 2)).removesuffix(".0") if isinstance(value, float) else str(value)
                    for value in row.values()
                }
                for row in ast.literal_eval(result)
            ]
        if task.tool == "get_current_time":
            return json.loads(result)["datetime"][-6:]
        if task.tool == "convert_time":
            return json.loads(result)["target"]["datetime"][11:]
    return result.strip()


def _agrees(task: Task, expected: Any, found: Any) -> bool:
    """A query may return more columns than were asked for."""
    if task.server == "sqlite":
        return isinstance(found, list) and len(found) == 1 and expected[0] <= found[0]
    return bool(found == expected)


def _solved(task: Task, expected: Any, results: list[ToolMessage], answer: str) -> bool:
    """The answer must state a query's one value. Other results are too long for that, so some call must get them."""
    if task.server != "sqlite":
        return any(_agrees(task, expected, _gist(task, one.text)) for one in results)
    patterns = (rf"(?i)(?<![\d.]){re.escape(value)}(?!\d)" for value in expected[0])
    return all(re.search(one, answer.replace(",", "")) for one in patterns) and not all(map(_failed, results))


@asynccontextmanager
async def trial_on_servers(bench: Bench) -> AsyncIterator[Trial]:
    mcp_tasks.build(FOLDER)
    settings = {
        name: {
            "transport": "stdio",
            "command": f"mcp-server-{name}",
            "args": [*arguments, *[str(bench.folder / "shop.db")] * (name == "sqlite")],
        }
        for name, arguments in SERVERS.items()
    }
    client, tools = MultiServerMCPClient(settings), {}
    async with AsyncExitStack() as stack:
        for name in SERVERS:
            tools[name] = await load_mcp_tools(await stack.enter_async_context(client.session(name)), server_name=name)
            for tool in tools[name]:
                tool.handle_tool_error = True
        trial = Trial(bench, tools)
        trial.restore()
        yield trial


async def _rows(bench: Bench) -> list[Row]:
    rows: list[Row] = []
    async with trial_on_servers(bench) as trial:
        tasks = (mcp_tasks.practice if os.environ.get("PRACTICE") else mcp_tasks.scored)(FOLDER)
        sql, learned = [task for task in tasks if task.server == "sqlite"], await trial.scripted_history()

        def add(*new: Row) -> None:
            rows.extend(new)
            print(*new, sep="\n", file=sys.stderr, flush=True)  # a run takes long, so show it as it goes

        if "first" in PARTS:
            by_tool = sorted(tasks, key=lambda task: task.tool)  # the server caches a prompt's start
            none, ours, pasted = (
                await trial.score(by_tool, None),
                await trial.score(by_tool, learned),
                await trial.score(sql, None, pasted=True),
            )
            add(
                Row(f"Right first tries of {len(tasks)}: no memory; ours", f"{none['right']}; {ours['right']}"),
                at_most(
                    "First tries that fail, over no memory's",
                    ours["failed"] / none["failed"],
                    0.25,
                    note=f"{ours['failed']} of {none['failed']}",
                ),
                at_most(
                    "First tries that run and are wrong",
                    100 * ours["wrong"] / len(tasks),
                    5,
                    "%",
                    f"{ours['wrong']}; no memory {none['wrong']}",
                ),
                at_least(
                    f"Right first tries in SQL, of {len(sql)}",
                    ours["sqlite right"],
                    pasted["right"],
                    note=f"no memory {none['sqlite right']}",
                ),
            )
        if "nothing" in PARTS:
            unaided = await trial.score(sql, await trial.own_history(), steps=STEPS)
        if "whole" in PARTS or "nothing" in PARTS:
            none, pasted = (
                await trial.score(sql, None, steps=STEPS),
                await trial.score(sql, None, steps=STEPS, pasted=True),
            )
        if "whole" in PARTS:
            ours = await trial.score(sql, learned, steps=STEPS)
            add(*_whole(f"Whole SQL tasks of {len(sql)}", {"no memory": none, "pasted schema": pasted, "ours": ours}))
            add(at_least("Right SQL answers", ours["right"], max(2 * none["right"], pasted["right"])))
        if "nothing" in PARTS:
            ours = unaided
            add(
                at_least(
                    f"From nothing: right answers of {len(sql)}",
                    ours["right"],
                    pasted["right"] / 2,
                    note=f"no memory {none['right']}",
                ),
                at_most(
                    "From nothing: tool calls, over no memory's",
                    ours["calls"] / max(none["calls"], 1),
                    1.5,
                    note=f"{ours['calls']} of {none['calls']}",
                ),
            )
        if "other" in PARTS:
            rest = other_whole_tasks(tasks)
            none, ours = await trial.score(rest, None, steps=STEPS), await trial.score(rest, learned, steps=STEPS)
            add(*_whole(f"Other whole tasks of {len(rest)}", {"no memory": none, "ours": ours}))
            add(at_least("Right other answers", ours["right"], 2 * none["right"]))
    return rows


def other_whole_tasks(tasks: list[Task]) -> list[Task]:
    """One of each kind, since these servers' prompts are long. The time of day has no lasting answer."""
    rest = [task for task in tasks if task.server != "sqlite" and task.tool != "get_current_time"]
    return sorted(rest[:10], key=lambda task: task.server)


def _whole(measure: str, conditions: dict[str, Counter[str]]) -> Iterator[Row]:
    for name, one in conditions.items():
        yield Row(f"{measure}, {name}: right; calls; tokens", f"{one['right']}; {one['calls']}; {one['tokens']:,}")


def run(bench: Bench) -> Iterator[Row]:
    yield from asyncio.run(_rows(bench))
