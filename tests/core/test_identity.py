import dataclasses
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import SecretStr

from langchain_toolmemory.core.caller import caller_named, identity_of
from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.testing import ScriptedModel, call


@tool
def ping() -> str:
    """Ping."""
    return "pong"


@dataclasses.dataclass
class Context:
    user_id: str


def caller_in_a_graph(memory, config=None, **options):
    agent = create_agent(ScriptedModel(script=[call("ping")]), [ping], middleware=[ToolMemoryMiddleware(memory)])
    agent.invoke({"messages": ["Hi"]}, config, **options)
    return memory.calls()[-1].caller


def test_the_most_trustworthy_source_names_the_caller(open_memory):
    named = open_memory(caller="fallback")
    assert caller_in_a_graph(named) == "fallback"
    assert caller_in_a_graph(named, {"metadata": {"user_id": "client-set"}}) == "fallback"
    assert caller_in_a_graph(named, context=Context("ben")) == "ben"
    assert caller_in_a_graph(named, {"configurable": {"user_id": "ana"}}) == "ana"
    assert caller_in_a_graph(named, {"configurable": {"langgraph_auth_user_id": "cy"}}) == "cy"
    by_function = open_memory(caller=lambda config: config["configurable"]["tenant"])
    assert caller_in_a_graph(by_function, {"configurable": {"user_id": "ana", "tenant": "acme"}}) == "acme"


def test_an_authenticated_user_and_another_user_id_make_a_pair(memory):
    caller = caller_in_a_graph(memory, {"configurable": {"langgraph_auth_user_id": "service", "user_id": "ana"}})
    assert caller not in ("ana", "service")
    assert len(memory.calls(caller=("service", "ana"))) == 1


def test_with_no_name_each_thread_or_run_is_its_own_caller(memory):
    thread = {"configurable": {"thread_id": "t"}}
    assert caller_in_a_graph(memory, thread) == caller_in_a_graph(memory, thread) != "t"
    assert caller_in_a_graph(memory) != caller_in_a_graph(memory)


@pytest.mark.parametrize("section", ["configurable", "metadata"])
def test_a_handler_alone_finds_the_user_outside_a_graph(memory, section):
    ping.invoke({}, {"callbacks": [ToolMemoryCallbackHandler(memory)], section: {"user_id": "ana"}})
    assert memory.calls()[0].caller == "ana"


NAMES = st.builds(
    "{}{}".format, st.sampled_from(["", "<thread>", "<user>", "<odd>", "x" * 200]), st.text(min_size=1)
).filter(str.strip)


@given(NAMES, NAMES)
def test_no_name_can_pose_as_another_caller(one, other):
    assert (caller_named(one) == caller_named(other)) == (one == other)
    assert caller_named(one) not in (identity_of(None, other).caller, caller_named((one, other)))


class Account:
    def __str__(self):
        return "An account"


def test_objects_name_callers_by_equality_or_not_at_all(open_memory):
    assert caller_named(UUID(int=1)) == str(UUID(int=1))
    assert caller_named(Context("ana")) == caller_named(Context("ana")) != caller_named(Context("ben"))
    for vague in (SecretStr("ana"), Account()):
        memory = open_memory(caller=lambda _, vague=vague: vague)
        assert caller_in_a_graph(memory) != caller_in_a_graph(memory)
        with pytest.raises(ToolMemoryError, match="cannot name a caller"):
            memory.facts.remember("Likes tea.", caller=vague)


def test_a_context_that_names_another_user_is_not_hidden_by_an_inherited_one(memory):
    batch = {"configurable": {"user_id": "batch"}}
    assert caller_in_a_graph(memory, batch, context=Context("ana")) == caller_named(("batch", "ana"))
    assert caller_in_a_graph(memory, batch, context=Context("batch")) == "batch"


def test_a_call_with_settings_of_its_own_keeps_its_graphs_user(memory):
    recorded = with_memory(ping, memory=memory)

    def node(_):
        recorded.invoke({}, {"configurable": {"region": "eu"}})
        recorded.invoke({}, {"configurable": {"user_id": "ben"}})
        RunnableLambda(lambda _: recorded.invoke({})).invoke(0, {"configurable": {"region": "eu"}})
        return {}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    config = {"configurable": {"langgraph_auth_user_id": "ana", "thread_id": "t"}, "metadata": {"user_id": "cy"}}
    graph.invoke({"messages": []}, config)
    kept, divided, lost = (record.caller for record in memory.calls())
    assert (kept, divided) == ("ana", caller_named(("ana", "ben"))) and lost.startswith("<run>")


def test_outside_a_graph_a_call_can_name_another_user_than_its_run(memory):
    recorded = with_memory(ping, memory=memory)
    own = [{"configurable": {"thread_id": "t"}, "metadata": metadata} for metadata in ({"user_id": "ana"}, {})]
    RunnableLambda(lambda _: [recorded.invoke({}, one) for one in own]).invoke(0, {"configurable": {"user_id": "ops"}})
    assert [record.caller for record in memory.calls()] == ["ana", "ops"]
