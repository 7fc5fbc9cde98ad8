"""The proxy in front of the reference MCP servers, which must be on the PATH."""

import subprocess
from pathlib import Path

import pytest

from langchain_toolmemory import ToolMemory
from tests.integrations.mcp.client import plain, proxied, started

SERVERS = {
    "time": ([], "convert_time", {"source_timezone": "UTC", "time": "14:30", "target_timezone": "Asia/Tokyo"}, "time"),
    "git": ([], "git_status", {"repo_path": "."}, "repo_path"),
    "sqlite": (["--db-path", "shop.db"], "read_query", {"query": "SELECT 1"}, "query"),
    "filesystem": (["."], "read_text_file", {"path": "note.txt"}, "path"),
}


@pytest.mark.parametrize("name", SERVERS)
async def test_a_server_answers_as_it_does_alone_and_its_failures_are_seen(name):
    arguments, tool, right, parameter = SERVERS[name]
    command, seen = [f"mcp-server-{name}", *arguments], []
    subprocess.run(["git", "init", "-q"], check=True)
    Path("note.txt").write_text("Hello")
    for connection in (started(command), proxied("--origin", name, "--", *command)):
        async with connection as client:
            seen.append([await client.tools(), plain(await client.call_tool(tool, right))])
            seen[-1].append(
                (await client.said(tool, **right | {parameter: "SELECT nonsense"})).partition("\n\nHint: ")[0]
            )
    assert seen[0] == seen[1]
    with ToolMemory() as memory:
        assert [(one.origin, one.status) for one in memory.calls()] == [(name, "success"), (name, "error")]
