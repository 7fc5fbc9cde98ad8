"""Real servers over stdio. The two adapters need different `mcp` versions, so CI runs this once with each."""

import os
import sys
from contextlib import AsyncExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
from langchain.agents import create_agent

from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import ScriptedModel, call
from tests.integrations.mcp.client import proxied
from tests.support import Agent, as_user

SERVER_PYTHON = os.environ.get("MCP_SERVER_PYTHON", sys.executable)
TIME, SUNDIAL = ["-m", "mcp_server_time"], [str(Path(__file__).with_name("mcp_server.py"))]
CONVERT = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}


@pytest.fixture
def memory():
    with ToolMemory("memory.db") as opened:
        yield opened


async def load(stack, arguments, server_name=None):
    if find_spec("langchain_mcp_adapters"):
        from langchain_mcp_adapters.client import MultiServerMCPClient
        from langchain_mcp_adapters.tools import load_mcp_tools

        client = MultiServerMCPClient({"server": {"transport": "stdio", "command": SERVER_PYTHON, "args": arguments}})
        return await load_mcp_tools(await stack.enter_async_context(client.session("server")), server_name=server_name)

    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    adapter = await stack.enter_async_context(MCPAdapter(StdioTransport(SERVER_PYTHON, arguments, keep_alive=False)))
    return await adapter.list_tools()


async def test_a_rejected_argument_is_one_failure_and_its_fix_is_appended(memory):
    async with AsyncExitStack() as stack:
        tools = await load(stack, TIME)
        wrong, right = (call("convert_time", time=time, **CONVERT) for time in ("2027-05-23 14:30", "14:30"))
        plain = await create_agent(ScriptedModel(script=[wrong]), tools).ainvoke({"messages": ["Hi"]})
        agent = Agent(memory, tools)
        first, _ = await agent.aturn(wrong, right)
        assert (first.text, first.status) == (plain["messages"][2].text, "error")
        assert [record.status for record in await memory.acalls()] == ["error", "success"]
        assert (await memory.acalls())[0].error == first.text
        await agent.aturn(wrong, right)
        await memory.aflush()
        [again] = await agent.aturn(wrong)
        assert again.text == f"{first.text}\n\nHint: Write `time` as HH:MM."


async def test_what_a_client_teaches_the_proxy_reaches_a_langchain_agent():
    origin = ["--origin", "server"] if find_spec("langchain_mcp_adapters") else []
    async with proxied("--caller", "ana", *origin, "--", SERVER_PYTHON, *TIME) as client:
        for time in ("2027-05-23 14:30", "14:30") * 2:
            await client.said("convert_time", time=time, **CONVERT)
    async with AsyncExitStack() as stack, ToolMemory() as memory:
        agent = Agent(memory, await load(stack, TIME, "server"))
        await agent.aturn(call("convert_time", time="14:30", **CONVERT))
        assert "Write `time` as HH:MM." in str(agent.model.seen[-1].tools)
        assert [one.calls for one in await memory.atools()] == [5]
        assert "HH:MM" in (await memory.aguideline("convert_time", caller="ana")).text


async def test_two_servers_tools_of_one_name_stay_apart_and_can_be_cached(memory):
    async with AsyncExitStack() as stack:
        for arguments, expected in ((TIME, "datetime"), (SUNDIAL, "about noon")):
            tools = await load(stack, arguments)
            script = [call("get_current_time", timezone="UTC")] * 2
            replies = await Agent(memory, with_memory(tools, deterministic=["get_current_time"], ttl=60)).aturn(*script)
            assert [expected in reply.text for reply in replies] == [True, True]
            agent = create_agent(ScriptedModel(script=script[:1]), tools)
            await agent.ainvoke(
                {"messages": ["Hi"]}, {**as_user("ana"), "callbacks": [ToolMemoryCallbackHandler(memory)]}
            )
    found = await memory.atools()
    assert [(one.calls, one.cache_hits) for one in found] == [(2, 1)] * 2
    assert len({guideline.origin for guideline in await memory.asummarize()} - {""}) == 2
