import itertools
import os
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from langchain_core.tools import StructuredTool, tool

import langchain_toolmemory
from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.integrations.langchain.fact_tools import create_memory_tools
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.recording import writer
from langchain_toolmemory.testing import call
from tests import postgres
from tests.support import Agent, connected, eventually, python, record_many, teach


@tool
def update() -> str:
    """Write."""
    return "done"


@pytest.fixture
def own_server(server):
    with postgres.Server() as running:
        yield running


@contextmanager
def locked(url, _):
    with connected(url) as connection:
        connection.exec_driver_sql(
            "BEGIN; LOCK toolmemory_calls, toolmemory_counters" if "://" in url else "BEGIN EXCLUSIVE"
        )
        yield
        connection.exec_driver_sql("ROLLBACK")


@contextmanager
def read_only(url, _):
    with connected(url) as connection:
        name = connection.exec_driver_sql("SELECT current_database()").scalar()
        others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND datid > 0"
        connection.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on; {others}")
        yield
        connection.exec_driver_sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")


@contextmanager
def stopped(_, server):
    server.stop()
    yield
    server.start()


@contextmanager
def frozen(url, server):
    # The postmaster first, so that no new connection can slip in between the listing and the signals.
    master = int((server.folder / "data" / "postmaster.pid").read_text().split()[0])
    os.kill(master, signal.SIGSTOP)
    eventually(lambda: Path(f"/proc/{master}/stat").read_text().rpartition(") ")[2].startswith("T"))
    pids = [master, *map(int, Path(f"/proc/{master}/task/{master}/children").read_text().split())]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("engine", "fault"), [("sqlite", locked), *(("postgres", fault) for fault in (locked, read_only, stopped, frozen))]
)
def test_agents_carry_on_through_an_outage_and_records_land_afterwards(request, tmp_path, caplog, engine, fault):
    server = request.getfixturevalue("own_server") if engine == "postgres" else None
    url, versions = server.new_database() if server else str(tmp_path / "m.db"), itertools.count()
    with ToolMemory(url) as memory:
        read = StructuredTool.from_function(lambda: next(versions), name="read", description="Read.")
        tools = [with_memory(read, memory=memory, deterministic=True, invalidated_by=["update"]), update]
        agent = Agent(memory, tools, alternatives=[["read", "update"]], facts=True)
        record_many(memory, "read", 10)
        before = agent.shown()
        assert memory.flush()
        with fault(url, server):
            for turn in range(10):
                replies = agent.turn(call("read"), call("update"), thread=f"t{turn}")
                assert [reply.content for reply in replies] == [str(turn), "done"]
            assert agent.shown(thread="new") == before
            assert not memory.flush(0.3)
            health = memory.health()
            assert (health.submitted, health.written, health.pending, health.dropped) == (30, 10, 20, 0)
        assert memory.flush(40) and memory.stats("update").calls == 10
    assert len(set(caplog.messages)) == len(caplog.messages) <= 2  # the outage, and perhaps facts that came late


