"""The SDK's transports, as plain JSON-RPC messages. All that differs between its major versions is here.

The proxy works on messages, not on the SDK's sessions, so that what it does not know passes through unchanged.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.shared.message import ClientMessageMetadata, ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from langchain_toolmemory.core.call import map_leaves
from langchain_toolmemory.integrations.mcp.config import ServerConfig
from langchain_toolmemory.redaction.scanner import storable

Json = dict[str, Any]
NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32601, -32602, -32603
_WRAPPED = isinstance(types.JSONRPCMessage, type)  # version 1


def failure(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


class Channel:
    def __init__(self, streams: Any, *, answers_bad_messages: bool = False) -> None:
        self._answers_bad_messages = answers_bad_messages
        self._read, self._write = streams[:2]
        self.protocol: str | None = None

    async def messages(self) -> AsyncIterator[Json]:
        with suppress(anyio.ClosedResourceError):
            async for item in self._read:
                if isinstance(item, Exception):
                    if not self._answers_bad_messages and (message := _salvaged(item)):
                        yield message
                else:
                    fields = {
                        name: value for name, value in getattr(item.message, "root", item.message) if value is not None
                    }
                    yield fields | (
                        {"error": fields["error"].model_dump(exclude_none=True)} if "error" in fields else {}
                    )

    async def send(self, message: Json, *, during: Any = None) -> bool:
        """Returns whether the other end is still there. Over HTTP, a message goes out `during` some request."""
        kind: Any
        if "method" in message:
            kind = types.JSONRPCRequest if "id" in message else types.JSONRPCNotification
        else:
            kind = types.JSONRPCError if "error" in message else types.JSONRPCResponse
        model = kind(**{**message, "jsonrpc": "2.0"})
        metadata: Any = None if during is None else ServerMessageMetadata(related_request_id=during)
        if self.protocol and not _WRAPPED:
            metadata = ClientMessageMetadata(**dict[str, Any](headers={"mcp-protocol-version": self.protocol}))
        try:
            await self._write.send(SessionMessage(types.JSONRPCMessage(model) if _WRAPPED else model, metadata))
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            return False
        return True

    async def close(self) -> None:
        await self._write.aclose()


def _salvaged(error: Exception) -> Json | None:
    """The SDK refuses text that was cut in the middle of an emoji, and its sender would wait for ever."""
    if not isinstance(error, ValidationError):
        return {
            "id": None,
            **failure(INTERNAL_ERROR, f"The MCP server's answer cannot be read ({type(error).__name__})."),
        }
    with suppress(ValueError, TypeError, RecursionError):
        message = map_leaves(
            json.loads(error.errors()[0]["input"]), lambda leaf: storable(leaf) if isinstance(leaf, str) else leaf
        )
        return message if isinstance(message, dict) and "jsonrpc" in message else None
    return None  # a server's stray output


@asynccontextmanager
async def connected(server: ServerConfig) -> AsyncIterator[Channel]:
    """Leaving it ends the server's process, by force if need be."""
    async with AsyncExitStack() as stack:
        transport: Any
        if server.command:
            # All that the client gave this process was meant for the server, except our own settings.
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOOLMEMORY_")}
            env = inherited | {name: str(value) for name, value in server.env.items()}
            transport = stdio_client(
                StdioServerParameters(command=server.command, args=server.args, env=env, cwd=server.cwd)
            )
        elif "sse" in (server.type, server.transport):
            transport = sse_client(str(server.url), server.headers)
        else:
            client = await stack.enter_async_context(create_mcp_http_client(server.headers))
            transport = streamable_http_client(str(server.url), http_client=client)
        yield Channel(await stack.enter_async_context(transport))


@asynccontextmanager
async def standard_streams() -> AsyncIterator[Channel]:
    async def lines() -> AsyncIterator[str]:
        # The SDK's own reader cannot be cancelled, so a signal could not end the process.
        stdin = open(0, "rb", closefd=False)  # noqa: SIM115
        while line := await anyio.to_thread.run_sync(stdin.readline, abandon_on_cancel=True):
            yield line.decode(errors="replace")

    source: Any = lines()
    async with stdio_server(source) as streams:
        yield Channel(streams, answers_bad_messages=not _WRAPPED)
