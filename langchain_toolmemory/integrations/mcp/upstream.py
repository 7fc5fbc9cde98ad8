"""One connection to one server. Every request gets an answer, even if the server is gone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

from langchain_toolmemory.errors import logger
from langchain_toolmemory.integrations.mcp.config import ServerConfig
from langchain_toolmemory.integrations.mcp.transports import (
    INTERNAL_ERROR,
    Channel,
    Json,
    connected,
    failure,
)

_MAX_PAGES = 1000


class Upstream:
    def __init__(self, config: ServerConfig, on_message: Callable[["Upstream", Json], Awaitable[None]]) -> None:
        """`on_message` is given the server's own requests and notifications."""
        self.config, self.name, self._on_message = config, config.name, on_message
        self.capabilities: Json = {}
        self._ids, self._waiting = count(1), dict[str, asyncio.Future[Json]]()
        self._channel: asyncio.Future[Channel | None] = asyncio.get_running_loop().create_future()
        self._closing, self._gone = asyncio.Event(), dict[str, Any]()
        self._task = asyncio.create_task(self._run())

    async def initialize(self, params: Json) -> Json:
        response = await self.request("initialize", params)
        if (result := response.get("result")) and (channel := self._channel.result()):
            self.capabilities, channel.protocol = result.get("capabilities") or {}, result.get("protocolVersion")
            self.name = self.name or str((result.get("serverInfo") or {}).get("name") or "")
        return response

    async def request(self, method: str, params: Json | None = None) -> Json:
        """Returns a mapping with "result" or "error"."""
        number = next(self._ids)
        answer = self._waiting[str(number)] = asyncio.get_running_loop().create_future()
        try:
            if not self._gone:
                await self.send({"id": number, "method": method} | ({} if params is None else {"params": params}))
            return self._gone if self._gone and not answer.done() else await answer
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self.send({"method": "notifications/cancelled", "params": {"requestId": number}}), 1
                )
            raise
        finally:
            del self._waiting[str(number)]

    async def listed(self, method: str, key: str) -> list[Json]:
        """All the pages of a list. Those of a server that cannot give them are left out."""
        items, params = list[Json](), None
        for _ in range(_MAX_PAGES):
            result = (await self.request(method, params)).get("result") or {}
            items += result.get(key) or []
            if not result.get("nextCursor"):
                break
            params = {"cursor": result["nextCursor"]}
        return items

    async def send(self, message: Json) -> None:
        if channel := await asyncio.shield(self._channel):
            await channel.send(message)

    async def close(self) -> None:
        self._closing.set()
        await self._task

    async def _run(self) -> None:
        try:
            async with connected(self.config) as channel:
                self._channel.set_result(channel)
                tasks = [asyncio.create_task(self._read(channel)), asyncio.create_task(self._closing.wait())]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
                self._fail("has exited")
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            # An HTTP error's own message quotes the URL, which may hold a key.
            status = getattr(getattr(error, "response", None), "status_code", None)
            self._fail(f"cannot be reached ({getattr(error, 'strerror', None) or status or type(error).__name__})")

    async def _read(self, channel: Channel) -> None:
        async for message in channel.messages():
            if "method" in message:
                await self._on_message(self, message)
            elif (answer := self._waiting.get(str(message.pop("id", None)))) and not answer.done():
                answer.set_result(message)

    def _fail(self, reason: str) -> None:
        if not self._gone:
            text = (
                f"The MCP server {self.name or self.config.command} {reason}, and is unavailable until you reconnect."
            )
            self._gone = failure(INTERNAL_ERROR, text)
            if not self._closing.is_set():
                logger.warning("%s", text)
        if not self._channel.done():
            self._channel.set_result(None)
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(self._gone)
