import pytest
from langchain_core.tools import StructuredTool

from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from tests.support import record_many


def advice_on(memory, name):
    return next(advice for advice in memory.advise() if advice.tool == name)


def test_a_reader_is_advised_with_the_writers_that_changed_it(memory):
    for caller in ("ana", "ben"):
        for version in range(2):
            record_many(
                memory,
                "get_profile",
                3,
                {"id": 1},
                output="x" * 5000 + f"{caller} {version}",
                duration=2,
                caller=caller,
            )
            memory.record("save_address", {"street": version}, output="ok", caller=caller)
    cache = advice_on(memory, "get_profile").cache
    assert (cache.repeats, cache.calls_saved, cache.seconds_saved, cache.changes) == (10, 8, 16, 2)
    assert (cache.changed_after, cache.differs_by_caller) == (["save_address"], True)
    assert (
        cache.suggestion
        == "get_profile = with_memory(get_profile, deterministic=True, ttl=60, invalidated_by=['save_address'])"
    )


@pytest.mark.parametrize(
    ("name", "description", "metadata", "verdict"),
    [
        ("send_money", "Money.", None, "do not cache"),
        ("get_or_create_user", "A user.", None, "do not cache"),
        ("get_messages", "Returns messages and marks them as read.", None, "do not cache"),
        ("get_report", "A report.", {"readOnlyHint": False}, "do not cache"),
        ("get_current_time", "The time.", {"readOnlyHint": True}, "do not cache"),
        ("frobnicate", "Frobnicates.", None, "cannot tell"),
        ("query_sql", "A query.", None, "cannot tell"),
        ("frobnicate", "Frobnicates.", {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}, "cache"),
        ("getPost", "A post.", None, "cache"),
    ],
)
def test_equal_results_alone_prove_nothing(memory, name, description, metadata, verdict):
    made = with_memory(
        StructuredTool.from_function(lambda: "same", name=name, description=description, metadata=metadata),
        memory=memory,
    )
    for _ in range(3):
        made.invoke({}, {"configurable": {"user_id": "ana"}})
    cache = advice_on(memory, name).cache
    assert (cache.verdict, cache.suggestion is not None) == (verdict, verdict == "cache")
    assert memory.stats(name).cache_hits == 0


def test_a_result_that_changes_by_itself_is_not_advised(memory):
    for price in (1, 1, 2):
        memory.record("get_price", {}, output=price, caller="ana")
    assert "no write in between" in advice_on(memory, "get_price").cache.reason


def test_timeouts_retries_sizes_orders_and_groups_are_suggested(memory):
    for number in range(100):
        memory.record(
            "fetch",
            {"n": number},
            duration=60 if number % 40 == 0 else 1,
            tokens=5000,
            error="503" if number % 10 == 5 else None,
        )
    for number in range(24):
        if number % 2:
            memory.record("get_seats", {}, thread_id=str(number))
        memory.record("book", {}, error=None if number % 2 or number % 8 == 0 else "sold out", thread_id=str(number))
    for name in ("search_fast", "search_deep", "search_files", "delete_user"):
        memory.record(name, {"query": "x"})
    assert [text.split()[0] for text in advice_on(memory, "fetch").suggestions] == ["Set", "Retry", "Return"]
    assert advice_on(memory, "book").suggestions[0].startswith("Call it after get_seats")
    assert advice_on(memory, "search_fast").alternatives == ["search_deep", "search_fast"]
