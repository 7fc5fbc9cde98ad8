"""The places where services run: many workspaces, narrow roles, odd URLs, read-only disks and wrong clocks."""

import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolmemory import StoreUnavailableError, ToolMemory, with_memory
from langchain_toolmemory.cli import main
from langchain_toolmemory.recording import invented_names
from langchain_toolmemory.testing import call
from tests.support import ROOT, Agent, as_user, connected, eventually, python, teach


def test_postgres_is_left_with_two_idle_connections_however_many_workspaces_share_it(server):
    url = server.new_database()
    with ExitStack() as stack:
        for number in range(10):
            stack.enter_context(ToolMemory(url, workspace=str(number))).record("get", {})
        with connected(url) as connection:
            others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
            eventually(lambda: connection.exec_driver_sql(others).scalar() <= 2)


def test_a_postgres_role_with_a_timeout_and_no_right_to_create_tables_works_after_a_migration(server):
    url, role = server.new_database(), f"r{uuid.uuid4().hex}"
    with connected(url) as owner:
        owner.exec_driver_sql(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE {role} LOGIN")
        owner.exec_driver_sql(f"ALTER ROLE {role} SET statement_timeout = 500")
        with ToolMemory(url.replace("test@", f"{role}@")) as memory:
            with pytest.raises(StoreUnavailableError, match="toolmemory migrate"):
                memory.tools()
            with pytest.raises(SystemExit, match="0"):
                main(["--url", url, "migrate"])
            manual = (ROOT / "docs" / "production.md").read_text(encoding="utf-8")
            owner.exec_driver_sql(manual.partition("```sql\n")[2].partition("```")[0].replace("agents", role))
            owner.exec_driver_sql(
                "CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NULL; END'"
                " LANGUAGE plpgsql;"
                "CREATE TRIGGER slow AFTER INSERT ON toolmemory_calls EXECUTE FUNCTION slow()"
            )
            memory.record("get", {}, caller="ana")
            memory.facts.remember("Likes tea.", caller="ana")
            assert (memory.erase("ana").calls, memory.health().dropped) == (1, 0)


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres://{}&pgbouncer=true&connection_limit=1&schema=public",
        "postgresql+asyncpg://{}&ssl=false&prepared_statement_cache_size=0",
        "postgresql+psycopg2://{}&sslmode=prefer&supa=base-pooler.x",
        '"jdbc:postgresql://{}"\n',
    ],
)
def test_postgres_urls_as_hosts_hand_them_out(server, spelling):
    with ToolMemory(spelling.format(server.new_database().partition("://")[2])) as memory:
        memory.record("get", {})
        assert memory.stats("get").calls == 1


def test_a_folder_that_cannot_be_written_leaves_the_cache_on_and_nobody_waiting(caplog):
    runs = []

    @tool
    def get(name: str) -> str:
        """Get."""
        runs.append(name)
        return name

    Path(".toolmemory").touch()
    with ToolMemory() as memory:
        cached = with_memory(get, memory=memory, deterministic=True)
        for user in ("ana", "ana", "ben"):
            cached.invoke({"name": user}, as_user(user))
        assert runs == ["ana", "ben"] and not memory.flush(3600)
        with pytest.raises(StoreUnavailableError, match="TOOLMEMORY_URL"):
            memory.calls()
        assert len(caplog.records) == 1
        Path(".toolmemory").unlink()
        assert memory.flush() and len(memory.calls()) == 3


SKEWED = """
import time
real = time.time
time.time = lambda: real() + float(sys.argv[2])
"""


@pytest.mark.parametrize("skew", [300, -300])
def test_a_worker_with_a_wrong_clock_neither_brings_back_erased_calls_nor_loses_later_ones(memory, url, skew):
    code = """
from langchain_core.tools import tool
from langchain_toolmemory import with_memory

@tool
def slow(name: str) -> str:
    "Wait."
    print(flush=True)
    return name == "before" and input()

memory = ToolMemory(sys.argv[1])
for name in ("before", "after"):
    with_memory(slow, memory=memory).invoke({"name": name}, {"configurable": {"user_id": "ana"}})
memory.close()
"""
    worker = python(SKEWED + code, url, skew, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    worker.stdout.readline()
    memory.erase("ana")
    time.sleep(0.5)  # past any doubt about the difference between the clocks
    worker.communicate("\n", timeout=120)
    assert [one.args for one in memory.calls()] == [{"name": "after"}]


def test_a_result_stored_by_a_fast_clock_expires_on_time_for_a_slow_one(url):
    code = """
from langchain_core.tools import tool
from langchain_toolmemory import with_memory

@tool
def get() -> str:
    "Get."
    return sys.argv[2]

with ToolMemory(sys.argv[1]) as memory:
    print(with_memory(get, memory=memory, deterministic=True, persist=True, ttl=0.5, scope="global").invoke({}))
time.sleep(0.5)
"""
    for skew in ("300", "-300"):
        assert python(SKEWED + code, url, skew, stdout=subprocess.PIPE).communicate(timeout=120)[0] == f"{skew}\n"


def test_invented_tool_names_cannot_fill_the_store(open_memory, monkeypatch):
    @tool
    def get() -> str:
        """Get."""

    monkeypatch.setattr(invented_names, "MOST", 3)
    for worker in range(2):
        Agent(memory := open_memory(), [get]).turn(*(call(f"made_up_{worker}_{number}") for number in range(5)))
        memory.flush()
    assert [one.calls for one in memory.tools()] == [7, 1, 1, 1]
    assert memory.calls()[-1].metadata == {"tool": "made_up_1_4"} and memory.erase("ana").calls == 10


def test_the_first_turn_of_a_thread_that_is_certainly_new_asks_the_database_nothing(memory, monkeypatch):
    @tool
    def book(day: str) -> str:
        """Book."""

    teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    agent, asked = Agent(memory, [book], checkpointer=InMemorySaver()), []
    monkeypatch.setattr("langchain_toolmemory.guidelines.snapshot._STALE_AFTER", 3600)
    monkeypatch.setattr(type(memory._db), "with_deadline", lambda *_, **__: asked.append(1))
    assert "DD.MM.YYYY" in agent.shown(user="dee", thread="new")["book"]["description"] and not asked
