"""Serves the proxy over streamable HTTP. Each session has servers of its own, and belongs to one token."""

import asyncio
import hashlib
import ipaddress
import secrets
import socket
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import anyio
import uvicorn
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from langchain_toolmemory.core.clock import MINUTE
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.integrations.mcp.config import Owner
from langchain_toolmemory.integrations.mcp.session import ProxyOptions, Session
from langchain_toolmemory.integrations.mcp.transports import Channel
from langchain_toolmemory.memory import ToolMemory

MAX_BODY = 16 << 20
MAX_SESSIONS = 500
MAX_SESSIONS_EACH = 32
IDLE = 30 * MINUTE


class _Open(NamedTuple):
    transport: StreamableHTTPServerTransport
    owner: Owner
    task: asyncio.Task[None]


class HttpProxy:
    def __init__(
        self, memory: ToolMemory, options: ProxyOptions, owners: Mapping[str, Owner] | Owner, origins: Collection[str]
    ) -> None:
        """`owners` are by token. A lone one needs no token, and is served on loopback only."""
        self._memory, self._options, self._origins = memory, options, origins
        self._anyone = owners if isinstance(owners, Owner) else None
        self._owners = {} if isinstance(owners, Owner) else {_digest(token): owner for token, owner in owners.items()}
        self._sessions: dict[str, _Open] = {}

    def serve(self, host: str, port: int) -> None:
        if self._anyone and not _is_loopback(host):
            raise InputError(
                f"Anyone who can reach {host} could use these tools. Pass --tokens FILE, or stay on loopback."
            )
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{host}]" if ":" in host else host
        print(f"Serving http://{shown}:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
        config = uvicorn.Config(
            self, interface="asgi3", lifespan="on", log_level="warning", timeout_graceful_shutdown=1, ws="none"
        )
        uvicorn.Server(config).run([listener])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        owner = self._anyone or (self._owners.get(_digest(token.strip())) if scheme.lower() == "bearer" else None)
        origin, session = headers.get("origin"), self._sessions.get(headers.get("mcp-session-id", ""))
        # A web page can make a browser call loopback, under the page's own host name.
        if (origin and origin not in self._origins) or (self._anyone and not _is_loopback(_host_of(headers))):
            app: Any = PlainTextResponse("This origin or host is not allowed.", 403)
        elif owner is None:
            app = PlainTextResponse("A bearer token is needed.", 401, {"WWW-Authenticate": "Bearer"})
        elif scope["path"].rstrip("/") != "/mcp":
            app = PlainTextResponse("MCP is served at /mcp.", 404)
        elif "mcp-session-id" not in headers:
            app = partial(self._open, owner)
        elif session and session.owner is owner:
            app = session.transport.handle_request
        else:
            app = PlainTextResponse("Session not found.", 404)
        return await RequestBodyLimitMiddleware(app, MAX_BODY)(scope, receive, send)

    async def _open(self, owner: Owner, scope: Scope, receive: Receive, send: Send) -> None:
        theirs = sum(one.owner is owner for one in self._sessions.values())
        if theirs >= MAX_SESSIONS_EACH or len(self._sessions) >= MAX_SESSIONS:
            return await PlainTextResponse("Too many sessions are open.", 503)(scope, receive, send)
        name, ready, statuses = secrets.token_hex(16), asyncio.Event(), list[int]()
        transport = StreamableHTTPServerTransport(name, idle_timeout=IDLE)
        self._sessions[name] = _Open(transport, owner, asyncio.create_task(self._run(name, ready)))

        async def noted(message: Message) -> None:
            statuses.extend([message["status"]] if "status" in message else [])
            await send(message)

        try:
            await ready.wait()
            return await transport.handle_request(scope, receive, noted)
        finally:
            if not statuses or statuses[0] >= 400:
                await transport.terminate()

    async def _run(self, name: str, ready: asyncio.Event) -> None:
        transport, owner, _ = self._sessions[name]
        try:
            async with transport.connect() as streams:
                ready.set()
                serving = asyncio.create_task(Session(self._memory, self._options, owner, Channel(streams)).run())
                with transport.idle_scope or anyio.CancelScope():
                    await asyncio.wait([serving])
                await transport.terminate()
                await serving
        finally:
            del self._sessions[name]

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        sessions = list(self._sessions.values())
        for session in sessions:
            await session.transport.terminate()
        await asyncio.gather(*(session.task for session in sessions), return_exceptions=True)
        await self._memory.aclose()  # uvicorn raises the signal again, which skips every exit hook
        await send({"type": "lifespan.shutdown.complete"})


def _digest(token: str) -> bytes:
    """Looked up by this, a token cannot be guessed from how long the lookup takes."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _host_of(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{headers.get('host')}").hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
