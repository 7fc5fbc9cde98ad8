import dataclasses
import time
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.testing import call
from tests.support import TOKEN, Agent, as_user, eventually, everything_stored

ANA, BEN = as_user("ana"), as_user("ben")


class Counted:
    """A cached tool that returns how often it has run, or what `result` makes."""

    def __init__(self, memory, result=None, **options):
        self.runs = 0

        def lookup(value: Any = None, other: int = 5) -> Any:
            self.runs += 1
            return result() if result else self.runs

        self.tool = with_memory(
            StructuredTool.from_function(lookup, description="Look up."),
            memory=memory,
            **{"deterministic": True} | options,
        )

    def __call__(self, config=ANA, **args):
        return self.tool.invoke(args, config)


@dataclasses.dataclass
class Point:
    x: list


def test_a_second_caller_never_gets_the_first_callers_result(memory):
    orders = Counted(memory)
    customers = [as_user(user, langgraph_auth_user_id="service") for user in ("ana", "ben")]
    configs = [ANA, BEN, as_user(thread="ana"), *customers]
    assert [orders(config) for config in configs * 2] == [1, 2, 3, 4, 5] * 2


def test_a_nested_call_for_another_user_is_that_users(memory):
    inner = Counted(memory)

    @tool
    def outer() -> list:
        """Ask as two users."""
        return [inner.tool.invoke({}), inner(BEN)]

    assert outer.invoke({}, ANA) == [1, 2] == [inner(ANA), inner(BEN)]


def test_scopes_and_workspaces(memory, open_memory):
    threads = [as_user("ana", "a"), as_user("ana", "b"), as_user("ben", "a"), as_user("ana", "a")]
    for scope, expected in (("caller", [1, 1, 2, 1]), ("thread", [1, 2, 3, 1]), ("global", [1, 1, 1, 1])):
        assert list(map(Counted(memory, scope=scope), threads)) == expected
    for name in ("one", "two"):
        worker = open_memory(workspace=name)
        assert Counted(worker, lambda name=name: name, persist=True, origin="crm")() == name
        worker.flush()


def test_with_nobody_to_scope_by_nothing_is_cached_and_one_warning_names_the_fix(memory, caplog):
    lookup = Counted(memory)
    assert [lookup({}) for _ in range(3)] == [1, 2, 3]
    assert len(caplog.records) == 1 and "user_id" in caplog.text


def test_a_run_with_no_user_or_thread_caches_for_itself_alone(memory):
    agent = Agent(memory, [Counted(memory).tool])
    turns = [[reply.content for reply in agent.turn(call("lookup"), call("lookup"), user=None)] for _ in range(2)]
    assert turns == [["1", "1"], ["2", "2"]]


def test_order_and_defaults_do_not_matter_but_types_do(memory):
    lookup = Counted(memory)
    assert (
        lookup(value={"a": 1, "b": 2})
        == lookup(value={"b": 2, "a": 1}, other=5)
        == lookup(other="5", value={"a": 1, "b": 2})
    )
    assert [lookup(value=value) for value in (1, "1", True, 1.0, [1], (1,))] == [2, 3, 4, 5, 6, 7]


def test_arguments_that_differ_only_in_a_secret_differ_and_unkeyable_ones_bypass(memory):
    lookup, opaque = Counted(memory), object()
    assert [lookup(value=value) for value in (TOKEN, TOKEN + "x", opaque, opaque)] == [1, 2, 3, 4]


def test_plain_injected_arguments_are_part_of_the_key(memory):
    @with_memory(memory=memory, deterministic=True)
    def balance(account: Annotated[str, InjectedToolArg]) -> str:
        """Balance."""
        return account

    assert [balance.invoke({"account": name}, ANA) for name in "aba"] == ["a", "b", "a"]
    assert memory.stats("balance").cache_hits == 1


def test_a_tool_that_takes_context_must_declare_its_key(memory):
    def by_runtime(runtime: ToolRuntime) -> str:
        """Orders."""
        return "orders"

    def by_state(state: Annotated[dict, InjectedState]) -> str:
        """Orders."""

    def by_config(settings: RunnableConfig) -> str:
        """Orders."""

    for function in (by_runtime, by_state, by_config):
        with pytest.raises(ValueError, match=r"Pass key="):
            with_memory(function, deterministic=True)
    declared = with_memory(by_runtime, deterministic=True, key=lambda runtime: runtime.config["configurable"]["region"])
    agent = Agent(memory, [declared], checkpointer=InMemorySaver())
    for region in ("eu", "eu", "eu", "us"):
        agent.turn(call("by_runtime"), thread="t", region=region)
    assert [record.cached for record in memory.calls()] == [False, True, True, False]


def test_closures_with_one_name_and_source_line_never_share(memory):
    assert [Counted(memory, lambda n=n: n)() for n in range(20)] == list(range(20))
    with pytest.raises(ValueError, match="origin"):
        Counted(memory, persist=True)


def test_an_undeclared_tool_always_runs(memory):
    send_email = Counted(memory, deterministic=False)
    assert [send_email(), send_email()] == [1, 2]


