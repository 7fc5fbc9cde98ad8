"""The `mcp` command."""

import asyncio
import getpass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from langchain_toolmemory.cli.app import Tenant, app
from langchain_toolmemory.core.caller import caller_in
from langchain_toolmemory.errors import InputError, missing_extra
from langchain_toolmemory.memory import ToolMemory

Names = list[str] | None


@app.command()
def mcp(
    context: typer.Context,
    command: Annotated[Names, typer.Argument(help="After --, the command that starts the server.")] = None,
    config: Annotated[Path | None, typer.Option(help='A JSON file with "mcpServers", in place of a command.')] = None,
    origin: Annotated[str, typer.Option(help="The server's name in the log. Default: the one it gives itself.")] = "",
    caller: Annotated[str | None, typer.Option(help="Whose calls these are. Default: the OS user.")] = None,
    tenant: Tenant = None,
    repair: Annotated[bool, typer.Option("--repair", help="Rewrite a call where its meaning is certain.")] = False,
    facts: Annotated[bool, typer.Option("--facts", help="Add the tools that remember facts.")] = False,
    review: Annotated[bool, typer.Option("--review", help="Tell only what has been approved.")] = False,
    cache: Annotated[Names, typer.Option(help="Cache this tool's successes.")] = None,
    ttl: Annotated[float | None, typer.Option(min=0, help="Seconds that a result is kept. Default: 300.")] = None,
    invalidated_by: Annotated[Names, typer.Option(help="A tool that changes the cached tools' data.")] = None,
    secret_pattern: Annotated[Names, typer.Option(help="As in ToolMemory(secret_patterns=...).")] = None,
    shape_only: Annotated[Names, typer.Option(help="As in ToolMemory(shape_only=...).")] = None,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP instead of stdio.")] = False,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8765,
    tokens: Annotated[Path | None, typer.Option(help="A JSON file that maps bearer tokens to callers.")] = None,
    allow_origin: Annotated[Names, typer.Option(help="A web origin that may connect.")] = None,
) -> None:
    """Stand in front of MCP servers, to record and guide their tools. With no server, serve the memory itself."""
    if find_spec("mcp") is None:
        raise missing_extra("mcp", "toolmemory mcp")
    from langchain_toolmemory.integrations.mcp.config import (
        CacheSettings,
        Owner,
        ServerConfig,
        read_servers,
        read_tokens,
    )
    from langchain_toolmemory.integrations.mcp.session import ProxyOptions, serve_stdio

    if command and config:
        raise InputError("Give a server's command or --config, not both.")
    if not command and (origin or cache or invalidated_by or ttl is not None):
        raise InputError('--origin and the cache flags go with a command. In a config, give a server "toolmemory".')
    if not http and (tokens or allow_origin or (host, port) != ("127.0.0.1", 8765)):
        raise InputError("--host, --port, --tokens and --allow-origin need --http.")
    if tokens and (caller or tenant):
        raise InputError("With --tokens, the file names each caller and tenant.")
    servers = read_servers(config) if config else []
    if command:
        settings = CacheSettings(cache or [], ttl, invalidated_by or [])
        servers = [ServerConfig(origin, command[0], command[1:], toolmemory=settings)]
    owners = read_tokens(tokens) if tokens else Owner(getpass.getuser() if caller is None else caller, tenant)
    if isinstance(owners, Owner):
        caller_in(owners.tenant, owners.caller)  # refuses an empty name
    given = context.obj | {"sharing": context.obj["sharing"] or "patterns"}
    memory = ToolMemory(**given, review=review, secret_patterns=secret_pattern or (), shape_only=shape_only or ())
    context.with_resource(memory)
    memory._follow_stored_review()
    options = ProxyOptions(servers, repair, facts)
    if http:
        from langchain_toolmemory.integrations.mcp.http import HttpProxy

        HttpProxy(memory, options, owners, allow_origin or ()).serve(host, port)
    elif isinstance(owners, Owner):
        asyncio.run(serve_stdio(memory, options, owners))
