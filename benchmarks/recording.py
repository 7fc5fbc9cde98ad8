"""The CPU that recording adds to a call, with masking, writing and learning, beside two tracing peers."""

import asyncio
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool, StructuredTool

from benchmarks.harness import ENGINES, Bench, Row, at_most, interleaved, repeat
from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
from langchain_toolmemory.integrations.langchain.with_memory import with_memory

PROSE = "The quarterly report for the northern region shows that revenue rose by 4.2% on 2027-01-02. "


def tool_returning(result: Any, failing_every: int = 0) -> BaseTool:
    def lookup(query: str, limit: int = 10) -> Any:
        return f"Error: no rows for {query}" if failing_every and limit % failing_every == 0 else result

    async def alookup(query: str, limit: int = 10) -> Any:
        return lookup(query, limit)

    return StructuredTool.from_function(lookup, alookup, description="Look something up.")


def text_of_size(size: int) -> str:
    return (PROSE * (size // len(PROSE) + 1))[:size]


def rows_of_size(size: int) -> list[dict[str, Any]]:
    return [{"id": number, "name": f"Item {number}", "price": 4.2, "note": PROSE[:45]} for number in range(size // 100)]


def calling(
    tool: BaseTool, count: int, handlers: list[Any], flush: Callable[[], object], asynchronous: bool
) -> Callable[[], None]:
    def given(number: int) -> tuple[dict[str, Any], Any]:
        config = {"callbacks": handlers, "configurable": {"user_id": f"user {number % 50}"}}
        return {"query": f"revenue in region {number}", "limit": number}, config

    async def all_async() -> None:
        for number in range(count):
            await tool.ainvoke(*given(number))

    return (
        repeat(1, lambda _: asyncio.run(all_async()), flush)
        if asynchronous
        else repeat(count, lambda n: tool.invoke(*given(n)), flush)
    )


def run(bench: Bench) -> Iterator[Row]:
    peers, memories = _peers(bench), {engine: bench.enter_context(bench.memory(engine)) for engine in ENGINES}
    nothing = BaseCallbackHandler()
    nothing.run_inline = True
    for name, result, count, asynchronous, failing in (
        ("1 KB", text_of_size(1000), 1500, False, 0),
        ("1 KB, async", text_of_size(1000), 1000, True, 0),
        ("1 KB, one call in ten failing", text_of_size(1000), 1500, False, 10),
        ("1 KB of rows", rows_of_size(1000), 1500, False, 0),
        ("100 KB", text_of_size(100_000), 300, False, 0),
        ("10 MB", text_of_size(10_000_000), 5, False, 0),
    ):
        tool = tool_returning(result, failing)
        setups = {"bare": (tool, [], lambda: None), "floor": (tool, [nothing], lambda: None)}
        setups |= {peer: (tool, [handler], flush) for peer, (handler, flush) in peers.items()}
        setups |= {
            f"handler, {engine}": (tool, [ToolMemoryCallbackHandler(memory)], memory.flush)
            for engine, memory in memories.items()
        }
        setups["wrapper, SQLite"] = with_memory(tool, memory=memories["SQLite"]), [], memories["SQLite"].flush
        times = interleaved(
            {who: calling(one, count, handlers, flush, asynchronous) for who, (one, handlers, flush) in setups.items()}
        )
        added = {who: 1e6 * (taken - times["bare"]) / count for who, taken in times.items() if who != "bare"}
        yield _against_peers(name, added)

    tool, ours = (
        tool_returning(text_of_size(1000)),
        (ToolMemoryCallbackHandler(memories["SQLite"]), memories["SQLite"].flush),
    )
    setups = {"floor": (nothing, lambda: None), **peers, "handler, SQLite": ours}
    times = interleaved(
        {
            who: repeat(
                4, lambda _, one=one: (tool.invoke({"query": "a"}, {"callbacks": [one]}), time.sleep(0.25)), flush
            )
            for who, (one, flush) in (setups | {"a bare durable insert": (_Inserting(bench), lambda: None)}).items()
        }
    )
    added = {who: 1e6 * (taken - times["floor"]) / 4 for who, taken in times.items() if who != "floor"}
    yield _against_peers("1 KB, four calls a second", added, 1.0)


class _Inserting(BaseCallbackHandler):
    """The least that keeps a call within 0.2 s: one row, with no index, masking, learning or thread."""

    run_inline = True

    def __init__(self, bench: Bench) -> None:
        self._db = bench.enter_context(closing(sqlite3.connect(bench.url(), isolation_level=None)))
        self._db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE calls (output)")

    def on_tool_end(self, output: Any, **_: Any) -> None:
        self._db.execute("INSERT INTO calls VALUES (?)", (output,))


def _against_peers(name: str, added: dict[str, float], target: float = 0.25) -> Row:
    ratio = added["handler, SQLite"] / min(added["OpenInference"], added["Langfuse"])
    note = ", ".join(f"{who} {micros:,.0f}" for who, micros in added.items())
    return at_most(f"{name}: our handler over the cheaper peer", ratio, target, note=f"µs added: {note}")


class _Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({}).encode())

    def log_message(self, *_: object) -> None:
        return


def _peers(bench: Bench) -> dict[str, tuple[Any, Callable[[], object]]]:
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from openinference.instrumentation import OITracer, TraceConfig
    from openinference.instrumentation.langchain._tracer import OpenInferenceTracer
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans: object) -> SpanExportResult:
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    sink = HTTPServer(("127.0.0.1", 0), _Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    langfuse = Langfuse(
        public_key="mock",
        secret_key="mock",
        base_url=f"http://127.0.0.1:{sink.server_port}",
        tracer_provider=TracerProvider(),
    )
    bench.callback(langfuse.shutdown)
    tracer = OpenInferenceTracer(OITracer(provider.get_tracer("benchmark"), TraceConfig()), False)
    return {
        "OpenInference": (tracer, provider.force_flush),
        "Langfuse": (CallbackHandler(public_key="mock"), langfuse.flush),
    }
