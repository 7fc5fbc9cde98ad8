"""10,000 callers in 200 tenants: the prompt hook, a worker's memory, and the erasure of one tenant."""

import gc
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool

from benchmarks.harness import Bench, Row, at_most, interleaved, repeat
from langchain_toolmemory import annotate_tools
from langchain_toolmemory.testing import ScriptedModel

CALLERS, TENANTS, TOOLS = 10_000, 200, 100


def resident() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def run(bench: Bench) -> Iterator[Row]:
    memory = bench.enter_context(bench.memory(tenant=lambda config: config["configurable"]["tenant"]))
    for caller in range(CALLERS):
        tenant = caller % TENANTS
        who = {"caller": f"user {caller}", "tenant": f"tenant {tenant}", "thread_id": "t"}
        # Each tenant uses five tools, and half of them write dates the other way round.
        tool, (wrong, right) = (
            f"tool_{(tenant + caller // TENANTS % 5) % TOOLS}",
            ("2027-05-23", "23.05.2027")[:: 1 - tenant % 2 * 2],
        )
        memory.record(tool, {"day": wrong}, error="Invalid day", **who)
        memory.record(tool, {"day": right}, output="Booked.", **who)
    memory.flush(600)
    tools = [StructuredTool.from_function(lambda day: day, name=f"tool_{n}", description="Book.") for n in range(TOOLS)]
    model, threads = ScriptedModel(), count()

    def config(number: int) -> Any:
        caller = number % CALLERS
        return {
            "configurable": {"user_id": f"user {caller}", "tenant": f"tenant {caller % TENANTS}", "thread_id": number}
        }

    plain = RunnableLambda(lambda _: [model.bind_tools(tools)])  # in a list, or it would be invoked
    ours = RunnableLambda(lambda _: [model.bind_tools(annotate_tools(tools, memory))])
    taken = interleaved(
        {
            "plain": repeat(TENANTS, lambda number: plain.invoke(0, config(number))),
            "running": repeat(TENANTS, lambda number: ours.invoke(0, config(number))),
            "new": repeat(TENANTS, lambda _: ours.invoke(0, config(TENANTS + next(threads)))),
        },
        rounds=5,
    )
    note = f"a new thread's first call {taken['new'] / taken['plain']:.3g}x"
    yield at_most(
        f"The prompt hook and binding, over binding alone, {TOOLS} tools",
        taken["running"] / taken["plain"],
        1.15,
        note=note,
    )

    hook, sizes = RunnableLambda(lambda _: annotate_tools(tools, memory)), []
    for _ in range(3):
        for _ in range(CALLERS):
            hook.invoke(0, config(TENANTS + next(threads)))
        sizes.append(resident())
    yield at_most(
        "Memory after each caller's third thread, over their second",
        sizes[2] / sizes[1],
        1.05,
        note=f"{sizes[2]:.0f} MB",
    )

    def revisions() -> set[object]:
        with memory._db.read() as connection:
            return set(memory._learner.repository.revisions(connection).items())

    before, started = revisions(), time.perf_counter()
    memory.erase(tenant="tenant 7")
    seconds, relearned = time.perf_counter() - started, len(before - revisions())
    yield Row(
        "Tools relearned on erasing a tenant that used five",
        f"{relearned} of {TOOLS} ({seconds:.2f} s)",
        "5",
        relearned == 5,
    )
