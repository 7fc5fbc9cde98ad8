"""The SDK's own client, of either major version, connected to the real command."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

PROXY = [sys.executable, "-m", "langchain_toolmemory.cli", "mcp"]


def shop(name="shop"):
    return [sys.executable, str(Path(__file__).with_name("shop_server.py")), name]


def plain(model):
    return model.model_dump(by_alias=True, exclude_unset=True, mode="json")


class Client(ClientSession):
    async def said(self, name, **args):
        return "\n".join(block.text for block in (await self.call_tool(name, args)).content)

    async def tools(self):
        return {tool["name"]: tool for tool in plain(await self.list_tools())["tools"]}


@asynccontextmanager
async def started(command, **callbacks):
    server = StdioServerParameters(command=command[0], args=list(map(str, command[1:])), env=dict(os.environ))
    async with stdio_client(server, sys.__stderr__) as streams, Client(*streams, **callbacks) as client:
        await client.initialize()
        yield client


def proxied(*arguments, **callbacks):
    return started([*PROXY, *arguments], **callbacks)


@contextmanager
def listening(*arguments):
    with subprocess.Popen([*PROXY, "--http", "--port", "0", *arguments], stderr=subprocess.PIPE, text=True) as proxy:
        try:
            yield proxy.stderr.readline().split()[-1]
        finally:
            proxy.terminate()


@asynccontextmanager
async def over_http(url, token, **callbacks):
    async with (
        create_mcp_http_client({"Authorization": f"Bearer {token}"}) as http,
        streamable_http_client(url, http_client=http) as streams,
        Client(*streams[:2], **callbacks) as client,
    ):
        await client.initialize()
        yield client