@pytest.mark.parametrize(
    "make",
    [lambda: "Error: down", lambda: {"ok": False}, lambda: Command(update={}), lambda: {"rows": iter([1])}, object],
)
def test_errors_commands_and_iterators_are_never_stored(memory, make):
    lookup = Counted(memory, make)
    lookup(), lookup()
    assert lookup.runs == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"a": [1, 1.0, True, None]},
        lambda: [(1, 2), {3}, b"x", Decimal("1.10"), date(2027, 1, 2)],
        lambda: {1: [10**30, "\ud800"]},
        lambda: Point([1]),
    ],
)
def test_a_hit_equals_the_original_and_cannot_be_spoiled(memory, make):
    lookup = Counted(memory, make)
    for _ in range(3):
        result = lookup()
        assert repr(result) == repr(make())
        getattr(result, "x", result).clear()
    assert lookup.runs == 1


def test_a_hit_in_an_agent_has_the_artifact_and_the_new_call_id(memory):
    @with_memory(deterministic=True)
    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, dict]:
        """Chart."""
        time.sleep(0.01)
        return "a chart", {"points": [1, 2]}

    @with_memory(deterministic=True)
    def message() -> ToolMessage:
        """Its own message."""
        return ToolMessage("mine", tool_call_id="a")

    script = [
        call(name) | {"id": call_id}
        for name, call_id in (("message", "a"), ("message", "b"), ("chart", "c"), ("chart", "d"))
    ]
    replies = Agent(memory, [chart, message]).turn(*script)
    assert [reply.tool_call_id for reply in replies] == list("abcd")
    assert (replies[3].content, replies[3].artifact) == ("a chart", {"points": [1, 2]})
    stats = memory.stats("chart")
    assert (stats.calls, stats.cache_hits) == (1, 1) and stats.seconds_saved >= 0.01


def test_ttl_comes_from_the_call_or_the_metadata(memory):
    tools = [StructuredTool.from_function(lambda: time.time_ns(), name=name, description="Now.") for name in "abcd"]
    tools[1].metadata = {"toolmemory": {"ttl": 0.05}}
    wrapped = with_memory(tools, memory=memory, deterministic=["a", "b", "c"], ttl={"a": 0.05})
    first = [one.invoke({}, ANA) for one in wrapped]
    time.sleep(0.06)
    assert [one.invoke({}, ANA) == old for one, old in zip(wrapped, first, strict=True)] == [False, False, True, False]


def test_memory_is_bounded_in_bytes(memory):
    lookup = Counted(memory, lambda: "x" * 30_000_000)
    for value in (0, 1, 2, 3, 4, 4, 0):
        lookup(value=value)
    assert lookup.runs == 6


def test_a_forced_refresh_replaces_the_entry_for_every_worker(open_memory):
    source = ["old"]
    first, second = open_memory(), open_memory()
    one, other = (Counted(worker, lambda: source[0], persist=True, origin="crm") for worker in (first, second))
    assert one() == "old" and first.flush() and other() == "old"
    source[0] = "new"
    assert one(as_user("ana", refresh_cache=True)) == "new" and first.flush()
    assert (one(), other(), one.runs, other.runs) == ("new", "new", 2, 0)


def test_explicit_invalidation_by_arguments_caller_or_tool(memory, open_memory):
    lookup = Counted(memory)

    def results():
        return [lookup(config, value="x", other=other) for config in (ANA, BEN) for other in (1, 2)]

    assert results() == [1, 2, 3, 4]
    memory.invalidate("lookup", args={"value": "x", "other": 2})
    assert results() == [1, 5, 3, 6]
    memory.invalidate(caller="ben")
    memory.invalidate("another")
    assert results() == [1, 5, 7, 8]
    open_memory().invalidate("lookup")
    eventually(lambda: min(results()) > 8)


@pytest.mark.parametrize(
    ("value", "shared"),
    [
        ({"a": [1, 2.5]}, True),
        ("text", True),
        ((1, 2), False),
        ({1: 2}, False),
        (float("inf"), False),
        ("x" * 5000 + f" {TOKEN}", False),
        ([{"password": "pw"}], False),
    ],
)
def test_only_exact_and_clean_values_are_persisted(open_memory, url, value, shared):
    with open_memory() as first:
        Counted(first, lambda: value, persist=True, origin="crm")()
    restarted = Counted(open_memory(), lambda: value, persist=True, origin="crm")
    assert repr(restarted()) == repr(value) and restarted.runs == (not shared)
    assert restarted(BEN) and restarted.runs == 1 + (not shared)
    assert TOKEN not in everything_stored(url)


def test_results_stay_off_the_disk_unless_persisted_and_expired_rows_go(memory, url):
    Counted(memory, lambda: "x" * 5000 + "private tail")()
    Counted(memory, lambda: "x" * 5000 + "short-lived tail", persist=True, origin="crm", ttl=1.5)()
    memory.flush()
    assert "private tail" not in (stored := everything_stored(url)) and "short-lived tail" in stored
    time.sleep(1.5)
    memory.prune(keep=10)
    assert memory.erase("ana").cache_entries == 2 and "short-lived tail" not in everything_stored(url)


def test_a_plain_injected_argument_named_config_is_keyed_and_a_tool_object_can_be_invalidated(memory):
    class Tenant(BaseTool):
        def _run(self, config: Annotated[dict, InjectedToolArg]) -> str:
            return config["tenant"]

    cached = with_memory(Tenant(name="tenant", description="Tenant."), memory=memory, deterministic=True)
    assert [cached.invoke({"config": {"tenant": name}}, ANA) for name in "aba"] == ["a", "b", "a"]
    memory.invalidate(cached)
    cached.invoke({"config": {"tenant": "a"}}, ANA)
    assert [record.cached for record in memory.calls(tool=cached)] == [False, False, True, False]
