"""One connection to one server. Every request gets an answer, even if the server is gone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count

from langchain_toolmemory.errors import logger, warn_once
from langchain_toolmemory.integrations.mcp.config import ServerConfig
from langchain_toolmemory.integrations.mcp.transports import (
    INTERNAL_ERROR,
    NOT_FOUND,
    Channel,
    Json,
    connected,
    failure,
)

START_TIMEOUT = 20.0
"""Seconds that one server may hold up the others. Clients give up after about thirty."""
_MAX_PAGES = 1000


class Upstream:
    def __init__(self, config: ServerConfig, on_message: Callable[["Upstream", Json], Awaitable[None]]) -> None:
        """`on_message` is given the server's own requests and notifications."""
        self.config, self.name, self._on_message = config, config.name, on_message
        self.capabilities: Json = {}
        self._ids, self._waiting = count(1), dict[str, asyncio.Future[Json]]()
        self._closing, self._reconnecting = asyncio.Event(), asyncio.Lock()
        self._hello: Json | None = None
        self._lists: dict[str, list[Json]] = {}
        self._connect()

    async def initialize(self, params: Json, timeout: float | None = None) -> Json:
        try:
            response = await asyncio.wait_for(self._request("initialize", params), timeout)
        except TimeoutError:
            self._fail(f"did not start within {timeout:g} seconds")
            return self._gone
        if (result := response.get("result")) and (channel := self._channel.result()):
            self.capabilities, channel.protocol = result.get("capabilities") or {}, result.get("protocolVersion")
            self.name, self._hello = self.name or str((result.get("serverInfo") or {}).get("name") or ""), params
        return response

    async def request(self, method: str, params: Json | None = None) -> Json:
        """Returns a mapping with "result" or "error"."""
        if self.config.url and self._hello:
            async with self._reconnecting:  # the SDK drops a connection at any HTTP error, even a passing one
                if self._gone:
                    self._connect()
                    await self.initialize(self._hello, START_TIMEOUT)
                    await self.send({"method": "notifications/initialized"})
        return await self._request(method, params)

    def _connect(self) -> None:
        self._channel: asyncio.Future[Channel | None] = asyncio.get_running_loop().create_future()
        self._gone: Json = {}
        self._task = asyncio.create_task(self._run())

    async def _request(self, method: str, params: Json | None) -> Json:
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
        """All the pages of a list. If the server fails, its last list stands, so that no name changes its meaning."""
        items, params = list[Json](), None
        for _ in range(_MAX_PAGES):
            if error := (response := await self.request(method, params)).get("error"):
                if error.get("code") != NOT_FOUND and not self._gone:
                    warn_once(f"The MCP server {self.name} refused {method}: {error.get('message')!r}")
                return self._lists.get(method, [])
            result = response.get("result") or {}
            items += result.get(key) or []
            if not result.get("nextCursor"):
                break
            params = {"cursor": result["nextCursor"]}
        self._lists[method] = items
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
            elif message.get("id") is None and self.config.url:  # nothing says which request it answers
                self._answer_all({"error": message["error"]})
            elif (answer := self._waiting.get(str(message.pop("id", None)))) and not answer.done():
                answer.set_result(message)

    def _fail(self, reason: str) -> None:
        if not self._gone:
            text = f"The MCP server {self.name or self.config.command} {reason}."
            self._gone = failure(INTERNAL_ERROR, text)
            if not self._closing.is_set():
                logger.warning("%s", text)
        if not self._channel.done():
            self._channel.set_result(None)
        self._answer_all(self._gone)

    def _answer_all(self, response: Json) -> None:
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(response)
