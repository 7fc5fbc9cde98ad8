from unittest import mock

from blockbuster import blockbuster_ctx
from langchain_core.tools import tool
from langsmith import Client, tracing_context

import langchain_toolmemory
from langchain_toolmemory.integrations.langchain.fact_tools import create_memory_tools
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import call
from tests.support import Agent


@tool
async def read(name: str) -> str:
    """Read."""
    return "value"


@tool
async def write(name: str) -> str:
    """Write."""
    return "done"


async def test_nothing_blocks_the_event_loop(url):
    with blockbuster_ctx(langchain_toolmemory) as buster:
        buster.functions["threading.Lock.acquire"].deactivate()  # held for microseconds, as in LangGraph's server
        async with ToolMemory(url) as memory:
            cached = with_memory(read, memory=memory, deterministic=True, persist=True, invalidated_by=[write])
            agent = Agent(
                memory,
                [cached, write, *create_memory_tools(memory)],
                repair=True,
                facts=True,
                alternatives=[["read", "write"]],
            )
            script = [
                call("read", name="a"),
                call("read", name="a"),
                call("write", name="a"),
                call("remember", content="Likes tea."),
            ]
            for number in range(8):
                replies = await agent.aturn(*script, text="Tea?", thread=f"t{number}")
                assert [reply.status for reply in replies] == ["success"] * 4
                assert await memory.aflush()
            stats = await memory.astats("read")
            assert (stats.calls, stats.cache_hits) == (8, 8)


async def test_with_tracing_on_our_spans_end_and_carry_no_conversation(memory):
    client = mock.MagicMock(spec=Client)
    with tracing_context(enabled=True, client=client):
        [reply] = await Agent(memory, [read]).aturn(call("read", name="a"), text="A private question")
    started = [made.kwargs for made in client.create_run.call_args_list]
    ours = [run for run in started if run["name"].startswith("ToolMemoryMiddleware")]
    ended = {made.kwargs["run_id"] for made in client.update_run.call_args_list}
    assert reply.content == "value" and {"read", "ScriptedModel"} <= {run["name"] for run in started}
    assert len(ours) == 3 and all(run["id"] in ended and "private" not in repr(run["inputs"]) for run in ours)
