"""What users stored opens whole in every later release. The two files in format_1 must never be regenerated."""

import shutil

import pytest

from langchain_toolmemory import ToolMemory
from tests.support import ROOT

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
    assert [one.author for one in memory.guidelines.history("book_train")] == ["learned", "operator"]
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


def test_a_version_1_database_opens_whole(tmp_path):
    with ToolMemory(shutil.copy(FILES / "memory.db", tmp_path)) as memory:
        assert_whole(memory)


@pytest.mark.parametrize("times", [1, 2])
def test_a_version_1_dump_loads_whole(memory, times):
    for _ in range(times):
        memory.import_from(FILES / "dump.jsonl")
    assert_whole(memory)
