"""Ways in which a cache could answer a question that was not asked, or keep what it must not."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, SecretStr

from langchain_toolmemory.cache import single_flight
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.testing import call
from tests.support import Agent, as_user, everything_stored

ANA = as_user("ana")


def cached(memory, function, **options):
    made = StructuredTool.from_function(function, name="read", description="Read.")
    return with_memory(made, memory=memory, deterministic=True, **options)


class Echo(BaseTool):
    name: str = "echo"
    description: str = "Look up."

    def _run(self, config=None):
        return config


def test_a_plain_argument_may_be_called_config(memory):
    lookup = with_memory(Echo(), memory=memory, deterministic=True)
    assert [lookup.invoke({"config": value}, ANA) for value in "aba"] == ["a", "b", "a"]
    assert memory.stats("echo").cache_hits == 1


def test_a_tool_that_reads_its_runs_settings_is_keyed_by_them(memory):
    balance = cached(memory, lambda: ensure_config()["configurable"]["account"])
    accounts = ["checking", "savings", "checking"]
    assert [balance.invoke({}, as_user("ana", name, account=name)) for name in accounts] == accounts
    assert memory.stats("read").cache_hits == 1


def test_a_null_field_is_not_an_omitted_one(memory):
    class Filter(BaseModel):
        owner: str | None = None

    def read(where: Filter) -> str:
        return where.model_dump_json(exclude_unset=True)

    search = cached(memory, read)
    assert [search.invoke({"where": where}, ANA) for where in ({}, {"owner": None})] == ["{}", '{"owner":null}']


@pytest.mark.parametrize(
    "doubtful",
    [
        "Error fetching weather: timeout",
        "Failed to fetch: 503",
        '{"status": "error"}',
        {"errors": [1]},
        {"isError": True},
    ],
)
def test_a_result_that_may_be_a_failure_is_kept_only_on_the_users_word(open_memory, doubtful):
    for failed, second in (({}, "sunny"), ({"read": lambda _: False}, doubtful)):
        next_result = iter([doubtful, "sunny"]).__next__
        weather = cached(open_memory(failed=failed), lambda: next_result())  # noqa: B023
        assert [weather.invoke({}, ANA), weather.invoke({}, ANA)] == [doubtful, second]


def test_a_retry_does_not_wait_for_the_call_that_is_stuck(memory, monkeypatch):
    monkeypatch.setattr(single_flight, "_NEVER_OVERDUE_WITHIN", 0.05)
    runs, started, release = itertools.count(), threading.Event(), threading.Event()

    def read() -> str:
        if next(runs) == 0:
            started.set()
            release.wait(20)
            return "late"
        return "at once"

    flaky = cached(memory, read)
    with ThreadPoolExecutor() as pool:
        pool.submit(flaky.invoke, {}, ANA)
        assert started.wait(20)
        time.sleep(0.1)
        assert flaky.invoke({}, ANA) == "at once"
        release.set()


def test_a_misspelt_argument_invalidates_too_much_rather_than_nothing(memory):
    versions = itertools.count()

    def read(query: str) -> int:
        return next(versions)

    lookup = cached(memory, read)
    lookup.invoke({"query": "Ben"}, ANA)
    memory.invalidate("read", args={"query": "Cy"})
    assert lookup.invoke({"query": "Ben"}, ANA) == 0
    memory.invalidate("read", args={"qeury": "Ben"})
    assert lookup.invoke({"query": "Ben"}, ANA) == 1


class McpError(Exception):
    error = SimpleNamespace(code=408)


def _reraise(error):
    raise error


@pytest.mark.parametrize(
    ("error", "handle"),
    [
        (McpError(), False),
        (ToolException("It timed out, and may still be running."), True),
        (ToolException(), _reraise),
    ],
)
def test_a_write_with_no_certain_end_leaves_nothing_stale(memory, error, handle):
    data = ["old"]
    read = cached(memory, lambda: data[0], invalidated_by=["write"])
    write = StructuredTool.from_function(
        lambda: _reraise(error), name="write", description="Write.", handle_tool_error=handle
    )
    read.invoke({}, ANA)
    with pytest.raises(type(error)) if handle is not True else nullcontext():
        Agent(memory, [write]).turn(call("write"))
    read.invoke({}, ANA)
    data[0] = "landed late"
    assert read.invoke({}, ANA) == "landed late"
    assert memory.stats("write").failures == 1


@pytest.mark.parametrize(
    ("code", "result"), [("another", [{"name": "X-Api-Key", "value": "Zq1x9Lm2"}]), ("Zq1x9Lm2", "Took Zq1x9Lm2.")]
)
def test_what_masking_would_change_is_never_persisted(memory, url, code, result):
    def read(code: SecretStr) -> object:
        return result

    assert cached(memory, read, persist=True, origin="vault").invoke({"code": code}, ANA) == result
    assert memory.flush() and "Zq1x9Lm2" not in everything_stored(url)


@pytest.mark.parametrize("already_written", [False, True])
def test_a_result_that_echoes_an_earlier_secret_of_the_thread_is_never_persisted(memory, url, already_written):
    read = cached(memory, lambda: "It has Zq1x9Lm2.", persist=True, origin="vault")
    memory.record("login", {"password": "Zq1x9Lm2"}, caller="ana", thread_id="t")
    if already_written:
        memory.flush()
    read.invoke({}, as_user("ana", "t"))
    assert memory.flush() and "Zq1x9Lm2" not in everything_stored(url)
