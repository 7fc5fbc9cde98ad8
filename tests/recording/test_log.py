import stat
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.memory import ToolMemory
from tests.support import connected, record_many


def test_calls_are_filtered_and_come_oldest_first(memory):
    memory.record("search", {"q": "Zürich 100%"}, caller="ana", thread_id="a")
    middle = datetime.now(UTC)
    memory.record("search", {"q": 'say "hi"'}, error="boom", caller="ben", thread_id="b")
    memory.record("fetch", {}, output="under_score", caller="ana", thread_id="a", request="Find it")

    def found(**filters):
        return [(record.tool, record.caller) for record in memory.calls(**filters)]

    first, second, third = found()
    assert found(thread_id="a") == found(caller="ana") == [first, third]
    assert found(tool="search") == [first, second] and found(limit=2) == found(since=middle) == [second, third]
    assert found(until=middle) == found(search="ZÜRICH") == found(search="%") == [first]
    assert found(status="error") == found(search='"hi"') == [second]
    assert found(search="find") == found(search="_") == [third]
    assert found(search="'; DROP TABLE toolmemory_calls --") == found(caller="an") == []


def test_paging_visits_every_call_once(memory):
    ids, seen = [memory.record("t", {}) for _ in range(45)], []
    while page := memory.calls(before=seen[0] if seen else None):
        seen = [record.id for record in page] + seen
    assert seen == ids


def test_statistics_cover_all_calls_or_the_last(memory):
    for number in range(1, 21):
        memory.record("t", {}, error="boom" if number > 15 else None, duration=number, tokens=10, score=number % 2)
    memory.record("t", {}, status="cancelled", duration=timedelta(hours=1))
    stats, last = memory.stats("t"), memory.stats("t", last=10)
    assert (stats.calls, stats.successes, stats.failures, stats.success_rate) == (20, 15, 5, 0.75)
    assert (stats.mean_duration, stats.p50_duration, stats.p95_duration, stats.mean_tokens, stats.mean_score) == (
        10.5,
        10,
        19,
        10,
        0.5,
    )
    assert (last.calls, last.success_rate, last.mean_duration) == (10, 0.5, 15.5)
    assert (memory.stats("never").calls, memory.stats("never").success_rate) == (0, None)


def test_feedback_replaces_a_score(memory):
    call_id = memory.record("t", {}, score=1)
    memory.feedback(call_id, 0.25)
    assert memory.calls()[0].score == memory.stats("t").mean_score == 0.25


def test_workspaces_never_mix(open_memory):
    one, other = open_memory(workspace="one"), open_memory(workspace="other")
    record_many(one, "t", 12)
    assert (other.calls(), other.stats("t").calls, other.guideline("t")) == ([], 0, None)
    with pytest.raises(ToolMemoryError, match="no call"):
        other.feedback(one.calls()[0].id, 1)


@pytest.mark.parametrize(
    "fields", [{"status": "fine"}, {"score": 2}, {"duration": -1}, {"tokens": 1.5}, {"request": 3}]
)
def test_bad_input_is_named_and_nothing_is_recorded(memory, fields):
    with pytest.raises(ToolMemoryError, match=next(iter(fields))):
        memory.record("t", {}, **fields)
    assert memory.health().submitted == 0


def test_the_default_file_is_its_owners_alone(monkeypatch):
    with ToolMemory() as memory:
        record_many(memory, "t", 1)
        assert {stat.S_IMODE(path.stat().st_mode) for path in Path(".toolmemory").glob("memory.db*")} == {0o600}
    monkeypatch.setenv("TOOLMEMORY_URL", "sqlite:///elsewhere.db")
    ToolMemory().close()
    assert Path("elsewhere.db").exists()


def test_a_database_from_a_newer_release_is_refused_and_left_alone(memory, url):
    with connected(url) as connection:
        connection.exec_driver_sql(f"INSERT INTO toolmemory_migrations VALUES (3, {time.time()})")
        with pytest.raises(ToolMemoryError, match="newer release"):
            ToolMemory(url)
        assert connection.exec_driver_sql("SELECT count(*) FROM toolmemory_migrations").scalar() == 3


def test_every_method_that_touches_the_store_has_an_async_twin(memory):
    for owner in (memory, memory.facts, memory.guidelines):
        names = {name for name in dir(type(owner)) if not name.startswith("_")}
        assert all(f"a{name}" in names or name[1:] in names for name in names)


def test_since_and_until_take_what_people_pass(memory):
    memory.record("t", {})
    at = memory.calls()[0].started_at
    today, hour = at.date(), timedelta(hours=1)
    for since in (today, str(today), at - hour, (at - hour).isoformat(), hour, "1h", at.timestamp() - 1):
        assert memory.calls(since=since), since
    assert memory.calls(until=today) and memory.calls(until=str(today))
    assert not memory.calls(until=hour) and not memory.calls(since=today + timedelta(days=1))
    for unusable in ("lately", "03/04/2027", [], True):
        with pytest.raises(ToolMemoryError, match="since"):
            memory.calls(since=unusable)


async def test_an_async_method_honours_an_override():
    class Quiet(ToolMemory):
        def tools(self):
            return ["overridden"]

    async with Quiet(":memory:") as memory:
        assert await memory.atools() == ["overridden"]


def test_a_keyword_string_connects_to_postgres(server):
    name = server.new_database().partition("?")[0].rpartition("/")[2]
    with ToolMemory(f"host={server.folder} dbname={name} user=test password='hunter 22'") as memory:
        memory.record("t", {})
        assert memory.stats("t").calls == 1 and "hunter" not in repr(memory)
    with pytest.raises(ToolMemoryError, match="keyword string") as refused:
        ToolMemory("Host=db;Password=hunter22")
    assert "hunter" not in str(refused.value) and not list(Path().iterdir())
