import asyncio
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langchain_toolmemory.integrations.langchain import callback, memory_lookup
from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.prompt import annotate_messages
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import Agent, as_user


@tool
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def returning(value, **options):
    return StructuredTool.from_function(lambda: value, name="give", description="Give.", **options)


def watched(memory, **config):
    return {"callbacks": [ToolMemoryCallbackHandler(memory)], **config}


def test_a_call_is_recorded_whole(memory):
    agent = create_agent(ScriptedModel(script=[call("double", number=21)]), [double], name="maths")
    agent.invoke({"messages": ["Twice 21?"]}, watched(memory, **as_user("ana", "t1"), metadata={"plan": "pro"}))
    [record] = memory.calls()
    assert (record.tool, record.args, record.output, record.status) == ("double", {"number": 21}, "42", "success")
    assert (record.caller, record.thread_id, record.agent, record.request) == ("ana", "t1", "maths", "Twice 21?")
    assert record.metadata == {"plan": "pro"}
    assert record.duration > 0 and record.tokens > 0 and record.tokens_estimated


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream", "astream", "subgraph"])
@pytest.mark.parametrize("attached", ["h", "m", "w", "hhmw"])
def test_one_record_a_call_however_it_runs_and_whatever_is_attached(memory, mode, attached):
    tools = [with_memory(double, memory=memory) if "w" in attached else double]
    model = ScriptedModel(script=[[call("double", number=1), call("double", number=2)]])
    agent = create_agent(model, tools, middleware=[ToolMemoryMiddleware(memory)] * ("m" in attached))
    config = {"callbacks": [ToolMemoryCallbackHandler(memory) for _ in range(attached.count("h"))]}
    state = {"messages": ["Go"]}

    async def astream():
        return [chunk async for chunk in agent.astream(state, config, stream_mode="messages")]

    {
        "invoke": lambda: agent.invoke(state, config),
        "ainvoke": lambda: asyncio.run(agent.ainvoke(state, config)),
        "stream": lambda: list(agent.stream(state, config)),
        "astream": lambda: asyncio.run(astream()),
        "subgraph": lambda: (
            StateGraph(MessagesState).add_node("a", agent).add_edge(START, "a").compile().invoke(state, config)
        ),
    }[mode]()
    assert sorted(record.output for record in memory.calls()) == ["2", "4"]
    assert not callback.running


def test_the_middleware_reaches_tools_inside_tools(memory):
    @tool
    def outer() -> int:
        """Call another tool."""
        return double.invoke({"number": 2})

    Agent(memory, [outer]).turn(call("outer"))
    assert [(record.tool, record.caller) for record in memory.calls()] == [("outer", "ana"), ("double", "ana")]


def test_a_bare_wrapper_uses_the_runs_memory_and_otherwise_the_default(memory, tmp_path):
    bare = with_memory(double)
    Agent(memory, [bare]).turn(call("double", number=1))
    bare.invoke({"number": 2}, watched(memory))
    assert len(memory.calls()) == 2 and not (tmp_path / ".toolmemory").exists()
    bare.invoke({"number": 3})
    memory_lookup._default[0].flush()
    with ToolMemory() as default:
        assert [record.args for record in default.calls()] == [{"number": 3}]


def test_an_interrupt_then_success_is_one_success_and_the_wait_is_not_latency(memory):
    @tool
    def pay() -> str:
        """Pay."""
        return interrupt("Sure?")

    agent = Agent(memory, [pay], checkpointer=InMemorySaver())
    agent.turn(call("pay"), thread="t")
    time.sleep(0.01)
    resumed = time.time()
    agent.graph.invoke(Command(resume="yes"), as_user("ana", "t"))
    paused, done = memory.calls()
    stats = memory.stats("pay")
    assert (paused.status, stats.calls, stats.successes) == ("interrupted", 1, 1)
    assert done.started_at.timestamp() >= resumed and stats.mean_duration == done.duration


@pytest.mark.parametrize("given", [{}, {"name": "book", "args": {}, "id": "1", "type": "tool_call"}])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_handled_error_is_one_failure_with_its_message(memory, given, asynchronous):
    def book():
        raise ToolException("No seats left")

    async def abook():
        book()

    handled = StructuredTool.from_function(book, abook, description="Book.", handle_tool_error=True)
    asyncio.run(handled.ainvoke(given, watched(memory))) if asynchronous else handled.invoke(given, watched(memory))
    assert [(record.status, record.error) for record in memory.calls()] == [("error", "No seats left")]


async def test_a_cancelled_call_moves_no_rate_and_leaves_nothing_behind(memory):
    @tool
    async def slow(seconds: float) -> str:
        """Wait."""
        await asyncio.sleep(seconds)
        return "done"

    await slow.ainvoke({"seconds": 0}, watched(memory))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(slow.ainvoke({"seconds": 60}, watched(memory)), 0.2)
    assert [record.status for record in await memory.acalls()] == ["success", "cancelled"]
    assert (await memory.astats("slow")).success_rate == 1 and not callback.running


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("Error: no such user", "error"),
        ({"error": "no such user"}, "error"),
        ('{"ok": false}', "error"),
        ({"success": False, "data": None}, "error"),
        ({"error": "", "data": 1}, "success"),
        ({"error": None}, "success"),
        ("Errors are counted below", "success"),
    ],
)
def test_failures_that_arrive_as_results_are_recognised(memory, result, status):
    Agent(memory, [returning(result)]).turn(call("give"))
    assert memory.calls()[0].status == status


