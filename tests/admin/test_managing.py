import gzip
import time
from datetime import timedelta
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, tool

from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.integrations.langchain.prompt import annotate_messages
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.testing import call
from tests.support import (
    Agent,
    WordEmbeddings,
    answering,
    as_user,
    eventually,
    everything_stored,
    record_many,
    teach,
    verdicts,
)


@tool
def lookup(query: str) -> str:
    """Look up."""
    return f"found {query}"


def snapshot(memory):
    tools = [one.tool for one in memory.tools()]
    facts = memory.facts.browse(caller="ana", project="p")
    histories = [memory.facts.history(fact.id, caller="ana") for fact in facts]
    return (
        memory.calls(limit=10**6),
        memory.tools(),
        list(map(memory.guidelines.history, tools)),
        facts,
        histories,
        memory.check("t", {"ids": "1"}),
    )


def test_pruning_by_count_or_age_archives_first_and_keeps_totals(open_memory, memory, tmp_path):
    record_many(memory, "a", 1500, duration=1)
    record_many(memory, "b", 3)
    before, ids = memory.tools(), [record.id for record in memory.calls(limit=2000)]
    assert memory.prune(keep=5, archive=tmp_path / "old.jsonl.gz") == 1495
    assert [record.id for record in memory.calls()] == ids[-8:]
    assert memory.prune(older_than=timedelta(days=1)) == 0
    assert memory.prune(older_than=0, archive=tmp_path / "old.jsonl.gz") == 8
    assert memory.tools() == before and memory.guideline("a")
    restored = open_memory(workspace="restored")
    restored.import_from(tmp_path / "old.jsonl.gz")
    assert [record.id for record in restored.calls(limit=2000)] == ids


def test_nothing_is_pruned_if_the_archive_cannot_be_written_or_nothing_was_asked(memory):
    record_many(memory, "t", 3)
    for options in ({}, {"keep": 0, "archive": "no/such/folder.jsonl"}):
        with pytest.raises(ToolMemoryError):
            memory.prune(**options)
    assert len(memory.calls()) == 3


@pytest.mark.parametrize(("options", "left"), [({"keep": 2}, 2), ({"retention": 0.1}, 0)])
def test_retention_rotates_by_itself(open_memory, options, left):
    record_many(memory := open_memory(**options), "t", 5)
    eventually(lambda: len(memory.calls()) == left)
    assert memory.stats("t").calls == 5


def test_resetting_a_tool_and_deleting_a_workspace_touch_nothing_else(open_memory, memory):
    other = open_memory(workspace="other")
    for where, name in ((memory, "lookup"), (memory, "kept"), (other, "lookup")):
        record_many(where, name, 10)
    other.facts.remember("Likes tea", caller="ana")
    assert memory.reset("lookup") == 10 and memory.guideline("lookup") is None
    assert Agent(memory, [lookup]).shown()["lookup"]["description"] == "Look up."
    assert memory.workspaces() == {"default": 10, "other": 10}
    assert memory.delete_workspace("other") == 10 and memory.workspaces() == {"default": 10}
    other.facts.remember("Likes more tea", caller="ana")
    assert [fact.content for fact in other.facts.recall("tea", caller="ana")] == ["Likes more tea"]


def test_erasing_a_caller_leaves_nothing_of_them_and_all_of_the_others(open_memory, url):
    model = answering(
        lambda name, prompt: verdicts(prompt) if name == "Verdicts" else {"best_uses": ["zqmarker questions"]}
    )
    memory, other_worker = (open_memory(embeddings=WordEmbeddings(), model=model, sharing="everything"), open_memory())
    agent = Agent(memory, [with_memory(lookup, deterministic=True, persist=True)], facts=True)
    memory.facts.remember("Asks about zqmarker", caller="zquser", key="k")
    for user, word in (("zquser", "zqmarker"), ("ben", "weather")):
        agent.turn(call("lookup", query=word), text=word, user=user, thread=user)
    record_many(memory, "lookup", 300, error="no zqmarker here", caller="zquser")
    memory.choose("x", ["lookup"])
    assert memory.summarize()[0].text.count("zqmarker") == 1
    assert "zqmarker" in repr(agent.shown(user="ben", thread="running"))
    memory.record("lookup", {"query": "zqmarker"}, caller="zquser")
    with other_worker._writer._changed:  # holds that worker's record in its queue
        other_worker.record("lookup", {"query": "zqmarker"}, caller="zquser")
        erased = memory.erase("zquser")
    assert (
        (erased.calls, erased.cache_entries, erased.facts) == (302, 1, 1)
        and erased.vectors >= 2
        and erased.guideline_lines >= 1
    )
    assert other_worker.flush() and "zq" not in repr(agent.shown(user="ben", thread="running"))
    assert memory.flush() and "zqmarker" not in (stored := everything_stored(url)) and "zquser" not in stored
    assert (memory.stats("lookup").calls, len(memory.calls(caller="ben"))) == (1, 1)
    agent.turn(call("lookup", query="zqmarker"), user="zquser")
    assert [record.cached for record in memory.calls(caller="zquser")] == [False]


def test_erasing_reaches_what_was_learned_from_pruned_calls(memory, url):
    record_many(memory, "t", 5, error="no zqmarker here", caller="ana")
    memory.prune(keep=0)
    memory.erase("ana")
    assert "zqmarker" not in everything_stored(url)


