"""One client's connection: it carries messages both ways, and ends the servers that it started."""

import asyncio
import os
import signal
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import anyio

from langchain_toolmemory.core.caller import identity_of, in_tenant
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.integrations.mcp.config import Owner, ServerConfig
from langchain_toolmemory.integrations.mcp.guide import Guide
from langchain_toolmemory.integrations.mcp.own_tools import fact_tools, log_tools
from langchain_toolmemory.integrations.mcp.router import Router
from langchain_toolmemory.integrations.mcp.transports import (
    INTERNAL_ERROR,
    NOT_FOUND,
    Channel,
    Json,
    failure,
    standard_streams,
)
from langchain_toolmemory.integrations.mcp.upstream import Upstream
from langchain_toolmemory.memory import ToolMemory, engine_of
from langchain_toolmemory.runtime.ids import new_id


class ProxyOptions(NamedTuple):
    servers: Sequence[ServerConfig]
    repair: bool = False
    facts: bool = False


class Session:
    def __init__(self, memory: ToolMemory, options: ProxyOptions, owner: Owner, client: Channel) -> None:
        self._memory, self._options, self._client = memory, options, client
        self._identity = in_tenant(identity_of(owner.caller, new_id()), owner.tenant)
        self._servers: list[Upstream] = []
        self._router: Router | None = None
        self._reading = asyncio.create_task(self._read())
        self._answering: dict[Any, asyncio.Task[None]] = {}
        self._progress: dict[Any, Any] = {}
        """The request that each progress token belongs to."""
        self._numbers, self._asked = count(1), dict[Any, tuple[Upstream, Any]]()
        """Servers' own requests, under ids of ours, since two servers may use the same."""

    def stop(self) -> None:
        self._reading.cancel()

    async def _read(self) -> None:
        async for message in self._client.messages():
            with ErrorBoundary("an MCP message"):
                await self._from_client(message)
        if self._answering:  # a client may close its side and still read
            await asyncio.wait(list(self._answering.values()), timeout=1)

    async def run(self) -> None:
        try:
            await asyncio.wait([self._reading])
        finally:
            tasks = list(self._answering.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(server.close() for server in self._servers))

    async def _from_client(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method and "id" in message:
            self._answering[message["id"]] = asyncio.create_task(
                self._answer(message["id"], method, message.get("params"))
            )
        elif method == "notifications/cancelled":
            if task := self._answering.get(params.get("requestId")):
                task.cancel()
        elif method:
            for server in self._servers:
                await server.send(message)
        elif asked := self._asked.pop(message.get("id"), None):
            await asked[0].send({**message, "id": asked[1]})

    async def _answer(self, request_id: Any, method: str, params: Json | None) -> None:
        token, response = None, failure(INTERNAL_ERROR, f"The proxy could not pass on {method}.")
        try:
            with ErrorBoundary("an MCP request"):
                if (token := ((params or {}).get("_meta") or {}).get("progressToken")) is not None:
                    self._progress[token] = request_id
                if method == "server/discover":  # a client then falls back on `initialize`, and on a lasting connection
                    response = failure(NOT_FOUND, "Method not found")
                else:
                    response = await (self._router or self._start()).answer(method, params)
            await self._client.send({**response, "id": request_id})
        finally:
            self._answering.pop(request_id, None)
            self._progress.pop(token, None)

    def _start(self) -> Router:
        memory, options, identity, engine = self._memory, self._options, self._identity, engine_of(self._memory)
        own = fact_tools(memory, identity) if options.facts or not options.servers else []
        own += [] if options.servers else log_tools(memory, identity)
        engine.cache.writers.add(name for server in options.servers for name in server.toolmemory.invalidated_by)
        self._servers = [Upstream(server, self._from_server) for server in options.servers]
        self._router = Router(self._servers, own, Guide(engine, identity, repair=options.repair))
        return self._router

    async def _from_server(self, server: Upstream, message: Json) -> None:
        method, params = message["method"], message.get("params") or {}
        if "id" in message:
            self._asked[number := next(self._numbers)] = server, message["id"]
            message = {**message, "id": number}
        elif method == "notifications/cancelled":
            for number in [one for one, asked in self._asked.items() if asked == (server, params.get("requestId"))]:
                del self._asked[number]
                message = {**message, "params": {**params, "requestId": number}}
        elif method == "notifications/tools/list_changed" and self._router:
            self._router.tools_changed = True
        during = self._progress.get(params.get("progressToken"), next(reversed(self._answering), None))
        await self._client.send(message, during=during)


async def serve_stdio(memory: ToolMemory, options: ProxyOptions, owner: Owner) -> None:
    """Until the client closes its side, or a signal comes."""
    with anyio.CancelScope() as scope:
        async with standard_streams() as client:
            session = Session(memory, options, owner, client)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if os.name == "posix" else ():
                asyncio.get_running_loop().add_signal_handler(number, session.stop)
            await session.run()
            await client.close()
            scope.deadline = anyio.current_time() + 0.2  # for the last answers to be written