def test_a_predicate_overrules_either_way(open_memory):
    memory = open_memory(failed={"give": lambda result: result == "nothing"})
    for result in ("Error: is the log's first word", "nothing"):
        returning(result).invoke({}, watched(memory))
    assert [record.status for record in memory.calls()] == ["success", "error"]


def test_commands_timeouts_invalid_arguments_and_retries(memory):
    @tool
    def command(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Fail through a command."""
        return Command(update={"messages": [ToolMessage("denied", tool_call_id=call_id, status="error")]})

    @tool
    def hang() -> str:
        """Time out."""
        raise TimeoutError

    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0, tools=["hang"])
    Agent(memory, [command, hang, double], after=[retry]).turn(
        call("command"), call("double", number="x"), call("hang")
    )
    assert [record.status for record in memory.calls()] == ["error", "error", "timeout", "timeout", "timeout"]


def test_a_hand_off_to_the_parent_graph_is_no_failure(memory):
    @tool
    def hand_off() -> str:
        """Delegate."""
        inner = StateGraph(MessagesState).add_node("up", lambda _: Command(graph=Command.PARENT, update={}))
        return str(inner.add_edge(START, "up").compile().invoke({"messages": []}))

    Agent(memory, [hand_off]).turn(call("hand_off"))
    assert [record.status for record in memory.calls()] == ["interrupted"]


def test_invented_names_and_unparseable_arguments_are_recorded(memory):
    agent = Agent(memory, [double])
    [reply] = agent.turn(call("doubel", number=1))
    agent.turn(AIMessage("", invalid_tool_calls=[{"name": "double", "args": "{number: ", "id": "1", "error": None}]))
    assert "nearest real tool is `double`" in reply.content
    assert [(record.tool, record.status) for record in memory.calls()] == [("doubel", "error"), ("double", "error")]


def test_any_value_is_recordable_and_left_untouched(memory):
    cyclic, numbers = {"name": "loop"}, (number for number in range(3))
    cyclic["self"] = cyclic
    for value in (
        cyclic,
        b"\x00\xff" * 1000,
        numbers,
        "x" * 50_000_000,
        "\0\ud800",
        float("nan"),
        list(range(10**6)),
        10**5000,
    ):
        assert with_memory(returning(value), memory=memory).invoke({}) is value
    assert list(numbers) == [0, 1, 2] and cyclic.keys() == {"name", "self"}
    assert [len(repr(record.output)) < 3000 for record in memory.calls()] == [True] * 8


def test_tools_that_share_a_name_but_not_an_origin_stay_apart(memory):
    for origin, result in (("docs", "fine"), ("web", "Error: down")):
        Agent(memory, [with_memory(returning(result), origin=origin)]).turn(*[call("give")] * 10)
    assert [memory.stats("give", origin=origin).success_rate for origin in ("docs", "web")] == [1, 0]
    assert len({memory.guideline("give", origin=origin, caller="ana").text for origin in ("docs", "web")}) == 2
    with pytest.raises(ValueError, match="docs, web"):
        memory.stats("give")


def test_calls_are_still_recorded_if_langchains_frame_cannot_be_read(memory, monkeypatch):
    monkeypatch.setattr(callback, "running_tool", lambda: None)
    Agent(memory, [double]).turn(call("double", number=1))
    assert [(record.tool, record.caller, record.output) for record in memory.calls()] == [("double", "ana", "2")]


def test_a_nested_call_for_another_user_does_not_carry_this_users_request(memory):
    @tool
    def outer() -> int:
        """Act for Ben."""
        return double.invoke({"number": 2}, as_user("ben"))

    Agent(memory, [outer]).turn(call("outer"), text="Private")
    assert [(record.caller, record.request) for record in memory.calls()] == [("ana", "Private"), ("ben", None)]


def test_a_malformed_default_url_is_refused_before_any_run(monkeypatch):
    monkeypatch.setenv("TOOLMEMORY_URL", "mysql://host/db")
    with pytest.raises(ValueError, match="mysql is not supported"):
        ToolMemoryMiddleware()


def test_annotating_messages_tells_a_wrapped_tool_what_was_asked(memory):
    ping = with_memory(StructuredTool.from_function(lambda: "pong", name="ping", description="Ping."), memory=memory)
    step = RunnableLambda(lambda messages: (annotate_messages(messages, [ping], memory), ping.invoke({})))
    step.invoke(["Is it up?"], {"configurable": {"user_id": "ana", "thread_id": "t"}})
    assert memory.calls()[0].request == "Is it up?"
