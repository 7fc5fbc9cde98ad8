"""What `toolmemory mcp` adds to a call, over a proxy on the same SDK transports that only passes messages on."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count

from benchmarks.harness import Bench, Row, at_most, interleaved, repeat

SERVER = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    size = message.get("params", {}).get("arguments", {}).get("size", 0)
    result = {"content": [{"type": "text", "text": ("Revenue rose. " * size)[:size]}], "serverInfo": {"name": "s"},
              "capabilities": {"tools": {}}}
    if message["method"] == "tools/list":
        result = {"tools": [{"name": f"tool_{n}", "inputSchema": {"type": "object"}} for n in range(int(sys.argv[1]))]}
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


def started_proxy(bench: Bench, command: list[str], tools: int = 1) -> Callable[..., None]:
    """Returns a function that sends it a request, and waits for the result."""
    line, ids = [sys.executable, *command, "--", sys.executable, "-c", SERVER, str(tools)], count()
    proxy = bench.enter_context(subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    bench.callback(proxy.terminate)

    def ask(method: str, /, **params: object) -> None:
        request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
        print(json.dumps(request), file=proxy.stdin, flush=True)
        assert '"result"' in proxy.stdout.readline()

    ask("initialize")
    return ask


def run(bench: Bench) -> Iterator[Row]:
    commands = {"idle": ["-c", IDLE_PROXY], "ours": ["-m", "langchain_toolmemory.cli", "--url", bench.url(), "mcp"]}
    proxies = {name: started_proxy(bench, command) for name, command in commands.items()}
    for size, times in ((1000, 500), (1_000_000, 10)):
        taken = interleaved(
            {
                name: repeat(
                    times, lambda n, ask=ask: ask("tools/call", name="tool_0", arguments={"size": size, "n": n})
                )
                for name, ask in proxies.items()
            },
            clock=time.perf_counter,
        )
        idle, ours = (1000 * seconds / times for seconds in taken.values())
        note = f"idle proxy {idle:.3g} ms"
        if size == 1000:
            yield at_most("Added to a call with a 1 KB result", ours - idle, 0.3, " ms", note)
        else:
            yield at_most("A call with a 1 MB result, over the idle proxy", ours / idle, 1.5, note=note)