@pytest.mark.parametrize("caller", ["", " ", None])
def test_an_empty_caller_is_refused(memory, caller):
    with pytest.raises(ToolMemoryError, match="empty"):
        memory.erase(caller)


@pytest.mark.parametrize("target", ["same engine", "SQLite"])
def test_a_dump_loads_without_loss_and_twice_adds_nothing(open_memory, memory, new_url, tmp_path, target):
    teach(memory, "t", {"ids": "1"}, {"ids": ["1"]})
    memory.guidelines.note("t", "Careful.")
    memory.prune(keep=1)
    cached = with_memory(lookup, memory=memory, deterministic=True, origin="crm")
    cached.invoke({"query": "ü\0"}, as_user("ana")), cached.invoke({"query": "ü\0"}, as_user("ana"))
    for city in ("Lisbon", "Porto"):
        memory.facts.remember(f"Lives in {city}", caller="ana", key="city", project="p", ttl_days=9)
    assert memory.export(dump := tmp_path / "dump.jsonl.gz") == 5 and dump.stat().st_mode & 0o077 == 0

    loaded = open_memory(new_url() if target == "same engine" else str(tmp_path / "other.db"))
    first, second = loaded.import_from(dump), loaded.import_from(dump)
    assert (first.calls, first.facts, second.calls, second.facts, second.already_present) == (3, 2, 0, 0, 5)
    assert snapshot(loaded) == snapshot(memory) and snapshot(loaded)[-1]


def test_one_callers_dump_holds_nobody_else_and_restores_them_after_erasure(memory, tmp_path):
    for caller in ("ana", "zqother"):
        memory.record("t", {"who": caller}, caller=caller)
        memory.facts.remember(f"Is called {caller}", caller=caller)
    memory.export(dump := tmp_path / "ana.jsonl.gz", caller="ana")
    assert b"zqother" not in gzip.decompress(dump.read_bytes())
    time.sleep(0.01)
    memory.erase("ana")
    assert (
        memory.import_from(dump).calls == len(memory.calls(caller="ana")) == len(memory.facts.browse(caller="ana")) == 1
    )


def test_erasing_covers_a_users_own_divisions_and_names_invented_for_them(memory, url):
    for user in ("ana", "anabel"):
        Agent(memory, [lookup]).turn(call(f"zq_{user}_tool"), user="tab 1", langgraph_auth_user_id=user)
    assert memory.erase("ana").calls == 1
    assert [one.tool for one in memory.tools()] == ["zq_anabel_tool"] and "zq_ana_tool" not in everything_stored(url)


def test_calls_that_come_back_from_an_archive_are_counted_once(memory, tmp_path):
    record_many(memory, "t", 5, duration=1)
    before = memory.stats("t")
    for _ in range(2):
        memory.prune(keep=2, archive=tmp_path / "old.jsonl")
        memory.import_from(tmp_path / "old.jsonl")
        assert memory.stats("t") == before and len(memory.calls()) == 5


@pytest.mark.parametrize("keep", [0, 2])
def test_erasing_a_caller_keeps_the_rules_that_others_taught_before_a_prune(memory, keep):
    teach(memory, "t", {"ids": "7"}, {"ids": ["7"]})
    teach(memory, "u", {"ids": "7"}, {"ids": ["7"]}, callers=["dee", "dee"])
    record_many(memory, "t", 2, {"ids": ["8"]}, caller="ben")
    memory.prune(keep=keep)
    memory.erase("dee")
    assert memory.repair("t", {"ids": "9"}) == {"ids": ["9"]} and "must be a list" in memory.guideline("t").text
    assert "must be a list" not in memory.guideline("u").text


def test_a_callers_export_holds_what_their_erasure_deletes(memory):
    for caller in ("acme", ("acme", "ana"), ("acme", "ben"), "acme2", ("other", "acme")):
        memory.record("crm", {}, caller=caller)
        memory.facts.remember("Lives in Porto.", caller=caller)
    exported, erased = memory.export("acme.jsonl", caller="acme"), memory.erase("acme")
    assert exported == erased.calls + erased.facts == 6


@pytest.mark.parametrize("first_an_export", [False, True])
def test_an_export_replaces_an_export_but_never_an_archive(memory, first_an_export):
    record_many(memory, "t", 5)
    if first_an_export:
        assert memory.export("old.jsonl.gz") == memory.export("old.jsonl.gz") == 5
    memory.prune(keep=1, archive="old.jsonl.gz")
    before = Path("old.jsonl.gz").read_bytes()
    with pytest.raises(ToolMemoryError, match="archive"):
        memory.export("old.jsonl.gz")
    assert Path("old.jsonl.gz").read_bytes() == before


def test_an_erased_request_never_comes_back_from_another_workers_memory(open_memory):
    worker, other = open_memory(), open_memory()
    look = with_memory(StructuredTool.from_function(lambda: "ok", name="look", description="Look."), memory=worker)
    RunnableLambda(lambda _: annotate_messages(["Private words"], [look], worker)).invoke(1, as_user("ana", "t"))
    other.erase("ana")
    look.invoke({}, as_user("ana", "t"))
    assert [record.request for record in worker.calls()] == [None]
