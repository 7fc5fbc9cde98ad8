"""What users stored opens whole in every later release. The files of a released format must never be regenerated."""

import shutil

import pytest
from sqlalchemy import MetaData, inspect, select

from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store import migrations, schema
from tests.support import ROOT, connected, python

FILES = ROOT / "tests" / "format_1"


def assert_whole(memory):
    assert [(one.tool, one.origin, one.calls, one.failures, one.cache_hits) for one in memory.tools()] == [
        ("book_train", "", 8, 4, 0),
        ("get_timetable", "rail", 1, 0, 1),
    ]
    failed, retried = memory.calls(caller="cy")
    assert (failed.args, failed.error, failed.request, failed.thread_id) == (
        {"date": "2027-05-23"},
        "bad date",
        "Book 23 May, Zürich",
        "t1",
    )
    assert (retried.retry.of, retried.score, retried.duration, retried.metadata) == (
        failed.id,
        1,
        0.25,
        {"plan": "pro"},
    )
    assert [one.author for one in memory.guidelines.history("book_train")][:2] == ["learned", "operator"]
    assert memory.guideline("book_train").text.startswith("Confirm first. Write `date` as DD.MM.YYYY.")
    assert memory.repair("book_train", {"date": "2027-06-30"}) == {"date": "30.06.2027"}
    [fact] = memory.facts.recall("lives", caller="ana")
    assert [old.content for old in memory.facts.history(fact.id, caller="ana")] == [
        "Lives in Lisbon.",
        "Lives in Porto.",
    ]
    assert memory.facts.remember("lives in porto", caller="ana").action == "merged"
    memory.record("book_train", {"date": "01.07.2027"})
    assert memory.stats("book_train").calls == 9


@pytest.fixture
def old_url(url):
    """The committed database; on PostgreSQL, its rows in format 1's tables."""
    if "://" not in url:
        return shutil.copy(FILES / "memory.db", url)
    with connected(str(shutil.copy(FILES / "memory.db", "."))) as source, connected(url) as target:
        migrations.migrate(target, to=1)
        old, new = MetaData(), MetaData()
        old.reflect(source)
        new.reflect(target)
        for name, table in old.tables.items():
            target.execute(new.tables[name].delete())
            for row in source.execute(table.select()).mappings():
                target.execute(new.tables[name].insert(), {key: row[key] for key in row if key != "seq"})
    return url


def layout(url):
    with connected(url) as connection:
        found = inspect(connection)
        return {
            name: (
                [column["name"] for column in found.get_columns(name)],
                sorted(index["name"] for index in found.get_indexes(name)),
            )
            for name in found.get_table_names()
        }


def test_a_version_1_database_opens_whole_and_ends_up_like_a_new_one(old_url, new_url):
    with ToolMemory(old_url) as memory, ToolMemory(fresh := new_url()):
        assert_whole(memory)
    assert layout(old_url) == layout(fresh)
    columns = {name: [column.name for column in table.c] for name, table in schema.metadata.tables.items()}
    assert {name: names for name, (names, _) in layout(fresh).items()} == columns


def test_workers_that_start_together_migrate_once(old_url):
    workers = [python("assert ToolMemory(sys.argv[1]).stats('book_train').calls == 8", old_url) for _ in range(4)]
    assert [worker.wait(120) for worker in workers] == [0] * 4
    with connected(old_url) as connection:
        assert sorted(connection.scalars(select(schema.migrations.c.version))) == [1, 2]


def test_a_worker_that_is_killed_half_way_changes_nothing(old_url):
    code = """
    import os
    from sqlalchemy import Engine, event
    event.listen(Engine, "after_cursor_execute", lambda _, __, sql, *rest: "ADD COLUMN" in sql and os._exit(9))
    ToolMemory(sys.argv[1]).tools()
    """
    before = layout(old_url)
    assert python(code, old_url).wait(120) == 9 and layout(old_url) == before
    with ToolMemory(old_url) as memory:
        assert_whole(memory)


@pytest.mark.parametrize("times", [1, 2])
def test_a_version_1_dump_loads_whole(memory, times):
    for _ in range(times):
        memory.import_from(FILES / "dump.jsonl")
    assert_whole(memory)


def test_a_format_2_database_ends_up_like_a_new_one():
    with ToolMemory(old := shutil.copy(ROOT / "tests" / "format_2" / "memory.db", ".")), ToolMemory("new.db"):
        assert layout(str(old)) == layout("new.db")


@pytest.mark.parametrize("source", ["memory.db", "dump.jsonl"])
def test_format_2_opens_whole(open_memory, source):
    path = shutil.copy(ROOT / "tests" / "format_2" / source, ".")
    memory = open_memory(path) if source == "memory.db" else open_memory()
    assert source == "memory.db" or memory.import_from(path).calls == 10
    assert [(one.tool, one.calls) for one in memory.tools()] == [
        ("book_train", 6),
        ("get_timetable", 1),
        ("run_query", 3),
    ]
    assert memory.guideline("book_train").text == "Confirm first. Dates are DD.MM.YYYY."
    assert "FROM Client" in memory.guideline("run_query", caller="ana", tenant="acme").text
    assert [(one.started_at, one.tool_call_id) for one in memory.calls(caller="dee")] == [(None, "call_1")]
    assert [len(memory.facts.browse(caller=name, tenant="acme")) for name in ("ana", "ben")] == [2, 1]
