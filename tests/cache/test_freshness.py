import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from langchain_core.tools import BaseTool, StructuredTool, tool

from langchain_toolmemory.cache import result_cache as results
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from tests.support import as_user, eventually, python

ANA = as_user("ana")

OTHER_PROCESS = """
from langchain_core.tools import tool
from langchain_toolmemory import with_memory

@tool
def get_contact() -> str:
    "Read."

@tool
def update_contact() -> str:
    "Write."
    if sys.argv[2] == "raises":
        raise RuntimeError

with_memory(get_contact, memory=ToolMemory(sys.argv[1]), deterministic=True, invalidated_by=["update_contact"])
import gc; gc.collect()
try:
    update_contact.invoke({})
finally:
    import os; os._exit(0)
"""


def reader(memory, function, **options):
    made = StructuredTool.from_function(function, name="get_contact", description="Read.")
    return with_memory(
        made, memory=memory, deterministic=True, invalidated_by=["update_contact"], origin="crm", **options
    )


@tool
def update_contact() -> str:
    """Write."""
    return "done"


@pytest.mark.parametrize(("ending", "persist"), [("returns", False), ("raises", True)])
def test_a_write_in_another_process_spoils_the_next_read(memory, url, ending, persist):
    versions = itertools.count()
    get = reader(memory, lambda: next(versions), persist=persist)
    assert get.invoke({}, ANA) == get.invoke({}, ANA) == 0 and memory.flush()
    assert python(OTHER_PROCESS, url, ending).wait() == 0
    assert get.invoke({}, ANA) == get.invoke({}, ANA) == 1


def test_a_read_that_overlaps_a_write_is_neither_kept_nor_joined(memory):
    data, reading, release = ["old"], threading.Event(), threading.Event()

    def read():
        value = data[0]
        reading.set()
        assert value == "new" or release.wait(20)
        return value

    get = reader(memory, read, persist=True)
    with ThreadPoolExecutor() as pool:
        overlapping = pool.submit(get.invoke, {}, ANA)
        assert reading.wait(20)
        data[0] = "new"
        update_contact.invoke({}, as_user("ben"))
        assert get.invoke({}, ANA) == "new"
        release.set()
        assert overlapping.result() == "old"
    assert get.invoke({}, ANA) == "new"


def test_a_list_that_holds_its_own_writer_does_not_cache_it(memory):
    [writer] = with_memory([update_contact], memory=memory, deterministic=True, invalidated_by=["update_contact"])
    writer.invoke({}, ANA), writer.invoke({}, ANA)
    assert memory.stats("update_contact").calls == 2


@pytest.mark.parametrize("cancelled", [0, 4])
async def test_ten_parallel_calls_run_once_even_if_one_is_cancelled(memory, cancelled):
    runs, release = [], asyncio.Event()

    @with_memory(memory=memory, deterministic=True)
    async def slow() -> str:
        """Slow."""
        runs.append(1)
        await release.wait()
        return "value"

    def start(number):
        return asyncio.create_task(
            slow.ainvoke({"name": "slow", "args": {}, "id": str(number), "type": "tool_call"}, ANA)
        )

    tasks = [start(0)]
    await asyncio.to_thread(eventually, lambda: runs)
    tasks += map(start, range(1, 10))
    await asyncio.sleep(0.2)
    tasks.pop(cancelled).cancel()
    await asyncio.sleep(0.05)
    release.set()
    assert [(reply.content, int(reply.tool_call_id)) for reply in await asyncio.gather(*tasks)] == [
        ("value", n) for n in range(10) if n != cancelled
    ]
    assert runs == [1]


async def test_a_lone_cancelled_call_really_stops(memory):
    stopped = []

    @with_memory(memory=memory, deterministic=True)
    async def slow() -> str:
        """Slow."""
        try:
            await asyncio.sleep(60)
        finally:
            stopped.append(True)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(slow.ainvoke({}, ANA), 1)
    assert stopped


@pytest.mark.parametrize("failures", [0, 1])
def test_threads_share_one_execution_and_a_failed_leader_strands_no_one(memory, failures):
    runs, together = [], threading.Barrier(32)

    def slow():
        runs.append(1)
        threading.Event().wait(0.2)
        if len(runs) <= failures:
            raise RuntimeError
        return ["value"]

    get = reader(memory, slow)
    with ThreadPoolExecutor(32) as pool:
        futures = [pool.submit(lambda: (together.wait(), get.invoke({}, ANA))[1]) for _ in range(32)]
    values = [future.result() for future in futures if not future.exception()]
    assert values == [["value"]] * (32 - failures) and len(set(map(id, values))) == len(values)
    assert len(runs) == 1 + failures


def test_no_sequence_of_reads_writes_and_expiry_gives_a_stale_or_foreign_value(url):
    workspaces, hits = itertools.count(), []
    workers, callers = st.integers(0, 1), st.sampled_from(["ana", "ben"])

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.now, self.version, self.runs, name = results.time.time(), 0, 0, f"w{next(workspaces)}"
            self.clock = mock.patch.object(results, "time", mock.Mock(time=lambda: self.now))
            self.clock.start()
            self.memories = [ToolMemory(url, workspace=name) for _ in range(2)]
            self.tools = {
                (n, persist): reader(self.memories[n], self.fetch, persist=persist, ttl=100)
                for n in range(2)
                for persist in (False, True)
            }

        def fetch(self, item: int):
            self.runs += 1
            return [self.asking, item, self.version, self.now]

        @rule(worker=workers, persist=st.booleans(), caller=callers, item=st.integers(0, 1), times=st.integers(1, 2))
        def read(self, worker, persist, caller, item, times):
            for _ in range(times):
                self.asking, before = caller, self.runs
                *identity, made = self.tools[worker, persist].invoke({"item": item}, as_user(caller))
                assert identity == [caller, item, self.version] and self.now - made < 100
                hits.append(self.runs == before)

        @rule(worker=workers, explicit=st.booleans())
        def write(self, worker, explicit):
            self.version += 1
            memory = self.memories[worker]
            memory.invalidate("get_contact") if explicit else memory._cache.note_write("update_contact")

        @rule(worker=workers, seconds=st.sampled_from([0, 60, 101]))
        def wait(self, worker, seconds):
            self.memories[worker].flush()
            self.now += seconds

        def teardown(self):
            for memory in self.memories:
                memory.close()
            with suppress(RuntimeError):
                self.clock.stop()

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=40))
    assert any(hits) and not all(hits)


async def test_a_cancelled_write_that_lands_later_leaves_nothing_stale(memory):
    data, release = ["old"], threading.Event()

    class Update(BaseTool):
        def _run(self):
            release.wait(20)
            data[0] = "new"

    get = reader(memory, lambda: data[0])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(Update(name="update_contact", description="Write.").ainvoke({}), 0.2)
    assert await get.ainvoke({}, ANA) == "old"
    release.set()
    eventually(lambda: data == ["new"])
    assert await get.ainvoke({}, ANA) == "new"
