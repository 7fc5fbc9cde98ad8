"""Throughput, and whether reads, start-up and imports cost the same at a million calls as at ten thousand."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import ENGINES, Bench, Row, at_least, at_most, interleaved, repeat
from benchmarks.prompting import agent_with, guided_tools
from benchmarks.recording import text_of_size
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Identity
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.schema import calls

SIZES = (10_000, 1_000_000)
RESULT = text_of_size(200)
PEAK = "print([int(line.split()[1]) / 1024 for line in open('/proc/self/status') if 'VmHWM' in line][0])"


def fill(memory: ToolMemory, count: int) -> None:
    for n in range(count):
        memory.record(
            f"tool_{n % 20}",
            {"query": f"revenue in region {n}", "limit": n % 50},
            output=RESULT,
            error="No rows found" if n % 53 == 0 else None,
            duration=0.1 + n % 97 / 100,
            request=f"How did region {n % 500} do?",
            caller=f"user {n // 10 % 10_000}",
            thread_id=f"thread {n // 10}",
        )
    memory.flush(600)


def run(bench: Bench) -> Iterator[Row]:
    for engine, target in zip(ENGINES, (0.33, 0.25), strict=True):
        urls = [bench.url(engine) for _ in SIZES]
        small, large = memories = [bench.enter_context(ToolMemory(url)) for url in urls]
        fill(small, SIZES[0])
        started = time.perf_counter()
        fill(large, SIZES[1])
        rate = SIZES[1] / (time.perf_counter() - started)
        ratio = rate / _raw_rate(bench, engine, small)
        yield at_least(f"{engine}: records a second, over a raw batched insert", ratio, target, note=f"{rate:,.0f}")
        if engine == "SQLite":
            recording_rate = rate
            yield from _reading_commands(bench, urls[1])
            yield Row("SQLite: bytes a call, indexes included", f"{Path(urls[1]).stat().st_size / SIZES[1]:,.0f}")

        else:
            yield _lock_time(bench)

        tools, group = guided_tools(small, 1), ["tool_0", "tool_1", "tool_2"]

        def first_model_call(url: str, tools: list = tools) -> None:
            with ToolMemory(url) as worker:
                agent_with(tools, ToolMemoryMiddleware(worker)).invoke(
                    {"messages": ["Hi"]}, {"configurable": {"thread_id": "t"}}
                )

        for name, step in (
            ("stats()", lambda memory: memory.stats("tool_3")),
            ("a thread's log", lambda memory: memory.calls(thread_id="thread 500")),
            ("choose()", lambda memory, group=group: memory.choose("How did region 7 do?", group)),
        ):
            taken = interleaved(
                {
                    size: repeat(50, lambda _, one=one, step=step: step(one))
                    for size, one in zip("ab", memories, strict=True)
                },
                clock=time.perf_counter,
            )
            yield at_most(
                f"{engine}: {name} at a million calls, over ten thousand",
                taken["b"] / taken["a"],
                2,
                note=f"{20 * taken['b']:.2f} ms",
            )
        empty = bench.url(engine)
        taken = interleaved(
            {"empty": lambda url=empty: first_model_call(url), "large": lambda url=urls[1]: first_model_call(url)},
            clock=time.perf_counter,
        )
        yield at_most(
            f"{engine}: a new worker's first turn at a million calls, over none", taken["large"] / taken["empty"], 2
        )

    peaks = []
    for size in SIZES:
        _write_conversations(source := bench.folder / f"{size}.jsonl", size)
        code = f"import sys, langchain_toolmemory as t; t.ToolMemory(sys.argv[1]).import_from(sys.argv[2]); {PEAK}"
        started, url = time.perf_counter(), bench.url()
        peaks.append(float(subprocess.check_output([sys.executable, "-c", code, url, source])))
    rate = SIZES[1] / (time.perf_counter() - started)
    yield at_most(
        "Peak memory of importing a million calls, over ten thousand", peaks[1] / peaks[0], 2, note=f"{peaks[1]:.0f} MB"
    )
    yield at_least("Calls imported a second, over those recorded", rate / recording_rate, 0.5, note=f"{rate:,.0f}")


def _reading_commands(bench: Bench, million: str) -> Iterator[Row]:
    with ToolMemory(tenth := bench.url()) as memory:
        fill(memory, SIZES[1] // 10)
    for command in (["advise"], ["report", str(bench.folder / "report.html")]):
        lines = {
            url: [sys.executable, "-m", "langchain_toolmemory.cli", "--url", url, *command] for url in (tenth, million)
        }
        taken = interleaved(
            {url: partial(subprocess.check_output, line) for url, line in lines.items()}, 1, time.perf_counter
        )
        measure = f"`toolmemory {command[0]}` at a million calls, over 100,000"
        yield at_most(measure, taken[million] / taken[tenth], 1.5, note=f"{taken[million]:.1f} s")


def _raw_rate(bench: Bench, engine: str, sample: ToolMemory) -> float:
    """The same rows into the same indexed table, with no masking, encoding or learning."""
    with sample._db.read() as connection:
        rows = [tuple(row)[1:] for row in connection.execute(calls.select().limit(2000))]
    with bench.memory(engine) as memory:
        db, started = memory._db, time.perf_counter()
        for batch in range(100):
            with db.write() as connection:
                fresh = [(row[0], f"{batch:04}{row[1]}", *row[2:8], row[8] + batch, *row[9:]) for row in rows]
                db.backend.append(connection, calls.name, [column.name for column in calls.c][1:], fresh)
        return 100 * len(rows) / (time.perf_counter() - started)


def _lock_time(bench: Bench) -> Row:
    """What bounds a fleet: workers that share a tool take turns from its lock to their commit."""
    with bench.memory("PostgreSQL") as memory:
        held = []
        for size in (20, 2000) * 15:
            batch = [
                memory._recorder.finish(
                    memory._recorder.start(
                        ToolSpec(ToolKey(f"tool_{n % 20}")), {"query": f"q {n}"}, CallContext(Identity())
                    )
                )
                for n in range(size)
            ]
            with memory._db.write() as connection:
                memory._log.append(connection, entries := memory._recorder.entries(batch))
                started = time.perf_counter()
                memory._learner.learn(connection, entries)
            held.append(1000 * (time.perf_counter() - started))
    return Row(
        "PostgreSQL: a batch's hold on 20 tools, with 20 calls; 2,000",
        f"{median(held[::2]):.1f} ms; {median(held[1::2]):.1f} ms",
    )


def _write_conversations(path: Path, calls: int) -> None:
    with path.open("w") as file:
        for number in range(calls // 10):
            messages: list[object] = [{"role": "user", "content": f"Question {number}"}]
            for step in range(10):
                function = {"name": f"tool_{step}", "arguments": json.dumps({"query": f"region {number}"})}
                messages += [
                    {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
                    {"role": "tool", "tool_call_id": "1", "content": RESULT},
                ]
            print(json.dumps({"id": number, "messages": messages}), file=file)