def test_a_full_disk_loses_nothing_that_fits_in_the_queue(tmp_path):
    code = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    memory = ToolMemory(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, -1))
    for number in range(1000):
        memory.record("t", {}, output="x" * 1500)
    assert not memory.flush(1) and memory.health().last_error
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    assert memory.flush() and memory.stats("t").calls == 1000
    """
    assert python(code, tmp_path / "m.db").wait() == 0


def test_an_absent_database_fails_explicit_calls_only_and_drops_are_counted(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "CAPACITY", 3)
    monkeypatch.setattr(writer, "LOCK_TIMEOUT", 0.2)
    Path("blocked").write_text("a file where the folder should be")
    with ToolMemory(tmp_path / "blocked" / "m.db") as memory:
        agent = Agent(memory, [with_memory(update, deterministic=True), *create_memory_tools(memory)])
        replies = agent.turn(*[call("update")] * 4, call("recall", query="x"))
        assert [reply.content for reply in replies] == ["done"] * 4 + ["Memory is unavailable just now."]
        with pytest.raises(ToolMemoryError, match="3 records are waiting"):
            memory.calls()
        Path("blocked").unlink()
        eventually(lambda: memory.health().written == 3)
        assert memory.health().dropped == 2 and not memory.flush() and memory.flush()
    assert len(caplog.records) == 2


def test_one_rejected_record_does_not_take_its_batch_with_it(memory, url):
    with connected(url) as connection:
        connection.exec_driver_sql(
            "ALTER TABLE toolmemory_calls ADD CHECK (tool <> 'bad')"
            if "://" in url
            else "CREATE TRIGGER no BEFORE INSERT ON toolmemory_calls WHEN new.tool = 'bad' "
            "BEGIN SELECT raise(ABORT, 'no'); END"
        )
    for number in range(100):
        memory.record("bad" if number == 37 else "good", {})
    assert not memory.flush()
    assert [(one.tool, one.calls) for one in memory.tools()] == [("good", 99)]
    assert memory.health().dropped == 1 and "rejected" in memory.health().last_error


def test_a_file_that_is_not_a_database_is_named_and_left_alone():
    Path("notes.txt").write_text("my notes " * 100)
    with pytest.raises(ToolMemoryError, match="not a database"):
        ToolMemory("notes.txt").calls()
    assert Path("notes.txt").read_text() == "my notes " * 100


def test_other_tables_in_the_database_are_not_touched():
    with closing(sqlite3.connect("app.db", isolation_level=None)) as theirs:
        theirs.executescript("CREATE TABLE calls (x); INSERT INTO calls VALUES (1)")
        with ToolMemory("app.db") as memory:
            record_many(memory, "t", 1)
            memory.delete_workspace("default")
        assert theirs.execute("SELECT * FROM calls").fetchall() == [(1,)]


def test_a_server_with_one_free_slot_breaks_no_run_and_loses_no_record(server):
    url, role = server.new_database(), f"r{os.urandom(4).hex()}"
    with connected(url) as connection:
        connection.exec_driver_sql(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT 1; GRANT ALL ON SCHEMA public TO {role}")
    with ToolMemory(url.replace("test@", f"{role}@")) as memory:
        agent = Agent(memory, [update], facts=True)
        assert [agent.turn(call("update"), thread=f"t{turn}")[0].content for turn in range(5)] == ["done"] * 5
        assert memory.flush() and memory.health().written == 5


@pytest.mark.parametrize(
    "damage",
    [
        *(f"tools SET {column}" for column in ("totals", "knowledge", "rules")),
        *(f"calls SET {column}" for column in ("content", "details")),
        "guidelines SET body",
        "facts SET body",
    ],
)
def test_a_row_that_cannot_be_decoded_stops_nothing(open_memory, url, damage):
    teach(first := open_memory(), "update", {"ids": "a"}, {"ids": ["a"]})
    first.facts.remember("Likes tea.", caller="ana")
    with connected(url) as connection:
        connection.exec_driver_sql(f"UPDATE toolmemory_{damage} = '{{oops'")
    memory = open_memory()
    for _ in range(2):
        assert Agent(memory, [update], facts=True).turn(call("update"), text="Tea?")[0].content == "done"
        assert memory.flush()
    assert memory.stats("update").calls == len(memory.calls()) == 8 and memory.check("update", {"ids": "a"})


def test_an_agent_survives_any_fault_in_our_own_code(memory):
    """Makes each of our functions on the agent's path raise in turn."""
    root, called = str(Path(langchain_toolmemory.__file__).parent), set()
    read = StructuredTool.from_function(lambda: "value", name="read", description="Read.")
    agent = Agent(memory, [with_memory(read, memory=memory, deterministic=True), update], repair=True, facts=True)
    teach(memory, "read", {"ids": "a"}, {"ids": ["a"]})

    def turn(tracer, thread):
        sys.settrace(tracer)
        try:
            return [agent.turn(call("read"), thread=thread)[0].content for _ in range(2)]
        finally:
            sys.settrace(None)

    turn(lambda frame, *_: called.add(frame.f_code), "first")
    inner = ("/core/", "/rules/", "/guidelines/", "/recording/", "/store/", "/engine.py")
    ours = [
        code for code in called if code.co_filename.startswith(root) and any(part in code.co_filename for part in inner)
    ]
    ours = [code for code in ours if not code.co_name.startswith(("__e", "<", "warn_once"))]
    assert len(ours) > 15
    for number, broken in enumerate(sorted(ours, key=lambda code: code.co_qualname)):

        def tracer(frame, *_, broken=broken):
            if frame.f_code is broken:
                raise RuntimeError("a fault of ours")

        assert turn(tracer, f"t{number}") == ["value"] * 2, broken.co_qualname
