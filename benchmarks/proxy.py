"""What `toolmemory mcp` adds to a call, over a proxy on the same SDK transports that only passes messages on."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count

from benchmarks.harness import Bench, Row, at_most, interleaved, repeat

SERVER = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    size = message.get("params", {}).get("arguments", {}).get("size", 0)
    result = {"content": [{"type": "text", "text": ("Revenue rose. " * size)[:size]}], "serverInfo": {"name": "s"},
              "tools": [{"name": "get", "inputSchema": {"type": "object"}}], "capabilities": {"tools": {}}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
IDLE_PROXY = """
import sys, anyio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.server.stdio import stdio_server
async def pump(read, write):
    async for message in read:
        await write.send(message)
async def main():
    server = StdioServerParameters(command=sys.argv[2], args=sys.argv[3:])
    async with stdio_client(server) as up, stdio_server() as down, anyio.create_task_group() as group:
        group.start_soon(pump, up[0], down[1])
        await pump(down[0], up[1])
anyio.run(main)
"""


def run(bench: Bench) -> Iterator[Row]:
    commands = {"idle": ["-c", IDLE_PROXY], "ours": ["-m", "langchain_toolmemory.cli", "--url", bench.url(), "mcp"]}
    ids, proxies = count(), {}

    def ask(name: str, method: str, /, **params: object) -> None:
        proxy = proxies[name]
        print(
            json.dumps({"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}),
            file=proxy.stdin,
            flush=True,
        )
        assert '"result"' in proxy.stdout.readline()

    for name, command in commands.items():
        line = [sys.executable, *command, "--", sys.executable, "-c", SERVER]
        proxies[name] = bench.enter_context(
            subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        bench.callback(proxies[name].terminate)
        ask(name, "initialize")
    for size, times in ((1000, 500), (1_000_000, 10)):
        taken = interleaved(
            {
                name: repeat(
                    times, lambda n, name=name: ask(name, "tools/call", name="get", arguments={"size": size, "n": n})
                )
                for name in proxies
            },
            clock=time.perf_counter,
        )
        idle, ours = (1000 * seconds / times for seconds in taken.values())
        note = f"idle proxy {idle:.3g} ms"
        if size == 1000:
            yield at_most("Added to a call with a 1 KB result", ours - idle, 0.3, " ms", note)
        else:
            yield at_most("A call with a 1 MB result, over the idle proxy", ours / idle, 1.5, note=note)
