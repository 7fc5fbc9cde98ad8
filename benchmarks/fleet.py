"""32 worker processes serve 200 tenants through PgBouncer, across a restart of the database and an erasure."""

import math
import multiprocessing
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import tool

from benchmarks.harness import Bench, Row, at_most
from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, with_memory
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.testing import ScriptedModel, call
from tests.postgres import pgbouncer
from tests.support import connected, teach

WORKERS, TENANTS, SECONDS, PAUSE = 32, 200, 60, 0.5
ERASED, RULE = "tenant 0", "DD.MM.YYYY"


def work(url: str, number: int, ready: Any, stop: Any, results: Any) -> None:
    @tool
    def get_rows(query: str) -> str:
        """Get rows."""
        return f"[('{query}',)]"

    @tool
    def book(day: str) -> str:
        """Book a day."""
        return "Booked."

    chance, made, leaks, heard_at, waits = random.Random(number), Counter[str](), 0, None, []
    memory = ToolMemory(url, tenant=lambda config: config["configurable"]["tenant"], sharing="tenant")
    model, tools = ScriptedModel(), [with_memory(get_rows, memory=memory, deterministic=True, scope="tenant"), book]
    agent = create_agent(model, tools, middleware=[ToolMemoryMiddleware(memory)])
    ready.wait()
    while not stop.wait(chance.uniform(0, 2 * PAUSE)):
        tenant = chance.randrange(1, TENANTS)
        marker = "table_" + "".join(chr(97 + int(digit)) for digit in str(tenant))
        model.script = [call("get_rows", query=f"SELECT name FROM {marker} LIMIT {chance.randrange(50)}")]
        settings = {"user_id": f"user {chance.randrange(50)}", "tenant": f"tenant {tenant}", "thread_id": new_id()}
        started = time.perf_counter()
        agent.invoke({"messages": ["Show some rows."]}, {"configurable": settings})
        waits.append(time.perf_counter() - started)
        shown, made["calls"] = repr(model.seen), made["calls"] + 1
        leaks += bool(set(re.findall(r"table_[a-j]+", shown)) - {marker})
        made["with examples"] += marker in repr(model.seen[0].tools)
        heard_at = heard_at or (time.time() if RULE in shown else None)
        model.seen.clear()
    results.put((made, leaks, heard_at, waits, memory.flush(120)))


def run(bench: Bench) -> Iterator[Row]:
    context, direct = multiprocessing.get_context("fork"), bench.url("PostgreSQL")
    url = direct + bench.enter_context(pgbouncer(bench.server, pool_size=20))
    ready, stop, results = context.Barrier(WORKERS + 1), context.Event(), context.Queue()
    workers = [context.Process(target=work, args=(url, number, ready, stop, results)) for number in range(WORKERS)]
    with ToolMemory(url) as memory:
        for worker in workers:
            worker.start()
        for number in range(100):
            memory.record("get_rows", {"query": "SELECT name FROM table_a"}, caller=f"user {number % 5}", tenant=ERASED)
        ready.wait()
        time.sleep(SECONDS / 3)
        bench.server.stop()
        time.sleep(2)
        bench.server.start()
        time.sleep(SECONDS / 6)
        erased = memory.erase(tenant=ERASED).calls
        time.sleep(SECONDS / 6)
        for tenant in ("one", "two", "three"):
            teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"}, tenant=tenant)
        taught_at = time.time()
        time.sleep(SECONDS / 3)
        with connected(direct) as connection:
            connections = connection.exec_driver_sql(
                "SELECT count(*) - 1 FROM pg_stat_activity WHERE usename = 'test' AND datname IS NOT NULL"
            ).scalar()
        stop.set()
        made, leaks, heard_at, waits, flushed = zip(*(results.get() for _ in workers), strict=True)
        total, stats = sum(made, Counter()), memory.stats("get_rows")
        lost, left = total["calls"] - stats.calls - stats.cache_hits, len(memory.calls(tenant=ERASED))
    for worker in workers:
        worker.join()
    turns = sorted(wait for own in waits for wait in own)
    yield Row("Calls made; lost", f"{total['calls']:,}; {lost}", "none lost", all(flushed) and not lost)
    yield Row(
        "Turns shown their tenant's examples; another tenant's",
        f"{total['with examples']:,}; {sum(leaks)}",
        "none",
        not sum(leaks),
    )
    yield Row("The erased tenant's calls: deleted; left", f"{erased}; {left}", "none left", not left)
    yield at_most(
        "A new rule reaches the last worker's model", max(at or math.inf for at in heard_at) - taught_at, 5, " s"
    )
    yield Row(
        "A turn: median; 99th percentile",
        f"{1000 * turns[len(turns) // 2]:.0f} ms; {1000 * turns[len(turns) * 99 // 100]:.0f} ms",
    )
    yield Row("Server connections behind PgBouncer", str(connections))
